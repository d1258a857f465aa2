"""Which records are used and how often: columns, subset, split, balance and weights."""

import pickle
import shutil
from collections import Counter

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
import xxhash
from support import run

import libcollate
from libcollate import transforms as T

COUNT = 600
SPEAKERS = [f"s{i % 37}" for i in range(COUNT)]
WORDS = np.array([0, 0, 0, 0, 0, 0, 1, 1, 2, 0] * 60)
TAGS = [[[], [0], [0, 1], [0, 2], [0], [0]][i % 6] for i in range(COUNT)]


def record_of(i):
    return {
        "record_key": f"clip-{i}",
        "audio": np.arange(50 + i % 70, dtype="float32"),
        "speaker": SPEAKERS[i],
        "number": i % 37,
        "word": WORDS[i],
        "tags": np.array(TAGS[i], "int32"),
        "hot": np.isin(np.arange(600), TAGS[i]).astype("float32"),
        "weight": np.float32(i % 4),
    }


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    libcollate.write(map(record_of, range(COUNT)), folder, sample_rate=100, shard_bytes="200K")
    return folder


def open_loader(path, **options):
    usual = {"batch_size": 64, "device": "cpu", "framework": "numpy", "fields": ["audio"]}
    return libcollate.Loader(path, **usual | options)


def one_epoch(loader, name="record_index"):
    return np.concatenate([batch[name][batch["record_valid"]] for batch in loader])


def drawn(path, epochs=1, **options):
    loader = open_loader(path, **options)
    return np.concatenate([one_epoch(loader) for _ in range(epochs)])


# ---- Columns and keys


def test_columns_and_keys_come_from_the_index_alone(corpus, tmp_path):
    (tmp_path / "index.h5").write_bytes((corpus / "index.h5").read_bytes())
    dataset = libcollate.Dataset(tmp_path)
    table = pd.DataFrame({name: dataset.column(name) for name in ("speaker", "word", "weight")})
    assert table.speaker.tolist() == SPEAKERS and table.word.tolist() == WORDS.tolist()
    assert table.weight.dtype == "float32"
    assert dataset.column("audio_lengths").tolist() == [50 + i % 70 for i in range(COUNT)]
    assert [tags.tolist() for tags in dataset.column("tags")] == TAGS
    assert dataset.keys[dataset.column("speaker") == "s3"][:2].tolist() == ["clip-3", "clip-40"]
    with pytest.raises(ValueError, match='not in the index, but "audio_lengths" is'):
        dataset.column("audio")
    with pytest.raises(ValueError, match=r'no column "speker"\. Try speaker'):
        dataset.column("speker")


def test_a_column_has_the_type_that_holds_all_datasets(tmp_path):
    for name, value in ("a", np.int8(-3)), ("b", np.float32(0.5)):
        libcollate.write([{"x": value, "y": np.full((2, 3), value)}], tmp_path / name)
    dataset = libcollate.Dataset([tmp_path / "a", tmp_path / "b"])
    assert dataset.column("x").tolist() == [-3, 0.5]
    np.testing.assert_array_equal(dataset.column("y")[0], np.full((2, 3), -3))
    with pytest.raises(ValueError, match=r'several records of .* have the key "0"'):
        dataset["0"]


def test_a_record_is_found_by_its_key(corpus):
    dataset = pickle.loads(pickle.dumps(libcollate.Dataset(corpus)))
    assert all(dataset[key]["record_key"] == key for key in dataset.keys)
    assert "clip-7" in dataset and "clip" not in dataset
    with pytest.raises(KeyError, match="clip"):
        dataset["clip"]


# ---- subset

WANTED = [3, 77, 78, 599]
KEYS = [f"clip-{i}" for i in WANTED]


@pytest.mark.parametrize(
    "subset",
    [
        WANTED[::-1],
        KEYS,
        set(KEYS),
        np.array(KEYS),
        pd.Series(KEYS),
        np.array(WANTED, "uint16"),
        torch.tensor(WANTED),
        np.isin(np.arange(COUNT), WANTED),
        pd.Series(range(COUNT)).isin(WANTED),
        pd.Series(range(COUNT), [f"clip-{i}" for i in range(COUNT)]).isin(WANTED),
    ],
    ids=lambda subset: type(subset).__name__,
)
def test_a_subset_is_keys_positions_or_a_mask(corpus, subset):
    loader = pickle.loads(pickle.dumps(open_loader(corpus, subset=subset, shuffle=False)))
    assert one_epoch(loader).tolist() == WANTED


