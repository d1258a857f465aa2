"""Each transform of audio, with each of its keys, against the tool that it follows."""

import numpy as np
import pytest
import replay
import scipy.signal
import scipy.stats
import torch
import torchaudio
from feature_support import assert_logs_close, assert_uniform, each_row, load, voiced, write_clips

import libcollate
from libcollate import transforms as T

devices = pytest.mark.parametrize("device", ["cpu", "cuda"])
CLIPS = [replay.noise(length, length) for length in (5000, 777, 12_001, 3000)]
STEREO = [np.stack([clip, 0.3 * clip[::-1]], axis=1) for clip in CLIPS]
NOISES = [replay.noise(length, length) for length in (1500, 20_000, 900, 2500)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for name, clips in {"mono": CLIPS, "stereo": STEREO, "noise": NOISES}.items():
        write_clips(folder / name, clips)
    return folder


def transformed(folder, device, *transforms, **options):
    return list(each_row(load(folder, device, transforms=transforms, **options)))


def assert_close(got, wanted):
    assert got.shape == wanted.shape
    np.testing.assert_allclose(got, wanted, rtol=0, atol=3e-6 * np.abs(wanted).max(initial=0))


def draws_of(folder, name, transform, epochs):
    options = {"transforms": [transform], "batch_size": 4096, "framework": "numpy"}
    with libcollate.Loader(folder, device="cpu", shuffle=False, **options) as loader:
        return np.concatenate([batch[name].copy() for _ in range(epochs) for batch in loader])


# ---- Channels and rates


@devices
@pytest.mark.parametrize("index", [0, 1, "mean", "random"])
def test_channel_takes_one_or_their_mean(data, device, index):
    rows = transformed(data / "stereo", device, T.Channel(index=index, name="c"))
    for row, clip in zip(rows, STEREO, strict=True):
        assert index not in (0, 1) or row["c.index"] == index
        assert_close(row["audio"], clip.mean(1) if index == "mean" else clip[:, row["c.index"]])


@devices
@pytest.mark.parametrize("rate", [16000, 22050])
def test_datasets_of_any_usual_rates_open_as_one(tmp_path, device, rate):
    rates = [8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 96000]
    for each in rates:
        write_clips(tmp_path / str(each), [STEREO[0], STEREO[1][:1], STEREO[1][:0]], each)
    paths = ",".join(str(tmp_path / str(each)) for each in rates)
    rows = transformed(paths, device, T.Resample(rate=rate))
    for each, long, one, empty in zip(rates, rows[::3], rows[1::3], rows[2::3], strict=True):
        assert_close(long["audio"], replay.resample(STEREO[0], each, rate))
        assert_close(one["audio"], replay.resample(STEREO[1][:1], each, rate))
        assert len(empty["audio"]) == 0
    with pytest.raises(ValueError, match="resample"):
        libcollate.Loader(paths)


@devices
def test_a_crop_after_resampling_and_speed_is_a_window_of_the_whole(tmp_path, device):
    write_clips(tmp_path, [replay.noise(200_000, 1)] * 6, 44100)
    chain = [T.Resample(rate=16000), T.Speed(factors=[0.9, 1.1], name="s")]
    whole = transformed(tmp_path, device, *chain)
    rows = transformed(tmp_path, device, *chain, T.Crop(seconds=0.25, name="c"))
    for row, other in zip(rows, whole, strict=True):
        np.testing.assert_array_equal(row["audio"], other["audio"][row["c.start"] :][:4000])


# ---- Level


@devices
@pytest.mark.parametrize(
    ("measure", "of"),
    [
        ("peak", lambda clip: np.abs(clip).max()),
        ("rms", lambda clip: np.sqrt(np.mean(clip**2))),
        ("mean_abs", lambda clip: np.abs(clip).mean()),
        ("none", lambda clip: 1),
    ],
)
def test_level_scales_all_channels_alike(data, device, measure, of):
    rows = transformed(data / "stereo", device, T.Level(measure=measure, db=(-9, 6), name="l"))
    for row, clip in zip(rows, STEREO, strict=True):
        wanted = torchaudio.functional.gain(replay.as_tensor(clip / of(clip)), float(row["l.db"]))
        assert_close(row["audio"], wanted.numpy())


# ---- Mixing


@devices
@pytest.mark.parametrize("fill", ["repeat", "next", "zeros"])
def test_noise_is_added_at_its_snr(data, device, fill):
    mix = T.Mix(dataset=data / "noise", snr=(-5, 20), fill=fill, partner_output="added", name="m")
    rows = [row for seed in range(3) for row in transformed(data / "mono", device, mix, seed=seed)]
    for row in rows:
        clip, noise = CLIPS[row["record_index"]], NOISES[row["m.record"]]
        draws = row["m.start"], row["m.snr"]
        if fill == "repeat":
            wanted = replay.add_noise(clip, replay.repeated(noise, draws[0], len(clip)), draws[1])
        elif fill == "next":
            wanted = replay.lhotse_mix(clip, NOISES, row["m.record"], *draws)
        else:
            wanted = replay.lhotse_mix(clip, [noise, 0 * clip], 0, *draws)
        assert_close(row["audio"], wanted)
        assert_close(clip + row["added"], wanted)
        assert row["m.start"] <= max(len(noise) - len(clip), 0)
    assert {len(NOISES[row["m.record"]]) < len(row["audio"]) for row in rows} == {False, True}


@devices
@pytest.mark.parametrize(("clips", "noises"), [(2, 1), (2, 2), (1, 2)])
def test_mixing_takes_channels_and_rates_as_they_come(tmp_path, data, device, clips, noises):
    noise = STEREO[2] if noises == 2 else CLIPS[2]
    mix = T.Mix(dataset=write_clips(tmp_path, [noise], 44100), snr=3, name="m")
    noise = replay.resample(noise, 44100, 16000)
    noise = noise.mean(1) if clips < noises else noise
    noise = np.stack([noise] * 2, 1) if clips > noises else noise
    for row in transformed(data / ("stereo" if clips == 2 else "mono"), device, mix):
        clip = (STEREO if clips == 2 else CLIPS)[row["record_index"]]
        part = replay.repeated(noise, row["m.start"], len(clip))
        assert_close(row["audio"].ravel(), replay.add_noise(clip.ravel(), part.ravel(), 3))


@devices
def test_a_row_that_is_left_out_stays_as_it_is(data, device):
    mix = T.Mix(dataset=data / "noise", snr=0, p=0.5, output="noisy", partner_output="n", name="m")
    rows = [row for seed in (0, 1) for row in transformed(data / "mono", device, mix, seed=seed)]
    for row in rows:
        np.testing.assert_array_equal(row["audio"], CLIPS[row["record_index"]])
        assert (row["noisy"] != row["audio"]).any() == row["n"].any() == row["m.applied"]
        assert (row["m.record"] >= 0) == row["m.applied"]
    assert {row["m.applied"] for row in rows} == {False, True}


@devices
def test_mixup_blends_classes_and_numbers(tmp_path, device):
    records = [
        {"audio": clip, "word": i % 3, "soft": np.float32([i, 1]), "age": np.float32(10 * i)}
        for i, clip in enumerate(CLIPS)
    ]
    libcollate.write(records, tmp_path, sample_rate=16000, classes={"word": ["a", "b", "c"]})
    mix = T.Mix(beta=1, labels=["word", "soft", "age"], name="m")
    for row, own in zip(transformed(tmp_path, device, mix), records, strict=True):
        other, weight = records[row["m.record"]], row["m.weight"]
        assert other is not own

        def blend(one, two, weight=weight):
            return np.atleast_1d(weight * one + (1 - weight) * two)

        part = replay.repeated(other["audio"], row["m.start"], len(own["audio"]))
        assert_close(row["audio"], blend(own["audio"], part))
        assert_close(row["word"], blend(np.eye(3)[own["word"]], np.eye(3)[other["word"]]))
        assert_close(row["soft"], blend(own["soft"], other["soft"]))
        assert_close(row["age"], blend(own["age"], other["age"]))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32"])
@pytest.mark.parametrize(("count", "classes"), [(5, None), (5, 5), (527, 527)])
def test_mixup_takes_a_0_or_1_for_each_class_as_it_is(tmp_path, dtype, count, classes):
    labels = np.eye(count, dtype=dtype)[1:5]
    libcollate.write([{"audio": CLIPS[1], "label": each} for each in labels], tmp_path)
    mix = T.Mix(beta=1, labels="label", classes=classes, p=0.6, name="m")
    for row, own in zip(transformed(tmp_path, "cpu", mix), labels, strict=True):
        weight = row["m.weight"]
        assert_close(row["label"], weight * own + (1 - weight) * labels[row["m.record"]])


def test_mixup_never_averages_class_ids(tmp_path):
    libcollate.write([{"audio": CLIPS[1], "label": [i, 7, 9]} for i in range(2)], tmp_path)
    with pytest.raises(ValueError, match="with the key classes"):
        transformed(tmp_path, "cpu", T.Mix(beta=1, labels="label"))


def test_a_side_dataset_of_one_other_speaker_is_different(tmp_path):
    for name in "ann", "bob":
        libcollate.write([{"audio": CLIPS[1], "speaker": name}], tmp_path / name, sample_rate=8000)
    mix = T.Mix(dataset=tmp_path / "bob", snr=0, different="speaker", name="m")
    assert transformed(tmp_path / "ann", "cpu", mix)[0]["m.applied"]


def test_different_compares_the_names_of_classes_in_two_datasets(tmp_path):
    for folder, names in ("one", ["ann", "bob"]), ("two", ["bob", "ann"]):
        records = ({"audio": CLIPS[1], "speaker": i % 2} for i in range(20))
        libcollate.write(records, tmp_path / folder, sample_rate=8000, classes={"speaker": names})
    mix = T.Mix(dataset=tmp_path / "two", snr=0, different="speaker", name="m")
    for row in transformed(tmp_path / "one", "cpu", mix):
        assert row["m.record"] % 2 == row["speaker"]


# ---- Reverberation


@devices
@pytest.mark.parametrize(("clips", "rooms"), [(1, 1), (2, 1), (2, 2)])
def test_reverb_is_lhotses(tmp_path, data, device, clips, rooms):
    responses = [replay.response(length, length) for length in (40, 4000, 9001)]
    if rooms == 2:
        responses = [np.stack([each, np.roll(each, 7)], 1) for each in responses]
    reverb = T.Reverb(dataset=write_clips(tmp_path, responses), name="r")
    folder, stored = (data / "stereo", STEREO) if clips == 2 else (data / "mono", CLIPS)
    rows = [row for seed in (0, 1) for row in transformed(folder, device, reverb, seed=seed)]
    for row in rows:
        wanted = replay.lhotse_reverb(stored[row["record_index"]], responses[row["r.record"]])
        assert_close(row["audio"], wanted)
    assert any(len(responses[row["r.record"]]) > len(row["audio"]) for row in rows)


@devices
def test_a_response_of_another_rate_is_resampled_and_need_not_be_shifted(tmp_path, data, device):
    room = replay.response(6000, 0)
    reverb = T.Reverb(dataset=write_clips(tmp_path, [room], 48000), shift="none")
    for row, clip in zip(transformed(data / "mono", device, reverb), CLIPS, strict=True):
        wanted = scipy.signal.convolve(clip, replay.resample(room, 48000, 16000))[: len(clip)]
        assert_close(row["audio"], wanted * np.linalg.norm(clip) / np.linalg.norm(wanted))


# ---- Nothing gives NaN


@devices
@pytest.mark.parametrize("side", ["silent", "empty", "faint", "usual"])
def test_silence_and_empty_clips_stay_finite(tmp_path, device, side):
    clips = {
        "silent": np.zeros(900, "float32"),
        "empty": np.zeros(0, "float32"),
        "faint": np.full(900, 1e-40, "float32"),
        "usual": replay.response(3000, 0),
        "single": np.ones(1, "float32"),
    }
    write_clips(tmp_path / "all", clips.values())
    other = write_clips(tmp_path / "side", [clips[side]])
    steps = [
        *(T.Mix(dataset=other, snr=5, fill=fill) for fill in ("repeat", "next", "zeros")),
        *(T.Reverb(dataset=other, shift=shift) for shift in ("peak", "none")),
        *(T.Level(measure=measure) for measure in ("peak", "rms", "mean_abs")),
        T.Level(standardize=True),
        T.Crop(length=1000, short="repeat"),
    ]
    outputs = [vars(step) | {"type": step.type, "output": f"o{i}"} for i, step in enumerate(steps)]
    frames = [
        T.Features(kind="kaldi_fbank"),
        T.Normalize(),
        T.Mask(value="mean"),
        T.Stack(frames=2),
    ]
    (batch,) = load(tmp_path / "all", device, transforms=outputs + frames)
    for name, values in batch.items():
        assert name == "record_key" or np.isfinite(values).all(), name
    for i in range(3, len(steps)):
        assert not batch[f"o{i}"][:2].any(), steps[i]


# ---- Features


@devices
@pytest.mark.parametrize("window", ["hann", "hamming", "povey", "blackman", "rectangular"])
def test_windows_are_kaldis(tmp_path, device, window):
    clip = voiced(5000, 0)
    features = T.Features(kind="kaldi_fbank", window=window, power=1)
    (row,) = transformed(write_clips(tmp_path, [clip]), device, features)
    theirs = {"hann": "hanning"}.get(window, window)
    assert_logs_close(row["feats"], replay.kaldi_fbank(clip, window_type=theirs, use_power=False))


@devices
def test_several_features_come_from_one_clip(tmp_path, device):
    clip = replay.noise(5000, 0)
    slaney = T.Features(kind="mel", mel_scale="slaney", log=True, floor=1e-3, window="hamming")
    others = T.Features(kind="vocos", output="vocos"), T.Features(kind="hifigan", output="hifigan")
    (row,) = transformed(write_clips(tmp_path, [clip], 24000), device, slaney, *others)
    mel = torchaudio.transforms.MelSpectrogram(
        24000, n_mels=80, window_fn=torch.hamming_window, norm="slaney", mel_scale="slaney"
    )
    assert_logs_close(row["feats"], mel(torch.from_numpy(clip)).clamp(min=1e-3).log().T)
    assert_logs_close(row["vocos"], replay.vocos_mel(clip))
    assert_logs_close(row["hifigan"], replay.hifigan_mel(clip, rate=24000))


@devices
def test_stacking_two_frames_is_seamless_m4ts(tmp_path, device):
    from transformers import SeamlessM4TFeatureExtractor

    clip = replay.noise(400 + 160 * 30, 0)
    steps = T.Features(kind="kaldi_fbank"), T.Normalize(), T.Stack(frames=2)
    (row,) = transformed(write_clips(tmp_path, [clip]), device, *steps)
    theirs = SeamlessM4TFeatureExtractor()(clip, sampling_rate=16000)["input_features"][0]
    assert row["feats"].shape == theirs.shape == (16, 160)
    np.testing.assert_allclose(row["feats"][:15], theirs[:15], atol=2e-3)


# ---- The draws


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    records = ({"audio": CLIPS[1][:10], "speaker": i % 4} for i in range(1000))
    folder = tmp_path_factory.mktemp("many")
    libcollate.write(records, folder, sample_rate=16000)
    return folder


def test_partners_offsets_and_levels_are_uniform(tmp_path, many):
    mix = T.Mix(dataset=write_clips(tmp_path, [CLIPS[1][:16]] * 5), snr=(5, 15), name="m")
    assert_uniform(draws_of(many, "m.record", mix, 3), 5)
    assert_uniform(draws_of(many, "m.start", mix, 3), 7)
    assert_uniform(draws_of(many, "m.snr", mix, 3) - 5, 10)
    assert_uniform(draws_of(many, "c.start", T.Crop(length=4, name="c"), 3), 7)


def test_a_partner_is_any_other_speakers(many):
    partners = draws_of(many, "m.record", T.Mix(snr=0, different="speaker", name="m"), 3)
    assert_uniform((partners - np.arange(3000)) % 4 - 1, 3)
    assert_uniform(partners // 100, 10)


@pytest.mark.parametrize("beta", [0.2, 1, 10])
def test_mixup_weights_follow_the_beta_distribution(many, beta):
    weights = draws_of(many, "m.weight", T.Mix(beta=beta, name="m"), 5)
    edges = scipy.stats.beta(beta, beta).ppf(np.arange(1, 10) / 10)
    assert_uniform(np.searchsorted(edges, weights), 10)


def test_chances_hold_and_are_independent(many):
    gain = {"type": "level", "measure": "none"}
    steps = [
        T.OneOf(p=0.75, choices=[gain, gain, gain], weights=[2, 0, 1], name="o"),
        gain | {"p": 0.5, "name": "a"},
        gain | {"p": 0.5, "name": "b"},
    ]
    rows = [row for epoch in range(4) for row in transformed(many, "cpu", *steps, epoch=epoch)]
    index, a, b = (
        np.array([row[name] for row in rows]) for name in ("o.index", "a.applied", "b.applied")
    )
    assert set(index) == {-1, 0, 2}
    quarter = np.where(index == 0, np.arange(len(index)) % 2, index + 1)
    assert_uniform(4 * np.where(index < 0, 2, quarter) + 2 * a + b, 16)
