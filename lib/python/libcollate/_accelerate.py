"""A Loader as Accelerate's dataloader: equal steps, gathering without fillers, and checkpoints."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, gather_object

from ._batch import Batch
from ._loader import Loader
from ._messages import logger


class _Position:
    """Where a pass is. Accelerate takes it for the active dataloader, and reads the first two."""

    end_of_dataloader = False
    remainder = -1

    def __init__(self) -> None:
        self.valid: list[bool] = []  # of the latest batch's rows


def _is_same_device(own: torch.device, wanted: torch.device) -> bool:
    return own.type == wanted.type and (own.type == "cpu" or wanted.index in (None, own.index))


def _check(accelerator: Accelerator, loader: Loader) -> None:
    if not isinstance(loader, Loader):
        raise TypeError(f"expected a libcollate.Loader, not {type(loader).__name__}")
    if loader._framework.name != "torch":
        raise ValueError(f'the Loader needs framework="torch", not "{loader._framework.name}"')
    if getattr(accelerator.parallelism_config, "non_data_parallel_size", 1) > 1:
        raise ValueError(
            "a Loader gives each process other records, so it cannot feed tensor, context or "
            "sequence parallelism"
        )
    stats = loader.stats()
    own = stats["rank"], stats["world_size"]
    wanted = accelerator.process_index, accelerator.num_processes
    if own != wanted:
        raise ValueError(
            "the Loader is rank {} of {}, but Accelerate's process is {} of {}. ".format(
                *own, *wanted
            )
            + "Leave out the options rank and world_size. For several processes without GPUs, "
            "give Accelerator cpu=True, or TrainingArguments use_cpu=True"
        )


class PreparedLoader:
    """A Loader's batches, on the accelerator's device and in equal numbers on all ranks."""

    def __init__(self, accelerator: Accelerator, loader: Loader) -> None:
        _check(accelerator, loader)
        loader._minds_accelerator = False
        self.loader = loader
        self._accelerator = accelerator
        self._device = None  # where batches have to be copied
        own = torch.device(loader.stats()["device"])
        if accelerator.device_placement and not _is_same_device(own, accelerator.device):
            self._device = accelerator.device
            logger.warning(
                "the Loader delivers to %s and the model is on %s, so every batch is copied. "
                "Set the Loader's option device.",
                own,
                self._device,
            )
        self._added_steps = 0
        self._steps_by_rank()

    def _steps_by_rank(self) -> list[range]:
        """The coming pass's. Every rank calls it."""
        own = self.loader._coming_steps()
        steps: list[range] = gather_object([own])
        self._added_steps = max(each.stop for each in steps) - own.stop
        return steps

    def __len__(self) -> int:
        return len(self.loader) + self._added_steps

    def __iter__(self) -> Iterator[Batch]:
        counts = [len(steps) for steps in self._steps_by_rank()]
        batches, position = iter(self.loader), _Position()
        gradient_state = self._accelerator.gradient_state
        gradient_state._add_dataloader(position)
        try:
            for step in range(max(counts)):
                batch = next(batches, None)
                if step >= min(counts):
                    batch = self._share(batch, counts.index(max(counts)))
                assert batch is not None
                position.valid = batch.host["record_valid"].tolist()
                position.end_of_dataloader = step + 1 == max(counts)
                yield batch if self._device is None else batch.to(self._device)
            next(batches, None)  # which moves the state on to the next epoch
        finally:
            if gradient_state.initialized:
                gradient_state._remove_dataloader(position)

    def _share(self, batch: Batch | None, source: int) -> Batch:
        """A rank that has run out, as under tail=uneven, gets another's batch as fillers."""
        is_source = self._accelerator.process_index == source
        sent = batch.to("cpu") if is_source and batch is not None else None
        (received,) = broadcast_object_list([sent], from_process=source)
        if batch is not None:
            return batch
        fillers = Batch(received, record_valid=torch.zeros_like(received["record_valid"]))
        return fillers.to(self.loader.stats()["device"])

    def set_epoch(self, epoch: int) -> None:
        """Makes `epoch` the next pass. A restored state in that epoch keeps its position."""
        self.loader.set_epoch(epoch)

    def set_batches(self, batches: Iterable[Iterable[int]]) -> None:
        """Makes the next pass these batches of positions, which are this rank's own."""
        self.loader.set_batches(batches)

    def state_dict(self) -> dict[str, Any]:
        """The Loader's state, whose "epoch" is the one to go on with."""
        return self.loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.loader.load_state_dict(state)

    @property
    def dataset(self) -> NoReturn:
        """skip_first_batches asks for it, to build a DataLoader of its own."""
        raise AttributeError(
            "a prepared Loader has no dataset, and takes no skip_first_batches: "
            "accelerator.load_state already makes it go on after the last batch that it yielded"
        )


