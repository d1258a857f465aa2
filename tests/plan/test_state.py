"""state_dict and load_state_dict. test_resume.c has the planner's properties."""

import itertools
import json
import pickle
import shutil

import pytest
from plan_support import assert_same, copied, flat, loader, ranks, steps, valid
from support import run

BUDGET = {"batch_seconds": 3, "buckets": 6, "seed": 5}


def take(source, count):
    return [copied(batch) for batch in itertools.islice(source, count)]


@pytest.fixture
def stopped(speech):
    """The state after seven steps of epoch 2, and the batches that would have followed."""
    first = loader(speech, epoch=2, **BUDGET)
    running = iter(first)
    take(running, 7)
    return first.state_dict(), take(running, None)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_restored_loader_gives_the_same_batches_bit_for_bit(speech, workers):
    options = {"features": "kaldi_fbank", "n_mels": 8, "dither": 1, "prefetch": 5, **BUDGET}
    first = loader(speech, epoch=2, **options)
    running = iter(first)
    take(running, 7)
    text = json.dumps(first.state_dict())
    second = loader(speech, workers=workers, **options)
    second.load_state_dict(json.loads(text))
    assert len(text) < 1000 and second.state_dict() == json.loads(text)
    assert_same(second, running)
    assert_same(second, first)


def test_a_chain_of_world_sizes_and_budgets_gives_every_record_once(speech):
    links = [(4, {"batch_seconds": 2}), (1, {"batch_size": 9}), (3, {"batch_length": 9000})]
    state, seen = None, []
    for world_size, size in links:
        loaders = ranks(speech, world_size, resume=state, **size)
        seen += [batch for each in loaders for batch in take(each, 3)]
        state = loaders[0].state_dict()
        assert all(each.state_dict() == state for each in loaders)
    last = ranks(speech, 2, resume=state, batch_seconds=5)
    assert 50 < len(valid(seen)) < 250
    assert sorted(valid(seen + flat(steps(last)))) == list(range(301))
    assert sorted(valid(flat(steps(last)))) == list(range(301))


def test_a_global_batch_size_keeps_the_global_batches(speech):
    four = ranks(speech, 4, global_batch_size=12)
    running = [iter(each) for each in four]
    for each in running:
        take(each, 5)
    three = ranks(speech, 3, global_batch_size=12, resume=four[0].state_dict())
    wanted = [sorted(valid(step)) for step in steps(running)]
    assert [sorted(valid(step)) for step in steps(three)] == wanted


def test_restoring_reads_no_skipped_record(speech, tmp_path):
    first = loader(speech, batch_size=10, shuffle=False)
    take(first, 25)
    copy = shutil.copytree(speech, tmp_path / "copy")
    (copy / "shard-00000.h5").unlink()
    second = loader(copy, batch_size=10, shuffle=False)
    second.load_state_dict(first.state_dict())
    assert valid(second) == list(range(250, 301))


@pytest.mark.parametrize("is_open", [False, True])
def test_set_epoch_keeps_a_restored_position_only_in_its_epoch(speech, stopped, is_open):
    state, rest = stopped
    for epoch, wanted in [(2, rest), (3, loader(speech, epoch=3, **BUDGET))]:
        second = loader(speech, **BUDGET)
        if is_open:
            take(second, 1)
        second.load_state_dict(state)
        second.set_epoch(epoch)
        assert_same(second, wanted)
    second.set_epoch(2)
    assert len(valid(second)) == 301


def test_an_epoch_that_was_resumed_with_other_batches_can_be_run_whole(speech, stopped):
    second = loader(speech, seed=5, batch_size=4, resume=stopped[0])
    second.set_epoch(2)
    assert sorted(valid(second)) == sorted(valid(stopped[1]))
    second.set_epoch(2)
    assert_same(second, loader(speech, seed=5, batch_size=4, epoch=2))


