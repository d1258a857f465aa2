"""One rank of test_python.py, which does the steps on its command line in order.

Importing PyTorch is what takes the time, so one launch checks many things.
"""

import atexit
import json
import logging
import os
import random
import signal
import sys
import time
import weakref
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

import libcollate
from libcollate import distributed


def say(name, value):
    line = json.dumps({"rank": distributed.detect().rank, name: value})
    os.write(1, f"{line}\n".encode())


def check_collectives(group):
    ranks, last = range(group.world_size), group.world_size - 1
    assert group.all_gather({"x" * group.rank}) == [{"x" * rank} for rank in ranks]
    assert group.broadcast([group.rank], root=last) == [last]
    assert group.all_reduce(2**60 + group.rank, "max") == 2**60 + last
    assert group.all_reduce(group.rank, "mean") == last / 2
    assert group.all_reduce(group.rank + 0.5, "min") == 0.5
    table = torch.ones(2, 2)
    group.all_reduce(table[:, 0])
    assert table.tolist() == [[group.world_size, 1]] * 2
    with pytest.raises(TypeError, match="a mean needs floats"):
        group.all_reduce(torch.tensor(1), "mean")
    with pytest.raises(ValueError, match="the root is"):
        group.broadcast(1, root=group.world_size)


def check_run_once(group):
    calls = []
    assert group.run_once(lambda a, task: calls.append(a) or task, 1, task="made") == "made"
    assert calls == [1] * group.is_main
    with pytest.raises(ValueError if group.is_main else RuntimeError, match="invalid literal"):
        group.run_once(int, "x")
    with pytest.raises(SystemExit if group.is_main else RuntimeError):
        group.run_once(sys.exit, 3)
    with pytest.raises(Exception, match=r"(?i)pickle|local object"):
        group.run_once(lambda: lambda: None)


def check_loaders(group, dataset):
    loader = libcollate.Loader(dataset, batch_size=16)
    group.check_loader(loader)
    say("records", [i for b in loader for i in b["record_index"][b["record_valid"]].tolist()])
    if group.world_size == 1:
        return
    loader.set_epoch(5 if group.rank == 1 else 4)
    with pytest.raises(RuntimeError, match="the position of rank 1 differs"):
        group.check_loader(loader)
    with pytest.raises(RuntimeError, match="the dataset or the plan of rank 1 differs"):
        group.check_loader(libcollate.Loader(dataset, seed=int(group.rank == 1)))


def work(dataset, **options):
    with distributed.init(**options) as group:
        names = "world_size local_rank local_size node node_count launcher backend".split()  # noqa: SIM905
        say("place", [getattr(group, name) for name in names])
        say("draws", [random.random(), np.random.random(), torch.rand(1).item()])
        say("summary", group.summary())
        check_collectives(group)
        check_run_once(group)
        check_loaders(group, dataset)
    with pytest.raises(ValueError, match="closed"):
        group.barrier()


def seeds():
    draws = []
    for seed in (7, 7, 8):
        with distributed.init(seed=seed):
            draws.append([random.random(), np.random.random(), torch.rand(1).item()])
        assert not torch.distributed.is_initialized()
    assert draws[0] == draws[1] and not set(draws[0]) & set(draws[2])
    assert not torch.are_deterministic_algorithms_enabled()
    distributed.init(deterministic=True).close()
    assert torch.are_deterministic_algorithms_enabled()


def log():
    logging.basicConfig(level=logging.INFO, format="%(funcName)s %(rank)d %(message)s")
    logger = distributed.detect().get_logger("train")
    logger.info("step %d", 1)
    logger.error("loss is %s", "NaN")


def spawned(rank, dataset, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    work(dataset)
    assert torch.distributed.is_initialized()
    torch.distributed.destroy_process_group()


def spawn(dataset, store):
    torch.multiprocessing.start_processes(spawned, (dataset, store), 2, start_method="fork")


def die_in_the_first_attempt():
    if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        group = distributed.init()
        say("killed", True)
        group.run_once(os.kill, os.getpid(), signal.SIGKILL)


def lose_rank_1():
    """Leaves a finished rendezvous and a process group's keys in the store."""
    group = distributed.init()
    group.run_once(int)
    if group.rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(100)


def gather_everyone():
    """So that the short timeouts below do not count the imports."""
    distributed.init().close()


def expect(words, call, *arguments, **options):
    with pytest.raises(RuntimeError, match=words):
        call(*arguments, **options)


def miss_a_rank():
    rank = distributed.detect().rank
    options = {"rank": rank, "world_size": 4, "timeout": 1, "master_port": 20001}
    expect("ranks 2-3 of 4 never came", distributed.init, **options)


def outlast_the_timeout():
    with distributed.init(timeout=1.5) as group:
        group.run_once(time.sleep, 2)


def hold_gloo_back():
    cores = os.sched_getaffinity(0)
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), {min(cores)})
        if "gloo" in (thread / "comm").read_text():
            os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))


def exit_ahead_of_gloo():
    """With no close, as after a failure."""

    def check():
        say("let go", tensor() is None)

    atexit.register(check)  # first, so that it runs last
    group = distributed.init()
    hold_gloo_back()
    tensor = weakref.ref(group.all_reduce(torch.ones(1)))


def close_ahead_of_gloo():
    """A thread of gloo's that drops a tensor while Python exits aborts the process."""
    group = distributed.init()
    kept = torch.distributed.group.WORLD  # as a model does, so that closing joins no thread
    hold_gloo_back()
    real, used = torch.distributed.all_reduce, []

    def all_reduce(tensor, *arguments):
        used.append(weakref.ref(tensor))
        real(tensor, *arguments)

    with mock.patch.object(torch.distributed, "all_reduce", all_reduce):
        group.close()
    assert kept and used and not any(tensor() is not None for tensor in used)


def stop_rank_0():
    """Needs a store that rank 0 does not serve."""
    group = distributed.init(timeout=1.5)
    if group.is_main:
        time.sleep(100)
    expect("rank 0 has shown no sign of life", group.run_once, int)
    expect("Timed out", group.barrier)
    say("gave up", True)
    os._exit(1)


def kill_rank_0():
    group = distributed.init()
    expect("left during run_once", group.run_once, os.kill, os.getpid(), signal.SIGKILL)
    expect("(?i)connection|pipe", group.barrier)


if __name__ == "__main__":
    for step in sys.argv[1:]:
        name, *arguments = step.split(",")
        globals()[name](*arguments)
