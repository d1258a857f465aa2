"""Trainer and Seq2SeqTrainer, on as many ranks as there are."""

import copy
import functools
import json
import logging

import numpy as np
import pytest
import torch
import transformers
from huggingface.parts import (
    EVERY_RECORD,
    FOR_WAV2VEC2,
    PLANS,
    RANKS,
    RECORDS,
    Speller,
    as_features,
    from_all_ranks,
    make_trainer,
    open_loader,
    wav2vec2,
    whisper,
)

import libcollate

pytestmark = pytest.mark.slow
one_rank = pytest.mark.skipif(RANKS > 1, reason="the number of ranks plays no part")


class SelfDividing(Speller):
    def forward(self, audio, labels, num_items_in_batch=None, **extras):
        count = labels.ne(-100).sum() if num_items_in_batch is None else num_items_in_batch
        return {"loss": self.score(audio, labels, "sum") / count}


def smoothed_sum(outputs, labels, num_items_in_batch):
    scores = outputs.logits.transpose(1, 2)
    total = torch.nn.functional.cross_entropy(scores, labels, reduction="sum", label_smoothing=0.1)
    return total / num_items_in_batch


def with_decoder_inputs(batch):
    shifted = torch.nn.functional.pad(batch["labels"][:, :-1].clamp(min=0), (1, 0), value=1)
    return as_features(batch) | {"decoder_input_ids": shifted}


def whole_batch(path, **options):
    (batch,) = open_loader(path, batch_size=RECORDS, world_size=1, shuffle=False, **options)
    return batch


def ctc_loss(model, batch):
    return model(batch["input_values"], batch["attention_mask"], labels=batch["labels"]).loss


def whisper_loss(model, batch):
    return model(as_features(batch)["input_features"], labels=batch["labels"]).loss


def smoothed_loss(model, batch):
    outputs = model(as_features(batch)["input_features"], labels=batch["labels"])
    return smoothed_sum(outputs, batch["labels"], batch["labels_lengths"].sum())


def speller_loss(model, batch):
    return model.score(batch["audio"], batch["labels"])


SMOOTHED = {"data_collator": with_decoder_inputs, "compute_loss_func": smoothed_sum}
# The model, the loss of a whole batch, the Loader's options, and what the trainer is given
LOSSES = {
    "whisper": (whisper, whisper_loss, {}, {"data_collator": as_features}),
    "ctc-mean": (wav2vec2, ctc_loss, FOR_WAV2VEC2, {}),
    "ctc-sum": (functools.partial(wav2vec2, "sum"), ctc_loss, FOR_WAV2VEC2, {}),
    "function": (whisper, smoothed_loss, {}, SMOOTHED),
    "self-dividing": (SelfDividing, speller_loss, {}, {}),
    "plain": (Speller, speller_loss, {}, {}),
}
ONE_PLAIN_UPDATE = {
    "optim": "sgd",
    "learning_rate": 1.0,
    "max_grad_norm": 0,
    "num_train_epochs": 1,
    "gradient_accumulation_steps": 20,
}


@pytest.mark.parametrize(
    ("kind", "plan"), [*((kind, "fixed") for kind in LOSSES), *(("plain", p) for p in [*PLANS][1:])]
)
def test_loss_and_gradient_are_those_of_one_batch_of_all_records(speech, folder, kind, plan):
    make_model, loss_of, options, given = LOSSES[kind]
    model = make_model()
    reference = copy.deepcopy(model)
    loss = loss_of(reference, whole_batch(speech, **options))
    loss.backward()

    loader = open_loader(speech, **options, **PLANS[plan])
    given = given | {"train_dataset": loader}
    trainer = make_trainer(model, folder, given=given, **ONE_PLAIN_UPDATE)
    # Evaluating first must not keep the ranks from sharing their gradients.
    mean = loss.item() / (RECORDS if kind == "ctc-sum" else 1)
    assert trainer.evaluate(loader)["eval_loss"] == pytest.approx(mean, rel=1e-5)
    result = trainer.train()
    assert (result.global_step, result.training_loss) == (1, pytest.approx(loss.item(), rel=1e-5))
    for after, before in zip(model.parameters(), reference.parameters(), strict=True):
        if after.requires_grad:
            torch.testing.assert_close(before - after, before.grad, rtol=1e-3, atol=1e-4)


def test_a_subclass_with_its_own_loss_is_weighed_too(speech, folder):
    class Doubling(libcollate.huggingface.Trainer):
        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            return 2 * model(**inputs)["loss"]

    given = {"train_dataset": open_loader(speech, batch_size=3)}
    trainer = make_trainer(Speller(), folder, Doubling, given, **ONE_PLAIN_UPDATE)
    wanted = 2 * speller_loss(Speller(), whole_batch(speech)).item()
    assert trainer.train().training_loss == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("plan", PLANS)
