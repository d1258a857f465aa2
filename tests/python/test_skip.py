"""on_bad_record=skip."""

from itertools import chain, islice

import numpy as np
import pytest
from feature_support import load, rows

import libcollate

RECORDS = 120


def clip(index):
    return np.random.default_rng(index).integers(-9999, 9999, 3000 + 97 * index, "int16")


@pytest.fixture
def folder(tmp_path):
    records = ({"id": f"clip-{i}", "audio": clip(i)} for i in range(RECORDS))
    libcollate.write(records, tmp_path, sample_rate=16000, shard_bytes="100K")
    return tmp_path


def damage(folder, indices):
    for shard in folder.glob("shard-*"):
        data = bytearray(shard.read_bytes())
        for at in (data.find(clip(index)[:16].tobytes()) for index in indices):
            data[at] ^= at >= 0
        shard.write_bytes(data)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 1},
        {"batch_size": 7, "sort": "descending", "resident_bytes": "all"},
        {"batch_seconds": 2, "buckets": 5, "static_shapes": True},
    ],
)
def test_a_bad_row_becomes_a_flagged_copy_and_ranks_stay_in_step(folder, device, options):
    options = options | {"on_bad_record": "skip", "shuffle": True, "world_size": 2}
    whole = [load(folder, "cpu", rank=rank, **options) for rank in (0, 1)]
    bad = {0, 31, 32, 33, 119}
    damage(folder, bad)
    delivered = []
    for rank in (0, 1):
        for batch, planned in zip(
            load(folder, device, rank=rank, **options), whole[rank], strict=True
        ):
            assert len(batch["record_index"]) == len(planned["record_index"])
            for index, audio in zip(batch["record_index"], rows([batch], "audio"), strict=True):
                np.testing.assert_array_equal(audio * 32768, clip(index))
            if "sort" in options:
                assert (np.diff(batch["audio_lengths"]) <= 0).all()
            if "static_shapes" in options:
                assert batch["audio"].shape == planned["audio"].shape
            delivered += batch["record_index"][batch["record_valid"]].tolist()
    assert sorted(delivered) == sorted(set(range(RECORDS)) - bad)


def test_each_skipped_key_is_logged_and_counted(folder, caplog):
    damage(folder, [4, 5])
    with libcollate.Loader(folder, on_bad_record="skip", batch_size=8, shuffle=False) as loader:
        for _ in range(5):  # 10 in all, but each epoch has its own allowance
            list(loader)
        assert loader.stats()["skipped"] == 10
    assert caplog.text.count('skipped record "clip-4"') == 5
    assert caplog.text.count('skipped record "clip-5"') == 5
    assert "checksum mismatch" in caplog.text


def test_a_restore_starts_the_allowance_again(folder):
    damage(folder, range(10, 16))
    with libcollate.Loader(folder, on_bad_record="skip", batch_size=8, shuffle=False) as loader:
        next(iter(loader))
        state = loader.state_dict()
        for _ in range(2):
            loader.load_state_dict(state)
            assert sum(len(batch["record_key"]) for batch in islice(loader, 2)) == 16
        assert loader.stats()["skipped"] == 12


def test_it_gives_up_past_the_share(folder):
    damage(folder, range(0, 120, 10))
    with pytest.raises(libcollate.DataError, match=r"over 8 .* max_bad_share .* checksum mismatch"):
        load(folder, "cpu", on_bad_record="skip", batch_size=4)
    with pytest.raises(libcollate.DataError, match="over 11 "):
        load(folder, "cpu", on_bad_record="skip", batch_size=4, max_bad_share=0.095)
    assert len(load(folder, "cpu", on_bad_record="skip", batch_size=4, max_bad_share=0.1)) == 30


def test_it_gives_up_when_nothing_can_be_read(folder):
    for shard in folder.glob("shard-*"):
        shard.unlink()
    with pytest.raises(FileNotFoundError, match="no record was found that can be read"):
        load(folder, "cpu", on_bad_record="skip", max_bad_share=1)


def test_a_stand_in_is_found_beyond_a_run_of_damage_in_data_that_is_sorted_by_length(tmp_path):
    records = ({"id": f"{i}", "x": np.full(5000, i + 1, "int8")} for i in range(12))
    long = ({"id": f"long-{i}", "x": np.zeros(6000, "int8")} for i in range(3000))
    libcollate.write(chain(records, long), tmp_path, shard_bytes="1M")
    shard = tmp_path / "shard-00000.h5"
    data = bytearray(shard.read_bytes())
    for index in range(1, 7):
        data[data.find(bytes([index]) * 5000)] = 99
    shard.write_bytes(data)
    for seed in range(4):
        options = {"on_bad_record": "skip", "buckets": 2, "batch_size": 1, "seed": seed}
        batches = load(tmp_path, "cpu", shuffle=True, **options)
        assert sum(batch["record_valid"].sum() for batch in batches) == 3012 - 6


@pytest.mark.parametrize("on_bad_record", ["error", "skip"])
def test_a_new_pass_reads_a_batch_that_failed_again(folder, on_bad_record):
    shards = {path: path.read_bytes() for path in folder.glob("shard-*")}
    damage(folder, range(12))
    options = {"on_bad_record": on_bad_record, "batch_size": 16, "shuffle": False}
    with libcollate.Loader(folder, **options) as loader:
        with pytest.raises(libcollate.DataError):
            next(iter(loader))
        for path, data in shards.items():
            path.write_bytes(data)
        assert sum(int(batch["record_valid"].sum()) for batch in loader) == RECORDS


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("bad", [[0], [0, 1]])
@pytest.mark.parametrize(
    "options",
    [{"batch_seconds": 2}, {"batch_size": 1, "crop_seconds": 0.4, "features": "stft"}],
)
def test_a_row_that_no_other_record_fits_is_blank(tmp_path, device, bad, options):
    """The bad records are so much shorter than the rest that they have a bucket to themselves."""
    clips = [clip(i if i in bad else 100) for i in range(10)]
    records = ({"audio": samples, "label": [i, 7]} for i, samples in enumerate(clips))
    libcollate.write(records, tmp_path, sample_rate=16000)
    options = options | {"on_bad_record": "skip", "buckets": 2}
    planned = load(tmp_path, "cpu", **options)
    damage(tmp_path, bad)
    batches = load(tmp_path, device, **options)
    for batch, plan in zip(batches, planned, strict=True):
        is_good = ~np.isin(plan["record_index"], bad)
        np.testing.assert_array_equal(batch["record_valid"], is_good)
        for name in ("record_index", "audio_lengths", "label"):
            np.testing.assert_array_equal(batch[name], plan[name])
        np.testing.assert_allclose(batch["audio"], plan["audio"] * is_good[:, None], atol=1e-6)
