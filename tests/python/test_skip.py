"""on_bad_record=skip."""

from itertools import islice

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