def test_metrics_and_predictions_have_each_record_once_and_in_order(speech, folder, plan):
    labels = whole_batch(speech)["labels"].numpy()

    def compute_metrics(prediction):
        assert prediction.predictions.tolist() == EVERY_RECORD
        np.testing.assert_array_equal(prediction.label_ids, labels)
        return {"losses": len(prediction.losses)}

    loaders = {"a": open_loader(speech, **PLANS[plan]), "b": open_loader(speech, batch_size=20)}
    given = {"eval_dataset": loaders, "compute_metrics": compute_metrics}
    trainer = make_trainer(Speller(), folder, given=given, include_for_metrics=["loss"])
    metrics = trainer.evaluate()
    assert metrics["eval_a_losses"] == metrics["eval_b_losses"] == RECORDS
    output = trainer.predict(loaders["a"])
    assert output.predictions.tolist() == EVERY_RECORD
    np.testing.assert_array_equal(output.label_ids, labels)


def test_a_subset_is_counted_and_predicted_in_the_datasets_order(speech, folder):
    loader, trainer = open_loader(speech, subset=[9, 2, 5]), make_trainer(Speller(), folder)
    assert trainer.num_examples(trainer.get_test_dataloader(loader)) == 3
    assert trainer.predict(loader).predictions.tolist() == [2, 5, 9]


def test_metrics_by_batch_are_told_of_the_last_one(speech, folder):
    seen = []

    def compute_metrics(prediction, compute_result):
        seen.extend(prediction.predictions.tolist())
        return {"records": len(seen)} if compute_result else None

    given = {"compute_metrics": compute_metrics}
    trainer = make_trainer(Speller(), folder, given=given, batch_eval_metrics=True)
    assert trainer.evaluate(open_loader(speech, batch_size=3))["eval_records"] == RECORDS
    assert sorted(seen) == EVERY_RECORD


def test_generated_tokens_are_those_of_one_batch(speech, folder):
    model, batch = whisper().eval(), whole_batch(speech)
    kind, given = libcollate.huggingface.Seq2SeqTrainer, {"data_collator": as_features}
    trainer = make_trainer(model, folder, kind, given, predict_with_generate=True)
    output = trainer.predict(open_loader(speech, batch_size=3), max_length=6)
    wanted = model.generate(as_features(batch)["input_features"], max_length=6).numpy()
    assert len(np.unique(wanted, axis=0)) > 1
    np.testing.assert_array_equal(output.predictions.clip(0)[:, : wanted.shape[1]], wanted)
    np.testing.assert_array_equal(output.label_ids[:, 0], batch["labels"][:, 0])
    assert output.metrics["test_loss"] == pytest.approx(whisper_loss(model, batch).item(), rel=1e-5)


@pytest.mark.parametrize("plan", ["fixed", "budget", "uneven-steps"])
def test_the_examples_that_are_reported_are_records(speech, folder, plan, monkeypatch):
    def speed_metrics(split, start_time, num_samples=None, **others):
        return {f"{split}_samples": num_samples}

    monkeypatch.setattr("transformers.trainer.speed_metrics", speed_metrics)
    loader = open_loader(speech, **PLANS[plan])
    trainer = make_trainer(Speller(), folder, given={"train_dataset": loader}, num_train_epochs=2)
    assert trainer.num_examples(trainer.get_train_dataloader()) == RECORDS
    assert trainer.train().metrics["train_samples"] == pytest.approx(2 * RECORDS)
    assert trainer.evaluate(loader)["eval_samples"] == RECORDS


def add_noise(batch):
    return batch | {"audio": batch["audio"] + torch.rand(()) / 10}


def train_speller(path, folder, options, checkpoint=None, callbacks=None, **arguments):
    """With draws in the model and in the collator, and evaluations on the same Loader."""
    loader, model = open_loader(path, **options), Speller(dropout=0.2)
    given = {"train_dataset": loader, "eval_dataset": loader, "data_collator": add_noise}
    usual = {
        "num_train_epochs": 2,
        "gradient_accumulation_steps": 2,
        "learning_rate": 0.01,
        "save_strategy": "steps",
        "save_steps": 1,
        "eval_strategy": "steps",
        "eval_steps": 3,
    }
    given["callbacks"] = callbacks
    trainer = make_trainer(model, folder, given=given, **usual | arguments)
    trainer.train(checkpoint and str(checkpoint))
    trainer.accelerator.wait_for_everyone()
    return trainer