def test_a_state_after_the_last_batch_repeats_nothing(speech):
    first = loader(speech, **BUDGET)
    inside = [first.state_dict() for _ in first][-1]
    after = first.state_dict()
    second = loader(speech, resume=inside, **BUDGET)
    second.set_epoch(0)
    assert list(second) == []
    assert (after["epoch"], after["step"]) == (1, 0)
    assert_same(loader(speech, resume=after, **BUDGET), second)


def test_a_running_pass_goes_back_with_the_loader(speech, stopped):
    state, rest = stopped
    second = loader(speech, **BUDGET)
    running = iter(second)
    take(running, 2)
    second.load_state_dict(state)
    assert_same(running, rest)


def test_a_pickled_loader_keeps_a_state_until_its_pass_begins(speech, stopped):
    state, rest = stopped
    second = loader(speech, resume=state, **BUDGET)
    assert_same(pickle.loads(pickle.dumps(second)), rest)
    take(second, None)
    assert_same(pickle.loads(pickle.dumps(second)), loader(speech, epoch=3, **BUDGET))


def test_the_commands_resume_from_a_file(speech, stopped, tmp_path):
    state, rest = stopped
    (tmp_path / "state.json").write_text(json.dumps(state))
    flags = ["--batch-seconds=3", "--buckets=6", "--seed=5", "--resume", tmp_path / "state.json"]
    output = run("inspect", "dump", speech, "--device=cpu", "--values", "--steps=1", *flags).stdout
    line = json.loads(output)
    assert (line["epoch"], line["step"]) == (2, 7)
    assert line["fields"]["record_index"]["values"] == valid(rest[:1])
    plan = json.loads(run("inspect", "plan", speech, "--json", *flags).stdout)
    assert (plan["steps"], plan["delivered"]) == (len(rest), len(valid(rest)))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"seed": 6}, "seed is 5 in the state and 6 here"),
        ({"shuffle": False}, "shuffle is true in the state and false here"),
        ({"max_seconds": 0.7}, "max_seconds is not set in the state and 0.7 here"),
        ({"weights": [2]}, r"weights is not set in the state and \[2.0\] here"),
        ({"batch_seconds": None, "length_field": "label"}, 'go by field "audio"'),
    ],
)
def test_a_state_from_another_run_is_refused(speech, stopped, options, words):
    for is_open in (False, True):
        second = loader(speech, **BUDGET | options)
        if is_open:
            len(second)
        with pytest.raises(ValueError, match=words):
            second.load_state_dict(stopped[0])
        assert_same(take(second, 4), take(loader(speech, **BUDGET | options), 4))


def test_a_state_from_another_dataset_is_refused(small, stopped):
    with pytest.raises(ValueError, match=r"dataset is .* here; records is 301 in the state and 7"):
        loader(small, **BUDGET).load_state_dict(stopped[0])


def test_the_same_limit_on_other_frames_is_another_filter(speech):
    options = {"features": "mel", "n_mels": 8, "length_field": "feats", "max_length": 20}
    state = loader(speech, hop_length=100, **options).state_dict()
    with pytest.raises(ValueError, match="filtered_records is"):
        loader(speech, hop_length=200, **options).load_state_dict(state)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"planner": 2}, "planner version 2"),
        ({"planner": None}, "not a loader's state"),
        ({"epoch": -1}, "damaged"),
        ({"step": 10**6}, "damaged"),
        ({"order": 3}, "damaged"),
        ({"received": [{"counts": [1, 2]}]}, "damaged"),
        ({"layout": "0", "received": [{"counts": [302]}]}, "damaged"),
    ],
)
def test_a_damaged_state_is_refused_and_changes_nothing(speech, stopped, change, words):
    state, rest = stopped
    second = loader(speech, resume=state, **BUDGET)
    running = iter(second)
    take(running, 1)
    with pytest.raises(ValueError, match=words):
        second.load_state_dict(state | change)
    assert_same(running, rest[1:])


def test_a_state_from_an_epochs_start_resumes_onto_another_length_field(speech):
    first = loader(speech, batch_seconds=4)
    list(first)
    second = loader(speech, batch_length=100, length_field="label", resume=first.state_dict())
    assert sorted(valid(second)) == list(range(301))
