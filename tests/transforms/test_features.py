"""How features behave: in a batch, at the ends of their range, stored, and with wrong options."""

import json

import numpy as np
import pytest
import torch
from feature_support import load, rows, voiced, write_clips
from support import run

import libcollate

KINDS = ["stft", "mel", "kaldi_fbank", "whisper", "nemo"]
LENGTHS = [3000, 0, 1, 159, 160, 399, 400, 9001]
devices = pytest.mark.parametrize("device", ["cpu", "cuda"])


@pytest.fixture(scope="module")
def audio():
    return [voiced(length, length, gain=0.4 if length > 9000 else 0.002) for length in LENGTHS]


@pytest.fixture(scope="module")
def folder(audio, tmp_path_factory):
    return write_clips(tmp_path_factory.mktemp("clips"), audio)


@devices
@pytest.mark.parametrize("kind", KINDS)
def test_a_record_is_the_same_alone_as_among_longer_and_louder_ones(folder, device, kind):
    options = {"features": kind, "fft_mag": True, "dither": 1e-4, "n_mels": 23}
    alone, together = (load(folder, device, batch_size=size, **options) for size in (1, 8))
    for field in ("feats", "fft_mag"):
        for one, other in zip(rows(alone, field), rows(together, field), strict=True):
            assert np.isfinite(one).all()
            np.testing.assert_allclose(one, other, rtol=0, atol=0 if device == "cpu" else 1e-3)


@pytest.mark.parametrize("cpu", ["", "avx2", "plain"])
@pytest.mark.parametrize("kind", ["mel", "kaldi_fbank"])
def test_int16_gives_the_bits_that_the_same_samples_give_as_floats(
    tmp_path, monkeypatch, cpu, kind
):
    monkeypatch.setenv("COLLATE_CPU", cpu)
    whole = np.random.default_rng(0).integers(-32768, 32768, 9000, "int16")
    whole[4000:4004] = [-32768, 32767, 32767, -32768]
    # The writer would store floats as int16 if that lost nothing.
    floats = np.append(whole / 32768, 1e-7).astype("float32")
    folders = [write_clips(tmp_path / clip.dtype.name, [clip]) for clip in (whole, floats)]
    for folder in folders:
        assert f"audio  {folder.name} " in run("inspect", "info", folder).stdout
    # Each first radix, a prime one and an odd size; windows that end within a run of eight.
    for n_fft in (512, 400, 1024, 480, 406, 405):
        for win_length, hop in [(400, 160), (398, 2), (397, 6), (396, 50), (399, 161)]:
            options = {"n_fft": n_fft, "win_length": win_length, "hop_length": hop, "n_mels": 23}
            options |= {"features": kind, "edges": "snip"}
            one, other = (rows(load(folder, "cpu", **options))[0] for folder in folders)
            np.testing.assert_array_equal(one, other[: len(one)])


@devices
@pytest.mark.parametrize(
    ("kind", "frames"),
    [
        ("kaldi_fbank", [17, 0, 0, 0, 0, 0, 1, 54]),
        ("mel", [16, 0, 1, 1, 1, 2, 3, 46]),
        ("nemo", [18, 0, 0, 0, 1, 2, 2, 56]),
    ],
)
def test_short_clips_have_their_frames_and_then_the_pad_value(folder, device, kind, frames):
    (batch,) = load(folder, device, features=kind, pad_value={"feats": -77}, mask="feats")
    assert batch["feats_lengths"].tolist() == batch["feats_mask"].sum(axis=1).tolist() == frames
    assert ((batch["feats"] == -77).all(axis=2) == ~batch["feats_mask"]).all()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_whisper_gives_silence_when_every_clip_is_empty(tmp_path, device):
    folder = write_clips(tmp_path, [np.zeros(0, "int16")] * 2)
    (batch,) = load(folder, device, features="whisper", n_mels=4)
    np.testing.assert_allclose(batch["feats"], np.full((2, 3000, 4), -1.5), atol=1e-6)


def test_fields_can_leave_the_waveform_out(folder):
    with libcollate.Loader(folder, features="mel", fields="feats", batch_size=8) as loader:
        (batch,) = loader
        assert not any(name.startswith("audio") for name in batch)
        assert loader.stats()["output_bytes"] == batch["feats"].nbytes


def test_dither_has_its_deviation_and_changes_with_the_epoch(tmp_path):
    write_clips(tmp_path, [np.zeros(200_000, "int16")])
    options = {"features": "stft", "dither": 3, "input_scale": 100}
    first, again, next_one = (rows(load(tmp_path, "cpu", epoch=e, **options))[0] for e in (0, 0, 1))
    window_energy = torch.hann_window(400).square().sum().item()
    assert np.sqrt(np.mean(first**2) / window_energy) == pytest.approx(3, rel=0.01)
    assert np.array_equal(first, again) and not np.allclose(first, next_one)


