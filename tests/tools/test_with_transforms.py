"""The commands take a trainer's list of transforms."""

import json

import numpy as np
import pytest
from PIL import Image
from support import dump, run

import libcollate

WIDTH, HEIGHT, GAP = 560, 96, 6  # of a picture's panels
MIXUP = {"type": "mix", "beta": 1, "labels": ["label"], "classes": 10, "name": "mixup"}
SPEED = {"type": "speed", "factors": [0.9, 1.1]}
FBANK = {"type": "features", "kind": "kaldi_fbank", "n_mels": 20}
MEL = {"type": "features", "kind": "mel", "n_mels": 10, "log": True, "output": "mel"}
MASK = {"type": "mask", "count": 2, "width": 9, "name": "mask"}
STACK = {"type": "stack", "frames": 3}
GLOBAL = {"type": "normalize", "by": "global", "stats": "not-there-yet.json"}
MEAN = {"type": "normalize", "by": "mean"}


def flag(*transforms):
    return f"--transforms={json.dumps(transforms)}"


def load(dataset, *transforms, **options):
    options |= {"framework": "numpy", "device": "cpu"}
    return list(libcollate.Loader(dataset, transforms=transforms, **options))


def draw(dataset, path, *flags):
    """What is printed, and where the first row has ink: [column, y, x]."""
    printed = run("inspect", "draw", dataset, "-o", path, *flags).stdout
    line = np.asarray(Image.open(path))[GAP : GAP + HEIGHT, GAP:, 0] == 30
    return printed, line.reshape(HEIGHT, -1, WIDTH + GAP)[..., :WIDTH].transpose(1, 0, 2)


def test_dump_gives_the_loaders_fields_and_draws(sample):
    transforms = [MIXUP | {"partner_output": "other"}, FBANK, MEL, MASK]
    (got,) = dump(sample, flag(*transforms), "--batch-size=3", "--steps=1")
    np.testing.assert_equal(got, dict(load(sample, *transforms, batch_size=3)[0]))
    assert (got["mask.start"].shape, got["label"].shape) == ((3, 2), (3, 10))


def test_plan_and_bench_go_by_the_final_lengths(sample, tmp_path):
    libcollate.write([{"audio": np.ones(99, "float32")}], tmp_path / "more", sample_rate=22050)
    crop = {"type": "crop", "seconds": 2, "short": "repeat"}
    config = {"fields": ["audio"], "transforms": [{"type": "resample", "rate": 16000}, crop]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    flags = [f"{sample},{tmp_path / 'more'}", "--config", tmp_path / "config.json", "--device=cpu"]
    plan = json.loads(run("inspect", "plan", *flags, "--batch-seconds=8", "--json").stdout)
    assert (plan["sample_rate"], plan["largest_batch"]) == (16000, {"rows": 4, "size": 128000})
    report = json.loads(run("bench", *flags, "--epochs=1", "--json").stdout)
    assert (report["records"], report["batches"], report["padding_share"]) == (241, 8, 0)
    assert report["audio_seconds_per_second"] == pytest.approx(
        2 * report["records_per_second"], 1e-4
    )


@pytest.mark.parametrize(
    ("given", "measured", "field"),
    [
        ([SPEED, FBANK, MASK, GLOBAL, STACK], [SPEED, FBANK], "feats"),
        ([FBANK, {"type": "warp", "width": 3}, STACK, GLOBAL], [FBANK, STACK], "feats"),
        ([FBANK, MEAN, GLOBAL], [FBANK, MEAN], "feats"),
        (
            [FBANK, MEAN, {"type": "one_of", "choices": [[MASK], {"type": "substitute"}]}],
            [FBANK],
            "feats",
        ),
        ([FBANK | {"normalize_stats": "not-there-yet.json"}, STACK], [FBANK], "feats"),
        ([FBANK | {"kind": "nemo"}], [FBANK | {"kind": "nemo", "normalize": "none"}], "feats"),
        ([FBANK, MEL, GLOBAL, GLOBAL | {"field": "mel"}, MASK | {"field": "mel"}], [MEL], "mel"),
    ],
)
def test_stats_measures_the_frames_that_the_normalization_gets(sample, given, measured, field):
    flags = ["--batch-size=16", "--steps=1", "--device=cpu", f"--feats={field}"]
    result = run("inspect", "stats", sample, flag(*given), *flags)
    batch = load(sample, *measured, batch_size=16, layout={field: "packed"})[0]
    frames = batch[field].astype("float64")
    assert not result.stderr
    assert json.loads(result.stdout) == {
        "frames": len(frames),
        "mean": pytest.approx(frames.mean(0).tolist(), abs=1e-5),
        "std": pytest.approx(frames.std(0, ddof=1).tolist(), abs=1e-5),
    }


def test_a_picture_has_a_curve_for_each_channel_and_one_scale_for_all_audio(tmp_path):
    left = np.resize(np.float32([1, -1]), 4000)
    libcollate.write(
        [{"audio": np.stack([left, 0 * left], 1)}], tmp_path / "data", sample_rate=8000
    )
    quieter = {"type": "level", "measure": "none", "db": -12.04, "output": "quiet"}
    _, ink = draw(tmp_path / "data", tmp_path / "batch.png", flag(quieter))
    heights = ink.reshape(2, 2, HEIGHT // 2, WIDTH).sum(2).mean(2)  # [field, channel]
    np.testing.assert_allclose(heights, [[48, 1], [12, 1]], atol=1)


def test_a_picture_shows_a_blended_label_at_its_classes_and_names_the_draws(sample, tmp_path):
    printed, ink = draw(sample, tmp_path / "batch.png", flag(MIXUP, FBANK, MASK))
    batch = load(sample, MIXUP, FBANK, MASK)[0]
    assert [line.split()[1] for line in printed.split("\n")[:3]] == ["audio,", "label,", "feats,"]
    assert f"mask: applied start={batch['mask.start'][0].tolist()}" in printed
    middles, label = ink[1, :, WIDTH // 20 :: WIDTH // 10], batch["label"][0]
    assert middles.sum() == 10
    np.testing.assert_allclose(1 - middles.argmax(0) / (HEIGHT - 1), label / label.max(), atol=0.01)


def test_a_picture_names_the_fields_that_it_has_no_room_for(sample, tmp_path):
    many = [MEL | {"output": f"mel{i}"} for i in range(8)]
    printed, ink = draw(sample, tmp_path / "batch.png", flag(*many))
    assert len(ink) == 8 and "no room for mel7" in printed
