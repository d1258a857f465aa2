"""Helpers for the planner's tests."""

import json

import numpy as np
from support import run

from libcollate import Loader

RATE = 8000


def loader(path, **options):
    return Loader(path, **{"framework": "numpy", "device": "cpu", "workers": 1} | options)


def ranks(path, world_size, **options):
    return [loader(path, rank=i, world_size=world_size, **options) for i in range(world_size)]


def steps(loaders):
    """An epoch, as each step's batches on all ranks. The ranks must stay in step."""
    return [[copied(batch) for batch in step] for step in zip(*loaders, strict=True)]


def copied(batch):
    return {name: np.array(value) for name, value in batch.items()}


def valid(batches):
    return [i for batch in batches for i in batch["record_index"][batch["record_valid"]].tolist()]


def flat(epoch):
    return [batch for step in epoch for batch in step]


def assert_same(batches, wanted):
    np.testing.assert_equal([copied(each) for each in batches], [copied(each) for each in wanted])


def inspect_plan(path, *flags):
    return json.loads(run("inspect", "plan", path, "--json", *flags).stdout)