@pytest.mark.parametrize("text", ["{}\n", "\ufeff{}\r\n\r\n", "{}", "{} \t\n  \n"])
def test_a_file_of_keys_is_read_as_people_save_it(corpus, tmp_path, text):
    ending = "\r\n" if "\r" in text else "\n"
    (tmp_path / "keys").write_bytes(text.format(ending.join(KEYS)).encode())
    assert drawn(corpus, subset=tmp_path / "keys", shuffle=False).tolist() == WANTED
    output = run("inspect", "plan", corpus, "--subset", tmp_path / "keys").stdout
    assert "596 not chosen" in output


def test_a_subset_is_dealt_as_distributed_sampler_deals_torchs(corpus):
    part = torch.utils.data.Subset(range(COUNT), range(5, 500, 3))
    sampler = torch.utils.data.DistributedSampler(part, 3, 1, seed=4)
    got = drawn(corpus, subset=part.indices, rank=1, world_size=3, seed=4)
    assert got.tolist() == [part[i] for i in sampler]


def test_a_loader_takes_a_dataset_with_its_options(corpus):
    dataset = libcollate.Dataset(corpus, fields=["word", "weight"], framework="numpy")
    loader = libcollate.Loader(dataset, subset=dataset.column("word") == 2, batch_size=99)
    (batch,) = loader
    assert set(batch["word"]) == {2} and isinstance(batch["weight"], np.ndarray)
    assert "audio" not in batch and "audio" in libcollate.Loader(dataset, fields="audio").fields


def test_a_datasets_options_merge_with_the_loaders(corpus, tmp_path):
    (tmp_path / "one.json").write_text('{"fields": ["audio", "word"], "dtype": {"word": "int8"}}')
    (tmp_path / "two.json").write_text('{"batch_size": 3}')
    dataset = libcollate.Dataset(corpus, config=tmp_path / "one.json", dtype={"audio": "float16"})
    loader = libcollate.Loader(dataset, config=tmp_path / "two.json", dtype={"word": "int16"})
    types = {name: field.dtype for name, field in loader.fields.items()}
    assert types == {"audio": "float16", "word": "int16"} and len(loader) == COUNT / 3


def test_positions_never_come_to_mean_other_records(tmp_path):
    libcollate.write(map(record_of, range(5)), tmp_path / "b")
    loader = open_loader(f"{tmp_path}/?", subset=["clip-3"])
    libcollate.write(map(record_of, range(5, 9)), tmp_path / "a")
    with pytest.raises(ValueError, match="among 5 records, but the loader finds 9"):
        len(loader)


# ---- split


def place_of(text):
    return xxhash.xxh3_64_intdigest(str(text).encode()) / 2**64


@pytest.mark.parametrize("by", [None, "speaker", "number"])
def test_a_split_is_a_range_of_the_documented_hash(corpus, by):
    places = np.array([place_of(record_of(i)[by or "record_key"]) for i in range(COUNT)])
    for low, high in (0, 0.8), (0.8, 1):
        got = drawn(corpus, split=(low, high), split_by=by, shuffle=False, seed=int(high * 10))
        assert got.tolist() == np.flatnonzero((low <= places) & (places < high)).tolist()


def test_a_split_holds_as_the_dataset_grows_and_its_class_ids_change(tmp_path):
    def held_out(name, records):
        libcollate.write(map(record_of, records), tmp_path / name, classes={"speaker": None})
        keys = libcollate.Dataset(tmp_path / name).keys
        return set(keys[drawn(tmp_path / name, split="0.5,1", split_by="speaker")])

    few = held_out("few", range(20, 30))
    assert few == held_out("all", range(100)) & {f"clip-{i}" for i in range(20, 30)}


def test_mixing_takes_no_partner_from_the_other_side_of_a_split(corpus):
    mix = T.Mix(beta=1, different="speaker", name="m")
    loader = open_loader(corpus, split=(0, 0.05), transforms=[mix])
    partners = np.concatenate([one_epoch(loader, "m.record") for _ in range(20)])
    assert set(partners) == set(one_epoch(loader))


