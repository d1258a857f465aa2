"""One call that starts a PyTorch job under torchrun, mpirun, srun or no launcher at all.

    with libcollate.distributed.init(seed=0) as group:
        group.run_once(convert, "raw", "train")
        model = DistributedDataParallel(Model().to(group.device))

Every rank makes the calls that say "collective", in the same order.
"""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import glob
import itertools
import logging
import os
import pickle
import random
import socket
import sys
import time
import traceback
from collections.abc import Callable, MutableMapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar

import numpy as np

from . import _native
from ._frameworks import find_framework
from ._keywords import GroupOptions, Unpack
from ._loader import Loader
from ._options import TABLE, Options, with_options
from ._placement import rank_in_group, settle
from ._store import Store

if TYPE_CHECKING:
    import torch

__all__ = ["Group", "Member", "detect", "init"]

_Value = TypeVar("_Value")
_Arguments = ParamSpec("_Arguments")


@dataclasses.dataclass
class Member:
    """This process's place in its job. What no launcher says is None."""

    rank: int
    world_size: int
    local_rank: int | None
    local_size: int | None
    node: int | None
    node_count: int | None
    launcher: str

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def get_logger(self, name: str | None = None) -> logging.LoggerAdapter[logging.Logger]:
        """Passes on errors from every rank, which it names, and the rest from rank 0 alone."""
        return _RankLogger(logging.getLogger(name), self)


class _RankLogger(logging.LoggerAdapter):  # type: ignore[type-arg]  # generic only from 3.11
    def __init__(self, logger: logging.Logger, member: Member) -> None:
        super().__init__(logger, {"rank": member.rank})
        self._is_main = member.is_main
        self._prefix = f"rank {member.rank}: " if member.world_size > 1 else ""

    def isEnabledFor(self, level: int) -> bool:
        return (self._is_main or level >= logging.ERROR) and self.logger.isEnabledFor(level)

    def log(self, level: int, msg: object, *args: object, **keywords: Any) -> None:
        # This frame must not be taken for the caller's.
        keywords["stacklevel"] = keywords.get("stacklevel", 1) + 1
        text = f"{self._prefix}{msg}" if level >= logging.ERROR else msg
        super().log(level, text, *args, **keywords)

    def process(self, msg: Any, keywords: MutableMapping[str, Any]) -> tuple[Any, Any]:
        return msg, {**keywords, "extra": {**(self.extra or {}), **(keywords.get("extra") or {})}}


def _describe(group: _native._Handle) -> dict[str, Any]:
    found = _native.group_place(group)
    names = [field.name for field in dataclasses.fields(Member)]
    return {name: None if found[name] == -1 else found[name] for name in names}


def detect(
    *, rank: int | None = None, world_size: int | None = None, local_rank: int | None = None
) -> Member:
    """Finds the rank as a loader does. It needs no PyTorch and no network, and sets nothing."""
    given = {"rank": rank, "world_size": world_size, "local_rank": local_rank}
    options = Options(_native.FOR_GROUP, given)
    return Member(**_describe(_native.group_detect(options.to_native(**rank_in_group(options)))))


