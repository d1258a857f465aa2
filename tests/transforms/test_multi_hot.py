"""Lists of classes, from write() to a value for each class."""

import numpy as np
import pytest
from feature_support import each_row, load
from numpy.testing import assert_array_equal

import libcollate
from libcollate import transforms as T

TAGS = [["dog", "cat"], [], ["owl"], ["owl", "dog", "owl"]]
WANTED = np.float32([[1, 1, 0], [0, 0, 0], [0, 0, 1], [0, 1, 1]])


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagged")
    records = [
        {"audio": np.zeros(9 + i, "f4"), "tags": tags, "word": i, "note": "x", "hot": [0, 1, 0]}
        for i, tags in enumerate(TAGS)
    ]
    libcollate.write(records, folder, sample_rate=16000, multi_label=["tags"])
    return folder


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_each_class_of_a_record_is_1(tagged, device):
    transforms = [T.MultiHot(field="tags"), T.MultiHot(field="word", classes=2500, output="one")]
    rows = list(each_row(load(tagged, device, transforms=transforms)))
    assert_array_equal([row["tags"] for row in rows], WANTED, strict=True)
    assert_array_equal([row["one"] for row in rows], np.eye(4, 2500))
    assert [row["word"] for row in rows] == [0, 1, 2, 3]


def test_only_the_output_need_be_delivered(tagged):
    transforms = [T.MultiHot(field="tags", output="target")]
    rows = list(each_row(load(tagged, "cpu", transforms=transforms, fields=["target"])))
    assert_array_equal([row["target"] for row in rows], WANTED)
    assert "tags" not in rows[0]


def test_a_collator_gives_the_same(tagged):
    collate = libcollate.Collator(
        transforms=[T.MultiHot(field="tags", classes=3)], framework="numpy"
    )
    assert_array_equal(collate(list(libcollate.Dataset(tagged)))["tags"], WANTED)
    assert_array_equal(collate([{"tags": []}, {"tags": [2]}])["tags"], WANTED[1:3])


@pytest.mark.parametrize(
    ("transforms", "cause"),
    [
        ([T.MultiHot()], "needs the key field"),
        ([T.MultiHot(field="tag")], '"tags"'),
        ([T.MultiHot(field="word")], "with the key classes"),
        ([T.MultiHot(field="word", classes=3)], 'record "3" is not a short list of class ids'),
        ([T.MultiHot(field="note")], "multi_label"),
        ([T.MultiHot(field="audio", classes=3)], "is not a class id"),
        ([T.MultiHot(field="hot", classes=3)], "for each class already"),
        ([T.MultiHot(field="tags", p=0.5)], "every record"),
        ([T.Mix(beta=1, labels="tags"), T.MultiHot(field="tags")], "by itself"),
    ],
)
def test_what_is_no_list_of_ids_is_refused(tagged, transforms, cause):
    with pytest.raises(ValueError, match=cause):
        load(tagged, "cpu", transforms=transforms)