def test_hdf5_in_place_is_split_and_balanced_by_fields_that_are_not_delivered(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for i in range(90):
            file[f"{i:02}/audio"], file[f"{i:02}/tags"] = np.ones(9), [int(i % 9 == 0)]
            file[f"{i:02}/speaker"] = i % 5
    got = drawn(tmp_path / "a.h5", 10, split=(0, 0.6), split_by="speaker", balance="tags")
    assert set(got % 5) == {i for i in range(5) if place_of(i) < 0.6}
    assert np.mean(got % 9 == 0) == pytest.approx(0.5, abs=0.02)


# ---- Weighing


def assert_shares(got, weights, epochs):
    due = np.asarray(weights) / np.sum(weights) * len(got)
    assert len(got) == epochs * np.count_nonzero(weights)
    assert np.abs(np.bincount(got, minlength=COUNT) - due).max() < 2


def test_balance_draws_classes_equally_in_every_epoch(corpus):
    got = drawn(corpus, 8, balance="word")
    assert_shares(got, 1 / np.bincount(WORDS)[WORDS], 8)
    for epoch in got.reshape(8, -1):
        assert np.abs(np.bincount(WORDS[epoch]) - 200).max() < 25


@pytest.mark.parametrize("options", [{"balance": "y"}, {"sample_weights": "w"}])
def test_records_that_are_due_once_come_once_in_every_epoch(tmp_path, options):
    libcollate.write(({"y": i % 10, "w": 0.1} for i in range(10_000)), tmp_path)
    for epoch in drawn(tmp_path, 3, fields="y", batch_size=9999, **options).reshape(3, -1):
        assert sorted(epoch) == list(range(10_000))


@pytest.mark.parametrize("dtype", ["int64", "bool", "float32"])
def test_one_hot_labels_of_two_classes_are_balanced(tmp_path, dtype):
    libcollate.write(({"y": np.eye(2, dtype=dtype)[int(i < 10)]} for i in range(100)), tmp_path)
    assert np.mean(drawn(tmp_path, 5, fields="y", balance="y") < 10) == 0.5


def test_a_list_with_an_id_twice_is_not_taken_for_classes(tmp_path):
    libcollate.write([{"y": [0, 1, 0]}, {"y": [0, 0, 2]}], tmp_path)
    with pytest.raises(ValueError, match='record "0" has the id 0 twice'):
        drawn(tmp_path, fields="y", balance="y")


def test_classes_are_balanced_within_each_datasets_share(tmp_path):
    for name, cats in ("a", 90), ("b", 10):
        libcollate.write(({"y": int(i < cats)} for i in range(100)), tmp_path / name)
    got = drawn(f"{tmp_path}/*", 10, fields="y", balance="y", weights=[3, 1])
    counts = np.histogram(got, [0, 90, 100, 110, 200])[0]
    np.testing.assert_allclose(counts, [750, 750, 250, 250], atol=15)


def test_a_damaged_label_is_skipped_and_not_balanced(corpus, tmp_path):
    folder = shutil.copytree(corpus, tmp_path / "copy")
    shard, label = folder / "shard-00000.h5", record_of(2)["hot"].tobytes()
    shard.write_bytes(shard.read_bytes().replace(label, bytes(len(label)), 1))
    with pytest.raises(libcollate.DataError):
        drawn(folder, balance="hot")
    assert 2 not in drawn(folder, balance="hot", fields="hot", on_bad_record="skip")


def test_balance_counts_the_records_that_are_chosen(corpus):
    got = drawn(corpus, 8, balance="speaker", subset=[0, 1, 38, 75, 112])
    assert Counter(SPEAKERS[i] for i in got)["s0"] == pytest.approx(20, abs=1)


@pytest.mark.parametrize("field", ["tags", "hot"])
def test_several_labels_are_weighed_as_in_ast(corpus, field):
    tags = [each or [None] for each in TAGS]
    counts = Counter(tag for each in tags for tag in each)
    weights = [sum(1 / counts[tag] for tag in each) for each in tags]
    assert_shares(drawn(corpus, 8, balance=field), weights, 8)


def test_sample_weights_hold_alone_and_within_balanced_classes(corpus):
    weights = np.arange(COUNT) % 4
    assert_shares(drawn(corpus, 8, sample_weights="weight"), weights, 8)
    both = drawn(corpus, 8, sample_weights="weight", balance="word")
    assert_shares(both, weights / np.bincount(WORDS, weights)[WORDS], 8)


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """400 records of 1 s, and 100 of 16 s."""
    folder = tmp_path_factory.mktemp("parts")
    for name, count, rate, seconds in ("a", 400, 10, 1), ("b", 100, 20, 16):
        records = [{"audio": np.ones(rate * seconds, "float32")}] * count
        libcollate.write(records, folder / name, sample_rate=rate)
    return [folder / "a", folder / "b"]


@pytest.mark.parametrize(
    ("options", "share_of_first"),
    [
        ({"weight_exponent": 0.5}, 2 / 3),
        ({"weight_exponent": 0, "weights": [1, 3]}, 1 / 4),
        ({"weights_by": "seconds", "weights": [1, 3]}, 1 / 4),
        ({"weights_by": "seconds", "weight_exponent": 0.5}, 1 / 3),
        ({"weights_by": "seconds", "weight_exponent": 1}, 1 / 5),
    ],
)
def test_datasets_get_their_shares_of_records_or_hours(parts, options, share_of_first):
    got = drawn(parts, 20, transforms=[T.Resample(rate=10)], **options)
    sizes = np.where(got < 400, 1, 16 if "weights_by" in options else 1)
    assert sizes[got < 400].sum() / sizes.sum() == pytest.approx(share_of_first, abs=0.005)


def test_a_repeat_has_draws_of_its_own_within_the_budget(corpus):
    steps = [T.Speed(factors=[0.5, 1, 2], name="s"), T.Level(measure="none", db=(0, 9), name="l")]
    options = {"balance": "word", "transforms": steps, "batch_size": None, "batch_seconds": 12}
    rows = []
    for batch in open_loader(corpus, **options):
        assert batch["audio"].size <= 1200
        rows += zip(batch["record_index"], batch["l.db"], batch["s.index"], strict=True)
    assert len({row[:2] for row in rows}) == COUNT > len({row[0] for row in rows})
    assert len({row[::2] for row in rows}) > len({row[0] for row in rows}) + 50


def test_the_rest_of_a_weighed_epoch_comes_once_on_another_world_size(corpus):
    options = {"balance": "tags", "split": (0, 0.9), "batch_size": 8, "buckets": 3}
    options["transforms"] = [
        T.Speed(factors=[0.5, 2]),
        T.Level(measure="none", db=(0, 9), name="l"),
    ]
    whole = one_epoch(open_loader(corpus, **options), "l.db")
    stopped = open_loader(corpus, **options)
    passing = iter(stopped)
    got = [next(passing)["l.db"] for _ in range(20)]
    for rank in range(3):
        rest = open_loader(corpus, **options, resume=stopped.state_dict(), rank=rank, world_size=3)
        got.append(one_epoch(rest, "l.db"))
    assert sorted(np.concatenate(got)) == sorted(whole)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"subset": [1, 2, 4]}, "filtered_records"),
        ({"balance": "tags"}, 'balance is "word" in the state and "tags" here'),
        ({"split": (0, 1)}, "split is not set"),
    ],
)
def test_a_state_needs_the_same_choice(corpus, other, message):
    options = {"subset": [1, 2, 3], "balance": "word"}
    state = open_loader(corpus, **options).state_dict()
    with pytest.raises(ValueError, match=message):
        open_loader(corpus, **options | other).load_state_dict(state)


