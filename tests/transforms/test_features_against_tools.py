"""Every kind of feature against the tool that it follows. The GPU bundle runs this file too."""

from typing import NamedTuple

import numpy as np
import pytest
import torch
from feature_support import as_float, assert_logs_close, load, rows, voiced, write_clips
from support import FIXTURES, run

torchaudio = pytest.importorskip("torchaudio")
pytestmark = pytest.mark.parametrize("device", ["cpu", "cuda"])


class Speech(NamedTuple):
    folder: object
    clips: list


@pytest.fixture(scope="module", params=["librispeech", "synthetic"])
def speech(request, tmp_path_factory):
    if request.param == "synthetic":
        clips = [voiced(length, seed=length) for length in (16000, 7919, 23456)]
    elif FIXTURES.is_dir():
        import soundfile

        files = sorted((FIXTURES / "speech" / "librispeech").glob("*.*"))
        clips = [
            soundfile.read(file, dtype="int16")[0][: 60_001 + 80 * i]
            for i, file in enumerate(files)
        ]
    else:
        pytest.skip("the recorded test files are not in ../shared/fixtures")
    return Speech(write_clips(tmp_path_factory.mktemp("speech"), clips), clips)


def assert_close_to_peak(got, wanted):
    assert got.shape == wanted.shape
    assert np.abs(got - wanted).max() <= 1e-5 * np.abs(wanted).max()


def test_fft_mag_is_numpys(speech, device):
    got = rows(load(speech.folder, device, fft_mag=True, fields="fft_mag"), "fft_mag")
    for values, clip in zip(got, speech.clips, strict=True):
        assert_close_to_peak(values, np.abs(np.fft.rfft(clip / 32768)))


def test_fft_mag_takes_any_length(tmp_path, device):
    """Tiny, prime, and either side of where the GPU changes plans."""
    lengths = [1, 2, 3, 4, 5, 97, 2729, 2730, 2731, 4096, 5460, 5461, 65537, 480_000]
    clips = [np.random.default_rng(n).uniform(-1, 1, n).astype("float32") for n in lengths]
    batches = load(
        write_clips(tmp_path, clips), device, fft_mag=True, fields="fft_mag", batch_size=13
    )
    for values, clip in zip(rows(batches, "fft_mag"), clips, strict=True):
        assert_close_to_peak(values, np.abs(np.fft.rfft(clip.astype("float64"))))


@pytest.mark.parametrize(
    ("n_fft", "win_length", "hop", "edges"),
    [
        (400, 400, 200, "reflect"),
        (512, 400, 160, "zeros"),
        (1200, 777, 500, "snip"),
        (401, 300, 333, "reflect"),
        (2 * 7 * 13, 182, 401, "reflect"),
    ],
)
def test_stft_is_torchs_in_float64(speech, device, n_fft, win_length, hop, edges):
    sizes = {"n_fft": n_fft, "win_length": win_length, "hop_length": hop}
    got = rows(load(speech.folder, device, features="stft", fields="feats", edges=edges, **sizes))
    for values, clip in zip(got, speech.clips, strict=True):
        wanted = torch.stft(
            as_float(clip).double(),
            window=torch.hann_window(win_length, dtype=torch.float64),
            center=edges != "snip",
            pad_mode="constant" if edges == "zeros" else "reflect",
            return_complex=True,
            **sizes,
        )
        assert_close_to_peak(values, wanted.abs().T.numpy())


