"""Two ranks under torchrun, which take over a run from one process and hand one back.

Starting ranks takes most of the time, so one launch runs all that needs them.
"""

import contextlib
import json
import os
from pathlib import Path

import pytest
from huggingface.parts import (
    EVERY_RECORD,
    RANKS,
    Speller,
    from_all_ranks,
    make_trainer,
    open_loader,
    reset_accelerate,
)
from launchers import Host, torchrun
from support import ROOT

from libcollate.huggingface import prepare

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent


def under_trainer(path, folder, steps=None):
    """Trains for that many steps, or else resumes. Gives all ranks' records, without fillers."""
    numbers = []

    def collate(batch):
        numbers.append(batch["number"][batch["record_valid"]].tolist())
        return batch

    given = {"train_dataset": open_loader(path), "data_collator": collate}
    saving = {"save_strategy": "steps", "save_steps": steps} if steps else {}
    arguments = {"num_train_epochs": 2, "gradient_accumulation_steps": 2} | saving
    trainer = make_trainer(Speller(), folder, given=given, max_steps=steps or -1, **arguments)
    trainer.train(resume_from_checkpoint=not steps)
    assert trainer.state.global_step == trainer.state.max_steps
    return from_all_ranks([number for batch in numbers for number in batch])


def under_accelerate(path, folder, steps=None):
    from accelerate import Accelerator

    accelerator, numbers = Accelerator(cpu=True, gradient_accumulation_steps=2), []
    loader = prepare(accelerator, open_loader(path))
    if not steps:
        accelerator.load_state(folder)
    for epoch in range(loader.state_dict()["epoch"], 2):
        loader.set_epoch(epoch)
        for step, batch in enumerate(loader, 1):
            with accelerator.accumulate():
                assert len(set(from_all_ranks([accelerator.sync_gradients]))) == 1
            numbers += accelerator.gather_for_metrics(batch["number"]).tolist()
            if step == steps:
                accelerator.save_state(folder)
                return numbers
    return numbers


def begin(path, folder):
    for run in (under_trainer, under_accelerate):
        reset_accelerate()
        numbers = run(path, folder / run.__name__, steps=3)
        if os.environ.get("RANK", "0") == "0":
            (folder / f"{run.__name__}.json").write_text(json.dumps(numbers))


def finish(path, folder):
    for run in (under_trainer, under_accelerate):
        reset_accelerate()
        numbers = json.loads((folder / f"{run.__name__}.json").read_text())
        numbers += run(path, folder / run.__name__)
        assert sorted(numbers) == sorted(2 * EVERY_RECORD)


if RANKS > 1:

    def test_taking_over_and_handing_back(speech):
        folder = Path(os.environ["HUGGINGFACE_HANDOVER"])
        finish(speech, folder / "from-one")
        begin(speech, folder / "from-two")

else:

    def test_all_holds_on_two_ranks_and_runs_move_between_world_sizes(speech, tmp_path):
        begin(speech, tmp_path / "from-one")
        files = [HERE / f"test_{name}.py" for name in ("prepare", "trainer", "two_ranks")]
        command = [*torchrun(2, "-m"), "pytest", "-qx", "--tb=short", "-pno:cacheprovider", *files]
        with contextlib.closing(Host()) as host:
            job = host.start(*command, env={"HUGGINGFACE_HANDOVER": tmp_path}, cwd=ROOT)
            assert job.process.wait(600) == 0, job.text
            assert job.text.count(" passed") == 2, job.text
        finish(speech, tmp_path / "from-two")
