"""collate-inspect listen writes the loader's own samples, and says what they are."""

import json
import re

import numpy as np
import pytest
import soundfile
from support import EMULATED_PLUGIN, run

import libcollate

NOISY = [
    {"type": "resample", "rate": 16000},
    {"type": "crop", "seconds": 0.45, "name": "crop"},
    {
        "type": "mix",
        "snr": [0, 9],
        "p": 0.6,
        "name": "mix",
        "output": "noisy",
        "partner_output": "noise",
    },
    {"type": "features", "kind": "mel", "field": "noisy"},
    {"type": "mask", "count": 2, "width": 5, "name": "mask"},
]


def listen(dataset, folder, *flags, status=0, env=None, **options):
    config = folder.with_suffix(".json")
    config.write_text(json.dumps({"device": "cpu"} | options))
    flags = ["-o", folder, "--config", config, *flags]
    return run("inspect", "listen", dataset, *flags, status=status, env=env)


def load(dataset, step=0, **options):
    return list(libcollate.Loader(dataset, framework="numpy", device="cpu", **options))[step]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def assert_holds(folder, batch, rows, rates, atol=0):
    """The folder has those rows of each field of `rates`, and nothing else."""
    files = {f"row{row:03}-{field}.wav": (row, field) for row in range(rows) for field in rates}
    assert names(folder) == sorted(files)
    for name, (row, field) in files.items():
        samples, rate = soundfile.read(folder / name, dtype="float32")
        wanted = batch[field][row, : batch[f"{field}_lengths"][row]]
        assert (rate, samples.shape) == (rates[field], wanted.shape)
        np.testing.assert_allclose(samples, wanted, rtol=0, atol=atol)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fields": ["feats", "label"], "layout": {"feats": "packed"}},
        {"layout": {"noisy": "time_major", "audio": "packed"}, "dtype": {"noise": "float64"}},
        {"pad_to_multiple": {"noisy": 1000}, "pad_value": {"noisy": 1}, "resident_bytes": "all"},
    ],
)
def test_a_trainers_config_gives_each_audio_field_of_the_step(sample, tmp_path, options):
    result = listen(
        sample, tmp_path / "out", "--step=2", batch_size=12, transforms=NOISY, **options
    )
    batch = load(sample, 2, batch_size=12, transforms=NOISY)
    assert_holds(tmp_path / "out", batch, 8, dict.fromkeys(["audio", "noisy", "noise"], 16000))
    assert result.stdout.endswith("wrote 8 of the 12 rows of step 2\n") and not result.stderr


def test_it_reads_a_gpus_batch(sample, tmp_path):
    if not EMULATED_PLUGIN.exists():
        pytest.skip("built without the CUDA toolkit")
    env = {"COLLATE_CUDA_PLUGIN": str(EMULATED_PLUGIN)}
    printed = listen(
        sample, tmp_path / "out", "--rows=2", env=env, device="cuda", transforms=NOISY[:3]
    ).stdout
    batch = load(sample, batch_size=2, transforms=NOISY[:3])
    rates = dict.fromkeys(["audio", "noisy", "noise"], 16000)
    assert_holds(tmp_path / "out", batch, 2, rates, atol=1e-5)
    assert f"crop: applied start={batch['crop.start'][1]}\n" in printed


def test_each_row_is_printed_with_its_key_draws_and_files(sample, tmp_path):
    printed = listen(sample, tmp_path / "out", transforms=NOISY).stdout
    batch = load(sample, batch_size=8, transforms=NOISY)
    parts = printed.split("row: ")[1:]
    assert [part.split("\n")[0] for part in parts] == batch["record_key"]
    assert 0 < batch["mix.applied"].sum() < 8
    for row, part in enumerate(parts):
        record, start, snr = (batch[f"mix.{draw}"][row] for draw in ("record", "start", "snr"))
        mixed = f"applied record={record} start={start} snr={snr:g}"
        assert f"  mix: {mixed if batch['mix.applied'][row] else 'not applied'}\n" in part
        starts, widths = batch["mask.start"][row].tolist(), batch["mask.width"][row].tolist()
        assert f"  mask: applied start={starts} width={widths}\n" in part
        assert f"{tmp_path}/out/row{row:03}-noisy.wav: noisy, " in part


@pytest.mark.parametrize(
    ("flags", "options", "rows"),
    [
        ([], {}, 8),
        (["--rows=11"], {}, 11),
        ([], {"batch_size": 1}, 1),
        ([], {"batch_seconds": 0.7}, 1),
    ],
)
def test_the_batch_is_as_large_as_the_rows_unless_an_option_says(
    sample, tmp_path, flags, options, rows
):
    listen(sample, tmp_path / "out", *flags, buckets=1, **options)
    batch = load(sample, buckets=1, **(options or {"batch_size": rows}))
    assert_holds(tmp_path / "out", batch, rows, {"audio": 8000})


