"""collate-inspect plan, against the batches that loaders then deliver."""

import shutil
import sys

import numpy as np
import pytest
from plan_support import RATE, flat, inspect_plan, loader, ranks, steps, valid
from python_support import run_program
from support import BUILD, ROOT, run

import libcollate


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"batch_seconds": 3, "max_seconds": 0.9}, "audio"),
        ({"batch_seconds": 3, "static_shapes": True, "epoch": 3}, "audio"),
        ({"batch_size": 7, "tail": "drop"}, "audio"),
        ({"batch_length": 99, "length_field": "feats", "features": "mel", "n_mels": 8}, "feats"),
    ],
)
def test_the_figures_are_those_of_the_real_batches(speech, options, field):
    flags = [f"--{name.replace('_', '-')}={str(value).lower()}" for name, value in options.items()]
    plan = inspect_plan(speech, "--world-size=3", *flags)
    loaders = ranks(speech, 3, **options)
    epoch = steps(loaders)
    batches = flat(epoch)
    sizes = np.array([[np.prod(batch[field].shape[:2]) for batch in step] for step in epoch])
    real = np.concatenate([batch[f"{field}_lengths"][batch["record_valid"]] for batch in batches])

    assert (plan["steps"], plan["delivered"]) == (len(epoch), len(valid(batches)))
    assert plan["fillers"] == sum((~batch["record_valid"]).sum() for batch in batches)
    assert plan["too_long"] == loaders[0].stats()["too_long"]
    assert plan["padding"] == pytest.approx(1 - real.sum() / sizes.sum())
    assert plan["imbalance"] == pytest.approx((sizes.max(1) / sizes.mean(1)).mean())
    assert plan["largest_batch"]["size"] == sizes.max()
    budget = options.get("batch_length", options.get("batch_seconds", 0) * RATE)
    assert plan["budget_use"] == (
        pytest.approx(real.sum() / sizes.size / budget) if budget else None
    )
    histogram = plan["histogram"]
    assert histogram["counts"] == np.bincount(real // histogram["width"], minlength=20).tolist()
    shapes = [{name: list(each[name]) for name in each} for each in loaders[0].shapes()]
    assert [bucket["shapes"] for bucket in plan["buckets"]] == shapes


def test_the_memory_is_what_a_loader_takes(speech):
    memory = inspect_plan(speech, "--batch-seconds=3", "--device=cpu")["memory"]
    assert memory["host_bytes"] == loader(speech, batch_seconds=3).stats()["ring_bytes"]
    assert memory["device_bytes"] == 0


def test_it_needs_no_shard_no_gpu_and_no_room_for_the_batches(speech, tmp_path):
    shutil.copy(speech / "index.h5", tmp_path)
    flags = ["--pad-to-multiple=audio:1000000000", "--world-size=512", "--device=cuda"]
    plan = inspect_plan(tmp_path, *flags)
    assert plan["memory"]["device_bytes"] > 1e10
    assert (plan["steps"], plan["fillers"]) == (1, 512 - 301)


def test_the_text_shows_the_figures(speech, small, lengths):
    paths = f"{speech},{small.parent}/*"
    flags = ["--weights=3,1", "--batch-seconds=3", "--world-size=2", "--min-seconds=0.06"]
    text, plan = run("inspect", "plan", paths, *flags).stdout, inspect_plan(paths, *flags)
    assert f"308 stored, {(lengths < 0.06 * RATE).sum()} too short" in text
    assert f"{small}: {plan['datasets'][1]['per_epoch']} an epoch, from 7" in text
    assert f"{plan['steps']} steps at world size 2" in text
    assert f"{plan['padding']:.1%} of audio" in text
    assert "on the GPU" in text and "#" * 50 in text


def test_records_with_no_array_have_steps_and_no_padding(tmp_path):
    libcollate.write([{"label": i} for i in range(9)], tmp_path)
    plan = inspect_plan(tmp_path, "--batch-size=4")
    assert (plan["steps"], plan["padding"], plan["length_field"]) == (3, None, None)
    assert "3 steps" in run("inspect", "plan", tmp_path, "--batch-size=4").stdout


def test_the_benchmark_runs():
    flags = ["--only=large", "--large-records=5000", "--large-ranks=4", "--runs=1"]
    command = [sys.executable, ROOT / "bench" / "plan_speed.py", *flags]
    output = run_program(*command, env={"PYTHONPATH": str(BUILD / "python")})
    assert "Resuming at 90% on 3 ranks" in output
