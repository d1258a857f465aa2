"""Real NCCL, from C and from Python, with a rank for each GPU. The GPU bundle runs this.

    on_gpus.py PROGRAMS DATASET

It needs no pytest. test_python.py runs it without a GPU, so that it stays in working order.
"""

import ctypes
import os
import re
import subprocess
import sys
import traceback
from pathlib import Path

import torch

import libcollate

# With the emulator's plug-in, the C programs have GPUs that PyTorch cannot use.
EMULATED = int(os.environ.get("COLLATE_EMULATOR_DEVICES", 0))


def run_ranks(count, *command):
    """Starts a C program as torchrun would, and returns what its ranks printed."""
    # They are to find PyTorch's NCCL, if the machine has no other.
    pips = Path(torch.__file__).parents[1] / "nvidia" / "nccl" / "lib"
    env = os.environ | {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count)}
    env["LD_LIBRARY_PATH"] = ":".join(filter(None, [env.get("LD_LIBRARY_PATH"), str(pips)]))
    ranks = [
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env | {"RANK": str(rank)})
        for rank in range(count)
    ]
    output = "".join(rank.communicate()[0] for rank in ranks)
    print(re.sub(r"epoch (?!19).*\n", "", output), end="", flush=True)
    assert not any(rank.returncode for rank in ranks)
    return output


def collectives(count, programs, dataset):
    program = programs / ("group-rank" if EMULATED else "group-rank-gpu")
    steps = ["timeout=30", "engine=nccl", "open", "0:summary", "exercise", f"check={dataset}"]
    assert run_ranks(count, program, *steps, "finish").count('"exercise": "passed"') == count


def example(count, programs, dataset):
    output = run_ranks(count, programs / "train-digits", dataset)
    weights = re.findall(r"has the weights (\w+)", output)
    assert "engine nccl" in output and len(weights) == count and len(set(weights)) == 1


def bench(count, programs, dataset):
    output = run_ranks(count, programs / "collate-bench", dataset, "--seconds=0.3", "--timeout=30")
    assert count == 1 or "slowest" in output


def python_under_torchrun(count, *_):
    from torch.distributed import run

    run.main(["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={count}", *sys.argv])


def check_python(group, dataset):
    assert group.backend == ("gloo" if EMULATED else "nccl")
    assert EMULATED or torch.cuda.current_device() == group.device.index == group.local_rank
    assert group.run_once(lambda: "made") == "made"
    assert group.broadcast(group.rank) == 0
    assert group.all_reduce(torch.ones(3)).tolist() == [group.world_size] * 3

    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(100, 1).to(group.device))
    optimizer, seen = torch.optim.SGD(model.parameters(), 0.1), []
    with libcollate.Loader(dataset, batch_size=8) as loader:
        group.check_loader(loader)
        for batch in loader:
            assert batch["audio"].device == group.device
            optimizer.zero_grad()
            model(batch["audio"][:, 1000:1100]).square().mean().backward()
            optimizer.step()
            seen += batch["record_index"][batch["record_valid"]].tolist()
    seen = sorted(index for each in group.all_gather(seen) for index in each)
    assert seen == list(range(len(libcollate.Dataset(dataset))))
    assert len(set(map(str, group.all_gather(model.module.weight.tolist())))) == 1

    name = "libcuda-emulator.so" if EMULATED else "libnccl.so.2"
    comm, count = ctypes.c_void_p(group.nccl_comm()), ctypes.c_int()
    assert ctypes.CDLL(name, os.RTLD_NOLOAD).ncclCommCount(comm, ctypes.byref(count)) == 0
    assert count.value == group.world_size


def be_a_rank(dataset):
    with libcollate.distributed.init(timeout=30) as group:
        check_python(group, dataset)
        if group.is_main:
            print(group.summary(), flush=True)


def main(programs, dataset):
    count = EMULATED or torch.cuda.device_count()
    if count == 0:
        raise SystemExit("PyTorch sees no GPU")
    nccl = "emulated" if EMULATED else torch.cuda.nccl.version()
    print(f"GPUs and ranks: {count}; PyTorch {torch.__version__}, NCCL {nccl}")
    failed = []
    for part in (collectives, example, bench, python_under_torchrun):
        print(f"-- {part.__name__}", flush=True)
        try:
            part(count, programs, dataset)
        except Exception:
            traceback.print_exc()
            failed.append(part.__name__)
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    if "TORCHELASTIC_RUN_ID" in os.environ:
        be_a_rank(sys.argv[2])
    else:
        main(Path(sys.argv[1]), sys.argv[2])
