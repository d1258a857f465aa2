"""From a Loader's batch to a model's arguments, and what TrainingArguments cannot decide."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import torch
import transformers
from transformers.trainer_utils import unwrap_peft_model

from ._batch import Batch
from ._loader import Loader

IGNORED = -100  # the label that transformers' losses leave out

_OPTION_FOR_ARGUMENT = {
    "dataloader_drop_last": "drop_last",
    "dataloader_num_workers": "workers",
    "dataloader_prefetch_factor": "prefetch",
    "train_sampling_strategy": "shuffle or buckets",
}


def refuse_unusable(trainer: Any, loader: Loader, is_training: bool) -> None:
    for field, layout in loader._options.per_field("layout").items():
        if layout != "padded":
            raise ValueError(
                f'field "{field}" has the layout {layout}, but Trainer needs the records along '
                "the first axis. Leave it padded, and rearrange it in a data_collator"
            )
    if loader._batches is not None:
        raise ValueError(
            "set_batches holds for one pass, and Trainer makes many. To train on your own "
            "batches, call it in a callback's on_epoch_begin, and set max_steps"
        )
    if trainer.args.n_gpu > 1:
        raise ValueError(
            f"a Loader feeds one GPU, and this process would use {trainer.args.n_gpu}. Start one "
            "process for each with torchrun, or choose one with CUDA_VISIBLE_DEVICES"
        )
    if is_training and trainer.args.auto_find_batch_size:
        raise ValueError(
            "auto_find_batch_size cannot change a Loader's batches. Leave it out, and try a size "
            "with the Loader's option largest_first"
        )


def _batch_size(loader: Loader, world_size: int) -> int | None:
    """None under a budget."""
    option = loader._options.get
    if option("batch_seconds") or option("batch_length"):
        return None
    return int(option("batch_size") or int(option("global_batch_size") or 0) // world_size or 1)


def overridden_arguments(args: Any, loader: Loader, is_training: bool) -> Iterator[str]:
    """A warning for each setting that would make a reader expect other batches."""

    def is_set(name: str) -> bool:
        return bool(getattr(args, name) != getattr(transformers.TrainingArguments, name))

    name = "per_device_train_batch_size" if is_training else "per_device_eval_batch_size"
    given, size = getattr(args, name), _batch_size(loader, args.world_size)
    # Even at its default, since a size that was asked for looks the same.
    if size is not None and size != given:
        yield f"{name}={given} has no effect: the Loader's batch_size is {size}."
    if size is None and is_set(name):
        yield f"{name}={given} has no effect: the Loader's budget decides."
    for name, option in _OPTION_FOR_ARGUMENT.items():
        if is_set(name):
            yield f"{name} has no effect on a Loader. Use its option {option}."
    for name in ("split_batches", "dispatch_batches"):
        if getattr(args.accelerator_config, name):
            yield f"{name} has no effect on a Loader, which reads each rank's batch on that rank."
    if not is_training:
        return
    name, seed = "data_seed" if is_set("data_seed") else "seed", loader._options.get("seed") or 0
    if is_set(name) and (given := getattr(args, name)) != int(seed):
        yield f"{name}={given} has no effect on the data: the Loader's seed is {seed}."
    if loader._resume or int(loader._options.get("epoch") or 0):
        yield "Trainer sets the Loader's epoch. To go on with a run, use resume_from_checkpoint."


class Inputs(dict[str, Any]):
    """A model's arguments, with no filler rows.

    Of a batch that is all fillers one row stays, as the other ranks wait for this one's forward
    and backward pass. Then `positions` is empty.
    """

    positions: torch.Tensor  # the record_index of the rows that count
    loss_items: torch.Tensor  # how many things the loss is a mean over


def _take_rows(batch: Batch, rows: list[int]) -> Batch:
    def take(value: Any) -> Any:
        if isinstance(value, list):
            return [value[row] for row in rows]
        return value[rows] if value.ndim else value

    return Batch({name: take(value) for name, value in batch.items()})


class ModelFeed:
    """What one trainer's model takes, and what its loss is a mean over."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        model = trainer.accelerator.unwrap_model(trainer.model, keep_torch_compile=False)
        model = unwrap_peft_model(model)
        parameters = inspect.signature(model.forward).parameters.values()
        self._named = [
            p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
        self._wanted = {*self._named, *trainer.label_names}
        if trainer.compute_loss_func or trainer.label_smoother:
            self._wanted.add("labels")
        self._main_input = getattr(model, "main_input_name", None)

        self._collate = trainer.data_collator
        is_padder = isinstance(self._collate, transformers.DataCollatorWithPadding)
        if is_padder or self._collate is transformers.default_data_collator:
            self._collate = None  # Trainer's defaults, which do what the Loader has done

        # **kwargs says nothing: Whisper and wav2vec2 take num_items_in_batch so, and ignore it.
        self.loss_divides_itself = trainer.loss_is_scaled_for_ga
        if trainer._run:  # which has replaced that attribute
            self.loss_divides_itself = trainer._run.batches.feed.loss_divides_itself
        if self.loss_divides_itself is None:
            is_named = "num_items_in_batch" in self._named and trainer.model_accepts_loss_kwargs
            self.loss_divides_itself = is_named or trainer.compute_loss_func is not None
        self._is_ctc = not self.loss_divides_itself and any(
            kind.__name__.endswith("ForCTC") for kind in type(model).__mro__
        )
        reduction = getattr(getattr(model, "config", None), "ctc_loss_reduction", None)
        self.loss_is_sum = self._is_ctc and reduction == "sum"
        self._has_checked_names = self._has_checked_padding = False

    def inputs(self, batch: Batch) -> Inputs:
        valid = batch.host["record_valid"].tolist()
        rows = [row for row, is_valid in enumerate(valid) if is_valid]
        if not all(valid):
            batch = _take_rows(batch, rows or [0])
        collated = self._collated(batch)
        keeps_all = not self._trainer.args.remove_unused_columns
        inputs = Inputs(
            (name, value)
            for name, value in collated.items()
            if keeps_all or name in self._wanted or name not in batch
        )
        self._check_names(collated, inputs)
        self._check_padding(batch, inputs)
        inputs.positions = batch.host["record_index"][: len(rows)].clone()
        inputs.loss_items = self._count_items(inputs, len(rows))
        return inputs

    def _collated(self, batch: Batch) -> Mapping[str, Any]:
        if self._collate is None:
            return batch
        rule = "with a Loader, data_collator takes a whole batch as a dict, and returns a dict"
        try:
            collated = self._collate(batch.copy())
        except (TypeError, AttributeError, KeyError) as error:  # as one for lists of records gives
            raise TypeError(f"data_collator raised {error!r}. Note that {rule}") from error
        if not isinstance(collated, Mapping):
            raise TypeError(f"{rule}, not {type(collated).__name__}")
        return collated

    def _count_items(self, inputs: Inputs, rows: int) -> torch.Tensor:
        labels = inputs.get("shift_labels", inputs.get("labels"))
        device = self._trainer.args.device
        if rows == 0 or self._is_ctc or not isinstance(labels, torch.Tensor):
            return torch.full((), rows, device=device)
        if self._trainer._loss_shifts_labels and "shift_labels" not in inputs and labels.ndim > 1:
            labels = labels[..., 1:]
        return labels.ne(IGNORED).sum().to(device)

    def _check_names(self, collated: Mapping[str, Any], inputs: Inputs) -> None:
        if self._has_checked_names:
            return
        # Where the main input is missing, the model gets on only with something else in its place.
        others = inputs.keys() - {"labels", "attention_mask", *self._trainer.label_names}
        if not others and self._main_input not in inputs:
            raise ValueError(
                f"the batch has {', '.join(collated)}, and the model's forward names "
                f"{', '.join(self._named) or 'nothing'}. Give the Loader rename={{FIELD: NAME}}, "
                "or pass on everything with remove_unused_columns=False"
            )
        self._has_checked_names = True
        unused = [name for name in collated if name not in inputs]
        for wanted, ending in (("labels", "label"), ("attention_mask", "_mask")):
            likely = [name for name in unused if name.endswith(ending)]
            if likely and wanted in self._named and wanted not in inputs:
                self._trainer._warn_once(
                    f'the model gets no "{wanted}", and does not take the batch\'s "{likely[0]}". '
                    "If they are the same, use the Loader's option rename."
                )

    def _check_padding(self, batch: Batch, inputs: Inputs) -> None:
        """Looks at the first padding that comes, since each look waits for the GPU."""
        labels = inputs.get("labels")
        if self._has_checked_padding or "labels_lengths" in inputs or "labels" not in batch:
            return
        if labels is None or labels.ndim != 2 or labels is not batch["labels"]:
            return
        if "labels_lengths" not in batch:  # renamed
            return
        length, row = batch.host["labels_lengths"].min(0)
        if length < labels.shape[1]:
            self._has_checked_padding = True
            if (padding := labels[row, -1].item()) != IGNORED:
                self._trainer._warn_once(
                    f"the labels are padded with {padding}, which counts in the loss. "
                    f"Give the Loader pad_value={{FIELD: {IGNORED}}}."
                )
