"""Which epoch each pass is, against PyTorch's DistributedSampler."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from python_support import indices
from torch.utils.data import DistributedSampler

from libcollate import Loader


@pytest.fixture
def loader(train):
    return Loader(train, batch_size=5, seed=7, rank=1, world_size=2, framework="numpy")


@pytest.fixture
def order(clips):
    def of_epoch(epoch):
        sampler = DistributedSampler(clips, num_replicas=2, rank=1, seed=7)
        sampler.set_epoch(epoch)
        return list(sampler)

    return of_epoch


def test_each_pass_is_the_next_epoch(loader, order, caplog):
    for epoch in range(3):
        assert len(loader) == 3
        assert indices(loader) == order(epoch)
    assert not caplog.messages


def test_set_epoch_fixes_the_next_pass(loader, order):
    for epoch in (5, 5, 2):
        loader.set_epoch(epoch)
        assert indices(loader) == order(epoch)
    assert indices(loader) == order(3)
    loader.sampler.set_epoch(9)
    assert indices(loader) == order(9)
    with pytest.raises(ValueError, match="at least 0"):
        loader.set_epoch(-1)


def test_set_epoch_leaves_a_running_pass_alone(loader, order):
    batches = []
    for batch in loader:
        loader.set_epoch(8)
        assert len(loader) == 3
        batches.append(batch)
    assert indices(batches) == order(0)
    assert indices(loader) == order(8)


def test_a_pass_after_a_break_is_the_next_epoch_with_one_warning(loader, order, caplog):
    for epoch in range(3):
        assert indices([next(iter(loader))]) == order(epoch)[:5]
    assert indices(loader) == order(3)
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert "set_epoch" in caplog.text


def test_a_break_is_quiet_with_one_rank_or_with_set_epoch(train, loader, caplog):
    alone = Loader(train, framework="numpy")
    for epoch in range(3):
        next(iter(alone))
        loader.set_epoch(epoch)
        next(iter(loader))
    assert not caplog.messages


def test_taking_exactly_len_batches_completes_a_pass(loader, order, caplog):
    for epoch in range(3):
        batches = iter(loader)
        assert indices([next(batches) for _ in range(len(loader))]) == order(epoch)
    assert not caplog.messages


def test_an_iterator_that_yielded_nothing_does_not_count(loader, order):
    iter(loader)
    early = iter(loader)
    assert indices(loader) == order(0)
    loader.set_epoch(4)
    assert indices(early) == order(4)
    assert next(early, None) is None
    assert indices(loader) == order(5)


def test_overlapping_passes_each_stay_right(loader, order):
    pairs = list(zip(loader, loader, strict=True))
    assert indices(pair[0] for pair in pairs) == order(0)
    assert indices(pair[1] for pair in pairs) == order(1)


def test_threads_can_share_a_pass(loader, order):
    batches = iter(loader)
    with ThreadPoolExecutor(3) as pool:
        parts = pool.map(indices, [batches] * 3)
    assert sorted(index for part in parts for index in part) == sorted(order(0))


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"batch_size": 5}, 5),
        ({"batch_size": 5, "drop_last": True}, 4),
        ({"global_batch_size": 8, "rank": 0, "world_size": 4, "tail": "drop"}, 3),
        ({"rank": 3, "world_size": 4, "tail": "uneven"}, 5),
        ({"rank": 29, "world_size": 30, "tail": "uneven"}, 0),
    ],
)
def test_len_is_the_number_of_batches(train, options, steps):
    loader = Loader(train, framework="numpy", **options)
    for _ in range(2):
        assert len(loader) == steps == sum(1 for _ in loader)


def test_a_pickled_loader_goes_on_with_the_coming_epoch(loader, order):
    list(loader)
    assert indices(pickle.loads(pickle.dumps(loader))) == order(1)
