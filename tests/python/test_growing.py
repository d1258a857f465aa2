"""append and add_fields, and what they mean for running loaders and saved states."""

import json

import numpy as np
import pandas as pd
import pytest
from encoded_clips import speech, write_wavs
from support import run

import libcollate
from libcollate import Dataset, Loader, add_fields, write

OPTIONS = {"sample_rate": 16000, "shard_bytes": "20K"}
NUMPY = {"framework": "numpy"}


def rows(first, end):
    return [
        {
            "audio": speech(0.1 + i % 7 / 20, seed=i),
            "tokens": np.arange(i % 4),
            "speaker": "zyxwv"[i // 5 % 5],
            "text": f"line {i}",
        }
        for i in range(first, end)
    ]


def plain(folder):
    """With the names of classes for their ids."""
    dataset = Dataset(folder, **NUMPY)
    names = {name: np.array(each.classes) for name, each in dataset.fields.items() if each.classes}
    return [
        {
            name: np.asarray(names[name][each] if name in names else each).tolist()
            for name, each in record.items()
        }
        for record in dataset
    ]


def shards(folder):
    return {path.name: (path.stat().st_ino, path.read_bytes()) for path in folder.glob("shard*")}


def keys(batches):
    return [key for batch in batches for key in batch["record_key"]]


@pytest.fixture
def folder(tmp_path):
    write(rows(0, 12), tmp_path / "data", classes={"speaker": None}, **OPTIONS)
    return tmp_path / "data"


@pytest.mark.parametrize("codec", ["raw", "flac"])
@pytest.mark.parametrize("classes", [{"speaker": None}, {}])
def test_appending_gives_the_records_of_one_write(tmp_path, codec, classes):
    folder = tmp_path / "grown"
    write(rows(0, 12), folder, append=True, codec=codec, classes={"speaker": None}, **OPTIONS)
    before = shards(folder)
    write(rows(12, 20), folder, append=True, classes=classes, **OPTIONS)
    write(rows(20, 23), folder, append=True, classes=classes, **OPTIONS)
    write(rows(0, 23), tmp_path / "whole", **OPTIONS)
    assert plain(folder) == plain(tmp_path / "whole")
    assert before.items() < shards(folder).items()
    assert Dataset(folder).fields["speaker"].classes == tuple("xyzwv")
    assert len(Dataset(folder).column("tokens")) == 23
    info = json.loads(run("inspect", "info", "--json", folder).stdout)
    assert (info["codec"], info["format_version"]) == (codec, 1 if codec == "raw" else 2)
    run("inspect", "verify", folder)


def test_lists_of_classes_keep_their_ids(tmp_path):
    write([{"tags": ["dog", "rain"]}, {"tags": []}], tmp_path, multi_label=["tags"])
    write([{"tags": ["rain", "cat"]}], tmp_path, multi_label=["tags"], append=True)
    assert Dataset(tmp_path).fields["tags"].classes == ("dog", "rain", "cat")
    assert [row["tags"] for row in plain(tmp_path)] == [["dog", "rain"], [], ["rain", "cat"]]


def test_the_command_appends_with_another_codec(tmp_path):
    write_wavs(tmp_path / "one" / "dog", 2)
    write_wavs(tmp_path / "one" / "owl", 1, start=2)
    write_wavs(tmp_path / "two" / "cat", 2, start=3)
    write_wavs(tmp_path / "two" / "dog", 1, start=5)
    run("convert", tmp_path / "one", "-o", tmp_path / "out")
    run("convert", tmp_path / "two", "-o", tmp_path / "out", "--append", "--codec=link")
    run("convert", tmp_path / "one", tmp_path / "two", "-o", tmp_path / "whole")
    assert plain(tmp_path / "out") == plain(tmp_path / "whole")
    again = run("convert", tmp_path / "two", "-o", tmp_path / "out", "--append", status=1)
    assert "has a record with this key already" in again.stderr


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"extra": 1}, {}, 'has no field "extra"'),
        ({"text": None}, {}, '"text" is missing'),
        ({"text": 5}, {}, '"text" is text in the dataset'),
        ({"audio": np.zeros((900, 2), "int16")}, {}, "another shape"),
        ({"speaker": 3}, {}, "class 3 has no name"),
        ({"record_key": "4"}, {}, "this key already"),
        ({}, {"sample_rate": 8000}, "at 8000 Hz, but the dataset's is at 16000"),
        ({}, {"overwrite": True}, "exclude each other"),
    ],
)
def test_records_that_do_not_fit_leave_the_dataset_as_it_was(folder, change, options, message):
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises((ValueError, libcollate.DataError), match=message):
        write([rows(12, 13)[0] | change], folder, append=True, **OPTIONS | options)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