@pytest.mark.parametrize("plan", ["fixed", "budget", "uneven-steps"])
def test_every_checkpoint_resumes_exactly(speech, folder, plan):
    whole = train_speller(speech, folder / "whole", PLANS[plan])
    assert whole.state.global_step >= 4
    for step in range(1, whole.state.global_step + 1):
        checkpoint = folder / "whole" / f"checkpoint-{step}"
        rest = train_speller(speech, folder / "rest", PLANS[plan], checkpoint, save_strategy="no")
        seen = rest.model.seen
        assert seen == whole.model.seen[len(whole.model.seen) - len(seen) :]
        assert rest.train_dataset.stats()["batches"] <= len(seen)
        assert (rest.state.global_step, rest.state.epoch) == (whole.state.global_step, 2)
        torch.testing.assert_close(
            rest.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0
        )


def test_a_callback_sets_each_epochs_batches_and_they_resume(speech, folder):
    def batches_of(epoch, rank):
        return [[epoch, 4 + rank], [6 + rank], [8 + epoch], [12]][: 3 + epoch % 2]

    def train(checkpoint=None, **arguments):
        loader, model = open_loader(speech, batch_size=13), Speller()

        class Choose(transformers.TrainerCallback):
            def on_epoch_begin(self, args, state, control, **others):
                loader.set_batches(batches_of(loader.state_dict()["epoch"], args.process_index))

        given = {"train_dataset": loader, "callbacks": [Choose]}
        trainer = make_trainer(model, folder, given=given, max_steps=10, **arguments)
        trainer.train(checkpoint)
        trainer.accelerator.wait_for_everyone()
        return trainer

    whole = train(save_strategy="steps", save_steps=1)
    wanted = [batch for epoch in range(3) for batch in batches_of(epoch, whole.args.process_index)]
    assert whole.model.seen == wanted
    for step in (1, 3, 5, 9):
        assert train(str(folder / f"checkpoint-{step}")).model.seen == wanted[step:]
    whole.train_dataset.set_batches([[0]])
    with pytest.raises(ValueError, match="on_epoch_begin"):
        whole.train()


def test_a_checkpoint_within_an_update_repeats_its_batches(speech, folder):
    class Interrupt(transformers.TrainerCallback):
        def on_substep_end(self, args, state, control, **others):
            control.should_training_stop = state.global_step == 1

    options = {"batch_size": 1}
    first = train_speller(speech, folder, options, callbacks=[Interrupt], save_strategy="epoch")
    rest = train_speller(speech, folder, options, folder / "checkpoint-1", max_steps=2)
    assert (len(first.model.seen), rest.model.seen[0]) == (3, first.model.seen[2])


@one_rank
@pytest.mark.parametrize(("size", "accumulation"), [(1, 3), (5, 1)])
def test_other_batches_finish_the_epoch_and_the_run(speech, folder, size, accumulation):
    first = train_speller(speech, folder, {"batch_size": 2})
    rest = train_speller(
        speech,
        folder,
        {"batch_size": size},
        folder / "checkpoint-6",
        num_train_epochs=3,
        gradient_accumulation_steps=accumulation,
        save_strategy="no",
    )
    batches = first.model.seen[:11] + rest.model.seen
    assert sorted(number for batch in batches for number in batch) == sorted(3 * EVERY_RECORD)
    assert rest.state.global_step == rest.state.max_steps


@one_rank
def test_max_steps_is_reached_though_epochs_fall_short(speech, folder):
    class EndEpochEarly(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **others):
            control.should_epoch_stop = True

    trainer = train_speller(speech, folder, {}, callbacks=[EndEpochEarly], max_steps=3)
    assert trainer.state.global_step == 3


@one_rank
def test_a_checkpoint_that_does_not_fit_is_refused_unless_its_epoch_restarts(speech, folder):
    whole = train_speller(speech, folder, {"batch_size": 4})
    checkpoint, arguments = folder / "checkpoint-3", {"save_strategy": "no"}
    assert json.loads((checkpoint / "loader_state.json").read_text())["loader"]["epoch"] == 1
    with pytest.raises(ValueError, match="seed is 0 in the state and 1 here"):
        train_speller(speech, folder, {"batch_size": 4, "seed": 1}, checkpoint, **arguments)
    (checkpoint / "loader_state.json").unlink()
    with pytest.raises(FileNotFoundError, match="ignore_data_skip=True"):
        train_speller(speech, folder, {"batch_size": 4}, checkpoint, **arguments)
    rest = train_speller(speech, folder, {"batch_size": 4}, checkpoint, ignore_data_skip=True)
    assert rest.model.seen == whole.model.seen[4:]


def test_other_datasets_are_left_to_transformers(speech, folder):
    records = [{"audio": torch.ones(50) * n, "number": n, "labels": [n % 9]} for n in range(8)]
    given = {"train_dataset": records, "eval_dataset": open_loader(speech, batch_size=8)}
    ours = make_trainer(Speller(), folder, given=given, eval_strategy="epoch")
    ours.train()
    theirs = make_trainer(Speller(), folder, transformers.Trainer, {"train_dataset": records})
    theirs.train()
    assert sorted(from_all_ranks(ours.model.seen)) == sorted(from_all_ranks(theirs.model.seen))
    assert ours.evaluate(records)["eval_loss"] == theirs.evaluate(records)["eval_loss"]