# ---- Refusals


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subset": ["clip-1", "clip-x"]}, 'no record has the key "clip-x"'),
        ({"subset": []}, "subset: it has no record"),
        ({"subset": np.zeros(COUNT, bool)}, "subset: it has no record"),
        ({"subset": [True, False]}, "2 values for 600 records"),
        ({"subset": [600]}, "there is no record 600"),
        ({"subset": [-1]}, "there is no record -1"),
        ({"subset": [5, 5]}, '"clip-5"\\) twice'),
        ({"subset": pd.Series(WORDS).sort_values() == 1}, "the mask's index"),
        ({"subset": (WORDS == 1).astype(int)}, "For a mask, give bools"),
        ({"subset": {"clip-1": False}}, "subset: expected keys, positions or a mask, not dict"),
        ({"subset": slice(3)}, "subset: expected keys"),
        ({"sample_weights": np.ones(COUNT)}, "such as a field's name, not an array"),
        ({"subset": [0.5]}, "expected a list of keys"),
        ({"subset": ["clip-1", 2]}, "but it has 2"),
        ({"subset": "clip-1"}, "cannot open the file of keys"),
        ({"subset": [0], "min_seconds": 1}, "the rest are not chosen"),
        ({"split": 0.9}, "a rising range"),
        ({"split": (0.5, 0.5000001)}, "no record's key hashes"),
        ({"split": (0, 1), "split_by": "weight"}, "text or one integer"),
        ({"split_by": "speaker"}, "without the option split"),
        ({"balance": "wrod"}, 'balance: there is no field "wrod"'),
        ({"balance": "weight"}, "must be text, a class id"),
        ({"balance": "audio"}, "must be text, a class id"),
        ({"sample_weights": "tags"}, "not one number"),
        ({"sample_weights": "weight", "subset": [0, 4]}, "has the weight 0"),
        ({"weight_exponent": 0.5}, "several datasets"),
        ({"weights_by": "seconds"}, "without weights"),
    ],
)
def test_a_choice_that_cannot_work_is_refused(corpus, options, message):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        len(open_loader(corpus, **options))


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_bad_weight_is_named(tmp_path, weight):
    libcollate.write([{"w": 1.0, "record_key": "a"}, {"w": weight, "record_key": "b"}], tmp_path)
    with pytest.raises(ValueError, match=f'field "w" of record "b" is {weight}'):
        len(libcollate.Loader(tmp_path, sample_weights="w"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"clip-1\nclip-2 s2\n", 'line 2: .* no record with the key "clip-2 s2"'),
        ("clip-1\n".encode("utf-16"), "line 1: it holds a zero byte. Save the file as UTF-8"),
        (b"\n", "it has no record"),
    ],
)
def test_a_bad_file_of_keys_is_named_with_its_line(corpus, tmp_path, content, message):
    (tmp_path / "keys").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        len(open_loader(corpus, subset=tmp_path / "keys"))