def test_fields_are_added_and_replaced_without_a_shard_being_written(folder):
    before, wanted = shards(folder), plain(folder)
    pieces = [[i] * (i % 3) for i in range(12)]
    by_key = {str(i): i / 2 for i in reversed(range(13))}
    moods = pd.Series(["sad", "glad"] * 6, [str(i) for i in reversed(range(12))])
    add_fields(
        folder, {"tokens": iter(pieces), "score": by_key, "mood": moods}, classes={"mood": None}
    )
    for i, row in enumerate(wanted):
        row |= {"tokens": pieces[i], "score": i / 2, "mood": ["glad", "sad"][i % 2]}
    assert plain(folder) == wanted and shards(folder) == before


def test_large_fields_get_shards_of_their_own_and_the_dataset_goes_on_growing(folder):
    before, wanted = shards(folder), plain(folder)
    extra = [
        {"feats": np.full((40, 80), i, "float32"), "clean": speech(0.2, seed=i)} for i in range(14)
    ]
    columns = {name: [each[name] for each in extra[:12]] for name in ("feats", "clean")}
    add_fields(
        folder, columns, audio_fields=["clean"], field_rate={"feats": 100}, codec="flac", **OPTIONS
    )
    later = [row | each for row, each in zip(rows(12, 14), extra[12:], strict=True)]
    write(later, folder, append=True, audio_fields=["clean"], **OPTIONS)
    dataset = Dataset(folder, **NUMPY)
    assert dataset.audio_field == "audio" and dataset.fields["feats"].rate == 100
    for record, each in zip(dataset, extra, strict=True):
        np.testing.assert_array_equal(record["feats"], each["feats"])
        np.testing.assert_array_equal(record["clean"] * 32768, each["clean"])
    assert [row["audio"] for row in plain(folder)[:12]] == [row["audio"] for row in wanted]
    assert before.items() < shards(folder).items()
    run("inspect", "verify", folder)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (range(11), "11 values for 12 records"),
        (range(13), "more values for 12 records"),
        ({"0": 1}, 'no value for the record "1"'),
        ("twelve chars", "a value for each record"),
    ],
)
def test_a_field_needs_a_value_for_each_record(folder, values, message):
    before = (folder / "index.h5").read_bytes()
    with pytest.raises((ValueError, TypeError), match=message):
        add_fields(folder, {"new": values})
    assert (folder / "index.h5").read_bytes() == before


def grow(folder):
    write(rows(12, 20), folder, append=True, **OPTIONS)


def state_after(folder, steps, **options):
    """And the keys that are left of the epoch."""
    with Loader(folder, device="cpu", **NUMPY, **options) as loader:
        running = iter(loader)
        for _ in range(steps):
            next(running)
        return loader.state_dict(), keys(running)


def resume(folder, state, **options):
    with Loader(folder, device="cpu", **NUMPY, **options) as loader:
        loader.load_state_dict(state)
        return keys(loader)


def test_a_running_loader_goes_on_with_what_it_opened(folder):
    with Loader(folder, device="cpu", prefetch=1, **NUMPY) as loader:
        running = iter(loader)
        seen = [next(running)]
        grow(folder)
        add_fields(folder, {"text": ["new"] * 20})
        seen += [*running, *loader]
    assert sorted(batch["text"][0] for batch in seen) == sorted(
        f"line {i}" for i in [*range(12)] * 2
    )


def test_a_state_resumes_after_fields_are_added(folder):
    state, rest = state_after(folder, 2, batch_seconds=0.6)
    add_fields(folder, {"tokens": [[1]] * 12, "more": range(12)})
    assert resume(folder, state, batch_seconds=0.6) == rest


