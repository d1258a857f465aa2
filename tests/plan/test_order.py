"""The order of records, against PyTorch's own DistributedSampler and DataLoader."""

import os
import random
import subprocess

import numpy as np
import pytest
import torch
from support import BUILD, dump, run
from torch.utils.data import BatchSampler, DistributedSampler


@pytest.fixture(scope="module")
def dataset_of(tmp_path_factory):
    root = tmp_path_factory.mktemp("sizes")

    def make(count):
        path = root / str(count)
        if not path.exists():
            run("bench", "--workload=short", f"--records={count}", f"--keep={path}", "--seconds=0")
        return path

    return make


def order(dataset, *flags, env=None):
    return [batch["record_index"].tolist() for batch in dump(dataset, "--fields=", *flags, env=env)]


def torch_order(count, size, epoch=0, drop_last=False, tail="repeat", **options):
    sampler = DistributedSampler(range(count), drop_last=tail == "drop", **options)
    sampler.set_epoch(epoch)
    return list(BatchSampler(sampler, size, drop_last))


def test_any_settings_give_pytorchs_batches(dataset_of):
    draw = random.Random(0)
    for _ in range(150):
        count, world = draw.choice([1, 2, 3, 10, 97, 1500]), draw.choice([1, 2, 3, 4, 7, 64])
        seed = draw.choice([0, 1, -5, 2**32 - 1, 2**32 + 3, 2**64 - 1001, draw.getrandbits(63)])
        rank, size, epoch = draw.randrange(world), draw.choice([1, 4, 32]), draw.randrange(1000)
        shuffle, drop_last = draw.random() < 0.8, draw.random() < 0.3
        tail = draw.choice(["repeat", "drop"])
        flags = [f"--seed={seed}", f"--epoch={epoch}", f"--rank={rank}", f"--world-size={world}"]
        flags += [f"--batch-size={size}", f"--shuffle={shuffle}", f"--drop-last={drop_last}"]
        options = {"num_replicas": world, "rank": rank, "shuffle": shuffle, "seed": seed}
        wanted = torch_order(count, size, epoch, drop_last, tail, **options)
        assert order(dataset_of(count), f"--tail={tail}", *flags) == wanted, (count, tail, flags)


LONG = pytest.mark.skipif(
    not os.environ.get("COLLATE_LONG"), reason="takes a minute; set COLLATE_LONG=1"
)


@pytest.mark.parametrize("count", [1_000_003, pytest.param(214_748_364, marks=LONG)])
def test_large_shuffles_are_randperm(count):
    program = BUILD / "tests" / "print-shuffle"
    with subprocess.Popen([program, str(count), "7"], stdout=subprocess.PIPE) as ours:
        theirs = torch.randperm(
            count, generator=torch.Generator().manual_seed(7), dtype=torch.int32
        )
        assert np.array_equal(np.frombuffer(ours.stdout.read(), np.int32), theirs.numpy())


@pytest.mark.parametrize("tail", ["repeat", "uneven"])
@pytest.mark.parametrize("count", [2, 10])
def test_the_valid_rows_of_all_ranks_are_the_dataset(dataset_of, count, tail):
    flags = ["--fields=", "--world-size=4", f"--tail={tail}", "--batch-size=2"]
    batches = [
        each for rank in range(4) for each in dump(dataset_of(count), f"--rank={rank}", *flags)
    ]
    valid = np.concatenate([batch["record_valid"] for batch in batches])
    indices = np.concatenate([batch["record_index"] for batch in batches])
    assert sorted(indices[valid]) == list(range(count))
    assert len(valid) == (count if tail == "uneven" else count + 2)


def test_a_global_batch_is_the_same_on_any_world_size(dataset_of):
    whole = order(dataset_of(96), "--global-batch-size=12")
    flags = ["--global-batch-size=12", "--world-size=3"]
    parts = [order(dataset_of(96), f"--rank={rank}", *flags) for rank in range(3)]
    assert [np.array(step).T.ravel().tolist() for step in zip(*parts, strict=True)] == whole


def test_sorting_is_descending_and_stable(tmp_path):
    run("bench", "--workload=feats", "--records=90", f"--keep={tmp_path / 'd'}", "--seconds=0")
    flags = [tmp_path / "d", "--batch-size=45", "--fields=label"]
    sorted_batches = dump(*flags, "--sort=descending", "--length-field=label")
    for plain, ordered in zip(dump(*flags), sorted_batches, strict=True):
        lengths = plain["label_lengths"]
        assert len(set(lengths)) < len(lengths)
        places = np.argsort(-lengths, kind="stable")
        assert np.array_equal(ordered["record_index"], plain["record_index"][places])
        assert np.array_equal(ordered["label"], plain["label"][places])


SLURM_STEP = {"SLURM_PROCID": "2", "SLURM_STEP_NUM_TASKS": "4"}


@pytest.mark.parametrize(
    ("env", "rank", "world"),
    [
        ({"RANK": "1", "WORLD_SIZE": "2", **SLURM_STEP}, 1, 2),
        ({"OMPI_COMM_WORLD_RANK": "2", "OMPI_COMM_WORLD_SIZE": "3"}, 2, 3),
        ({"PMI_RANK": "1", "PMI_SIZE": "3", "MPI_LOCALRANKID": "1"}, 1, 3),
        ({"WORLD_SIZE": "4", **SLURM_STEP}, 2, 4),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, 0, 1),
    ],
)
def test_the_rank_comes_from_the_launchers_variables(dataset_of, env, rank, world):
    assert order(dataset_of(10), env=env) == torch_order(10, 1, num_replicas=world, rank=rank)