def _gloo_is_running() -> bool:
    for path in glob.glob("/proc/self/task/*/stat"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            name, _, rest = file.read().rpartition(b")")
            if b"gloo" in name and rest.startswith(b" R"):
                return True
    return False


def _outwait_gloo() -> None:
    """A thread of gloo's takes the GIL to let go of a collective's tensor, also of one that failed.

    If Python has begun to exit by then, the process aborts. One that waits for the GIL is asleep,
    so it takes two looks to know that none has work left.
    """
    deadline, idle_looks = time.monotonic() + 1, 0
    while idle_looks < 2 and time.monotonic() < deadline:
        time.sleep(0.005)
        idle_looks = 0 if _gloo_is_running() else idle_looks + 1


class Group(Member):
    """The ranks of a job, on top of torch.distributed's default process group. See init()."""

    local_rank: int
    local_size: int
    node: int
    node_count: int
    device: torch.device
    gpu_count: int  # that this rank sees; 0 on the CPU
    backend: str  # of the process group
    seed: int  # this rank's own

    def __init__(self, options: Options) -> None:
        import torch

        self._torch: Any = torch
        self._dist: Any = torch.distributed
        self._options = options
        self._placement = settle(options, find_framework("torch"), "auto")
        self._owns_process_group = not self._dist.is_initialized()
        self._nccl: _native._Handle | None = None
        self._tasks = itertools.count()
        self._closed = False

        timeout = float(options.get("timeout") or TABLE["timeout"].default or 0)
        native = options.to_native(**self._placement, engine="none")
        found = _native.group_place(_native.group_detect(native))
        self._store = Store(found, options.get("master_port") is not None, timeout)
        group = self._store.open_group(native)
        super().__init__(**_describe(group))
        self.seed = _native.group_seed(group, int(options.get("seed") or 0))
        self._start_torch(_native.group_place(group), timeout)
        self._meet_neighbours()

    def _start_torch(self, found: dict[str, Any], timeout: float) -> None:
        on_gpu = found["device"] >= 0
        self.gpu_count = found["gpu_count"]
        self.device = self._torch.device(f"cuda:{found['device']}" if on_gpu else "cpu")
        if on_gpu:
            self._torch.cuda.set_device(self.device)
        if self._owns_process_group:
            self._dist.init_process_group(
                "nccl" if on_gpu else "gloo",
                store=self._store.keys,
                rank=self.rank,
                world_size=self.world_size,
                timeout=timedelta(seconds=timeout),
                device_id=self.device if on_gpu else None,
            )
        self.backend = str(self._dist.get_backend())
        atexit.unregister(_outwait_gloo)
        atexit.register(_outwait_gloo)

    def _meet_neighbours(self) -> None:
        """Gathers the hosts and the GPUs, and fills in what the launcher did not say."""
        on_gpu = self.device.type == "cuda"
        gpu = self._torch.cuda.get_device_name(self.device) if on_gpu else ""
        own = _native.rank_entry(socket.gethostname(), self.device.index if on_gpu else -1, gpu)
        self._summary, counted = _native.describe_ranks(
            self.all_gather(own), self.rank, self.launcher, self.backend
        )
        vars(self).update({name: n for name, n in counted.items() if getattr(self, name) is None})

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError("this Group is closed")

    def barrier(self) -> None:
        """Collective. Returns once every rank has called it."""
        self.all_reduce(0)

    def all_reduce(
        self, value: _Value, reduction: Literal["sum", "mean", "min", "max"] = "sum"
    ) -> _Value:
        """Collective. Reduces a tensor in place, or a number, and returns the result."""
        self._check_open()
        if reduction not in ("sum", "mean", "min", "max"):
            raise ValueError(f"reduction: expected sum|mean|min|max, not {reduction!r}")
        torch, tensor = self._torch, value
        if not isinstance(value, torch.Tensor):
            is_whole = isinstance(value, int | np.integer) and reduction != "mean"
            tensor = torch.tensor(value, dtype=torch.int64 if is_whole else torch.float64)
        return self._reduce(tensor, reduction, tensor is value)  # type: ignore[no-any-return]

    def _reduce(self, tensor: Any, reduction: str, in_place: bool) -> Any:
        if reduction == "mean" and not tensor.is_floating_point():
            raise TypeError(f"a mean needs floats, not {tensor.dtype}")
        # NCCL takes only the GPU's memory, and neither back end minds a tensor's strides.
        device = self.device if self.backend == "nccl" else tensor.device
        moved = tensor.detach().to(device).contiguous()
        operation = "SUM" if reduction == "mean" else reduction.upper()
        self._dist.all_reduce(moved, getattr(self._dist.ReduceOp, operation))
        if reduction == "mean":
            moved /= self.world_size
        if not in_place:
            return moved.tolist()
        tensor.detach().copy_(moved)
        return tensor

    def all_gather(self, value: _Value) -> list[_Value]:
        """Collective. Every rank's value, which may be any picklable object, in rank order."""
        self._check_open()
        values = [value] * self.world_size
        self._dist.all_gather_object(values, value)
        return values

    def broadcast(self, value: _Value, root: int = 0) -> _Value:
        """Collective. The root's value, which may be any picklable object."""
        self._check_open()
        if not 0 <= root < self.world_size:
            raise ValueError(f"broadcast: the root is {root}, of {self.world_size} ranks")
        values = [value]
        self._dist.broadcast_object_list(values, root)
        return values[0]

    def run_once(
        self,
        task: Callable[_Arguments, _Value],
        /,
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Value:
        """Collective. Calls `task` on rank 0, and returns its picklable result on every rank.

        The others wait for as long as rank 0 lives. If it raises, they raise RuntimeError.
        """
        self._check_open()
        name = f"once/{next(self._tasks)}"
        if not self.is_main:
            self._store.await_end(name)
            outcome = self.all_gather(b"")[0]
            if isinstance(outcome, str):
                raise RuntimeError(f"rank 0 failed: {outcome}")
            return pickle.loads(outcome)  # type: ignore[no-any-return]
        # A gather, unlike a broadcast, keeps rank 0 and its store alive until all have heard.
        try:
            with self._store.showing_life(name):
                result = task(*args, **kwargs)
                pickled = pickle.dumps(result)
        except BaseException as error:
            self.all_gather("".join(traceback.format_exception_only(error)).strip())
            raise
        self.all_gather(pickled)
        return result

    def summary(self) -> str:
        """A heading, and a line for each host with its ranks and their GPUs."""
        return self._summary

    def check_loader(self, loader: Loader) -> None:
        """Collective. Raises on every rank unless all have the same dataset, plan and position."""
        len(loader)  # moves it to the coming epoch
        with loader._exclusive():
            own = _native.loader_reading(loader._opened())
        _native.compare_readings(self.all_gather(own))

    def nccl_comm(self) -> int:
        """The address of an ncclComm_t beside PyTorch's, for an extension's own calls to NCCL.

        The first call is collective. The communicator does not block, and ends with close().
        """
        self._check_open()
        if self._nccl is None:
            placement = self._placement | {"engine": "nccl"}
            if self.device.type == "cuda":
                placement["device"] = self.device
            elif not self._options.get("device"):  # PyTorch need not be what uses the GPU
                placement["device"] = "auto"
            self._nccl = self._store.open_group(self._options.to_native(**placement))
        return _native.group_nccl_comm(self._nccl)

    def _last_barrier(self) -> None:
        """Also waits for gloo's thread to let go of the tensor; see _outwait_gloo."""
        token = self._torch.zeros(1, device=self.device if self.backend == "nccl" else "cpu")
        holders = sys.getrefcount(token)
        self._dist.all_reduce(token)
        token.item()
        deadline = time.monotonic() + 1
        while token.is_cpu and sys.getrefcount(token) > holders and time.monotonic() < deadline:
            time.sleep(0.001)

    def close(self) -> None:
        """Collective. Waits for every rank, and ends the process group if init() started it."""
        if self._closed:
            return
        try:
            self._last_barrier()
            if self._nccl:
                _native.group_finish(self._nccl)
        finally:
            self._closed, self._nccl = True, None
        if self._owns_process_group:
            self._dist.destroy_process_group()

    def __enter__(self) -> Group:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        """After an exception it waits for no other rank, so that the launcher can end them."""
        if kind is None:
            self.close()
        self._closed, self._nccl = True, None


def _make_deterministic(torch: Any) -> None:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS reads it as it starts
    torch.use_deterministic_algorithms(True)
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = False


@with_options(_native.FOR_GROUP)
def init(*, deterministic: bool = False, **options: Unpack[GroupOptions]) -> Group:
    """Collective. Finds the rank, and sets PyTorch's device, process group and seeds.

    The process group uses NCCL on a GPU, else gloo; one that exists already is kept. `random`,
    NumPy and PyTorch get this rank's own seed, which follows from the option `seed`.

    Args:
        deterministic: Makes PyTorch use deterministic algorithms only.
    """
    import torch

    checked = Options(_native.FOR_GROUP, options)
    if checked.get("engine") not in (None, "auto"):
        raise ValueError("the option engine is for C. Here the device decides: NCCL, else gloo")
    if deterministic:
        _make_deterministic(torch)
    group = Group(checked)
    random.seed(group.seed)
    np.random.seed(divmod(group.seed, 1 << 32))
    torch.manual_seed(group.seed)
    return group
