"""Loader: passes over a dataset, on top of the C loader's (epoch, step) positions."""

from __future__ import annotations

import operator
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from . import _native
from ._batch import Batch
from ._frameworks import FrameworkName, find_framework
from ._options import Options, with_options
from ._placement import check_framework, logger, settle

_WAIT_SECONDS = 0.05  # Python runs its signal handlers between two waits


@with_options(_native.FOR_LOADER)
class Loader:
    """Yields this rank's batches of a dataset, on this rank's device.

    Each pass is the next epoch. The rank and the device are settled at first use: from
    torch.distributed if it has a process group by then, else from the launcher.

    Args:
        path: The dataset's folder, or an HDF5 file to read in place.
        framework: "torch", "numpy", "jax" or "dlpack". Default: torch if installed, else numpy.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        framework: FrameworkName | None = None,
        **options: Any,
    ) -> None:
        self._path = os.fsencode(os.path.abspath(path))
        self._options = Options(_native.FOR_LOADER, options)
        self._framework = find_framework(framework)
        self._coming_epoch = int(self._options.get("epoch") or 0)
        self._closed = False
        self._start_in_this_process()
        # A wrong path or field name should fail on the line that gave it. But opening an HDF5
        # file in place reads through all of its records, which is too slow to do twice.
        if not os.path.isfile(self._path):
            _native.dataset_open(self._path, self._options.to_native())

    def _start_in_this_process(self) -> None:
        self._process = os.getpid()
        self._lock = threading.RLock()  # reentrant, as a signal handler may call close()
        self._handle: _native._Handle | None = None
        self._latest_pass: weakref.ref[_Pass] | None = None
        self._left_early = False
        self._warned = False

    def __getstate__(self) -> dict[str, Any]:
        kept = ("_path", "_options", "_framework", "_coming_epoch", "_closed")
        return {name: getattr(self, name) for name in kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_in_this_process()

    def _exclusive(self) -> threading.RLock:
        """The lock, after a check for fork: a child may have inherited it locked."""
        if self._process != os.getpid():
            raise RuntimeError(
                "this Loader was inherited through fork, which its threads and CUDA do not "
                "survive. Create it in the process that uses it. In DataLoader's workers, use "
                "libcollate.Dataset and libcollate.Collator"
            )
        return self._lock

    def _opened(self) -> _native._Handle:
        if self._closed:
            raise ValueError("this Loader is closed")
        if self._handle is None:
            placement = settle(self._options, self._framework, "auto")
            options = self._options.to_native(epoch=self._coming_epoch, **placement)
            handle = _native.loader_open(self._path, options)
            check_framework(self._options, self._framework)
            self._handle = handle
        return self._handle

    def _running_pass(self) -> _Pass | None:
        latest = self._latest_pass and self._latest_pass()
        return latest if latest and not latest.ended else None

    def __iter__(self) -> Iterator[Batch]:
        with self._exclusive():
            self._opened()
        return _Pass(self)

    def __len__(self) -> int:
        """This rank's number of batches in the running epoch, or else in the coming one."""
        with self._exclusive():
            handle, running = self._opened(), self._running_pass()
            return running.steps if running else _native.loader_steps(handle, self._coming_epoch)

    def set_epoch(self, epoch: int) -> None:
        """Makes `epoch` the next pass. A pass that is running goes on as it was."""
        epoch = operator.index(epoch)
        if epoch < 0:
            raise ValueError(f"the epoch must be at least 0, not {epoch}")
        with self._exclusive():
            self._coming_epoch = epoch
            self._left_early = False

    @property
    def sampler(self) -> Loader:
        """The loader itself, for trainers that call loader.sampler.set_epoch()."""
        return self

    batch_sampler = None  # Lightning expects it of anything that has a sampler

    def stats(self) -> dict[str, Any]:
        """The position, the placement, and totals over the batches so far."""
        with self._exclusive():
            stats: dict[str, Any] = _native.loader_stats(self._opened())
        return stats | {"device": "cpu" if stats["device"] < 0 else f"cuda:{stats['device']}"}

    def close(self) -> None:
        """Stops the workers and frees what no tensor refers to. Dropping the loader does too."""
        self._closed = True
        self._handle = None  # which closes it, once a call on another thread has returned

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _count_pass(self, begun: _Pass) -> None:
        if self._left_early and not self._warned and self.stats()["world_size"] > 1:
            self._warned = True
            logger.warning(
                "a pass over the loader was left early, so this one is epoch %d. If only some "
                "ranks did that, they now shuffle differently and their records overlap. "
                "Call set_epoch() before each pass to rule that out.",
                begun.epoch,
            )
        self._coming_epoch = begun.epoch + 1
        self._latest_pass = weakref.ref(begun)
        self._left_early = True  # until it reaches its last batch


class _Pass:
    """One epoch. It knows its own position, so two that overlap each stay right.

    It is no generator, so that it can go on after Ctrl-C.
    """

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._step = 0
        self.epoch = self.steps = 0  # settled by the first batch
        self.ended = False

    def __iter__(self) -> _Pass:
        return self

    def __next__(self) -> Batch:
        loader = self._loader
        while not self.ended:
            with loader._exclusive():
                fields = self._advance()
            if fields is not None:
                return Batch._adopt(fields, loader._framework)
        raise StopIteration

    def _advance(self) -> dict[str, _native.Tensor | list[str]] | None:
        """The next batch; None if it is not ready yet, or at the end."""
        loader, fields = self._loader, None
        first = self._step == 0
        if first:
            self.epoch = loader._coming_epoch
            self.steps = _native.loader_steps(loader._opened(), self.epoch)
        if self._step < self.steps:
            fields = _native.loader_fetch(loader._opened(), self.epoch, self._step, _WAIT_SECONDS)
            if fields is None:
                return None
            self._step += 1
        if first:
            loader._count_pass(self)
        if self._step == self.steps and loader._running_pass() is self:
            loader._left_early = False
        self.ended = fields is None
        return fields
