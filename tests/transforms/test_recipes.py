"""Each file of examples/recipes, against the real tools with the draws that it delivered."""

import json
from collections import Counter

import numpy as np
import pytest
import replay
import scipy.signal
import torch
from feature_support import assert_logs_close, each_row, load, voiced, write_clips
from support import ROOT, run

import libcollate

RECIPES = ROOT / "examples" / "recipes"
LENGTHS = [33_000, 20_011, 41_234, 36_800, 17_000, 34_567, 38_001, 32_400, 24_321, 35_000]
CLIPS = [voiced(length, seed=length) / 32768 for length in LENGTHS]
SIDES = {
    "musan": [replay.noise(length, length) for length in (9000, 60_000, 14_000)],
    "musan-noise": [replay.noise(length, length) for length in (7000, 50_000)],
    "musan-speech": [replay.noise(45_000, 1)],
    "musan-music": [replay.noise(20_000, 2)],
    "rirs": [replay.response(length, length) for length in (800, 8000)],
}
devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.slow)])
pytestmark = pytest.mark.filterwarnings("ignore:__array_wrap__")  # in Lhotse


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    records = (
        {
            "audio": (clip * 32768).astype("int16"),
            "text": f"clip {i}",
            "label": np.array([i, 526 - i, 7][: 1 + i % 3]),
            "speaker": i % 3,
            "units": np.arange((len(clip) - 80) // 320),
        }
        for i, clip in enumerate(CLIPS)
    )
    libcollate.write(records, folder / "train", sample_rate=16000)
    for name, clips in SIDES.items():
        write_clips(folder / name, clips)
    return folder


@pytest.fixture(autouse=True)
def in_the_corpus(corpus, monkeypatch):
    monkeypatch.chdir(corpus)


def name_draws(item, seen):
    """Names each transform after its type, as in mask, mask2. Dither cannot be replayed."""
    if isinstance(item, list):
        return [name_draws(each, seen) for each in item]
    seen[item["type"]] += 1
    number = seen[item["type"]]
    item = item | {"name": item["type"] + (str(number) if number > 1 else "")}
    if "choices" in item:
        item["choices"] = name_draws(item["choices"], seen)
    return {key: value for key, value in item.items() if key != "dither"}


def run_recipe(name, device, epochs=1):
    """Its batches, and each of their rows with its clip."""
    config = RECIPES / f"{name}.json"
    transforms = name_draws(json.loads(config.read_text())["transforms"], Counter())
    options = {"config": config, "transforms": transforms, "drop_last": False, "batch_size": 4}
    options["buckets"] = 1  # so that these few records get padding
    batches = [b for epoch in range(epochs) for b in load("train", device, epoch=epoch, **options)]
    rows = [(row, CLIPS[row["record_index"]]) for row in each_row(batches)]
    assert len(rows) >= 6 * epochs
    return batches, rows


def assert_samples_close(got, wanted):
    np.testing.assert_allclose(got, wanted, rtol=0, atol=2e-6 * np.abs(wanted).max())


def assert_edited_close(got, wanted):
    """Edits move bins between frames, so the bound for a bin near silence holds for all."""
    assert got.shape == wanted.shape
    errors = np.abs(got - wanted)
    assert errors.max() < 5e-2 and errors.mean() < 1e-4


def test_every_file_runs_as_it_is_and_is_replayed_below(caplog):
    files = sorted(RECIPES.glob("*.json"))
    assert len(files) == 12
    for file in files:
        assert f"test_{file.stem.replace('-', '_')}" in globals()
        assert f"/{file.name})" in (ROOT / "docs" / "recipes.md").read_text()
        with libcollate.Loader("train", config=file, drop_last=False, device="cpu") as loader:
            batch = next(iter(loader))
        for name in json.loads(file.read_text())["fields"]:
            assert name == "text" or torch.isfinite(batch[name]).all()
    assert [message[:28] for message in caplog.messages] == [
        "1 of the 128 mel filters lie"
    ]  # AST's


@pytest.mark.parametrize("file", sorted(RECIPES.glob("*.json")), ids=lambda file: file.stem)
def test_every_file_can_be_heard_drawn_and_measured(file, tmp_path):
    flags = ["train", "--config", file, "--drop-last=false", "--device=cpu"]
    run("inspect", "listen", *flags, "-o", tmp_path / "heard")
    run("inspect", "draw", *flags, "-o", tmp_path / "batch.png")
    assert list(tmp_path.glob("heard/*.wav")) and (tmp_path / "batch.png").stat().st_size > 1000
    if "feats" in json.loads(file.read_text())["fields"]:
        stats = json.loads(run("inspect", "stats", *flags, "--rename=feats:x").stdout)
        assert np.isfinite(stats["mean"]).all()


def test_stats_leave_out_a_crop_after_the_normalisation():
    def stats(*more):
        steps = [{"type": "features", "kind": "kaldi_fbank"}, *more]
        return run("inspect", "stats", "train", "--transforms", json.dumps(steps)).stdout

    crop = {"type": "crop", "field": "feats", "length": 1024, "short": "zeros"}
    assert stats({"type": "normalize", "by": "global", "stats": "later.json"}, crop) == stats()


@devices
def test_zipformer(device):
    from lhotse import Fbank, FbankConfig

    batches, rows = run_recipe("zipformer", device)
    for row, clip in rows:
        audio = replay.speed(clip, row["speed.factor"])
        if row["mix.applied"]:
            draws = row["mix.record"], row["mix.start"], row["mix.snr"]
            audio = replay.lhotse_mix(audio, SIDES["musan"], *draws)
        feats = Fbank(FbankConfig(num_mel_bins=80)).extract(audio.astype("float32"), 16000)
        feats = replay.warped(feats, row, "warp")
        feats = replay.masked(feats, row, "mask", 1, feats.mean())
        assert_edited_close(row["feats"], replay.masked(feats, row, "mask2", 0, feats.mean()))
    assert {row["mix.applied"] for row, _ in rows} == {False, True}
    assert any(row["warp.from"] != row["warp.to"] for row, _ in rows)
    assert min(batch["feats"].min() for batch in batches) == np.float32(np.log(1e-10))


@devices
def test_parakeet(device):
    from transformers import ParakeetFeatureExtractor

    for row, clip in run_recipe("parakeet", device)[1]:
        theirs = ParakeetFeatureExtractor(feature_size=128)(clip, sampling_rate=16000)
        feats = np.asarray(theirs["input_features"])[np.asarray(theirs["attention_mask"], bool)]
        feats = replay.masked(replay.masked(feats, row, "mask", 1), row, "mask2", 0)
        assert_edited_close(row["feats"], feats)


def wenet_feats(row, clip):
    feats = replay.kaldi_fbank(replay.speed(clip, row["speed.factor"]))
    feats = replay.masked(replay.masked(feats, row, "mask", 0), row, "mask2", 1)
    return replay.substituted(feats, row, "substitute")


@devices
def test_wenet(device):
    batches, rows = run_recipe("wenet", device)
    for row, clip in rows:
        assert_edited_close(row["feats"], wenet_feats(row, clip))
    assert all((np.diff(batch["feats_lengths"]) <= 0).all() for batch in batches)


@devices
def test_whisper(device):
    from transformers import WhisperFeatureExtractor

    batch = run_recipe("whisper", device)[0][0]
    theirs = WhisperFeatureExtractor()(CLIPS[:4], sampling_rate=16000)["input_features"]
    np.testing.assert_allclose(batch["feats"], np.swapaxes(theirs, 1, 2), atol=2e-4)
    assert batch["label"][0].tolist() == [0, -100, -100]


@devices
def test_wav2vec2(device):
    from transformers import Wav2Vec2FeatureExtractor

    extractor = Wav2Vec2FeatureExtractor(return_attention_mask=True)
    for batch in run_recipe("wav2vec2", device)[0]:
        clips = [CLIPS[i] for i in batch["record_index"]]
        theirs = extractor(clips, sampling_rate=16000, padding=True, return_tensors="np")
        assert_samples_close(batch["audio"], theirs["input_values"])
        np.testing.assert_array_equal(batch["audio_mask"], theirs["attention_mask"])


@devices
def test_ecapa(device):
    kinds = set()
    for row, clip in run_recipe("ecapa", device, epochs=5 if device == "cpu" else 1)[1]:
        audio = replay.speed(clip, [1, 0.9, 1.1][row["speed.index"]])
        audio = replay.repeated(audio, row["crop.start"], 32240)
        kinds.add(kind := row["one_of2.index"])
        if kind == 0:
            audio = scipy.signal.convolve(audio, SIDES["rirs"][row["reverb.record"]])[:32240]
        elif kind > 0:
            mix, side = [("mix", "noise"), ("mix2", "speech"), ("mix3", "music")][kind - 1]
            noise = SIDES[f"musan-{side}"][row[f"{mix}.record"]]
            noise = replay.repeated(noise, row[f"{mix}.start"], 32240)
            audio = replay.add_noise(audio, noise, row[f"{mix}.snr"])
        if kind >= 0:
            audio = audio / np.abs(audio).max()
        feats = replay.kaldi_fbank(audio, window_type="hamming")
        assert_edited_close(row["feats"], feats - feats.mean(axis=0))
    assert len(kinds) >= (5 if device == "cpu" else 3)


@devices
def test_hifigan(device):
    for row, clip in run_recipe("hifigan", device)[1]:
        audio = replay.resample(clip, 16000, 22050)
        audio *= 0.95 / np.abs(audio).max()
        assert_samples_close(row["audio"], audio[row["crop.start"] :][:8192])
        assert_logs_close(row["feats"], replay.hifigan_mel(row["audio"]))
        assert_edited_close(row["loss_feats"], replay.hifigan_mel(row["audio"], f_max=None))


@devices
def test_f5_tts(device):
    for row, clip in run_recipe("f5-tts", device)[1]:
        wanted = replay.vocos_mel(replay.resample(clip, 16000, 24000), floor=1e-5)
        assert_edited_close(row["feats"], wanted)
        assert row["text"] == f"clip {row['record_index']}"


@devices
def test_sepformer(device):
    for row, clip in run_recipe("sepformer", device)[1]:
        first = replay.speed(replay.resample(clip, 16000, 8000), row["speed.factor"])
        first *= 10 ** (row["level.db"] / 20) / np.abs(first).mean()
        assert row["mix.record"] % 3 != row["record_index"] % 3
        other = replay.resample(CLIPS[row["mix.record"]], 16000, 8000)
        mixture = replay.lhotse_mix(
            first, [other, np.zeros(len(first))], 0, row["mix.start"], row["mix.snr"]
        )
        assert_samples_close(row["audio"], first)
        assert_samples_close(row["mixture"], mixture)
        assert_samples_close(row["audio"] + row["other"], mixture)


@devices
def test_ast(device):
    from transformers import ASTFeatureExtractor

    def classes(record):
        return np.isin(np.arange(527), [record, 526 - record, 7][: 1 + record % 3])

    extractor = ASTFeatureExtractor()
    rows = run_recipe("ast", device)[1]
    for row, clip in rows:
        audio, label = clip, classes(row["record_index"])
        if row["mix.applied"]:
            other, weight = CLIPS[row["mix.record"]][row["mix.start"] :], row["mix.weight"]
            audio = weight * clip + (1 - weight) * np.pad(other, (0, len(clip)))[: len(clip)]
            label = weight * label + (1 - weight) * classes(row["mix.record"])
        feats = extractor(audio - audio.mean(), sampling_rate=16000)["input_values"][0]
        zero = extractor.normalize(0)
        feats = replay.masked(replay.masked(feats, row, "mask", 1, zero), row, "mask2", 0, zero)
        assert_edited_close(row["feats"], feats)
        np.testing.assert_allclose(row["label"], label, atol=1e-6)
    assert {row["mix.applied"] for row, _ in rows} == {False, True}


@devices
def test_hubert(device):
    batches, rows = run_recipe("hubert", device)
    for batch in batches:
        assert (batch["audio_lengths"] == min(LENGTHS[i] for i in batch["record_index"])).all()
        assert (batch["units_lengths"] == batch["units"].shape[1]).all()
    for row, clip in rows:
        start, length = row["crop.start"], len(row["audio"])
        np.testing.assert_array_equal(row["audio"], clip[start : start + length])
        np.testing.assert_array_equal(row["units"], start / 320 + np.arange(len(row["units"])))
        assert length >= 32000 and abs(len(row["units"]) - length / 320) < 1.25
    assert any(row["crop.start"] for row, _ in rows)


@devices
def test_touchnet(device):
    for row, clip in run_recipe("touchnet", device)[1]:
        rows = torch.from_numpy(replay.stacked(wenet_feats(row, clip), 13, 12))
        deviation, mean = torch.std_mean(rows, dim=1, keepdim=True)
        assert_edited_close(row["feats"], ((rows - mean) / (deviation + 1e-5)).numpy())
