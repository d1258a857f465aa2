import json
import pickle

import numpy as np
import pytest
import support
from convert.samples import matrix
from numpy.testing import assert_array_equal


@pytest.fixture
def records(write):
    """Writes a pickle with a record for each row of the columns. None leaves a field out."""

    def run(**columns):
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        kept = [{"x": 0} | {k: v for k, v in row.items() if v is not None} for row in rows]
        return write("input.pkl", pickle.dumps(kept))

    return run


def classes(dataset):
    info = json.loads(support.run("inspect", "info", "--json", dataset.folder).stdout)
    fields = info["fields"]
    fields = fields if isinstance(fields, dict) else {each["name"]: each for each in fields}
    return fields["label"]["classes"]


def test_train_and_dev_agree_on_class_ids(convert, refuse, records, write):
    train = convert(records(label=["dog bark", "cat", "owl", "cat"]))
    assert train.column("label") == [1, 0, 2, 0]
    dev = convert(records(label=["owl", "dog bark"]), "--classes", train.folder)
    assert dev.column("label") == [2, 1]
    assert classes(train) == classes(dev) == ["cat", "dog bark", "owl"]
    listed = convert(records(label=["owl", "cat"]), "--classes", write("names", "owl\r\ncat\r\n"))
    assert listed.column("label") == [0, 1]
    message = refuse(records(label=["cat", "yak"]), "--classes", train.folder)
    assert 'record 1: class "yak" is not among' in message


def test_merged_datasets_keep_their_class_names(convert, records):
    first = convert(records(key=["a", "b"], label=["cat", "owl"]))
    second = convert(records(key=["c", "d"], label=["ant", "cat"]))
    merged = convert(first.folder, second.folder)
    assert merged.keys == ["a", "b", "c", "d"]
    assert [classes(merged)[i] for i in merged.column("label")] == ["cat", "owl", "ant", "cat"]


def test_a_label_of_sentences_stays_text(convert, records):
    sentences = ["call me at noon", "the cat sat down"]
    assert convert(records(label=sentences)).column("label") == sentences


@pytest.mark.parametrize(
    ("table", "wanted"),
    [
        ("<blk> 0\n<space> 1\na 2\né 7\n", [[2, 7, 1, 2], [7]]),
        ("<blk>\na\n \né\n", [[1, 3, 2, 1], [3]]),
        ('{"[PAD]": 0, "|": 4, "a": 1, "é": 2}', [[1, 2, 4, 1], [2]]),
        ("a 1\né 2\n".encode("utf-16"), [[1, 2, 1], [2]]),
        ("aé 5\na 6\n<unk> 9\n", [[5, 6], [9]]),
    ],
)
def test_tokens(convert, records, write, table, wanted):
    texts = ["aé a", "é"]
    for name in "text", "label":
        dataset = convert(records(**{name: texts}), "--tokens", write("tokens", table))
        assert dataset.column("label") == wanted
        assert dataset.column("text") == texts


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("a 1\n", '"b" is not in'),
        ("a 1\na 2\n", "line 2"),
        ("a 1\nb\n", "line 2"),
        ("▁ab 1", "piece"),
    ],
)
def test_wrong_tokens(refuse, records, write, table, cause):
    assert cause in refuse(records(text=["ab"]), "--tokens", write("tokens", table))


def test_the_axis_that_varies_is_stored_first(convert, records):
    feats = [matrix(i, 80, 7 + i) for i in range(3)]
    dataset = convert(records(feats=feats, wave=[each[:1] for each in feats]))
    assert 'time is axis 1 of "feats"' in dataset.notes
    for record, wanted in zip(dataset.records, feats, strict=True):
        assert_array_equal(record["feats"], wanted.T)
        assert_array_equal(record["wave"], wanted[0])


def test_time_axis_settles_shapes_that_are_all_alike(convert, refuse, records):
    feats = [matrix(i, 24, 5).reshape(4, 6, 5) for i in range(2)]
    path = records(feats=feats)
    assert "--time-axis" in convert(path).notes
    for flag in "--time-axis=2", "--time-axis=feats:-1":
        assert_array_equal(convert(path, flag).values("feats")[1], np.moveaxis(feats[1], 2, 0))
    assert "no axis 3" in refuse(path, "--time-axis=3", status=2)
    assert 'no field "mel"' in refuse(path, "--time-axis=mel:1", status=2)


def test_a_weight_is_a_number_only_if_every_one_is(convert, records):
    assert convert(records(weight=[[0.5], [2.0]])).column("weight") == [0.5, 2]
    assert convert(records(weight=[[0.5], [1.0, 2.0]])).column("weight") == [[0.5], [1, 2]]


def test_two_axes_that_vary_are_refused(refuse, records):
    assert "several axes" in refuse(records(feats=[matrix(0, 10, 20), matrix(0, 11, 21)]))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"label": [None, 1, 2, 3]}, '"label" is missing'),
        ({"label": ["a", 1, 2, 3]}, '"label" is text'),
        ({"feats": [matrix(0, 3, 4), *(matrix(0, rows) for rows in (4, 5, 6))]}, "[3, 4]"),
        ({"extra": [[1, 2], None, None, None]}, "most records lack"),
    ],
)
def test_the_odd_record_is_bad_even_when_it_is_first(convert, refuse, records, columns, cause):
    path = records(key=list("abcd"), **columns)
    message = refuse(path)
    assert 'record "a"' in message and cause in message
    assert convert(path, "--skip-bad").keys == list("bcd")
