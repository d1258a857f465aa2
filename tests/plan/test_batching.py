"""Budgets on the total, a quadratic cost, buckets by label, and the caller's own batches."""

import json
import pickle

import numpy as np
import pytest
import torch
from support import EMULATED_PLUGIN, dump, run

import libcollate
from libcollate import transforms as T

RANDOM = np.random.default_rng(0)
LENGTHS = RANDOM.integers(100, 1600, 3000)  # 1 to 16 s
LABELS = (LENGTHS / 100 * RANDOM.normal(14, 2, 3000)).astype(int)
PACKED = {"layout": {"audio": "packed", "label": "packed"}, "budget": "total"}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    records = (
        {"audio": np.full(length, i, "float32"), "label": np.ones(label, "int8")}
        for i, (length, label) in enumerate(zip(LENGTHS, LABELS, strict=True))
    )
    libcollate.write(records, folder, sample_rate=100)
    return folder


def open_loader(path, **options):
    return libcollate.Loader(path, device="cpu", framework="numpy", **options)


def positions(batches):
    return [batch["record_index"][batch["record_valid"]].tolist() for batch in batches]


def flat(lists):
    return sorted(position for each in lists for position in each)


# ---- A total


def test_a_total_fills_packed_batches_with_any_lengths(corpus):
    ranks = [open_loader(corpus, batch_seconds=300, rank=i, world_size=2, **PACKED) for i in (0, 1)]
    steps = len(ranks[0])
    for _ in range(3):
        batches = [batch for loader in ranks for batch in loader]
        sizes = np.array([len(batch["audio"]) for batch in batches])
        assert len(batches) == 2 * steps and flat(positions(batches)) == list(range(3000))
        assert sizes.max() <= 30_000 and sizes.mean() > 0.93 * 30_000
        assert np.ptp(batches[0]["audio_lengths"]) > 800
    assert ranks[0].shapes()[0]["audio"] == (30_000,)


def test_a_total_also_limits_labels_rows_and_padded_fields(corpus):
    options = {"batch_seconds": 100, "batch_label_length": 1300, "batch_size": 20}
    batches = list(open_loader(corpus, budget="total", **options))
    assert flat(positions(batches)) == list(range(3000))
    assert 1200 < max(batch["label_lengths"].sum() for batch in batches) <= 1300
    assert max(batch["audio_lengths"].sum() for batch in batches) <= 10_000
    assert max(len(batch["audio"]) for batch in batches) <= 20
    assert sum(batch["audio"].size for batch in batches) < 1.1 * LENGTHS.sum()


def test_a_total_of_computed_frames_holds_on_a_gpu_too(corpus):
    if not EMULATED_PLUGIN.exists():
        pytest.skip("the emulator needs the CUDA toolkit")
    flags = ["--features=stft", "--n-fft=8", "--speed=0.8,1.2", "--fields=feats", "--steps=4"]
    flags += ["--layout=feats:packed", "--length-field=feats", "--batch-length=1500"]
    flags += ["--budget=total"]
    on_gpu = dump(
        corpus, *flags, "--device=cuda", env={"COLLATE_CUDA_PLUGIN": str(EMULATED_PLUGIN)}
    )
    for batch, other in zip(dump(corpus, *flags), on_gpu, strict=True):
        assert 1000 < len(batch["feats"]) <= 1500
        np.testing.assert_allclose(other["feats"], batch["feats"], atol=1e-5 * batch["feats"].max())


def test_a_total_resumes_on_any_world_size(corpus):
    options = {"batch_seconds": 200, "speed": [0.9, 1.1], "epoch": 1} | PACKED
    loader = open_loader(corpus, **options)
    passing = iter(loader)
    before = positions(next(passing) for _ in range(30))
    state, after = loader.state_dict(), positions(passing)
    assert positions(open_loader(corpus, resume=state, **options)) == after
    rest = [
        positions(open_loader(corpus, resume=state, rank=i, world_size=3, **options))
        for i in range(3)
    ]
    assert len({len(each) for each in rest}) == 1
    assert flat(before + rest[0] + rest[1] + rest[2]) == list(range(3000))


@pytest.mark.parametrize("cost", [{"quadratic_seconds": 1e6}, {"min_seconds": 0}])
def test_the_layout_of_a_total_tells_any_other_cost(corpus, cost):
    options = {"batch_seconds": 200} | PACKED
    layouts = [open_loader(corpus, **options, **each).state_dict()["layout"] for each in ({}, cost)]
    assert (layouts[0] == layouts[1]) == ("min_seconds" in cost)


