"""Audio files, and the folders and tar files that hold them."""

import gzip
import pickle

import numpy as np
import pytest
import soundfile
from convert import samples
from convert.samples import audio_bytes, clip, scaled, write_audio
from numpy.testing import assert_allclose, assert_array_equal

CODECS = [
    *[("WAV", each) for each in ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "ULAW", "ALAW"]],
    ("FLAC", "PCM_16"),
    ("FLAC", "PCM_24"),
    ("NIST", "PCM_16"),
    ("AIFF", "PCM_16"),
    ("RF64", "PCM_16"),
    ("OGG", "VORBIS"),
    ("OGG", "OPUS"),
    ("MP3", "MPEG_LAYER_III"),
]


def tone(rate, seconds=0.5):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


@pytest.mark.parametrize(("kind", "codec"), CODECS)
def test_files_are_told_by_content_and_decode_as_in_soundfile(convert, tmp_path, kind, codec):
    path = write_audio(tmp_path / "clip.data", tone(8000), format=kind, subtype=codec)
    dataset = convert(path)
    assert dataset.keys == ["clip"]
    tolerance = 1e-4 if kind in ("OGG", "MP3") else 0
    wanted = soundfile.read(path, dtype="float32")[0]
    assert_allclose(dataset.values("audio")[0], wanted, rtol=0, atol=tolerance)


def test_many_files_keep_their_order_across_shards(convert, write, tmp_path):
    lengths = [0, 1, *(i * 7 % 11 for i in range(4500))]
    clips = {length: audio_bytes(clip(0, length)) for length in set(lengths)}
    for i, length in enumerate(lengths):
        write(f"in/{i:04}.wav", clips[length])
    dataset = convert(tmp_path / "in", "--shard-bytes=16K")
    assert dataset.keys == [f"{i:04}" for i in range(len(lengths))]
    assert dataset.column("audio_lengths") == lengths
    assert len(list(dataset.folder.glob("shard-*"))) > 1


def test_a_folder_per_class_with_stems_that_clash(convert, write, tmp_path):
    for name in "dog/x.wav", "cat/x.wav", "cat/deep/y.WAV":
        write(f"in/all/{name}", audio_bytes(clip(0)))
    write("in/all/cat/._x.wav", "resource fork")
    write("in/README", "text")
    dataset = convert(tmp_path / "in")
    assert dataset.keys == ["y", "all/cat/x.wav", "all/dog/x.wav"]
    assert dataset.column("label") == [0, 0, 1]
    assert "README" in dataset.notes


def test_folders_of_digits_are_ids_until_one_has_a_name(convert, write, tmp_path):
    for number in range(12):
        write(f"in/{number}/{number}.wav", audio_bytes(clip(0)))
    dataset = convert(tmp_path / "in")
    assert dataset.column("label") == [int(key) for key in dataset.keys]
    write("in/noise/x.wav", audio_bytes(clip(0)))
    assert convert(tmp_path / "in").column("label") == list(range(13))


def test_files_beside_the_subfolders_mean_no_classes(convert, write, tmp_path):
    for name in "a/1.wav", "b/2.wav", "3.wav":
        write(f"in/{name}", audio_bytes(clip(0)))
    dataset = convert(tmp_path / "in")
    assert dataset.fields == {"audio"}
    assert "no label" in dataset.notes


def test_the_librispeech_tree(convert, refuse, write, tmp_path):
    for key in "19-198-0000", "19-198-0001", "26-495-0000":
        write(f"in/{key[:2]}/{key[3:6]}/{key}.flac", audio_bytes(clip(0), "FLAC"))
    write("in/19/198/19-198.trans.txt", "19-198-0000 ONE\n19-198-0001 IT'S TWO\n")
    assert "26-495-0000" in refuse(tmp_path / "in")
    write("in/26/495/26-495.trans.txt", "26-495-0000 THREE\n")
    dataset = convert(tmp_path / "in")
    assert dataset.column("text") == ["ONE", "IT'S TWO", "THREE"]
    assert dataset.column("speaker") == ["19", "19", "26"]
    assert "label" not in dataset.fields


