"""Settling the rank and the device from what only Python knows: the framework and its group."""

from __future__ import annotations

import logging
import sys
from typing import Any

from ._frameworks import Framework
from ._options import Options

logger = logging.getLogger("libcollate")


def _torch_with_group() -> Any:
    """The torch module if it has a process group, else None. Never imports it."""
    torch = sys.modules.get("torch")
    group = getattr(torch, "distributed", None)
    return torch if group and group.is_available() and group.is_initialized() else None


def rank_in_torch(options: Options) -> dict[str, object]:
    """The options that torch's process group settles, if there is one."""
    torch = _torch_with_group()
    if not torch or options.get("rank") or options.get("world_size"):
        return {}
    return {"rank": torch.distributed.get_rank(), "world_size": torch.distributed.get_world_size()}


def settle(options: Options, framework: Framework, default_device: str) -> dict[str, object]:
    """The options to add to the user's at first use."""
    torch = _torch_with_group()
    found = rank_in_torch(options)
    device = options.get("device") or default_device
    is_undecided = device in ("auto", "cuda") and not options.get("local_rank")
    if device == "auto" and not framework.can_use_gpu():
        logger.info("delivering to the CPU, since %s cannot use a GPU here", framework.name)
        found["device"] = "cpu"
    # Until torch has started CUDA, nobody has chosen its current device: that 0 means nothing.
    elif is_undecided and torch and torch.cuda.is_initialized():
        found["device"] = f"cuda:{torch.cuda.current_device()}"
    return found


def check_framework(options: Options, framework: Framework) -> None:
    """Call it after the open, whose error says more when there is no GPU at all."""
    device = options.get("device") or ""
    if device.startswith("cuda") and not framework.can_use_gpu():
        raise RuntimeError(
            f"device is {device}, but {framework.name} cannot use a GPU here. "
            'Set device="cpu", or use a framework that was built for CUDA'
        )
