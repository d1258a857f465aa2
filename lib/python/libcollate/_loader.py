"""Loader: passes over a dataset, on top of the C loader's (epoch, step) positions."""

from __future__ import annotations

import json
import operator
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from . import _native
from ._batch import Batch
from ._dataset import Dataset, Field, fields_by_name
from ._frameworks import FrameworkName, find_framework
from ._keywords import LoaderOptions, Unpack
from ._messages import logger
from ._options import Options, with_options
from ._paths import Path, names_a_file, spell_paths
from ._placement import (
    check_framework,
    has_accelerator,
    has_lightning,
    in_dataloader_worker,
    rank_in_group,
    settle,
)
from ._positions import OwnBatches, spell_batches, spell_subset
from ._progress import open_showing_progress
from ._repr import describe_loader

_WAIT_SECONDS = 0.05  # Python runs its signal handlers between two waits


class _Place(NamedTuple):
    epoch: int
    step: int = 0


def _spell_state(state: Mapping[str, Any]) -> str:
    if not isinstance(state, Mapping):
        raise TypeError(f"expected what state_dict() returned, not {type(state).__name__}")
    return json.dumps(dict(state))


def _state_at(handle: _native._Handle, place: _Place) -> dict[str, Any]:
    state: dict[str, Any] = json.loads(_native.loader_state(handle, *place))
    return state