def test_channels_rates_and_loud_samples_are_kept_and_fillers_left_out(tmp_path):
    random = np.random.default_rng(0)
    clips = [random.uniform(-1, 1, (length, 2)).astype("float32") for length in (900, 0, 500)]
    libcollate.write([{"audio": clip} for clip in clips], tmp_path / "data", sample_rate=44100)
    transforms = [
        {"type": "level", "measure": "none", "db": 12},
        {"type": "resample", "rate": 8000, "output": "low"},
    ]
    options = {"transforms": transforms, "batch_size": 5, "static_shapes": True}
    printed = listen(tmp_path / "data", tmp_path / "out", **options).stdout
    batch = load(tmp_path / "data", **options)
    assert batch["audio"].max() > 3
    assert_holds(tmp_path / "out", batch, 3, {"audio": 44100, "low": 8000})
    assert "2 channels, peak 3.98, which a player will clip" in printed


def test_int16_sounds_as_the_model_gets_it(sample, tmp_path):
    options = {"transforms": [{"type": "level", "measure": "peak", "db": 6}], "batch_size": 2}
    options["dtype"] = {"audio": "int16"}
    printed = listen(sample, tmp_path / "out", **options).stdout
    batch = dict(load(sample, **options))
    assert_holds(tmp_path / "out", batch | {"audio": batch["audio"] / 32768}, 2, {"audio": 8000})
    assert printed.count("from int16, peak 1, where that type clips") == 2


def test_noise_that_never_reaches_the_model_is_warned_of_once(sample, tmp_path):
    transforms = [{"type": "features", "kind": "mel"}, {"type": "mix", "snr": 0}]
    options = {"transforms": transforms, "fields": ["feats"], "layout": {"feats": "packed"}}
    assert listen(sample, tmp_path / "out", **options).stderr.count("(mix) has no effect") == 1


def test_keys_and_names_steer_no_path_and_no_terminal(tmp_path):
    fields = ["a\x1b[2J", "a\x07[2J", "..", "x" * 2000]
    record = {"record_key": "../../escaped\x1b[2J\nrow: other"}
    record |= {name: np.full(10, i, "float32") for i, name in enumerate(fields)}
    libcollate.write([record], tmp_path / "data", audio_fields=fields, sample_rate=8000)
    printed = listen(tmp_path / "data", tmp_path / "out").stdout
    assert printed.startswith("row: ../../escaped\\x1b[2J\\x0arow: other\n")
    assert printed.replace("\n", "").isprintable()
    assert names(tmp_path) == ["data", "out", "out.json"]
    files = list((tmp_path / "out").iterdir())
    assert all(re.fullmatch(r"row000-[\w.+]+\.wav", path.name) for path in files)
    assert sorted(soundfile.read(path)[0][0] for path in files) == [0, 1, 2, 3]


def test_earlier_files_go_only_with_overwrite_and_others_stay(sample, tmp_path):
    folder = tmp_path / "out"
    listen(sample, folder, "--rows=3")
    (folder / "01-mine.wav").write_text("mine")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "--overwrite" in listen(sample, folder, "--seed=1", status=1).stderr
    listen(sample, folder, "--overwrite", "--step=1000", status=2)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert "earlier files removed: 3" in listen(sample, folder, "--overwrite", "--rows=1").stdout
    assert names(folder) == ["01-mine.wav", "row000-audio.wav"]
    assert all(path.read_bytes() == before[path] for path in folder.iterdir())


def test_what_cannot_be_heard_is_refused_with_the_remedy(sample, tmp_path):
    assert "-o FOLDER" in run("inspect", "listen", sample, status=2).stderr
    assert "--fields" in listen(sample, tmp_path / "out", "--fields=label", status=2).stderr
    libcollate.write([{"audio": np.zeros(10, "float32")}], tmp_path / "data")
    assert "--sample-rate" in listen(tmp_path / "data", tmp_path / "out", status=2).stderr
    assert not (tmp_path / "out").exists()
    listen(tmp_path / "data", tmp_path / "out", "--sample-rate=100")
    assert soundfile.info(tmp_path / "out" / "row000-audio.wav").samplerate == 100
    (tmp_path / "file").touch()
    assert "Not a directory" in listen(sample, tmp_path / "file", status=1).stderr
