"""transformers' trainers with Loaders. Their own loops run; this changes what those are given."""

from __future__ import annotations

import contextlib
import copy
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from accelerate.utils import gather_object, recursively_apply
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR

from ._accelerate import PreparedLoader, gather_rows
from ._loader import Loader
from ._messages import logger
from ._trainer_inputs import Inputs, ModelFeed, overridden_arguments, refuse_unusable

STATE_NAME = "loader_state.json"

# If one of these were never called, a run would go wrong in silence.
_HOOKS = (
    "_finalize_training",
    "_init_training_state",
    "_inner_training_loop",
    "_load_rng_state",
    "_run_epoch",
    "_save_checkpoint",
    "get_resumed_dataloader",
    "loss_is_scaled_for_ga",
)
if _missing := [name for name in _HOOKS if not hasattr(transformers.Trainer, name)]:
    raise ImportError(
        f"libcollate's trainers do not work with transformers {transformers.__version__}, whose "
        f"Trainer has no {_missing[0]}. They are tested with 5.27"
    )


@contextlib.contextmanager
def _replaced(owner: Any, **attributes: Any) -> Iterator[None]:
    """On the instance, so that a replaced method also wraps what a subclass overrides."""
    before = {name: vars(owner)[name] for name in attributes if name in vars(owner)}
    vars(owner).update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            vars(owner).pop(name, None)
        vars(owner).update(before)


class _Batches:
    """The dataloader that Trainer sees."""

    def __init__(self, trainer: _WithLoaders, loader: Loader, is_training: bool) -> None:
        refuse_unusable(trainer, loader, is_training)
        self.prepared = PreparedLoader(trainer.accelerator, loader)
        for message in overridden_arguments(trainer.args, loader, is_training):
            trainer._warn_once(message)
        self.feed = ModelFeed(trainer)
        loader.set_epoch(0)  # so that every evaluation is the same, and so is every schedule
        self.records: int = max(gather_object([loader._coming_records()]))
        self._length = self.coming_steps().stop

    def coming_steps(self) -> range:
        """Those of the rank that has the most. Every rank calls it."""
        return max(self.prepared._steps_by_rank(), key=lambda steps: steps.stop)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Inputs]:
        return map(self.feed.inputs, self.prepared)


class _Update(list[Inputs]):
    """The batches of one optimizer step, each with the number that its loss is divided by.

    Trainer divides by current_gradient_accumulation_steps after compute_loss, so setting that for
    each batch weighs the losses of subclasses too.
    """

    def __init__(self, trainer: Any, batches: list[Inputs], divisors: torch.Tensor) -> None:
        super().__init__(batches)
        self._trainer, self._divisors = trainer, divisors

    def __iter__(self) -> Iterator[Inputs]:
        for inputs, divisor in zip(super().__iter__(), self._divisors, strict=True):
            self._trainer.current_gradient_accumulation_steps = divisor
            yield inputs