@with_options(_native.FOR_LOADER)
class Loader:
    """Yields this rank's batches of a dataset, on this rank's device.

    Each pass is the next epoch. The rank and the device are settled at first use: from
    PyTorch's or JAX's group of processes if there is one by then, else from the launcher. A loader
    that found itself alone settles again once there is a group.

    Args:
        path: A dataset's folder or URL; or a folder of clips, a manifest, a tar or HDF5 file to
            read in place. Several open as one: a list, or text with commas, whose entries may be
            globs. A `Dataset` also passes on its options.
        framework: "torch", "numpy", "jax" or "dlpack". Default: torch if installed, else numpy.
    """

    def __init__(
        self,
        path: Path | Sequence[Path] | Dataset,
        *,
        framework: FrameworkName | None = None,
        **options: Unpack[LoaderOptions],
    ) -> None:
        self._path = path._path if isinstance(path, Dataset) else spell_paths(path)
        subset = options.pop("subset", None)
        if isinstance(subset, str | bytes | os.PathLike):
            options["subset"], subset = os.path.abspath(os.fsdecode(subset)), None
        if isinstance(state := options.get("resume"), Mapping):
            options["resume"] = _spell_state(state)
        self._options = Options(_native.FOR_LOADER, options)
        self._framework = find_framework(framework)
        self._records = len(path) if isinstance(path, Dataset) else None  # that positions count
        if isinstance(path, Dataset):
            self._options.inherit(path._options)
            self._framework = self._framework if framework else path._framework
        self._batches: OwnBatches | None = None  # for the coming pass
        self._coming = _Place(int(self._options.get("epoch") or 0))  # where the next pass starts
        self._resume = self._options.get("resume")  # a state whose pass has not begun
        self._closed = False
        self._start_in_this_process()
        # A wrong path or field name should fail on the line that gave it. But opening an HDF5
        # file in place reads through all of its records, which is too slow to do twice.
        if subset is not None or not (isinstance(path, Dataset) or names_a_file(path)):
            dataset = (
                path._handle
                if isinstance(path, Dataset)
                else open_showing_progress(
                    _native.dataset_open, self._path, self._options.to_native()
                )
            )
            if subset is not None:
                self._options.subset = spell_subset(subset, dataset)
                self._records = _native.dataset_length(dataset)

    def _start_in_this_process(self) -> None:
        self._process = os.getpid()
        self._lock = threading.RLock()  # reentrant, as a signal handler may call close()
        self._handle: _native._Handle | None = None
        self._latest_pass: weakref.ref[_Pass] | None = None
        self._received = self._coming  # what state_dict tells
        self._restores = 0
        self._batches_given: tuple[int, int] | None = None  # for which epoch, after which restore
        self._own_epoch: int | None = None  # in which the handle has or awaits own batches
        self._own: OwnBatches | None = None  # those that it has
        self._is_alone_for_now = self._awaits_ranks = False
        self._left_early = False
        self._warned = False
        self._minds_accelerator = True  # until it is prepared, or has said that it is not

    def __getstate__(self) -> dict[str, Any]:
        kept = ["_path", "_options", "_framework", "_coming", "_resume", "_closed"]
        kept += ["_batches", "_records"]
        return {name: getattr(self, name) for name in kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_batches": None, "_records": None} | state)
        self._start_in_this_process()

    def _exclusive(self) -> threading.RLock:
        """The lock, after a check for fork: a child may have inherited it locked."""
        if self._process == os.getpid():
            return self._lock
        # DataLoader's workers would each deliver the same batches.
        if self._latest_pass is not None or in_dataloader_worker():
            raise RuntimeError(
                "this Loader was inherited through fork, which its threads and CUDA do not "
                "survive. Create it in the process that uses it. In DataLoader's workers, use "
                "libcollate.Dataset and libcollate.Collator"
            )
        is_alone = self._is_alone_for_now
        self._start_in_this_process()
        self._is_alone_for_now = is_alone
        return self._lock

    def _opened(self) -> _native._Handle:
        if self._closed:
            raise ValueError("this Loader is closed")
        if self._is_alone_for_now and not self._running_pass():
            self._join_group()
        if self._handle is None:
            placement = settle(self._options, self._framework, "auto")
            start = {"epoch": self._coming.epoch, "resume": self._resume or ""}
            options = self._options.to_native(**start, **placement)
            handle = open_showing_progress(_native.loader_open, self._path, options)
            check_framework(self._options, self._framework)
            self._check_positions(handle)
            self._handle = handle
            self._start_at_state(handle)
            self._is_alone_for_now = _native.loader_stats(handle)["world_size"] == 1
            self._awaits_ranks = "world_size" in placement and "rank" not in placement
        return self._handle

    def _join_group(self) -> None:
        """Closes a loader that was opened before its process had a group, as Lightning's are."""
        ranks = rank_in_group(self._options).get("world_size", 1)
        if ranks == 1:
            return
        logger.warning(
            "this Loader was first used before its process was one of %d ranks, and from now on "
            "yields only this rank's share. A length that was taken before is too large.",
            ranks,
        )
        self._handle, self._is_alone_for_now = None, False
        self._restores += 1

    def _start_where_it_is(self, handle: _native._Handle) -> None:
        stats = _native.loader_stats(handle)
        self._coming = self._received = _Place(int(stats["epoch"]), int(stats["step"]))

    def _start_at_state(self, handle: _native._Handle) -> None:
        self._start_where_it_is(handle)
        is_own = self._coming.step and "own_batches" in _state_at(handle, self._coming)
        self._own_epoch, self._own = self._coming.epoch if is_own else None, None

    def _check_positions(self, handle: _native._Handle) -> None:
        """Those of a subset or a Dataset must mean the same records here."""
        if self._records is None:
            return
        stats = _native.loader_stats(handle)
        records = _state_at(handle, _Place(int(stats["epoch"]), int(stats["step"])))["identity"][
            "records"
        ]
        if records != self._records:
            raise ValueError(
                f"the positions are among {self._records} records, but the loader finds {records}. "
                "The files have changed, or on_bad_record=skip leaves out others for these fields"
            )

    def _running_pass(self) -> _Pass | None:
        latest = self._latest_pass and self._latest_pass()
        return latest if latest and not latest.ended else None

    def __iter__(self) -> Iterator[Batch]:
        with self._exclusive():
            if self._is_alone_for_now:  # even while an iterator that took a first look lives on
                self._join_group()
            self._opened()
        return _Pass(self)

    def __len__(self) -> int:
        """This rank's number of batches in the running epoch, or else in the coming one.

        A resumed epoch counts the steps that lie behind it, too.
        """
        with self._exclusive():
            handle, running = self._opened(), self._running_pass()
            if running:
                return running.steps
            self._give_batches(handle)
            return _native.loader_steps(handle, *self._coming)

    def set_batches(self, batches: Iterable[Iterable[int]]) -> None:
        """Makes the next pass these batches of positions, which are this rank's own.

        Give every rank as many. To resume, give all of that epoch's again.
        """
        spelled = spell_batches(batches)
        with self._exclusive():
            handle, running = self._opened(), self._running_pass()
            before, self._batches, self._batches_given = self._batches, spelled, None
            try:
                if not running or running.step == running.steps:
                    self._give_batches(handle)
            except Exception:
                self._batches = before
                raise

    def _give_batches(self, handle: _native._Handle) -> None:
        """Again after set_epoch or a restore, which may come later than set_batches."""
        epoch = self._coming.epoch
        if self._batches_given == (epoch, self._restores):
            return
        if not self._resume and self._own_epoch == epoch:  # of an earlier pass or state
            _native.loader_set_batches(handle, epoch, b"", b"")
            self._own_epoch, self._own = None, None
        if self._batches is None:
            return
        if self._resume:  # whose step other batches may have used up
            _native.loader_restore(handle, self._resume)
            if self._coming.step > 0 and self._own_epoch != epoch:
                raise ValueError(
                    "set_batches: the state is from within an epoch that followed the options. "
                    "Finish that pass first, or go on to the next epoch with set_epoch"
                )
        _native.loader_set_batches(handle, epoch, *self._batches)
        self._batches_given = epoch, self._restores
        self._own_epoch, self._own = epoch, self._batches
        self._start_where_it_is(handle)

    def set_epoch(self, epoch: int) -> None:
        """Makes `epoch` the next pass. A pass that is running goes on as it was.

        A restored state in that epoch keeps its position.
        """
        epoch = operator.index(epoch)
        if epoch < 0:
            raise ValueError(f"the epoch must be at least 0, not {epoch}")
        with self._exclusive():
            self._left_early = False
            if self._resume:
                self._opened()
                if epoch == self._coming.epoch:
                    return
            self._coming, self._resume = _Place(epoch), None
            running = self._running_pass()
            if not running or running.step == running.steps:
                self._received = self._coming

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was received, as plain JSON values.

        It is the same on every rank, so one rank can save it for all.
        """
        with self._exclusive():
            return _state_at(self._opened(), self._received)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next batch the first that the run which saved `state` had not received.

        The world size, the batch size and the budget may differ from that run's. A state from
        another dataset, seed or filter is a ValueError, and leaves the loader as it was.
        """
        text = _spell_state(state)
        with self._exclusive():
            if self._is_alone_for_now:
                self._join_group()
            if self._handle is None:
                self._open_at(text)
            else:
                _native.loader_restore(self._handle, text)
                self._start_at_state(self._handle)
            self._resume, self._latest_pass, self._left_early = text, None, False
            self._restores += 1
            if self._coming.step != state["step"] and has_lightning():
                logger.warning(
                    "with these batches the state's step %d is step %d. Lightning counts on from "
                    "the old number, and so may end this epoch early, unless it is told: see "
                    "docs/planning.md.",
                    state["step"],
                    self._coming.step,
                )

    def _open_at(self, state: str) -> None:
        """Unlike a restore after the open, this reads nothing ahead from the wrong place."""
        before, self._resume = self._resume, state
        try:
            self._opened()
        finally:
            self._resume = before

    @property
    def fields(self) -> Mapping[str, Field]:
        """Every field that is delivered, with its type and its rate after the transforms."""
        with self._exclusive():
            return fields_by_name(_native.loader_fields(self._opened()))

    def shapes(self) -> list[dict[str, tuple[int, ...]]]:
        """Each bucket's largest shape of every array; with static_shapes, its only one."""
        with self._exclusive():
            return [dict(bucket) for bucket in _native.loader_shapes(self._opened())]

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

    def __repr__(self) -> str:
        return describe_loader(self)

    def _coming_steps(self) -> range:
        """The steps that the next pass yields, even while another one is running."""
        with self._exclusive():
            handle = self._opened()
            self._give_batches(handle)
            return range(self._coming.step, _native.loader_steps(handle, *self._coming))

    def _coming_records(self) -> int:
        """The coming epoch's records on all ranks, up to this rank's last step. It seeks."""
        with self._exclusive():
            end = self._coming_steps().stop
            state = _state_at(self._opened(), _Place(self._coming.epoch, end))
        return sum(sum(run["counts"]) for run in state["received"])

    def __getitems__(self, positions: object) -> NoReturn:
        """DataLoader calls this, and would otherwise say only "not subscriptable"."""
        raise TypeError(
            "a Loader yields whole batches for one rank, so it cannot be a DataLoader's dataset. "
            "Iterate over it directly, or use libcollate.huggingface.Trainer in place of "
            "transformers.Trainer"
        )

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _count_pass(self, begun: _Pass) -> None:
        if self._awaits_ranks:
            logger.warning(
                "WORLD_SIZE is set and RANK is not, as before Lightning's fit(). Until there is a "
                "process group, every process gets all of the data. Under another launcher, set "
                "RANK too."
            )
        if self._minds_accelerator and has_accelerator():
            self._minds_accelerator = False
            logger.warning(
                "Accelerate does not know this Loader: gather_for_metrics keeps its filler rows, "
                "accumulate misses its last step, save_state leaves it out, and a DataLoader "
                "around it is sharded twice. Use libcollate.huggingface.prepare(accelerator, "
                "loader)."
            )
        if self._left_early and not self._warned and self.stats()["world_size"] > 1:
            self._warned = True
            logger.warning(
                "a pass over the loader was left early, so this one is epoch %d. If only some "
                "ranks did that, they now shuffle differently and their records overlap. "
                "Call set_epoch() before each pass to rule that out.",
                begun.epoch,
            )
        self._coming, self._resume, self._batches = _Place(begun.epoch + 1), None, None
        self._batches_given = None
        self._latest_pass = weakref.ref(begun)
        self._left_early = True  # until it reaches its last batch


class _Pass:
    """One epoch. It knows its own position, so two that overlap each stay right.

    It is no generator, so that it can go on after Ctrl-C.
    """

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self.epoch = self.step = self.steps = 0  # settled by the first batch
        self._begun_at: int | None = None  # the loader's count of restores; another starts it anew
        self._own: OwnBatches | None = None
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

    def _own_now(self) -> OwnBatches | None:
        return self._loader._own if self._loader._own_epoch == self.epoch else None

    def _advance(self) -> dict[str, _native.Tensor | list[str]] | None:
        """The next batch; None if it is not ready yet, or at the end."""
        loader, fields = self._loader, None
        handle = loader._opened()
        first = self._begun_at != loader._restores
        if first:
            loader._give_batches(handle)
            self.epoch, self.step = loader._coming
            self.steps = _native.loader_steps(handle, self.epoch, self.step)
            self._own = self._own_now()
        if self.step < self.steps:
            if self._own is not self._own_now():
                raise RuntimeError(
                    "a later pass has other batches, from set_batches, so this one cannot go on"
                )
            fields = _native.loader_fetch(handle, self.epoch, self.step, _WAIT_SECONDS)
            if fields is None:
                return None
            self.step += 1
        if first:
            self._begun_at = loader._restores
            loader._count_pass(self)
        if self.step == self.steps and loader._running_pass() is self:
            loader._left_early = False
        self.ended = fields is None
        loader._received = loader._coming if self.ended else _Place(self.epoch, self.step)
        return fields
