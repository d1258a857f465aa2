"""Several datasets as one, and their weights."""

import shutil
from collections import Counter

import h5py
import numpy as np
import pytest
from plan_support import flat, loader, ranks, steps, valid
from support import run

import libcollate


def records(path, **options):
    return list(libcollate.Dataset(path, framework="numpy", **options))


def test_a_list_is_its_datasets_in_order(speech, small):
    wanted = records(small) + records(speech)
    np.testing.assert_equal(records([small, speech]), wanted)
    for batch in loader([small, speech], batch_seconds=4):
        for row, index in enumerate(batch["record_index"]):
            assert batch["record_key"][row] == wanted[index]["record_key"]
            for name in ("audio", "label"):
                length = batch[f"{name}_lengths"][row]
                np.testing.assert_array_equal(batch[name][row, :length], wanted[index][name])


def test_commas_and_globs_are_relative_to_where_the_loader_was_made(tmp_path, monkeypatch):
    for i, name in enumerate(["part-b", "part-a", "extra"]):
        libcollate.write([{"label": i}], tmp_path / "x,[y]" / name)
    monkeypatch.chdir(tmp_path / "x,[y]")
    loaders = [loader(path, shuffle=False) for path in ("extra,part-*", ["extra", "part-*"])]
    assert "3 records" in run("inspect", "info", "extra,part-*").stdout
    monkeypatch.chdir(tmp_path)
    for each in loaders:
        assert [batch["label"].item() for batch in each] == [2, 1, 0]


def test_types_are_promoted_and_an_hdf5_file_can_join(tmp_path):
    libcollate.write([{"label": 1, "feats": np.full((2, 3), 5, "int16")}], tmp_path / "own")
    with h5py.File(tmp_path / "other.h5", "w") as file:
        for key in "ab":
            file[f"{key}/feats"] = np.full((1, 3), 0.5, "float32")
            file[f"{key}/label"] = 2
    (batch,) = loader([tmp_path / "own", tmp_path / "other.h5"], batch_size=3, shuffle=False)
    assert batch["feats"].dtype == "float32"
    assert batch["feats"][:, :, 0].tolist() == [[5, 5], [0.5, 0], [0.5, 0]]
    assert batch["label"].tolist() == [1, 2, 2]


def test_weights_set_the_shares_and_cover_each_dataset_evenly(speech, small):
    loaders = ranks([speech, small], 2, weights=[3, 1], batch_seconds=4)
    seen, length = Counter(), len(loaders[0])
    for _ in range(5):
        epoch = steps(loaders)
        indices = valid(flat(epoch))
        assert (len(epoch), len(indices), sum(i >= 301 for i in indices)) == (length, 308, 77)
        seen.update(indices)
        for part in (range(301), range(301, 308)):
            assert max(seen[i] for i in part) - min(seen[i] for i in part) <= 1


def test_a_batch_has_room_for_a_record_that_is_repeated(tmp_path):
    libcollate.write([{"feats": np.ones(5000, "float32")}], tmp_path / "long")
    libcollate.write([{"feats": np.ones(1, "float32")}] * 39, tmp_path / "short")
    options = {"weights": [1, 1], "batch_size": 40, "layout": {"feats": "packed"}}
    (batch,) = loader([tmp_path / "long", tmp_path / "short"], **options)
    assert batch["feats"].sum() == 20 * 5000 + 20


def test_fields_that_do_not_join_can_be_left_out(speech, wideband):
    with pytest.raises(ValueError, match='field "audio" has different sample rates'):
        loader([speech, wideband])
    assert len(valid(loader([speech, wideband], fields=["label"], batch_length=200))) == 306


def test_damage_names_the_dataset_that_has_it(speech, small, tmp_path):
    copy = shutil.copytree(small, tmp_path / "copy")
    (copy / "shard-00000.h5").unlink()
    with pytest.raises(OSError, match=r"copy/shard-00000\.h5"):
        list(loader([speech, copy], batch_size=50))
    result = run("inspect", "verify", f"{speech},{copy}", status=1)
    assert "copy/shard-00000.h5" in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": [1]}, "for each dataset: 2, not 1"),
        ({"weights": [0, 0]}, "all of them are 0"),
        ({"weights": [1, -1]}, "weights"),
        ({"weights": [1, 1], "min_seconds": 0.99}, "no record of dataset 2"),
        ({"weights": [1, 1], "buckets": 9, "batch_size": 99, "drop_last": True}, "without a batch"),
    ],
)
def test_wrong_weights_are_explained(speech, small, options, words):
    with pytest.raises(ValueError, match=words):
        len(loader([speech, small], **options))


def test_wrong_lists_are_explained(speech, tmp_path):
    with pytest.raises(FileNotFoundError, match="no dataset matches"):
        loader([speech, tmp_path / "none-*"])
    with pytest.raises(ValueError, match="one or more datasets"):
        loader([])
    with pytest.raises(TypeError, match="as a list"):
        loader({speech})
    assert "empty entry" in run("inspect", "info", f"{speech},", status=2).stderr


def test_a_share_that_rounds_to_nothing_adds_a_record_to_the_epoch(tmp_path):
    for name, count in (("a", 13), ("b", 1)):
        libcollate.write([{"label": 0}] * count, tmp_path / name)
    epoch = valid(loader([tmp_path / "a", tmp_path / "b"], weights=[3, 0.1]))
    assert (len(epoch), epoch.count(13)) == (15, 1)