@devices
@pytest.mark.parametrize("stored", [False, True], ids=["computed", "stored"])
def test_normalisation(tmp_path, device, stored):
    records = [{"audio": voiced(length, length)} for length in (4000, 9000, 6000)]
    options = {"features": "kaldi_fbank", "n_mels": 21}
    libcollate.write(records, tmp_path / "data", sample_rate=16000, **(options if stored else {}))
    options = {} if stored else options
    plain = [row.astype("float64") for row in rows(load(tmp_path / "data", "cpu", **options))]

    got = rows(load(tmp_path / "data", device, normalize="utterance", **options))
    for values, row in zip(got, plain, strict=True):
        wanted = (row - row.mean(0)) / (row.std(0, ddof=1) + 1e-5)
        np.testing.assert_allclose(values, wanted, atol=2e-3)

    flags = [f"--{name}={value}" for name, value in options.items()]
    printed = run("inspect", "stats", tmp_path / "data", "--device=cpu", *flags).stdout
    (tmp_path / "stats.json").write_text(printed)
    everything = np.concatenate(plain)
    mean, deviation = everything.mean(0), everything.std(0, ddof=1)
    assert json.loads(printed) == {
        "frames": len(everything),
        "mean": pytest.approx(mean.tolist()),
        "std": pytest.approx(deviation.tolist()),
    }
    options |= {"normalize": "global", "normalize_stats": tmp_path / "stats.json"}
    got = np.concatenate(rows(load(tmp_path / "data", device, **options)))
    np.testing.assert_allclose(got, (everything - mean) / (deviation + 1e-5), atol=2e-3)


def test_the_converter_stores_what_the_loader_computes(sample, tmp_path):
    options = ["--features=kaldi_fbank", "--fft-mag", "--dtype=feats:float16"]
    run("convert", sample, "-o", tmp_path / "out", "--fields=feats,fft_mag,label", *options)
    stored = load(tmp_path / "out", "cpu")
    computed = load(sample, "cpu", features="kaldi_fbank", fft_mag=True, dtype={"feats": "float16"})
    for one, other in zip(stored, computed, strict=True):
        assert "audio" not in one and one["feats"].dtype == "float16"
        for name in ("feats", "fft_mag", "label", "record_key"):
            np.testing.assert_array_equal(one[name], other[name])


def test_a_computed_field_replaces_a_stored_one(audio, tmp_path):
    records = [{"audio": clip, "feats": np.ones((2, 3), "int8")} for clip in audio]
    libcollate.write(records, tmp_path, sample_rate=16000)
    (batch,) = load(tmp_path, "cpu", features="mel")
    assert batch["feats"].shape == (8, 46, 80)


def test_the_collator_gives_the_loaders_values(audio, folder):
    options = {"features": "nemo", "fft_mag": True}
    collator = libcollate.Collator(**options)
    records = [{"audio": {"array": clip, "sampling_rate": 16000}} for clip in audio]
    collator(records[1:3])  # so that the next call has to make more room
    got, (wanted,) = collator(records), load(folder, "cpu", **options)
    for name in ("feats", "feats_lengths", "fft_mag"):
        np.testing.assert_array_equal(got[name], wanted[name])


def test_features_of_mixed_rates_are_refused(audio, tmp_path):
    records = [{"audio": audio[0], "sample_rate": rate} for rate in (16000, 8000)]
    with pytest.raises(ValueError, match="8000 Hz, but the features are for 16000"):
        libcollate.Collator(features="mel")(records)
    with pytest.raises(ValueError, match=r'record "1": its audio is at 8000 Hz'):
        libcollate.write(records, tmp_path, features="mel", fields="feats")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"features": "mel", "n_fft": 256, "win_length": 400}, "option win_length"),
        ({"features": "mel", "f_max": 9000}, "option f_max"),
        ({"features": "mel", "f_min": 5000, "f_max": 4000}, "option f_min"),
        ({"features": "mel", "n_fft": 1}, "option n_fft"),
        ({"features": "mel", "dtype": {"feats": "int16"}}, "option dtype"),
        ({"features": "mel", "normalize": "global"}, "normalize_stats"),
        ({"normalize": "utterance"}, "option normalize works on feats"),
        ({"n_fft": 512}, "option n_fft has no effect"),
    ],
)
def test_impossible_options_are_named(folder, options, words):
    with pytest.raises(ValueError, match=words):
        load(folder, "cpu", **options)


def test_a_missing_or_wrong_rate_is_named(audio, tmp_path):
    write_clips(tmp_path, audio, sample_rate=None)
    with pytest.raises(ValueError, match="option sample_rate"):
        load(tmp_path, "cpu", features="kaldi_fbank")
    with pytest.raises(ValueError, match="16000 Hz, not 8000"):
        load(tmp_path, "cpu", features="whisper", sample_rate=8000)


@pytest.mark.parametrize("layout", ["padded", "time_major", "packed"])
def test_a_picture_shows_each_row_with_its_padding(folder, tmp_path, layout):
    from PIL import Image

    flags = ["--features=mel", "--batch-size=8", "--shuffle=false", f"--layout=feats:{layout}"]
    printed = run("inspect", "draw", folder, "-o", tmp_path / "batch.png", *flags).stdout
    assert "column: audio, padded to 9001" in printed and printed.count("row: ") == 8
    pixels = np.asarray(Image.open(tmp_path / "batch.png")).astype(int)
    heat_maps = pixels[6 + 48 :: 102, 572:-6]
    is_padding = (heat_maps[..., 0] == heat_maps[..., 2]) & (heat_maps[..., 1] >= 190)
    frames = np.array([16, 0, 1, 1, 1, 2, 3, 46])
    np.testing.assert_allclose(is_padding.mean(axis=1), 1 - frames / 46, atol=0.01)