def test_a_damaged_record_cannot_take_a_batch_past_its_total(tmp_path):
    records = [{"audio": np.full(length, length, "float32")} for length in (90, 10, 90, 10)]
    libcollate.write(records, tmp_path)
    (shard,) = tmp_path.glob("shard-*")
    shard.write_bytes(shard.read_bytes().replace(records[1]["audio"].tobytes(), bytes(40), 1))
    options = {"layout": {"audio": "packed"}, "budget": "total", "on_bad_record": "skip"}
    batches = list(open_loader(tmp_path, batch_length=100, shuffle=False, **options))
    assert [len(batch["audio"]) for batch in batches] == [100, 100]
    assert positions(batches) == [[0], [2, 3]]


# ---- A quadratic cost, and buckets by label


def test_a_quadratic_budget_is_lhotses(corpus):
    from lhotse import MonoCut
    from lhotse.dataset.sampling.base import TimeConstraint

    def is_over(lengths):
        constraint = TimeConstraint(max_duration=200, quadratic_duration=15)
        for length in lengths:
            constraint.add(MonoCut("", 0, length / 100, 0))
        return constraint.exceeded()

    batches = [
        b["audio_lengths"] for b in open_loader(corpus, batch_seconds=200, quadratic_seconds=15)
    ]
    assert not any(map(is_over, batches))
    assert np.mean([is_over([*each, *each[:2]]) for each in batches]) > 0.6


def test_label_buckets_halve_the_padding_of_labels(corpus):
    def padding(**options):
        batches = list(open_loader(corpus, batch_seconds=100, buckets=20, **options))
        assert flat(positions(batches)) == list(range(3000))
        assert max(batch["audio"].size for batch in batches) <= 10_000
        return 1 - LABELS.sum() / sum(batch["label"].size for batch in batches)

    assert padding(label_buckets=4) < padding() / 2
    flags = ["--batch-seconds=100", "--buckets=20", "--label-buckets=4", "--json"]
    plan = json.loads(run("inspect", "plan", corpus, *flags).stdout)
    assert plan["label_padding"] == pytest.approx(padding(label_buckets=4))


def test_static_shapes_follow_the_label_buckets_under_a_speed(corpus):
    options = {"batch_size": 50, "buckets": 3, "label_buckets": 2, "speed": [0.9, 1.1]}
    loader = open_loader(corpus, static_shapes=True, **options)
    shapes = {bucket["label"] for bucket in loader.shapes()}
    assert len(shapes) == 6 and {batch["label"].shape for batch in loader} == shapes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": "total"}, "needs batch_seconds or batch_length"),
        ({"budget": "total", "batch_seconds": 99, "static_shapes": True}, "no one largest shape"),
        ({"budget": "total", "batch_seconds": 15}, r'record "\d+" takes 15.99 s'),
        ({"quadratic_seconds": 15}, "needs batch_seconds"),
        ({"quadratic_seconds": 1, "batch_seconds": 99}, "more than batch_seconds"),
        ({"label_buckets": 9, "buckets": 30}, "at most 256"),
        ({"label_buckets": 2, "label_field": "text"}, 'no field "text"'),
    ],
)
def test_batching_that_cannot_work_is_refused(corpus, options, message):
    with pytest.raises(ValueError, match=message):
        len(open_loader(corpus, **options))


# ---- The caller's own batches

OWN = [[5, 3, 3], [2999], list(range(100, 170)), [7, 8]]


def test_own_batches_are_the_next_epoch_and_the_plan_follows(corpus):
    steps = [T.Speed(factors=[0.5, 1]), T.Level(measure="none", db=(0, 9), name="l")]
    loader = open_loader(corpus, transforms=steps, batch_size=1000)
    loader.set_batches(OWN)
    assert len(loader) == 4
    batches = list(loader)
    assert positions(batches) == OWN and batches[0]["l.db"][1] != batches[0]["l.db"][2]
    usual = open_loader(corpus, transforms=steps, batch_size=3000, shuffle=False)
    audio = next(iter(usual))["audio"][100:170]
    np.testing.assert_array_equal(batches[2]["audio"], audio[:, : batches[2]["audio"].shape[1]])
    assert len(loader) == 3 and flat(positions(loader)) == list(range(3000))


def test_own_batches_may_grow_from_any_sampler_while_old_ones_are_held(corpus):
    loader, held = open_loader(corpus, resident_bytes="1M"), []
    for epoch, rows in enumerate([2, 300, 17]):
        lists = list(torch.utils.data.BatchSampler(range(epoch, 900), rows, drop_last=False))
        loader.set_batches(torch.tensor(each) for each in lists)
        loader.set_epoch(10 * epoch)
        held.append(list(loader)[-2:])
        assert positions(held[-1]) == lists[-2:] and loader.stats()["epoch"] == 10 * epoch + 1
    assert all((b["audio"][:, 0] == b["record_index"]).all() for each in held for b in each)


