"""codec=flac, keep and link give what a raw dataset of the same files gives."""

import io
import json
import logging
import subprocess
import tarfile

import h5py
import numpy as np
import pytest
import soundfile
from encoded_clips import FORMATS, by_key, encode, speech
from support import EMULATED_PLUGIN, dump, run

import libcollate
from libcollate import Dataset, Loader
from libcollate import transforms as T

NUMPY = {"framework": "numpy"}
CODECS = ["flac", "keep", "link"]


def batches(folder, **options):
    with Loader(folder, device="cpu", **NUMPY, **options) as loader:
        return list(loader)


def assert_same(found, wanted, atol=0):
    assert len(found) == len(wanted) > 0
    for one, other in zip(found, wanted, strict=True):
        assert one.keys() == other.keys() and one["record_key"] == other["record_key"]
        for name in one.keys() - {"record_key"}:
            np.testing.assert_allclose(one[name], other[name], rtol=0, atol=atol, err_msg=name)


def stored_bytes(folder, record):
    with h5py.File(folder / "index.h5") as index:
        shard, offset, size = index["fields/audio/places"][record][:3]
    return (folder / f"shard-{shard:05}.h5").read_bytes()[offset : offset + size]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Every format in mono and stereo. The long ones span several checksum blocks."""
    folder = tmp_path_factory.mktemp("files")
    for name, seconds, channels in [("long", 9, 1), ("short", 0.1, 1), ("stereo", 3, 2)]:
        samples = speech(seconds, channels=channels, seed=seconds > 1)
        encode(folder, samples, 16000, [f"{name}-{kind}.{kind}" for kind in FORMATS])
    return folder


@pytest.fixture(scope="module")
def stored(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for codec in ["raw", *CODECS]:
        libcollate.convert(files, folder / codec, codec=codec, shard_bytes="200K")
    return folder


LISTS = {
    "whole": {},
    "crop": {"crop_seconds": 0.7},
    "mapped crop": {"crop_seconds": 4, "io": "mmap", "verify": False},
    "resident": {"resident_bytes": "all", "crop_seconds": 2},
    "speed": {"transforms": [T.Speed(factors=[0.9, 1.1]), T.Crop(seconds=1), T.Mix(snr=5)]},
}


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("case", LISTS)
def test_batches_are_those_of_raw_shards(stored, codec, case):
    options = {"batch_size": 4, "seed": 3} | LISTS[case]
    # The WAV of two channels, averaged, takes 17 bits, and lossy audio is rounded to 16.
    atol = 1e-4 if codec == "flac" else 1e-6
    assert_same(batches(stored / codec, **options), batches(stored / "raw", **options), atol)


@pytest.mark.parametrize("decodes", ["false", "true"])
@pytest.mark.parametrize("codec", CODECS)
def test_the_emulated_gpu_gets_the_same(stored, codec, decodes):
    if not EMULATED_PLUGIN.exists():
        pytest.skip("built without the CUDA toolkit")
    flags = ["--batch-size=5", "--crop-seconds=0.3", "--resident-bytes=1M"]
    env = {"COLLATE_CUDA_PLUGIN": str(EMULATED_PLUGIN)}
    found = dump(stored / codec, *flags, "--device=cuda:0", f"--gpu-decode={decodes}", env=env)
    assert_same(found, dump(stored / codec, *flags))


@pytest.mark.parametrize(("codec", "device"), [("raw", "cuda"), ("flac", "cuda"), ("raw", "cpu")])
def test_a_gpu_with_nothing_to_decode_says_so(stored, codec, device):
    if not EMULATED_PLUGIN.exists():
        pytest.skip("built without the CUDA toolkit")
    env = {"COLLATE_CUDA_PLUGIN": str(EMULATED_PLUGIN)}
    flags = [f"--device={device}", "--gpu-decode", "--crop-seconds=0.01", "--epochs=1"]
    said = run("bench", stored / codec, *flags, env=env).stderr
    assert ("gpu_decode does nothing" in said) == ((codec, device) == ("raw", "cuda"))


def test_flac_is_exact_for_integers_and_is_a_file_that_ffmpeg_reads(tmp_path, caplog):
    random = np.random.default_rng(0)
    clips = [speech(7, channels=2), speech(0.001, channels=2), np.zeros((0, 2), "int16")]
    clips += [random.integers(-(2**15), 2**15, (4096 * 9, 2)).astype("int16")]
    clips += [(random.integers(-(2**23), 2**23, (30000, 2)) / 2**23).astype("float32")]
    libcollate.write(({"audio": each} for each in clips), tmp_path, codec="flac", sample_rate=11025)
    assert not caplog.records
    for i, (record, clip) in enumerate(zip(Dataset(tmp_path, **NUMPY), clips, strict=True)):
        wanted = clip / np.float32(32768) if clip.dtype == "int16" else clip
        np.testing.assert_array_equal(record["audio"], wanted)
        if clip.size:
            command = ["ffmpeg", "-v", "error", "-xerror", "-i", "-", "-f", "f32le", "-"]
            data = subprocess.check_output(command, input=stored_bytes(tmp_path, i))
            np.testing.assert_array_equal(np.frombuffer(data, "<f4").reshape(-1, 2), wanted)


def test_every_crop_of_flac_is_right_and_reads_little(tmp_path):
    clip = speech(200)  # its frames' numbers take one and two bytes
    libcollate.write([{"audio": clip}], tmp_path, codec="flac", sample_rate=16000)
    crop = T.Crop(length=5000, name="crop")
    with Loader(
        tmp_path, device="cpu", transforms=[crop], dtype={"audio": "int16"}, **NUMPY
    ) as loader:
        for _ in range(200):
            (batch,) = loader
            start = int(batch["crop.start"][0])
            np.testing.assert_array_equal(batch["audio"][0], clip[start : start + 5000])
        assert loader.stats()["read_bytes"] <= 200 * 3 * 65536


def test_flac_says_when_it_rounds_and_refuses_another_scale(tmp_path, caplog):
    clip = np.float32([0.1, -0.3, 1.5, -1.01])
    with caplog.at_level(logging.WARNING):
        libcollate.write([{"audio": clip}], tmp_path / "a", codec="flac", sample_rate=8000)
    assert "1 clips are rounded" in caplog.text and "2 samples beyond full scale" in caplog.text
    found = Dataset(tmp_path / "a", **NUMPY)[0]["audio"]
    np.testing.assert_allclose(found, clip.clip(-1, 1), atol=2**-15)
    for bad in [clip * 32768, np.float32([0, np.nan])]:
        with pytest.raises(ValueError, match="FLAC holds samples from -1 to 1"):
            libcollate.write([{"audio": bad}], tmp_path / "b", codec="flac", sample_rate=8000)
    with pytest.raises(ValueError, match="needs its rate"):
        libcollate.write([{"audio": clip}], tmp_path / "b", codec="flac")


def test_keep_stores_the_files_own_bytes_and_says_what_it_cannot(files, stored, tmp_path, caplog):
    paths = sorted(files.iterdir())
    libcollate.write(({"audio": path} for path in paths), tmp_path, codec="keep")
    assert "3 clips are stored as FLAC" in caplog.text
    for folder in (stored / "keep", tmp_path):
        for i, path in enumerate(paths):
            assert (stored_bytes(folder, i) == path.read_bytes()) == (path.suffix != ".wav")
    assert json.loads(run("inspect", "info", "--json", tmp_path).stdout)["codec"] == "keep"


@pytest.mark.parametrize("codec", ["keep", "link"])
@pytest.mark.parametrize("channel", ["1", "keep"])
def test_a_channel_is_taken_when_loading(files, tmp_path, codec, channel):
    paths = sorted(files.glob("stereo-*"))
    for each in ("raw", codec):
        libcollate.convert(paths, tmp_path / each, codec=each, channel=channel)
    assert_same(*(batches(tmp_path / each, crop_seconds=1) for each in (codec, "raw")), 1e-6)


@pytest.mark.parametrize("codec", ["keep", "link"])
def test_records_keep_their_own_rates(tmp_path, codec):
    rates = {"a": 8000, "b": 44100, "c": 16000}
    for key, rate in rates.items():
        encode(tmp_path / "in", speech(1, rate), rate, [f"{key}.flac"])
        libcollate.convert(tmp_path / "in" / f"{key}.flac", tmp_path / key)
    libcollate.convert(tmp_path / "in", tmp_path / "mixed", codec=codec)
    dataset = Dataset(tmp_path / "mixed", **NUMPY)
    assert dataset.fields["audio"].sample_rate is None
    assert by_key(dataset, "sample_rate") == rates
    assert "3.0 s of audio at 8000 to 44100 Hz" in run("inspect", "info", tmp_path / "mixed").stdout
    options = {"transforms": [T.Resample(rate=16000)], "batch_size": 3}
    apart = [tmp_path / key for key in rates]
    assert_same(batches(tmp_path / "mixed", **options), batches(apart, **options))
    for options in [{}, {"sample_rate": 16000}, {"features": "mel"}]:
        with pytest.raises(ValueError, match="resample"):
            batches(tmp_path / "mixed", **options)
    libcollate.convert(tmp_path / "mixed", tmp_path / "one", sample_rate=16000)
    assert set(Dataset(tmp_path / "one").column("audio_lengths")) == {16000}


@pytest.mark.parametrize("kind", FORMATS)
def test_linked_segments_are_read_where_they_are(tmp_path, kind):
    encode(tmp_path, speech(40), 16000, [f"talk.{kind}"])
    lines = [f"s{start},talk.{kind},{start},{start + 1.5}" for start in (31.2, 0, 12.01, 38)]
    (tmp_path / "list.csv").write_text("\n".join(["id,path,start,end", *lines]))
    for codec in ("raw", "link"):
        libcollate.convert(tmp_path / "list.csv", tmp_path / codec, codec=codec)
    assert not list((tmp_path / "link").glob("shard*"))
    found, wanted = (by_key(Dataset(tmp_path / each, **NUMPY)) for each in ("link", "raw"))
    for key, samples in wanted.items():
        np.testing.assert_allclose(found[key], samples, atol=1e-6)


def test_members_of_a_tar_file_are_linked_and_packed_ones_are_copied(files, tmp_path, caplog):
    for name, mode in [("plain.tar", "w"), ("packed.tgz", "w:gz")]:
        with tarfile.open(tmp_path / name, mode) as archive:
            for path in sorted(files.glob("long-*")):
                archive.add(path, path.name)
        caplog.clear()
        libcollate.convert(tmp_path / name, tmp_path / mode, codec="link")
        assert ("5 clips are copied" in caplog.text) == (mode != "w")
        assert any((tmp_path / mode).glob("shard*")) == (mode != "w")
    assert_same(batches(tmp_path / "w"), batches(tmp_path / "w:gz"))


@pytest.mark.parametrize("codec", ["flac", "keep"])
def test_damaged_bytes_are_an_error_without_verify_too(tmp_path, codec):
    data = io.BytesIO()
    soundfile.write(data, speech(1), 16000, format="MP3")
    libcollate.write([{"audio": data.getvalue()}] * 3, tmp_path, codec=codec)
    shard = tmp_path / "shard-00000.h5"
    content = bytearray(shard.read_bytes())
    content[content.rindex(stored_bytes(tmp_path, 2)) + 900] ^= 1
    shard.write_bytes(content)
    with pytest.raises(libcollate.DataError, match=r'record "2".*checksum mismatch'):
        batches(tmp_path, verify=False)
    (batch,) = batches(tmp_path, verify=False, on_bad_record="skip", batch_size=3, shuffle=False)
    assert list(batch["record_valid"]) == [True, True, False]


def test_stored_features_are_the_same_from_all_cores(files, tmp_path):
    options = {"features": "kaldi_fbank", "fields": ["feats"]}
    libcollate.convert(files, tmp_path / "feats", **options)
    wanted = batches(tmp_path / "feats", shuffle=False)
    libcollate.convert(files, tmp_path / "raw")
    assert_same(batches(tmp_path / "raw", shuffle=False, **options), wanted, 1e-3)


def test_write_copies_what_a_generator_goes_on_to_change(tmp_path):
    def records():
        audio, label, path = np.zeros(500, "int16"), np.zeros(3, "int64"), tmp_path / "same.wav"
        for i in range(40):
            audio[:], label[:] = i, i
            soundfile.write(path, audio, 8000)
            yield {"key": str(i), "audio": path, "clean": audio, "label": label}

    libcollate.write(records(), tmp_path / "out", codec="flac", audio_fields=["clean"])
    for i, record in enumerate(Dataset(tmp_path / "out", **NUMPY)):
        assert {*record["audio"] * 32768, *record["clean"] * 32768, *record["label"]} == {i}


@pytest.mark.parametrize(
    ("first", "second"), [("keep", "keep"), ("link", "keep"), ("link", "link")]
)
@pytest.mark.parametrize("channel", [{}, {"channel": "1"}, {"channel": "keep"}])
def test_converting_a_dataset_keeps_or_links_its_files_again(
    files, tmp_path, first, second, channel
):
    paths = sorted(files.glob("stereo-*"))
    libcollate.convert(paths, tmp_path / "wanted", codec=second, **channel)
    libcollate.convert(paths, tmp_path / "first", codec=first, **channel)
    again = channel if channel.get("channel") == "keep" else {}
    libcollate.convert(tmp_path / "first", tmp_path / "found", codec=second, **again)
    assert_same(batches(tmp_path / "found"), batches(tmp_path / "wanted"))
    assert any((tmp_path / "found").glob("shard*")) == (second == "keep")
    for i, path in enumerate(paths):
        if second == "keep" and path.suffix != ".wav":
            assert stored_bytes(tmp_path / "found", i) == path.read_bytes()


def test_converting_linked_segments_does_not_keep_their_recording(files, tmp_path, caplog):
    lines = [f"{kind},{files}/long-{kind}.{kind},0,1.5" for kind in ("flac", "wav")]
    (tmp_path / "list.csv").write_text("\n".join(["id,path,start,end", *lines]))
    libcollate.convert(tmp_path / "list.csv", tmp_path / "link", codec="link")
    libcollate.convert(tmp_path / "link", tmp_path / "keep", codec="keep")
    assert "2 clips are stored as FLAC" in caplog.text
    assert_same(batches(tmp_path / "keep"), batches(tmp_path / "link"))


def test_write_takes_a_dataset_whose_rates_differ(tmp_path):
    for rate in (8000, 44100):
        encode(tmp_path / "in", speech(1, rate), rate, [f"{rate}.flac"])
    libcollate.convert(tmp_path / "in", tmp_path / "mixed", codec="keep")
    mixed = Dataset(tmp_path / "mixed", **NUMPY)
    libcollate.write(mixed, tmp_path / "one", sample_rate=16000)
    assert list(Dataset(tmp_path / "one").column("audio_lengths")) == [16000, 16000]
    libcollate.write(mixed, tmp_path / "copy", codec="keep")
    copy = Dataset(tmp_path / "copy", **NUMPY)
    assert copy.fields.keys() == mixed.fields.keys()
    assert by_key(copy, "sample_rate") == {"8000": 8000, "44100": 44100}


@pytest.mark.parametrize("codec", ["raw", "flac"])
def test_audio_field_replaces_the_only_audio_field_in_either_version(tmp_path, codec):
    record = {"audio": speech(0.1), "clean": speech(0.1, seed=1)}
    libcollate.write([record], tmp_path / "in", codec=codec, sample_rate=16000)
    libcollate.convert(tmp_path / "in", tmp_path / "converted", audio_field="clean")
    libcollate.write(Dataset(tmp_path / "in", audio_field="clean", **NUMPY), tmp_path / "written")
    for name in ("converted", "written"):
        fields = Dataset(tmp_path / name).fields
        assert fields["clean"].is_audio and not fields["audio"].is_audio


def test_write_links_the_file_that_it_read_beyond_a_symbolic_link(tmp_path):
    (tmp_path / "corpus" / "lists").mkdir(parents=True)
    (tmp_path / "lists").symlink_to(tmp_path / "corpus" / "lists")
    soundfile.write(tmp_path / "corpus" / "clip.wav", speech(0.1), 16000)
    soundfile.write(tmp_path / "clip.wav", speech(0.1, seed=1), 16000)
    libcollate.write([{"audio": tmp_path / "lists/../clip.wav"}], tmp_path / "out", codec="link")
    found = Dataset(tmp_path / "out", **NUMPY)[0]["audio"]
    np.testing.assert_array_equal(found * 32768, speech(0.1))