@one_rank
@pytest.mark.parametrize(
    ("given", "arguments", "extras"),
    [
        ({}, {}, set()),
        ({"data_collator": lambda batch: batch | {"mine": 1}}, {}, {"mine"}),
        ({}, {"label_names": ["labels", "labels_lengths"]}, {"labels_lengths"}),
        (
            {},
            {"remove_unused_columns": False},
            {"audio_lengths", "labels_lengths", "record_key", "record_index", "record_valid"},
        ),
    ],
)
def test_kwargs_get_only_what_is_asked_for(speech, folder, given, arguments, extras):
    model, given = Speller(), given | {"train_dataset": open_loader(speech)}
    make_trainer(model, folder, given=given, max_steps=1, **arguments).train()
    assert model.extras == extras


@one_rank
@pytest.mark.parametrize(
    ("options", "arguments", "warning"),
    [
        ({}, {}, None),
        ({"seed": 7}, {"seed": 7}, None),
        ({"batch_size": None, "batch_seconds": 1}, {}, None),
        ({"batch_size": None}, {}, "size=8 has no effect: the Loader's batch_size is 1"),
        ({"batch_seconds": 1}, {"per_device_train_batch_size": 4}, "the Loader's budget decides"),
        ({}, {"seed": 7}, "seed=7 has no effect on the data: the Loader's seed is 0"),
        ({"seed": 7}, {"seed": 7, "data_seed": 8}, "data_seed=8 has no effect"),
        ({}, {"dataloader_drop_last": True}, "Use its option drop_last"),
        ({}, {"accelerator_config": {"split_batches": True}}, "split_batches has no effect"),
        ({"epoch": 2}, {}, "use resume_from_checkpoint"),
        ({"pad_value": None}, {}, "the labels are padded with 0"),
        ({"rename": {"audio": "input_values"}}, {}, 'gets no "attention_mask"'),
    ],
)
def test_what_would_mislead_is_warned_of_once(speech, folder, caplog, options, arguments, warning):
    given = {"train_dataset": open_loader(speech, **FOR_WAV2VEC2 | {"batch_size": 8} | options)}
    with caplog.at_level(logging.WARNING, "libcollate"):
        make_trainer(wav2vec2(), folder, given=given, max_steps=2, **arguments).train()
    messages = [record.getMessage() for record in caplog.records if record.name == "libcollate"]
    assert [warning in message for message in messages] == ([True] if warning else [])


@one_rank
@pytest.mark.parametrize(
    ("options", "arguments", "error"),
    [
        ({"rename": None}, {}, "the batch has audio, .* forward names input_values, .* rename="),
        ({"layout": {"labels": "packed"}}, {}, 'field "labels" has the layout packed'),
        ({"framework": "numpy"}, {}, 'needs framework="torch"'),
        ({"rank": 1, "world_size": 2}, {}, "rank 1 of 2, but Accelerate's process is 0 of 1"),
        ({}, {"auto_find_batch_size": True}, "auto_find_batch_size cannot"),
    ],
)
def test_what_cannot_work_is_refused(speech, folder, options, arguments, error):
    given = {"train_dataset": open_loader(speech, **FOR_WAV2VEC2 | options)}
    with pytest.raises(ValueError, match=error):
        make_trainer(wav2vec2(), folder, given=given, **arguments).train()


@one_rank
def test_a_layout_from_a_config_file_is_refused_too(speech, folder):
    (folder / "config.json").write_text(json.dumps({"layout": {"audio": "time_major"}}))
    trainer = make_trainer(Speller(), folder)
    with pytest.raises(ValueError, match="has the layout time_major"):
        trainer.evaluate(open_loader(speech, config=folder / "config.json"))
    loader = open_loader(speech, config=folder / "config.json", layout={"audio": "padded"})
    assert trainer.evaluate(loader)["eval_loss"] > 0


@one_rank
def test_a_collator_of_records_is_told_what_it_gets(speech, folder):
    given = {"data_collator": lambda records: [record["audio"] for record in records]}
    with pytest.raises(TypeError, match="data_collator takes a whole batch"):
        make_trainer(Speller(), folder, given=given).evaluate(open_loader(speech))


def test_transformers_own_trainer_names_ours(speech, folder):
    given = {"train_dataset": open_loader(speech)}
    with pytest.raises(TypeError, match=r"use libcollate\.huggingface\.Trainer"):
        make_trainer(Speller(), folder, transformers.Trainer, given).train()
