"""The tests of the trainers and of prepare hold on any number of ranks.

test_two_ranks.py runs them again under torchrun.
"""

import os

import numpy as np
import pytest
import torch
from huggingface.parts import RANKS, RECORDS, reset_accelerate

import libcollate


@pytest.fixture(scope="session", autouse=True)
def group():
    if RANKS > 1:
        torch.distributed.init_process_group("gloo")
    yield
    if RANKS > 1:
        torch.distributed.destroy_process_group()


@pytest.fixture(autouse=True)
def fresh_process_state():
    """Accelerate's state and TrainingArguments' variables would reach the tests that follow."""
    variables, threads = dict(os.environ), torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    reset_accelerate()
    torch.set_num_threads(threads)
    os.environ.clear()
    os.environ.update(variables)


@pytest.fixture(autouse=True)
def no_collecting(monkeypatch):
    """Each train() collects garbage, which takes longer than all of its tiny steps."""
    monkeypatch.setattr("gc.collect", lambda: 0)


@pytest.fixture
def folder(tmp_path):
    """The same on all ranks."""
    paths = [tmp_path]
    if RANKS > 1:
        torch.distributed.broadcast_object_list(paths)
    return paths[0]


@pytest.fixture(scope="session")
def speech(tmp_path_factory):
    random = np.random.default_rng(0)
    records = [
        {
            "audio": random.uniform(-1, 1, random.integers(400, 1600)).astype("float32"),
            "labels": random.integers(3, 10, 1 + number % 5),
            "number": number,
        }
        for number in range(RECORDS)
    ]
    path = tmp_path_factory.mktemp("speech")
    libcollate.write(records, path, sample_rate=16000)
    return path