@pytest.mark.parametrize(
    "options",
    [
        {"n_mels": 80},
        {"n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 80},
        {"n_fft": 1024, "hop_length": 256, "n_mels": 45, "f_min": 55, "f_max": 7600},
        {"n_fft": 64, "hop_length": 64, "n_mels": 200},  # more filters than bins
    ],
)
def test_mel_is_torchaudios(speech, device, options):
    transform = torchaudio.transforms.MelSpectrogram(16000, **options)
    powers = rows(load(speech.folder, device, features="mel", fields="feats", **options))
    logs = rows(load(speech.folder, device, features="mel", fields="feats", log=True, **options))
    for power, log, clip in zip(powers, logs, speech.clips, strict=True):
        wanted = transform(as_float(clip)).T
        np.testing.assert_allclose(power, wanted, atol=2e-5 * wanted.max())
        assert_logs_close(log, wanted.clamp(min=1e-10).log())


@pytest.mark.parametrize(
    ("ours", "theirs", "scale"),
    [
        ({}, {}, 32768),
        (
            {"edges": "symmetric", "f_max": -400, "input_scale": 1},
            {"snip_edges": False, "high_freq": -400},
            1,
        ),
        (
            {"win_length": 320, "hop_length": 200, "preemphasis": 0.5, "f_min": 100},
            {
                "frame_length": 20,
                "frame_shift": 12.5,
                "preemphasis_coefficient": 0.5,
                "low_freq": 100,
            },
            32768,
        ),
    ],
    ids=["kaldi", "lhotse", "sizes"],
)
def test_kaldi_fbank_is_torchaudios(speech, device, ours, theirs, scale):
    got = rows(load(speech.folder, device, features="kaldi_fbank", fields="feats", **ours))
    for values, clip in zip(got, speech.clips, strict=True):
        samples = as_float(clip)[None] * scale
        assert_logs_close(
            values, torchaudio.compliance.kaldi.fbank(samples, num_mel_bins=80, **theirs)
        )


def test_kaldi_fbank_is_real_kaldis(fixtures, tmp_path, device):
    run("convert", fixtures / "cat" / "fbank.ark", "-o", tmp_path / "kaldi")
    wanted = load(tmp_path / "kaldi", "cpu")
    by_key = dict(zip(wanted[0]["record_key"], rows(wanted), strict=True))
    keys = [key for key in by_key if "cut" not in key]
    names = ["{1}_{0}_{2}.wav".format(*key.split("-")) for key in keys]
    run(
        "convert",
        *(fixtures / "speech" / "fsdd" / name for name in names),
        "-o",
        tmp_path / "audio",
    )
    got = load(tmp_path / "audio", device, features="kaldi_fbank", n_mels=40, fields="feats")
    assert len(keys) == 22
    for key, values in zip(keys, rows(got), strict=True):
        assert_logs_close(values, by_key[key])


@pytest.mark.parametrize("n_mels", [80, 128])
def test_whisper_is_the_extractors(speech, device, n_mels):
    extractor = pytest.importorskip("transformers").WhisperFeatureExtractor(feature_size=n_mels)
    options = {"features": "whisper", "n_mels": n_mels, "pad_value": {"feats": 9}}
    (batch,) = load(speech.folder, device, fields="feats", **options)
    wanted = extractor([as_float(clip).numpy() for clip in speech.clips], sampling_rate=16000)
    np.testing.assert_allclose(
        batch["feats"], np.swapaxes(wanted["input_features"], 1, 2), atol=2e-4
    )
    assert batch["feats_lengths"].tolist() == [len(clip) // 160 for clip in speech.clips]


def test_whisper_cuts_at_thirty_seconds(tmp_path, device):
    extractor = pytest.importorskip("transformers").WhisperFeatureExtractor()
    clips = [voiced(length, seed=1) for length in (479_900, 500_000)]
    (batch,) = load(write_clips(tmp_path, clips), device, features="whisper", fields="feats")
    wanted = extractor([as_float(clip).numpy() for clip in clips], sampling_rate=16000)
    np.testing.assert_allclose(
        batch["feats"], np.swapaxes(wanted["input_features"], 1, 2), atol=2e-4
    )
    assert batch["feats_lengths"].tolist() == [2999, 3000]


def test_nemo_is_parakeets_extractor(speech, device):
    pytest.importorskip("librosa")
    extractor = pytest.importorskip("transformers").ParakeetFeatureExtractor()
    wanted = extractor([as_float(clip).numpy() for clip in speech.clips], sampling_rate=16000)
    got = rows(load(speech.folder, device, features="nemo", fields="feats"))
    for values, theirs, mask in zip(
        got, wanted["input_features"], wanted["attention_mask"], strict=True
    ):
        np.testing.assert_allclose(values, np.asarray(theirs)[np.asarray(mask, bool)], atol=2e-3)


@pytest.mark.slow
def test_whisper_tiny_transcribes_ours_as_its_own(fixtures, tmp_path, device):
    import soundfile
    import transformers

    try:
        processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-tiny")
        model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    except OSError as error:
        pytest.skip(f"whisper-tiny cannot be downloaded: {error}")
    files = sorted((fixtures / "speech" / "librispeech").glob("*.*"))
    run("convert", *files, "-o", tmp_path / "speech")
    (batch,) = load(tmp_path / "speech", device, features="whisper", fields="feats")
    clips = [soundfile.read(file, dtype="float32")[0] for file in files]
    own = processor(clips, sampling_rate=16000, return_tensors="pt")["input_features"]
    both = torch.cat([torch.from_numpy(batch["feats"]).transpose(1, 2), own])
    texts = processor.batch_decode(model.generate(both, language="en"), skip_special_tokens=True)
    assert texts[:3] == texts[3:]
    assert "if the reader will excuse me" in texts[1].lower()