def test_a_state_in_buckets_is_refused_once_their_field_is_replaced(folder):
    options = {"batch_length": 6, "length_field": "tokens", "buckets": 2}
    state, _ = state_after(folder, 1, **options)
    add_fields(folder, {"tokens": [[1] * (1 + i % 3) for i in range(12)]})
    with pytest.raises(ValueError, match='"tokens", whose values have been replaced'):
        resume(folder, state, **options)


@pytest.mark.parametrize("options", [{"batch_size": 4}, {"batch_size": 4, "max_seconds": 0.36}])
def test_after_records_are_added_a_state_resumes_only_between_epochs(folder, options):
    start, middle, end = (state_after(folder, steps, epoch=2, **options)[0] for steps in (0, 1, 3))
    grow(folder)
    assert resume(folder, start, **options) == state_after(folder, 0, epoch=2, **options)[1]
    assert resume(folder, end, **options) == []
    with pytest.raises(ValueError, match=r"records have been added.*middle of epoch 2"):
        resume(folder, middle, **options)
    with pytest.raises(ValueError, match="seed is 0 in the state"):
        resume(folder, start, seed=1, **options)


def test_a_state_knows_another_growth_of_the_same_dataset(folder, tmp_path):
    write(rows(0, 12), tmp_path / "twin", classes={"speaker": None}, **OPTIONS)
    write(rows(30, 38), tmp_path / "twin", append=True, **OPTIONS)
    grow(folder)
    with pytest.raises(ValueError, match="from another run"):
        resume(tmp_path / "twin", state_after(folder, 1)[0])


def test_a_replaced_field_does_not_lose_its_meaning(tmp_path):
    clip, pitch = speech(0.5), np.arange(50.0)
    roles = {"audio_field": "wav", "audio_fields": ["clean"], "field_rate": {"pitch": 100}}
    write([{"wav": clip, "clean": clip, "pitch": pitch}], tmp_path, **roles, **OPTIONS)
    before = Dataset(tmp_path).fields
    for name, value, options, message in [
        ("wav", clip, {}, "Name it in the option audio_fields"),
        ("clean", clip, {"audio_fields": ["clean"]}, "Give the option sample_rate"),
        ("pitch", pitch, {}, "has 100 rows a second"),
    ]:
        with pytest.raises(ValueError, match=message):
            add_fields(tmp_path, {name: [value]}, **options)
    add_fields(tmp_path, {"wav": [-clip]}, audio_fields=["wav"], **OPTIONS)
    add_fields(tmp_path, {"pitch": [-pitch]}, field_rate={"pitch": 100})
    dataset = Dataset(tmp_path, **NUMPY)
    assert dataset.fields == before and dataset.audio_field == "wav"
    np.testing.assert_array_equal(dataset[0]["wav"] * 32768, -clip)


def test_a_series_is_not_taken_in_an_order_that_its_index_denies(folder):
    values = pd.Series(range(12))
    for wrong in (values[::-1], values.set_axis([*"0123456789", "10", "10"])):
        with pytest.raises(ValueError, match="the index of its Series"):
            add_fields(folder, {"number": wrong})
    by_category = values.set_axis(pd.CategoricalIndex(values.astype(str)))[::-1]
    add_fields(folder, {"number": values, "same": by_category})
    assert all(row["number"] == row["same"] == i for i, row in enumerate(plain(folder)))


@pytest.mark.parametrize("order", [1, -1])
def test_audio_of_no_rate_does_not_join_kept_audio(tmp_path, order):
    first, second = [{"codec": "keep", "sample_rate": 8000}, {"codec": "raw"}][::order]
    write([{"audio": speech(0.1)}], tmp_path, **first)
    with pytest.raises(ValueError, match="has a rate in only one of the two"):
        write([{"audio": speech(0.1)}], tmp_path, append=True, **second)
    assert len(Dataset(tmp_path)) == 1


def test_appended_records_are_named_by_their_position_in_the_dataset(folder, tmp_path):
    write_wavs(tmp_path, 1)
    first, second = rows(12, 14)
    write([first | {"audio": tmp_path / "clip0.wav"}, second], folder, append=True, **OPTIONS)
    assert list(Dataset(folder).keys[12:]) == ["clip0", "13"]