def _gather_tensor(accelerator: Accelerator, rows: torch.Tensor, counts: list[int]) -> torch.Tensor:
    padded = rows.new_zeros((max(1, *counts), *rows.shape[1:]))
    padded[: len(rows)] = rows.detach()
    parts = accelerator.gather(padded).chunk(len(counts))
    return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])


def gather_rows(
    accelerator: Accelerator, value: Any, valid: list[bool], as_objects: bool = False
) -> Any:
    """All ranks' rows that are no fillers, rank after rank. A number gives one for each rank.

    `value` holds tensors or lists with an entry for each row, or for each valid row.
    """
    gather = functools.partial(gather_rows, accelerator, valid=valid, as_objects=as_objects)
    if value is None:
        return None
    if isinstance(value, Mapping):
        return {name: gather(item) for name, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(gather, value))
    if isinstance(value, list) and value and not as_objects and all(map(torch.is_tensor, value)):
        return list(map(gather, value))
    if isinstance(value, torch.Tensor) and value.ndim == 0:
        return accelerator.gather(value)

    is_tensor = isinstance(value, torch.Tensor) and not as_objects
    if len(value) == len(valid) and not all(valid):
        kept = [row for row, is_valid in enumerate(valid) if is_valid]
        value = value[kept] if is_tensor else [value[row] for row in kept]
    # All ranks judge all shapes, so that none is left waiting for one that has raised.
    shapes = gather_object([(len(value), sum(valid), tuple(value.shape[1:]) if is_tensor else ())])
    for rank, (count, records, rest) in enumerate(shapes):
        if count != records:
            raise ValueError(
                f"rank {rank} gathers {count} rows for a batch of {records} records, so fillers "
                "cannot be told apart. Gather one row for each record, or use accelerator.gather"
            )
        if rest != shapes[0][2]:
            raise ValueError(
                f"rows have the shape {shapes[0][2]} on rank 0 and {rest} on rank {rank}. "
                "Pad them with accelerator.pad_across_processes(tensor, dim=1)"
            )
    if not is_tensor:
        return gather_object(list(value))
    return _gather_tensor(accelerator, value, [count for count, _, _ in shapes])


class _GatherForMetrics:
    """Takes the place of one accelerator's method, which can only cut the end off a last batch."""

    def __init__(self, accelerator: Accelerator) -> None:
        self._accelerator = accelerator
        self._for_others = accelerator.gather_for_metrics

    def __call__(self, input_data: Any, use_gather_object: bool = False) -> Any:
        position = self._accelerator.gradient_state.active_dataloader
        if not isinstance(position, _Position):
            return self._for_others(input_data, use_gather_object=use_gather_object)
        return gather_rows(self._accelerator, input_data, position.valid, use_gather_object)


class _Checkpoint:
    """What save_state keeps of a Loader."""

    def __init__(self, accelerator: Accelerator, loader: Loader) -> None:
        self._accelerator, self._loader = accelerator, loader

    def state_dict(self) -> dict[str, Any]:
        return {"loader": self._loader.state_dict(), "accumulated": self._accelerator.step}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._loader.load_state_dict(state["loader"])
        # Accelerate keeps this by rank, so ranks that are new would sync at other steps.
        self._accelerator.step = state["accumulated"]


def prepare(accelerator: Accelerator, loader: Loader) -> PreparedLoader:
    prepared = PreparedLoader(accelerator, loader)
    accelerator.register_for_checkpointing(_Checkpoint(accelerator, loader))
    if not isinstance(accelerator.gather_for_metrics, _GatherForMetrics):
        accelerator.gather_for_metrics = _GatherForMetrics(accelerator)
    return prepared
