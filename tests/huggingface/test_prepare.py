"""prepare, on as many ranks as there are."""

import pytest
import torch
from huggingface.parts import (
    EVERY_RECORD,
    PLANS,
    RANKS,
    RECORDS,
    Speller,
    from_all_ranks,
    open_loader,
)

from libcollate.huggingface import prepare

pytestmark = pytest.mark.slow


def make_accelerator(**arguments):
    from accelerate import Accelerator

    return Accelerator(cpu=True, **arguments)


@pytest.mark.parametrize("plan", PLANS)
def test_gather_for_metrics_drops_exactly_the_fillers(speech, plan):
    accelerator = make_accelerator()
    loader = accelerator.prepare(prepare(accelerator, open_loader(speech, **PLANS[plan])))
    length, steps, numbers = len(loader), 0, []
    for batch in loader:
        number, valid = batch["number"], batch["record_valid"]
        labels = accelerator.pad_across_processes(batch["labels"], dim=1, pad_index=-100)
        parts = {"pair": (number, labels), "keys": batch["record_key"], "valid": number[valid]}
        gathered = accelerator.gather_for_metrics(parts)
        number, labels = gathered["pair"]
        assert labels.ne(-100).sum(1).tolist() == (1 + number % 5).tolist()
        assert list(map(int, gathered["keys"])) == gathered["valid"].tolist() == number.tolist()
        rows = accelerator.gather_for_metrics(list(batch["number"]), use_gather_object=True)
        assert rows == number.tolist()
        assert accelerator.gather_for_metrics(valid.sum()).sum() == len(number)
        numbers += number.tolist()
        steps += 1
    assert sorted(numbers) == EVERY_RECORD
    assert from_all_ranks([length]) == [steps] * RANKS


def test_a_rank_with_no_record_still_takes_part(speech):
    accelerator = make_accelerator()
    shortest = min(batch["audio"].shape[1] for batch in open_loader(speech, world_size=1))
    loader = prepare(accelerator, open_loader(speech, max_length=shortest, tail="uneven"))
    assert [len(accelerator.gather_for_metrics(batch["number"])) for batch in loader] == [1]


def test_own_batches_may_differ_between_ranks_in_number_and_size(speech):
    accelerator = make_accelerator()
    loader = prepare(accelerator, open_loader(speech))
    batches = [[[0, 1, 2]], [[3], [4, 5], [6]]]
    loader.set_batches(batches[accelerator.process_index])
    gathered = [accelerator.gather_for_metrics(batch["number"]).tolist() for batch in loader]
    assert gathered == (batches[0] if RANKS == 1 else [[0, 1, 2, 3], [4, 5], [6]])


def test_what_is_not_by_row_is_refused_on_every_rank(speech):
    accelerator = make_accelerator()
    batches = iter(prepare(accelerator, open_loader(speech, batch_size=3)))
    next(batches)
    with pytest.raises(ValueError, match="rank 0 gathers 4 rows for a batch of 3 records"):
        accelerator.gather_for_metrics(torch.ones(4 - accelerator.process_index))
    if RANKS > 1:
        with pytest.raises(ValueError, match="pad_across_processes"):
            accelerator.gather_for_metrics(torch.ones(3, 1 + accelerator.process_index))


def test_a_dataloader_beside_it_gathers_as_before(speech):
    accelerator = make_accelerator()
    other = accelerator.prepare(torch.utils.data.DataLoader(range(RECORDS), batch_size=4))
    for batch in prepare(accelerator, open_loader(speech, batch_size=2)):
        gathered = torch.cat([accelerator.gather_for_metrics(each) for each in other])
        assert gathered.tolist() == EVERY_RECORD
        assert len(accelerator.gather_for_metrics(batch["number"])) == 2 * RANKS
        break
    assert not accelerator.gradient_state.in_dataloader


def train(path, plan, save_to=None, load_from=None):
    """Saves after every update. Gives the model, and whether each step synced."""
    accelerator, speller = make_accelerator(gradient_accumulation_steps=2), Speller(dropout=0.2)
    model, optimizer = accelerator.prepare(speller, torch.optim.Adam(speller.parameters()))
    loader, synced = prepare(accelerator, open_loader(path, **PLANS[plan])), []
    if load_from:
        accelerator.load_state(load_from)
    for epoch in range(loader.state_dict()["epoch"], 2):
        loader.set_epoch(epoch)
        for batch in loader:
            with accelerator.accumulate(model):
                accelerator.backward(
                    model(batch["audio"], batch["number"], batch["labels"])["loss"]
                )
                optimizer.step()
                optimizer.zero_grad()
            synced.append(accelerator.sync_gradients)
            if save_to and accelerator.sync_gradients:
                accelerator.save_state(save_to / str(len(synced)))
    accelerator.wait_for_everyone()
    return speller, synced


@pytest.mark.parametrize("plan", ["fixed", "uneven-steps"])
def test_accumulate_syncs_on_the_last_step(speech, plan):
    epoch = [False, True, False, True, True] if RANKS == 1 else [False, True, True]
    assert train(speech, plan)[1] == 2 * epoch


@pytest.mark.parametrize("plan", ["fixed", "budget", "uneven-steps"])
def test_every_saved_state_resumes_exactly(speech, folder, plan):
    whole, _ = train(speech, plan, save_to=folder)
    steps = sorted(int(path.name) for path in folder.iterdir())
    assert len(steps) >= 4
    for step in steps:
        rest, _ = train(speech, plan, load_from=folder / str(step))
        assert rest.seen == whole.seen[step:]
        torch.testing.assert_close(rest.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_skip_first_batches_is_refused(speech):
    accelerator = make_accelerator()
    with pytest.raises(AttributeError, match="load_state already"):
        accelerator.skip_first_batches(prepare(accelerator, open_loader(speech)), 1)


def test_a_loader_on_another_device_is_copied_with_a_warning(speech, caplog):
    accelerator = make_accelerator()
    loader = open_loader(speech)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(accelerator), "device", torch.device("meta"))
        prepared = prepare(accelerator, loader)
    assert "delivers to cpu and the model is on meta" in caplog.text
    assert next(iter(prepared))["audio"].is_meta


def test_accelerates_own_prepare_shards_no_further_and_is_warned_of(speech, caplog):
    loader = make_accelerator().prepare(open_loader(speech, batch_size=3))
    for _ in range(2):
        numbers = [n for batch in loader for n in batch["number"][batch["record_valid"]].tolist()]
        assert sorted(from_all_ranks(numbers)) == EVERY_RECORD
    assert caplog.text.count("Use libcollate.huggingface.prepare") == 1
