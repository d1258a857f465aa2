"""Class names, lists of classes, and the numbers and sentences that look like them."""

import csv
import io
import json
import pickle
import unicodedata

import numpy as np
import pytest
import support
from convert.samples import clip, json_lines, write_audio


@pytest.fixture
def table(write, tmp_path):
    """Writes a table with a clip for each row of the columns."""

    def run(delimiter=",", name="t.csv", **columns):
        text = io.StringIO()
        rows = csv.writer(text, delimiter=delimiter)
        rows.writerow(["path", *columns])
        for i, row in enumerate(zip(*columns.values(), strict=True)):
            rows.writerow([write_clip(tmp_path, i), *row])
        return write(name, text.getvalue())

    return run


def write_clip(folder, i):
    write_audio(folder / f"{i}.wav", clip(i))
    return f"{i}.wav"


def classes(dataset, name="labels"):
    fields = json.loads(support.run("inspect", "info", "--json", dataset.folder).stdout)["fields"]
    fields = fields if isinstance(fields, dict) else {each["name"]: each for each in fields}
    return fields[name].get("classes")


def named(dataset, name="labels"):
    names = classes(dataset, name)
    return [[names[i] for i in ids] for ids in dataset.column(name)]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_ids_with_commas_are_no_decimals(convert, refuse, table, delimiter):
    path = table(delimiter, labels=["0,137", "5", "3,14"])
    assert "--multi-label=labels" in refuse(path)
    assert convert(path, "--multi-label=labels").column("labels") == [[0, 137], [5], [3, 14]]
    assert convert(path, "--decimal-mark=comma").column("labels") == [0.137, 5, 3.14]


def test_a_point_between_thousands_follows_the_other_columns(convert, table):
    votes = ["2", "1.200"]
    assert convert(table("\t", snr=["12,5", "3,25"], votes=votes)).column("votes") == [2, 1200]
    assert convert(table("\t", snr=["12.5", "3.25"], votes=votes)).column("votes") == [2, 1.2]
    alone = convert(table(votes=votes))
    assert alone.column("votes") == votes and "--decimal-mark" in alone.notes
    assert convert(table(votes=votes), "--decimal-mark=point").column("votes") == [2, 1.2]


def test_infinity_leaves_a_column_numbers(convert, table):
    found = convert(table(snr=["inf", "3", "-Infinity"])).column("snr")
    assert found == [np.inf, 3, -np.inf]


@pytest.mark.parametrize(
    "cells",
    [
        ["dog,cat", "cat", "", "owl hoot, dog"],
        ["dog;cat", "cat", "", "owl hoot;dog"],
        ["dog|cat", "cat", "", "owl hoot | dog"],
        ["['dog', 'cat']", "['cat']", "[]", "['owl hoot', 'dog']"],
        ['["dog","cat"]', '["cat"]', "[]", '["owl hoot","dog"]'],
    ],
)
def test_lists_of_names(convert, refuse, table, cells):
    path = table(labels=cells)
    assert "--multi-label=labels" in refuse(path)
    dataset = convert(path, "--multi-label=labels")
    assert classes(dataset) == ["cat", "dog", "owl hoot"]
    assert dataset.column("labels") == [[1, 0], [0], [], [2, 1]]


def test_a_name_may_hold_a_comma(convert, table):
    names = ["Chirp, tweet", "Dog", "Dog"]
    assert classes(convert(table(labels=names))) == names[:2]
    lists = convert(table(labels=["Chirp, tweet;Dog", "Dog"]), "--multi-label=labels")
    assert named(lists) == [["Chirp, tweet", "Dog"], ["Dog"]]
    assert len(classes(convert(table(labels=["a,b", "a"]), "--multi-label="))) == 2


def test_a_few_of_many_names_may_share_a_part(convert, refuse, table):
    names = ["Inside, hall", "Inside, room", "Music", "Rain", "Speech", "Wind"]
    assert classes(convert(table(labels=names))) == names
    assert "--multi-label=labels" in refuse(table(labels=[*names, "Rain, Wind"]))
    assert "--multi-label=labels" in refuse(table(labels=["dog, cat", "dog, owl"]))


