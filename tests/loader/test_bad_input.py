"""Wrong options and damaged datasets give an error that names the cause, never a wrong batch."""

import json
import os
import random
import shutil

import pytest
from support import run


@pytest.fixture
def copy(sample, tmp_path):
    return shutil.copytree(sample, tmp_path / "copy")


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 0x10
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--batchsize=3"], "Did you mean --batch-size?"),
        (["--rank=4", "--world-size=4"], "rank (4) must be below world_size (4)"),
        (["--rank=1"], "needs world_size"),
        (["--global-batch-size=5", "--rank=0", "--world-size=2"], "not a multiple"),
        (["--global-batch-size=4", "--batch-size=3"], "only one of the two"),
        (["--fields=adio"], 'Did you mean "audio"?'),
        (["--dtype=audio:int32"], "is audio"),
        (["--dtype=word:int32"], "is text"),
        (["--layout=audio:packed", "--mask=audio"], "is packed"),
        (["--sample-rate=16000"], "is at 8000 Hz"),
        (["--device=gpu"], "auto, cpu, cuda or cuda:N"),
    ],
)
def test_a_wrong_option_is_wrong_usage(sample, flags, words):
    assert words in run("inspect", "dump", sample, *flags, status=2).stderr


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"RANK": "1"}, "RANK is set, but WORLD_SIZE is not"),
        ({"WORLD_SIZE": "2"}, "WORLD_SIZE is set, but RANK is not"),
        ({"RANK": "2", "WORLD_SIZE": "2"}, "RANK (2) must be below"),
        ({"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "2", "WORLD_SIZE": "4"}, "differ"),
    ],
)
def test_a_launcher_that_is_partly_set_is_refused(sample, env, words):
    assert words in run("inspect", "dump", sample, env=env, status=2).stderr


def test_without_a_gpu_cuda_is_an_error_and_auto_is_the_cpu(sample):
    env = {"CUDA_VISIBLE_DEVICES": ""}
    assert "no GPU" in run("inspect", "dump", sample, "--device=cuda", env=env, status=1).stderr
    assert run("inspect", "dump", sample, "--steps=1", env=env).stderr.count("no GPU") == 1


def test_what_is_not_a_dataset_is_named(tmp_path):
    assert (
        "is not a dataset, and cannot be indexed"
        in run("inspect", "info", tmp_path, status=1).stderr
    )
    assert "No such file" in run("inspect", "info", tmp_path / "none", status=1).stderr


@pytest.mark.parametrize("io", ["pread", "mmap"])
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (os.remove, "No such file"),
        (lambda path: os.truncate(path, 30000), "cut off"),
        (lambda path: os.truncate(path, 0), "cut off"),
        (lambda path: flip(path, 30000), "checksum mismatch"),
        (lambda path: shutil.copy(path.with_name("shard-00000.h5"), path), "replaced"),
    ],
)
def test_a_damaged_shard_is_named(copy, io, damage, words):
    damage(copy / "shard-00001.h5")
    message = run("inspect", "dump", copy, f"--io={io}", status=1).stderr
    assert 'shard-00001.h5: record "' in message and words in message
    assert f"collate-inspect verify {copy}" in message
    report = json.loads(run("inspect", "verify", copy, "--json", status=1).stdout)
    assert not report["ok"] and words in report["damage"][0]
    assert all("shard-00001.h5" in line for line in report["damage"])


def test_a_newer_format_is_refused_by_name(copy):
    flip(copy / "index.h5", 8)
    assert "format version 17" in run("inspect", "info", copy, status=1).stderr


def test_verify_finds_any_changed_byte(copy):
    draw = random.Random(0)
    run("inspect", "verify", copy)
    for name in ["index.h5", "shard-00000.h5"]:
        size = (copy / name).stat().st_size
        for position in [0, 8, 16, 24, 100, 512, size - 1, *draw.sample(range(4000), 20)]:
            flip(copy / name, position)
            result = run("inspect", "verify", copy, status=1)
            assert name in result.stdout + result.stderr
            flip(copy / name, position)