class _Run:
    """One call of train(): where it starts and ends, and what it has had."""

    def __init__(self, batches: _Batches, args: Any, checkpoint: str | None) -> None:
        self.batches, self.prepared = batches, batches.prepared
        self._accumulation: int = args.gradient_accumulation_steps
        self.updates_per_epoch = max(1, self.updates(len(batches)))
        self._pace = [len(batches), self._accumulation, args.world_size]
        self.records: Any = 0  # on all ranks
        self.steps_left = 0  # in the running epoch
        self.state_at: tuple[int, dict[str, Any]] | None = None  # a global step, and its state
        self.first_epoch = 0
        self._lead = 0  # of the global step, over a run that had this pace from its start
        if checkpoint is not None:
            self._resume(Path(checkpoint), args.ignore_data_skip)

        if args.max_steps > 0:
            self.max_steps = args.max_steps
            epochs = math.ceil((args.max_steps - self._lead) / self.updates_per_epoch)
        else:
            self.max_steps = math.ceil(args.num_train_epochs * self.updates_per_epoch) + self._lead
            epochs = math.ceil(args.num_train_epochs)
        self.epochs: int = max(epochs, self.first_epoch + 1) if args.max_steps > 0 else epochs

    def updates(self, steps: int) -> int:
        return math.ceil(steps / self._accumulation)

    def _resume(self, checkpoint: Path, restarts_epoch: bool) -> None:
        trained = json.loads((checkpoint / TRAINER_STATE_NAME).read_text())
        saved = None
        if restarts_epoch:
            self.first_epoch = int(trained["epoch"] or 0)
            self.prepared.set_epoch(self.first_epoch)
        elif (checkpoint / STATE_NAME).exists():
            saved = json.loads((checkpoint / STATE_NAME).read_text())
            self.prepared.load_state_dict(saved["loader"])
            self.first_epoch = saved["loader"]["epoch"]
        else:
            raise FileNotFoundError(
                f"{checkpoint} has no {STATE_NAME}, so it was not trained from a Loader by this "
                "Trainer. Set ignore_data_skip=True to go on from the start of its epoch"
            )
        if saved and saved["pace"] == self._pace:
            self._lead = saved["lead"]  # epochs may differ in length, so it is not worked out anew
        else:
            end = trained["global_step"] + self.updates(len(self.batches.coming_steps()))
            self._lead = end - (self.first_epoch + 1) * self.updates_per_epoch

    def save(self, checkpoint: Path, global_step: int) -> None:
        # A checkpoint within an update, as on a signal, must not count that update's batches.
        is_within = self.state_at is not None and self.state_at[0] == global_step
        state = self.state_at[1] if self.state_at and is_within else self.prepared.state_dict()
        checkpoint.mkdir(parents=True, exist_ok=True)
        saved = {"loader": state, "pace": self._pace, "lead": self._lead}
        (checkpoint / STATE_NAME).write_text(json.dumps(saved))


class _Evaluation:
    """One evaluation loop's steps, gathering and metrics, with only the rows that count."""

    def __init__(self, trainer: Any, feed: ModelFeed) -> None:
        self._trainer, self._feed = trainer, feed
        self._predict, self._measure = trainer.prediction_step, trainer.compute_metrics
        self._valid: list[bool] = []
        self._loss_comes_next = False
        self._positions: list[int] = []  # of the gathered rows
        self._loss_and_items = np.zeros(2)

    @property
    def records(self) -> int:
        return len(self._positions)

    def step(self, model: Any, inputs: Inputs, *arguments: Any, **keywords: Any) -> Any:
        positions = inputs.positions.tolist()
        self._valid = [True] * len(positions) or [False]
        self._positions += gather_object(positions)
        loss, logits, labels = self._predict(model, inputs, *arguments, **keywords)
        self._loss_comes_next = loss is not None
        if loss is not None and (items := int(inputs.loss_items)):
            total = loss.item() * (1 if self._feed.loss_is_sum else items)
            if math.isfinite(total) or not self._trainer.args.logging_nan_inf_filter:
                self._loss_and_items += (total, items)
        return loss, logits, labels

    def gather(self, value: Any) -> Any:
        if self._loss_comes_next:  # repeated as often as the arguments say that a batch has rows
            self._loss_comes_next = False
            value = value[:1].expand(len(self._valid))
        return gather_rows(self._trainer.accelerator, value, self._valid)

    def in_order(self, value: Any) -> Any:
        """From the order of the steps and the ranks to that of the dataset."""
        if not self._trainer.args.eval_do_concat_batches:
            return value
        order = np.argsort(self._positions, kind="stable")
        return recursively_apply(
            lambda rows: rows[order] if rows.shape[:1] == order.shape else rows,
            value,
            test_type=lambda each: isinstance(each, np.ndarray),
        )

    def compute_metrics(self, prediction: Any, **keywords: Any) -> Any:
        if not self._trainer.args.batch_eval_metrics:
            names = ("predictions", "label_ids", "inputs", "losses")
            ordered = {name: self.in_order(getattr(prediction, name)) for name in names}
            prediction = transformers.EvalPrediction(**ordered)
        return self._measure(prediction, **keywords)

    def loss(self) -> float:
        """Every rank calls it."""
        total, items = np.sum(gather_object([self._loss_and_items]), axis=0)
        return float(total / items) if items else math.nan


