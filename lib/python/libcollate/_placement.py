"""Settling the rank and the device from what only Python knows: the framework and its group."""

from __future__ import annotations

import hashlib
import os
import sys
from typing import Any

from . import _native
from ._frameworks import Framework
from ._messages import logger
from ._options import Options


def _torch_with_group() -> Any:
    """The torch module if it has a process group, else None. Never imports it."""
    torch = sys.modules.get("torch")
    group = getattr(torch, "distributed", None)
    return torch if group and group.is_available() and group.is_initialized() else None


def _jax_with_group() -> Any:
    """The same for JAX. Its older versions show it only in a private module."""
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    jax = sys.modules.get("jax")
    ask = getattr(getattr(jax, "distributed", None), "is_initialized", None)
    return jax if (ask() if ask else getattr(state, "client", None)) else None


def has_lightning() -> bool:
    return "lightning" in sys.modules or "pytorch_lightning" in sys.modules


def has_accelerator() -> bool:
    """Whether this process has made one of Accelerate's Accelerators."""
    state = getattr(sys.modules.get("accelerate.state"), "AcceleratorState", None)
    return bool(getattr(state, "_shared_state", None))


def in_dataloader_worker() -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


def seed_of_collator(options: Options, rank: int) -> dict[str, object]:
    """Every copy of a collator counts its calls from 0, so each needs a seed of its own.

    A worker's seed is new in every epoch, but can be the same on all ranks.
    """
    data = sys.modules.get("torch.utils.data")
    worker = data and data.get_worker_info()
    if not worker and rank == 0:
        return {}
    parts = f"{options.get('seed') or 0} {rank} {worker and worker.seed}".encode()
    return {"seed": int.from_bytes(hashlib.blake2b(parts, digest_size=8).digest(), "little")}


def rank_in_group(options: Options) -> dict[str, object]:
    """The options that PyTorch's or JAX's group of processes settles, if there is one."""
    if options.get("rank") or options.get("world_size"):
        return {}
    if torch := _torch_with_group():
        group = torch.distributed
        return {"rank": group.get_rank(), "world_size": group.get_world_size()}
    if jax := _jax_with_group():
        return {"rank": jax.process_index(), "world_size": jax.process_count()}
    return {}


def _awaits_lightning(options: Options) -> bool:
    """Lightning starts the script again with these variables, and has no ranks before fit()."""
    if not has_lightning() or "RANK" in os.environ or "NODE_RANK" not in os.environ:
        return False
    if options.get("rank") or options.get("world_size"):
        return False
    try:
        _native.group_detect(_native.options_create())  # another launcher may be around it
    except ValueError:
        return "WORLD_SIZE" in os.environ
    return False


def _gpu_in_group() -> int | None:
    # Until torch has started CUDA, nobody has chosen its current device: that 0 means nothing.
    if (torch := _torch_with_group()) and torch.cuda.is_initialized():
        return int(torch.cuda.current_device())
    if (jax := _jax_with_group()) and (device := jax.local_devices()[0]).platform == "gpu":
        return int(device.local_hardware_id)
    return None


def settle(options: Options, framework: Framework, default_device: str) -> dict[str, object]:
    """The options to add to the user's at first use."""
    found = rank_in_group(options)
    if not found and _awaits_lightning(options):
        found = {"world_size": 1}  # as its first process is, so that both see the same length
    device = options.get("device") or default_device
    is_undecided = device in ("auto", "cuda") and not options.get("local_rank")
    if device == "auto" and not framework.can_use_gpu():
        logger.info("delivering to the CPU, since %s cannot use a GPU here", framework.name)
        found["device"] = "cpu"
    elif is_undecided and (gpu := _gpu_in_group()) is not None:
        found["device"] = f"cuda:{gpu}"
    return found


def check_framework(options: Options, framework: Framework) -> None:
    """Call it after the open, whose error says more when there is no GPU at all."""
    device = options.get("device") or ""
    if device.startswith("cuda") and not framework.can_use_gpu():
        raise RuntimeError(
            f"device is {device}, but {framework.name} cannot use a GPU here. "
            'Set device="cpu", or use a framework that was built for CUDA'
        )
