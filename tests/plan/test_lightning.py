"""Resuming from Lightning's checkpoints, which hold the loader's state_dict."""

import pytest
from plan_support import loader

lightning = pytest.importorskip("lightning", reason="Lightning is not installed")
Recorder = pytest.importorskip("lightning_support").Recorder
pytestmark = pytest.mark.filterwarnings("ignore")


class Renumbering(Recorder):
    def on_train_start(self):  # as in docs/planning.md
        done = self.trainer.fit_loop.epoch_loop.batch_progress.current
        if done.ready:
            done.completed += self.trainer.train_dataloader.stats()["step"] - done.processed


def fit(module, source, checkpoint=None, saving=None):
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=3,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_checkpointing=saving is not None,
        callbacks=saving,
    )
    trainer.fit(module, source, ckpt_path=checkpoint)
    return module.seen


@pytest.fixture(scope="module")
def whole_run(speech, tmp_path_factory):
    """The batches of three epochs, with a checkpoint after every step and every epoch."""
    folder = tmp_path_factory.mktemp("checkpoints")
    saving = [
        lightning.pytorch.callbacks.ModelCheckpoint(folder, name, save_top_k=-1, **when)
        for name, when in [("{step}", {"every_n_train_steps": 1}), ("{epoch}", {})]
    ]
    return fit(
        Recorder(), loader(speech, batch_seconds=8, framework="torch"), saving=saving
    ), folder


@pytest.mark.parametrize("where", ["inside an epoch", "at its last step", "after it"])
def test_training_goes_on_with_the_next_batch(speech, whole_run, where):
    seen, folder = whole_run
    step = len(seen) // 3 * 2 - 4 * (where == "inside an epoch")
    checkpoint = folder / ("epoch=1.ckpt" if where == "after it" else f"step={step}.ckpt")
    source = loader(speech, batch_seconds=8, framework="torch")
    assert fit(Recorder(), source, checkpoint) == seen[step:]


@pytest.mark.parametrize("seconds", [2, 30])
def test_other_batches_complete_the_epoch_once_lightning_has_their_number(
    speech, whole_run, seconds, caplog
):
    seen, folder = whole_run
    step = len(seen) // 2
    source = loader(speech, batch_seconds=seconds, framework="torch")
    seen = seen[:step] + fit(Renumbering(), source, folder / f"step={step}.ckpt")
    for epoch in (1, 2):
        assert sorted(i for at, batch in seen if at == epoch for i in batch) == list(range(301))
    assert "Lightning counts on" in caplog.text
