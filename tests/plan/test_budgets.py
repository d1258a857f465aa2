"""Budgets, buckets, filters, static shapes and global counts, in the batches that arrive."""

import h5py
import numpy as np
import pytest
from plan_support import RATE, flat, loader, ranks, steps, valid
from support import EMULATED_PLUGIN, dump

import libcollate

FEATURES = {"features": "kaldi_fbank", "n_mels": 8, "fft_mag": True}


@pytest.mark.parametrize(
    ("options", "limits"),
    [
        ({"batch_seconds": 3}, {"audio": 3 * RATE}),
        ({"batch_seconds": 3, "pad_to_multiple": {"audio": 3000}}, {"audio": 3 * RATE}),
        ({"batch_length": 20_000, "batch_label_length": 90}, {"audio": 20_000, "label": 90}),
        ({"batch_length": 100, "length_field": "label"}, {"label": 100}),
        ({"batch_length": 300, "length_field": "feats", **FEATURES}, {"feats": 300}),
        ({"batch_length": 9000, "length_field": "fft_mag", **FEATURES}, {"fft_mag": 9000}),
    ],
)
def test_batches_fill_a_budget_and_never_pass_it(speech, options, limits):
    batches = flat(steps(ranks(speech, 3, **options)))
    assert sorted(valid(batches)) == list(range(301))
    for name, limit in limits.items():
        assert 0.7 * limit < max(np.prod(batch[name].shape[:2]) for batch in batches) <= limit


def test_whisper_counts_every_clip_as_30_seconds(wideband):
    batches = loader(wideband, features="whisper", batch_seconds=70)
    assert [batch["feats"].shape[:2] for batch in batches] == [(2, 3000), (2, 3000), (1, 3000)]


def test_batch_size_caps_a_budget(speech):
    assert max(len(batch["audio"]) for batch in loader(speech, batch_seconds=9, batch_size=6)) == 6


def test_buckets_cut_the_padding_of_a_fixed_batch_size(speech, lengths):
    def padding(**options):
        batches = loader(speech, batch_size=8, **options)
        return 1 - lengths.sum() / sum(batch["audio"].size for batch in batches)

    assert padding(buckets=12) < 0.12 < 0.4 < padding()


def test_batches_change_every_epoch_and_lengths_have_no_trend(speech):
    batches = loader(speech, batch_seconds=2, buckets=8, fields=["label", "audio"])
    epochs = [[(frozenset(valid([b])), b["audio"].shape[1]) for b in batches] for _ in range(30)]
    members = [{each for each, _ in epoch if len(each) > 3} for epoch in epochs]
    assert not members[0] & members[1]
    trends = [np.corrcoef(range(len(each)), [n for _, n in each])[0, 1] for each in epochs]
    assert abs(np.mean(trends)) < 0.1


@pytest.mark.parametrize("world_size", [1, 4, 9])
def test_evaluation_is_exact_with_fewer_records_than_ranks(small, world_size):
    batches = flat(steps(ranks(small, world_size, batch_seconds=1, buckets=3, shuffle=False)))
    assert sorted(valid(batches)) == list(range(7))
    assert all(len(batch["audio"]) for batch in batches)


def test_a_budget_bounds_the_memory(speech):
    """A fixed size with as many rows would need room for that many of the longest clip."""
    budget = loader(speech, batch_seconds=8, buckets=10, fields=["audio"])
    assert max(shape["audio"][0] for shape in budget.shapes()) > 30
    assert budget.stats()["ring_bytes"] < 1.2 * 5 * 8 * RATE * 4


def test_a_record_over_the_budget_is_named_and_can_be_filtered(speech, lengths, caplog):
    with pytest.raises(ValueError, match=rf'record "{lengths.argmax()}" takes 1 s.*max_seconds'):
        len(loader(speech, batch_seconds=0.5))
    caplog.set_level("INFO")
    batches = loader(speech, batch_seconds=0.5, min_seconds=0.1, max_seconds=0.5)
    short, long = lengths < 0.1 * RATE, lengths > 0.5 * RATE
    assert sorted(valid(batches)) == np.flatnonzero(~short & ~long).tolist()
    assert (batches.stats()["too_short"], batches.stats()["too_long"]) == (short.sum(), long.sum())
    assert f"{short.sum()} records that are too short and {long.sum()} that" in caplog.text


def test_a_filter_can_go_by_computed_frames(speech, lengths):
    batches = loader(speech, length_field="feats", min_length=10, max_length=20, **FEATURES)
    frames = 1 + (lengths - 200) // 80
    assert sorted(valid(batches)) == np.flatnonzero((frames >= 10) & (frames <= 20)).tolist()


def test_global_counts_are_the_sums_over_all_ranks(speech):
    for step in steps(ranks(speech, 3, batch_seconds=4, global_counts=True, **FEATURES)):
        assert {batch["global_records"].item() for batch in step} == {len(valid(step))}
        for name in ("audio", "label", "feats", "fft_mag"):
            total = sum(batch[f"{name}_lengths"][batch["record_valid"]].sum() for batch in step)
            assert {batch[f"{name}_global_length"].item() for batch in step} == {total}