def test_spaces_part_names_unless_a_class_has_one(convert, refuse, table, write):
    path, flag = table(labels=["dog bark", "cat"]), "--multi-label=labels"
    parted = convert(path, flag)
    assert named(parted) == [["dog", "bark"], ["cat"]] and "spaces part" in parted.notes
    whole = convert(path, flag, "--classes", write("names", "cat\ndog bark\n"))
    assert whole.column("labels") == [[1], [0]]
    assert flag in refuse(table(labels=["dog,cat", "owl,bee"]))
    assert "--multi-label=genre" in convert(table(genre=["0,137", "3,14"])).notes


def test_lists_in_json_and_in_pickles(convert, refuse, write, tmp_path):
    lists = [["Chirp, tweet", "dog"], [], ["dog"]]
    rows = [{"audio": write_clip(tmp_path, i), "labels": each} for i, each in enumerate(lists)]
    arrays = [row | {"audio": clip(0)} for row in rows if row["labels"]]
    manifest, pickled = write("m.jsonl", json_lines(rows)), write("p.pkl", pickle.dumps(arrays))
    for path, wanted in (manifest, lists), (pickled, lists[::2]):
        assert "--multi-label=labels" in refuse(path)
        assert named(convert(path, "--multi-label=labels")) == wanted


def test_lists_keep_their_names_across_shards_splits_and_merges(convert, refuse, table):
    flag = "--multi-label=labels"
    train = convert(table(id="abc", labels=["dog,owl", "cat", "owl"]), flag, "--shard-bytes=1")
    dev_table = table(id="de", labels=["owl,dog", "dog"])
    assert convert(dev_table, flag, "--classes", train.folder).column("labels") == [[2, 1], [1]]
    dev = convert(dev_table, flag)
    assert flag in refuse(train.folder, dev.folder)
    merged = convert(train.folder, dev.folder, flag)
    assert named(merged) == [["dog", "owl"], ["cat"], ["owl"], ["owl", "dog"], ["dog"]]
    assert named(convert(train.folder)) == named(train)
    support.run("inspect", "verify", merged.folder)


def test_ids_take_their_names_from_a_file(convert, refuse, table, write):
    flags = "--multi-label=labels", "--classes", write("names", "ant\nbee\ncat\n")
    assert named(convert(table(labels=["2,0", "1"]), *flags)) == [["cat", "ant"], ["bee"]]
    assert 'record "1": field "labels": class 3 has no' in refuse(table(labels=["0", "3"]), *flags)
    assert 'class "yak" is not among' in refuse(table(labels=["ant,yak"]), *flags)


def test_wrong_lists(refuse, table, write):
    assert 'no field "tag"' in refuse(table(labels=["1"]), "--multi-label=tag", status=2)
    assert "negative" in refuse(table(labels=["1,-2"]), "--multi-label=labels")
    hot = write("p.pkl", pickle.dumps([{"labels": row} for row in np.eye(4, dtype=int)]))
    assert "0 or 1 for each class" in refuse(hot, "--multi-label=labels", status=2)


@pytest.mark.parametrize(
    "sentences",
    [
        ["今天天气很好我们出去走走", "他正在图书馆里面看书"],
        ["きょうはいい天気ですね", "わたしは学生です"],
        ["오늘날씨가좋네요", "나는학생입니다"],
        ["วันนี้อากาศดีมากเลย", "ฉันกำลังอ่านหนังสือ"],
    ],
)
def test_sentences_without_spaces_stay_text(convert, table, sentences):
    assert convert(table(label=sentences)).column("label") == sentences


def test_short_chinese_names_are_classes(convert, table):
    assert classes(convert(table(label=["狗叫", "汽车喇叭"])), "label") == ["汽车喇叭", "狗叫"]


def test_spellings_of_one_name_are_one_class(convert, table):
    names = ["café bar", unicodedata.normalize("NFD", "café bar"), "café\u00a0 bar\u200b", "dog"]
    dataset = convert(table(label=names))
    assert classes(dataset, "label") == ["café bar", "dog"]
    assert dataset.column("label") == [0, 0, 0, 1]


@pytest.mark.parametrize("names", [["dog bark", "dogbark"], ["TV", "\uff34\uff36"]])
def test_names_that_may_be_one_class_need_a_list(convert, refuse, table, write, names):
    assert "differ only in spaces or Unicode form" in refuse(table(label=names))
    listed = convert(table(label=names), "--classes", write("names", "\n".join(names)))
    assert listed.column("label") == [0, 1]