class _WithLoaders(transformers.Trainer):  # type: ignore[misc]
    """Each method leaves any other dataset to transformers."""

    _run: _Run | None = None
    _checkpoint: str | None = None
    _warnings: frozenset[str] = frozenset()

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings and self.is_world_process_zero():
            logger.warning("%s", message)
        self._warnings |= {message}

    def _get_dataloader(self, dataset: Any, *arguments: Any, **keywords: Any) -> Any:
        if not isinstance(dataset, Loader):
            return super()._get_dataloader(dataset, *arguments, **keywords)
        if self._run and dataset is self._run.prepared.loader:
            dataset = copy.copy(dataset)  # which leaves the position of the training as it is
        return _Batches(self, dataset, keywords.get("is_training", False))

    def num_examples(self, dataloader: Any) -> int:
        if isinstance(dataloader, _Batches):
            return dataloader.records
        return int(super().num_examples(dataloader))

    # ---- Training ----

    def _inner_training_loop(self, *arguments: Any, **keywords: Any) -> Any:
        is_sharded = self.is_fsdp_enabled or self.is_deepspeed_enabled
        is_bare = self.model_wrapped is self.model and not is_sharded
        if isinstance(self.train_dataset, Loader) and self.args.world_size > 1 and is_bare:
            # An evaluate() before train() leaves this mark, and with it Accelerate would add no
            # DistributedDataParallel: each rank would train a model of its own.
            self.model._is_accelerate_prepared = False
        with _replaced(self, _run=None, _checkpoint=keywords["resume_from_checkpoint"]):
            return super()._inner_training_loop(*arguments, **keywords)

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        if not isinstance(dataloader, _Batches):
            return super().set_initial_training_values(args, dataloader)
        run = self._run = _Run(dataloader, args, self._checkpoint)
        records, updates = dataloader.records, run.updates_per_epoch
        batch_size = round(records / updates)
        samples = batch_size * run.max_steps
        return run.epochs, updates, records, samples, batch_size, len(dataloader), run.max_steps

    def _init_training_state(self, *arguments: Any, **keywords: Any) -> Any:
        start = super()._init_training_state(*arguments, **keywords)
        if (run := self._run) is None:
            return start
        if self.state.global_step >= run.max_steps:
            return run.epochs, 0
        return run.first_epoch, run.batches.coming_steps().start

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, _Batches):
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    def _run_epoch(self, **given: Any) -> None:
        if (run := self._run) is None:
            return super()._run_epoch(**given)  # type: ignore[no-any-return]
        epoch = given["epoch"]
        if epoch == run.first_epoch:
            # Trainer would load it after the first batches, which a data_collator may draw for.
            self._load_rng_state(self._checkpoint)
        self._run_rest_of_epoch(run, given)
        # Epochs can be shorter than the first, which their number was worked out from.
        is_last = self.args.max_steps > 0 and epoch + 1 == run.epochs
        while is_last and not self.control.should_training_stop:
            self.control: Any = self.callback_handler.on_epoch_begin(
                self.args, self.state, self.control
            )
            epoch += 1
            self._run_rest_of_epoch(run, given | {"epoch": epoch})

    def _run_rest_of_epoch(self, run: _Run, given: dict[str, Any]) -> None:
        run.prepared.set_epoch(given["epoch"])
        steps = run.batches.coming_steps()
        run.steps_left = len(steps)
        # Trainer expects whole updates behind it, which after a change of batches need not be so.
        behind = run.updates(steps.start) * self.args.gradient_accumulation_steps
        numbers = {
            "epochs_trained": given["epoch"],
            "steps_trained_in_current_epoch": behind,
            "steps_in_epoch": behind + len(steps),
            "num_update_steps_per_epoch": run.updates(behind + len(steps)),
            "resume_from_checkpoint": "",  # for anything but None, it counts on from `behind`
        }
        with _replaced(self, loss_is_scaled_for_ga=False, _load_rng_state=lambda _: None):
            super()._run_epoch(**given | numbers)

    def get_batch_samples(self, epoch_iterator: Any, num_batches: int, device: Any) -> Any:
        if (run := self._run) is None:
            return super().get_batch_samples(epoch_iterator, num_batches, device)
        run.state_at = self.state.global_step, run.prepared.state_dict()
        batches = [next(epoch_iterator) for _ in range(num_batches)]
        run.steps_left -= num_batches
        if run.steps_left == 0:
            next(epoch_iterator, None)  # so that a checkpoint goes on with the next epoch

        items = torch.stack([inputs.loss_items for inputs in batches])
        records = sum(len(inputs.positions) for inputs in batches)
        own = torch.stack([items.sum(), items.new_full((), records)])
        total, records = self.accelerator.gather(own[None]).sum(0)
        run.records += records
        ranks = self.args.world_size  # which DDP divides the gradients by
        if not self.args.average_tokens_across_devices:
            total, ranks = own[0], 1

        feed, count = run.batches.feed, None
        if feed.loss_divides_itself:
            divisors, count = torch.ones_like(items), total.clamp(min=1)
        elif feed.loss_is_sum:
            divisors = torch.ones_like(items) / ranks
        else:
            divisors = total / (items * ranks)
        return _Update(self, batches, torch.where(items > 0, divisors, math.inf)), count

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        if self._run and self.args.should_save:
            name = f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}"
            self._run.save(Path(self._get_output_dir(trial=trial), name), self.state.global_step)
        super()._save_checkpoint(model, trial)

    def _finalize_training(self, trial: Any, num_train_samples: float, start_time: float) -> Any:
        if self._run:
            # Trainer adds the steps since its last log from this rank alone, with its weights.
            self._tr_loss.copy_(self.accelerator.gather(self._tr_loss).mean())
            # It scales the number of samples by the share of the steps that this call ran.
            steps = max(1, self.state.global_step - self._initial_global_step)
            num_train_samples = int(self._run.records) * self.state.max_steps / steps
        return super()._finalize_training(trial, num_train_samples, start_time)

    # ---- Evaluation ----

    def evaluation_loop(
        self,
        dataloader: Any,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> Any:
        given = dataloader, description, prediction_loss_only, ignore_keys, metric_key_prefix
        if not isinstance(dataloader, _Batches):
            return super().evaluation_loop(*given)
        evaluation = _Evaluation(self, dataloader.feed)
        dataloader.prepared.set_epoch(0)
        with (
            _replaced(self.args, average_tokens_across_devices=False),  # each batch's own mean
            _replaced(
                self,
                prediction_step=evaluation.step,
                gather_function=evaluation.gather,
                compute_metrics=self.compute_metrics and evaluation.compute_metrics,
            ),
        ):
            output = super().evaluation_loop(*given)
        if f"{metric_key_prefix}_loss" in output.metrics:
            output.metrics[f"{metric_key_prefix}_loss"] = evaluation.loss()
        return output._replace(
            predictions=evaluation.in_order(output.predictions),
            label_ids=evaluation.in_order(output.label_ids),
            num_samples=evaluation.records,
        )


class Trainer(_WithLoaders):
    """transformers.Trainer, which also takes a Loader wherever it takes a dataset.

    The Loader decides the batches. The model gets the tensors that its forward names, without
    filler rows. With a Loader, `data_collator` maps a whole batch to a dict.
    """


class Seq2SeqTrainer(_WithLoaders, transformers.Seq2SeqTrainer):  # type: ignore[misc]
    """transformers.Seq2SeqTrainer, which takes a Loader as Trainer does."""


Trainer.__module__ = Seq2SeqTrainer.__module__ = "libcollate.huggingface"