def test_mixed_rates_need_sample_rate(convert, refuse, write, tmp_path):
    paths = [write_audio(tmp_path / f"{r}.wav", tone(r), r, subtype="FLOAT") for r in (8000, 44100)]
    message = refuse(*paths, "--skip-bad")
    assert "8000.wav" in message and "44100.wav" in message and "--sample-rate" in message
    config = write("config.json", '{"sample_rate": 16000}')
    for flag in "--sample-rate=16000", f"--config={config}":
        for audio in convert(*paths, flag).values("audio"):
            assert_allclose(audio[200:-200], tone(16000)[200:-200], atol=1e-3)


def test_resampling_an_array_updates_its_rate(convert, write):
    record = {"audio": {"array": tone(8000), "sampling_rate": 8000}, "label": 1}
    dataset = convert(write("in.pkl", pickle.dumps([record])), "--sample-rate=16000")
    assert dataset.column("audio.sampling_rate") == [16000]
    assert dataset.column("audio.array_lengths") == [8000]


def test_channels(convert, refuse, write, tmp_path):
    stereo = clip(0, channels=2)
    from_torchaudio = write("in.pkl", pickle.dumps([{"audio": scaled(stereo).T, "label": 0}]))
    for path in write_audio(tmp_path / "a.wav", stereo), from_torchaudio:
        averaged = convert(path)
        assert "averaged" in averaged.notes
        assert_array_equal(averaged.values("audio")[0], scaled(stereo).mean(axis=1))
        assert_array_equal(convert(path, "--channel=1").values("audio")[0], scaled(stereo[:, 1]))
        assert_array_equal(convert(path, "--channel=keep").values("audio")[0], scaled(stereo))
        assert "no channel 2" in refuse(path, "--channel=2")


@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
def test_a_file_that_is_cut_off_is_bad(refuse, write, kind):
    data = audio_bytes(clip(0, 20000), kind)
    assert "cut off" in refuse(write("a", data[: len(data) // 2]))


def test_streamed_files_have_no_length_in_their_headers(convert, write):
    wav, flac = (
        bytearray(audio_bytes(clip(0, 99999))),
        bytearray(audio_bytes(clip(0, 99999), "FLAC")),
    )
    wav[4:8] = wav[40:44] = b"\xff" * 4
    flac[22:26] = bytes(4)
    for audio in convert(write("a.wav", wav), write("b.flac", flac)).values("audio"):
        assert_array_equal(audio, scaled(clip(0, 99999)))


def shard(*keys):
    members = []
    for i, key in enumerate(keys):
        members += [
            (f"{key}.json", b'{"speaker": "s", "text": "raw"}'),
            (f"{key}.flac", audio_bytes(clip(i), "FLAC")),
            (f"{key}.txt", f"say {key}\n".encode()),
            (f"{key}.cls", str(i).encode()),
            (f"{key}.mel.npy", samples.npy_bytes(samples.matrix(i, 3 + i))),
            (f"{key}.png", b"picture"),
        ]
    return samples.tar_bytes(members)


def test_webdataset(convert, write):
    write("in/1.tar.gz", gzip.compress(shard("c")))
    dataset = convert(write("in/0.tar", shard("é/b", "a")).parent)
    assert dataset.keys == ["é/b", "a", "c"]
    assert dataset.column("text") == ["say é/b", "say a", "say c"]
    assert dataset.column("label") == [0, 1, 0]
    assert dataset.column("json.text") == ["raw"] * 3
    assert_array_equal(dataset.values("audio")[1], scaled(clip(1)))
    assert_array_equal(dataset.values("mel")[1], samples.matrix(1, 4))
    assert '"png"' in dataset.notes


def test_a_tar_file_that_is_cut_off_is_refused(refuse, write):
    for size in 1024, 1100, 1700:
        assert "cut off" in refuse(write("a.tar", shard("a")[:size]))