def test_batches_that_are_set_in_a_pass_wait_for_the_next(corpus):
    loader = open_loader(corpus)
    loader.set_batches(OWN)
    loader = pickle.loads(pickle.dumps(loader))
    passing = iter(loader)
    first = next(passing)
    loader.set_batches(np.arange(6).reshape(3, 2))
    assert positions([first, *passing]) == OWN
    assert positions(loader) == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize("taken", range(5))
@pytest.mark.parametrize("order", ["state first", "batches first", "both"])
def test_own_batches_resume_once_they_are_given_again(corpus, taken, order):
    loader, fresh = open_loader(corpus, epoch=3), open_loader(corpus)
    loader.set_batches(OWN)
    passing = iter(loader)
    for _ in range(taken):
        next(passing)
    if order != "state first":
        fresh.set_batches(OWN)
    fresh.load_state_dict(loader.state_dict())
    if order != "batches first":
        len(fresh)
        fresh.set_batches(OWN)
    fresh.set_epoch(3)
    assert positions(fresh) == OWN[taken:]


@pytest.mark.parametrize("restored", [False, True])
def test_own_batches_serve_one_pass_and_not_its_epoch_number(corpus, restored):
    loader = open_loader(corpus, batch_size=1000)
    loader.set_batches(OWN)
    older = iter(loader)
    next(older)
    if restored:
        loader.load_state_dict(loader.state_dict())
        loader.set_epoch(1)
    loader.set_epoch(0)
    assert flat(positions(loader)) == list(range(3000))
    if not restored:
        with pytest.raises(RuntimeError, match="this one cannot go on"):
            next(older)
    loader.set_epoch(0)
    loader.set_batches(OWN)
    assert positions(loader) == OWN


def test_own_packed_batches_take_only_the_room_of_their_sums(corpus):
    loader = open_loader(corpus, batch_seconds=300, **PACKED)
    before = loader.stats()["ring_bytes"]
    lists = [[int(LENGTHS.argmax()), *LENGTHS.argsort()[:100].tolist()], [1]]
    loader.set_batches(lists)
    assert positions(loader) == lists and loader.stats()["ring_bytes"] < 1.2 * before


def test_a_state_among_own_batches_never_goes_on_with_others(corpus):
    loader = open_loader(corpus)
    loader.set_batches(OWN)
    next(iter(loader))
    state = loader.state_dict()
    with pytest.raises(RuntimeError, match="Give all those of epoch 0 again"):
        next(iter(open_loader(corpus, resume=state)))
    with pytest.raises(ValueError, match="step 1 of 4 batches, but there are now 3"):
        open_loader(corpus, resume=state).set_batches(OWN[1:])
    with pytest.raises(ValueError, match="not the batches that the state is from"):
        open_loader(corpus, resume=state).set_batches(OWN[::-1])
    with pytest.raises(ValueError, match="an epoch that followed the options"):
        planned = open_loader(corpus)
        next(iter(planned))
        open_loader(corpus, resume=planned.state_dict()).set_batches(OWN)
    with pytest.raises(ValueError, match="on 1 ranks"):
        len(open_loader(corpus, resume=state, rank=0, world_size=2))


@pytest.mark.parametrize(
    ("options", "batches", "message"),
    [
        ({}, [], "no batches"),
        ({}, [[1], []], "batch 1 is empty"),
        ({}, [[1], [3000]], "batch 1 has record 3000, but the dataset has 3000"),
        ({}, [1, 2], "batch 0 is not a list of positions"),
        ({}, [["a"]], "batch 0 is not a list of positions"),
        ({"subset": range(5, 3000)}, [[4]], "record 4, which the loader's subset"),
        ({"global_counts": True}, OWN, "global_counts"),
        ({"static_shapes": True}, OWN, "static_shapes"),
        ({"pad_to_multiple": {"label": 2**20}}, [np.zeros(2**24, int)], "cannot make room"),
    ],
)
def test_refused_batches_leave_the_loader_as_it_was(corpus, options, batches, message):
    loader = open_loader(corpus, batch_size=2, **options)
    with pytest.raises((ValueError, TypeError, MemoryError), match=f"set_batches: .*{message}"):
        loader.set_batches(batches)
    wanted = next(iter(open_loader(corpus, batch_size=2, **options)))
    assert positions([next(iter(loader))]) == positions([wanted])