def test_global_counts_are_scalars_with_a_host_copy(speech):
    batch = next(iter(loader(speech, batch_size=4, global_counts=True, framework="torch")))
    assert batch["global_records"].shape == ()
    assert batch.host["global_records"] == 4


def shapes_of(batch, names):
    return {name: batch[name].shape for name in names}


@pytest.mark.parametrize("size", [{"batch_seconds": 3, "buckets": 5}, {"batch_size": 7}])
def test_static_shapes_are_those_listed_at_open_and_change_no_value(speech, size):
    options = {"mask": ["label"], "layout": {"audio": "time_major"}, **FEATURES}
    alone = {valid([batch])[0]: batch for batch in loader(speech, **options)}
    loaders = ranks(speech, 2, static_shapes=True, **size, **options)
    listed = loaders[0].shapes()
    assert len(listed) == size.get("buckets", 1)
    assert listed[0].keys() == {"audio", "label", "label_mask", "feats", "fft_mag"}
    for _ in range(2):
        batches = flat(steps(loaders))
        assert sorted(valid(batches)) == list(range(301))
        seen = [shapes_of(batch, listed[0]) for batch in batches]
        assert all(each in listed for each in seen) and all(each in seen for each in listed)
    for batch in batches:
        for row, index in enumerate(batch["record_index"].tolist()):
            for name in ("label", "feats", "fft_mag"):
                wanted = alone[index][name][0]
                np.testing.assert_array_equal(batch[name][row, : len(wanted)], wanted)
                assert not batch[name][row, len(wanted) :].any()


def test_static_shapes_have_room_for_repeats_of_the_longest_record(small):
    options = {"batch_size": 50, "static_shapes": True, "layout": {"audio": "time_major"}}
    records = list(libcollate.Dataset(small, framework="numpy"))
    for (batch,) in map(list, ranks(small, 7, **options)):
        clip = records[valid([batch])[0]]["audio"]
        np.testing.assert_array_equal(batch["audio"][: len(clip), 49], clip)


def test_largest_first_begins_with_the_largest_shape_of_each_bucket(speech):
    probing = loader(speech, batch_seconds=3, buckets=5, largest_first=True)
    listed, batches = probing.shapes(), list(probing)
    assert [shapes_of(batch, listed[0]) for batch in batches[:5]] == listed[::-1]
    assert sorted(valid(batches)) == list(range(301))
    assert all(batch["record_valid"].all() for batch in batches)


@pytest.mark.skipif(not EMULATED_PLUGIN.exists(), reason="the build has no CUDA emulator")
def test_the_cuda_back_end_gives_the_same_batches(speech):
    flags = ["--batch-seconds=2", "--static-shapes", "--global-counts", "--steps=6", "--n-mels=8"]
    flags += ["--rank=1", "--world-size=2", "--features=kaldi_fbank"]
    env = {"COLLATE_CUDA_PLUGIN": str(EMULATED_PLUGIN)}
    emulated = dump(speech, *flags, "--device=cuda:0", env=env)
    for got, wanted in zip(emulated, dump(speech, *flags), strict=True):
        np.testing.assert_allclose(got.pop("feats"), wanted.pop("feats"), atol=1e-2)
        np.testing.assert_equal(got, wanted)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch_seconds": 5, "batch_length": 9}, "both budgets"),
        ({"batch_seconds": 0}, "hold no sample"),
        ({"batch_label_length": 50}, "needs batch_seconds or batch_length"),
        ({"batch_seconds": 5, "batch_label_length": 9}, 'record ".*" takes .* "label"'),
        ({"batch_length": 50}, 'record ".*" takes 8000 rows of field "audio".*max_length'),
        ({"batch_seconds": 5, "label_field": "lable"}, 'label_field.*"label"'),
        ({"min_seconds": 2}, "no record: 301 are too short"),
        ({"static_shapes": True, "layout": {"label": "packed"}}, '"label" is packed'),
    ],
)
def test_wrong_options_are_explained(speech, options, words):
    with pytest.raises(ValueError, match=words):
        len(loader(speech, **options))


@pytest.mark.parametrize(
    ("record", "options", "words"),
    [
        ({"feats": np.ones((3, 2))}, {"batch_seconds": 5}, "needs audio.*batch_length"),
        ({"audio": np.ones(3, "int16")}, {"max_seconds": 5}, "needs the rate.*sample_rate"),
        ({"label": 1}, {"buckets": 5}, "no array"),
        ({"global_records": 1}, {"global_counts": True}, "called global_records"),
    ],
)
def test_options_that_the_records_cannot_serve_are_explained(tmp_path, record, options, words):
    libcollate.write([record], tmp_path)
    with pytest.raises(ValueError, match=words):
        len(loader(tmp_path, **options))


def test_an_hdf5_file_is_planned_in_place(tmp_path):
    with h5py.File(tmp_path / "cat.h5", "w") as file:
        for i in range(40):
            file[f"u{i:02}"] = np.full((1 + i, 3), i, "float32")
            file[f"u{i:02}"].attrs.update(label=[1, 2], weight=0.5)
    batches = flat(steps(ranks(tmp_path / "cat.h5", 2, batch_length=100, buckets=4)))
    assert sorted(valid(batches)) == list(range(40))
    assert max(np.prod(batch["feats"].shape[:2]) for batch in batches) <= 100
