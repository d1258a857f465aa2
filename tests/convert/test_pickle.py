import collections
import gzip
import io
import os
import pickle
import zipfile

import numpy as np
import pytest
import torch
from convert.samples import audio_bytes, central_records, clip, matrix, scaled
from numpy.testing import assert_array_equal

PROTOCOLS = [2, 3, 4, 5]


@pytest.fixture
def pickled(write):
    return lambda value, protocol=4: write("input.pkl", pickle.dumps(value, protocol))


def assert_all_equal(got, wanted):
    assert len(got) == len(wanted)
    for a, b in zip(got, wanted, strict=True):
        assert_array_equal(a, b)


def torch_bytes(value, how):
    if isinstance(how, int):
        return pickle.dumps(value, how)
    stream = io.BytesIO()
    torch.save(value, stream, _use_new_zipfile_serialization=how == "zip")
    return stream.getvalue()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_central_case(convert, pickled, protocol):
    records = central_records()
    dataset = convert(pickled(records, protocol))
    for name in ("array", "fft_mag"):
        assert_all_equal(dataset.values(f"audio.{name}"), [r["audio"][name] for r in records])
    assert dataset.column("audio.features.rms") == [0, 0.25, 0.5]
    assert dataset.column("audio.features.zero_crossings") == [0, 70000, 140000]
    assert dataset.column("label") == [0, 1, 2]
    assert dataset.keys == ["0", "1", "2"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_type_order_and_byte_order(convert, pickled, protocol):
    def record(rows):
        base = np.arange(rows * 6).reshape(rows, 3, 2)
        codes = [
            "?",
            "i1",
            "i2",
            "i4",
            "i8",
            "u1",
            "u2",
            "u4",
            "u8",
            "f2",
            "f4",
            "f8",
            ">i2",
            ">u4",
            ">f2",
            ">f4",
            ">f8",
        ]
        fields = {f"{c}{order}": base.astype(c, order=order) for c in codes for order in "CF"}
        fields["permuted"] = np.ascontiguousarray(base.transpose(1, 0, 2)).transpose(1, 0, 2)
        return fields | {f"{c}-scalar": np.dtype(c).type(rows) for c in codes}

    records = [record(2), record(40)]
    for got, wanted in zip(convert(pickled(records, protocol)).records, records, strict=True):
        for name, values in wanted.items():
            assert_array_equal(got[name], values)
            assert got[name].dtype == values.dtype.newbyteorder("=")


@pytest.mark.parametrize("how", ["zip", "legacy", 2, 4])
def test_torch_views(convert, write, how):
    base = torch.arange(6000.0).reshape(1000, 6)
    records = [
        {
            "offset": base[900 + i :, 0],
            "strided": base[:: 100 + i, 1::2],
            "transposed": base[:3, : 2 + i].T,
            "expanded": base[0, :1].expand(4 + i),
            "bf16": base[: 3 + i, 2].bfloat16(),
            "parameter": torch.nn.Parameter(base[: 2 + i, 3]),
            "empty": base[:0, 0],
            "label": torch.tensor([5, 6])[i],
        }
        for i in range(2)
    ]
    dataset = convert(write("input.pt", torch_bytes(records, how)))
    for name in records[0]:
        assert_all_equal(dataset.values(name), [r[name].detach().double() for r in records])


def rezip(data, change, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(stream, "w", compression) as new:
        for name in old.namelist():
            if (content := change(name, old.read(name))) is not None:
                new.writestr(name, content)
    return stream.getvalue()


def test_a_storage_from_a_gpu_in_a_deflated_zip(convert, write):
    def tag(name, content):
        return content.replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:0")

    values = torch.arange(100000) % 7
    data = rezip(torch_bytes([{"x": values}], "zip"), tag, zipfile.ZIP_DEFLATED)
    assert b"cuda:0" in zipfile.ZipFile(io.BytesIO(data)).read("archive/data.pkl")
    assert_array_equal(convert(write("input.pt", data)).values("x")[0], values)


def test_a_missing_storage_is_refused(refuse, write):
    data = torch_bytes([{"x": torch.ones(9)}], "zip")
    data = rezip(data, lambda name, content: None if name.endswith("data/0") else content)
    assert "larger than its data" in refuse(write("input.pt", data))


def test_python_lists_across_batches_and_frames(convert, pickled):
    long = [i / 7 for i in range(20001)]
    records = [
        {"x": long, "ids": [1, -5, 300, 70000, 2**40], "rows": [[1, 2.5], [3, 4]]},
        {"x": [1, 2.5], "ids": [], "rows": []},
        {"x": [np.float32(0.5)], "ids": (7,), "rows": [np.array([1.0, 2.0])]},
    ]
    dataset = convert(pickled(records))
    assert dataset.column("x") == [long, [1, 2.5], [0.5]]
    assert dataset.column("ids") == [[1, -5, 300, 70000, 2**40], [], [7]]
    assert dataset.column("rows") == [[[1, 2.5], [3, 4]], [], [[1, 2]]]
    assert dataset.values("ids")[0].dtype == np.int64


CLIPS = [scaled(clip(i)) for i in range(3)]
KEYS = ["a", "b", "é"]
LABELS = [4, 5, 6]
ROWS = list(zip(KEYS, CLIPS, LABELS, strict=True))
DICTS = [{"id": key, "audio": audio, "label": label} for key, audio, label in ROWS]
COLUMNS = {"key": KEYS, "audio": CLIPS, "label": LABELS}
LAYOUTS = {
    "list of dicts": DICTS,
    "tuple of dicts": tuple(DICTS),
    "array of dicts": np.array(DICTS, dtype=object),
    "ordered dicts": [collections.OrderedDict(each) for each in DICTS],
    "list of tuples": ROWS,
    "list of lists": [list(row) for row in ROWS],
    "dicts by key": {key: {"audio": audio, "label": label} for key, audio, label in ROWS},
    "tuples by key": {key: (audio, label) for key, audio, label in ROWS},
    "lists by key": {key: [audio, label] for key, audio, label in ROWS},
    "columns": COLUMNS,
    "default dict of columns": collections.defaultdict(list, COLUMNS),
    "array columns": {
        "key": np.array(KEYS),
        "audio": np.array(CLIPS, dtype=object),
        "label": np.array(LABELS),
        "sample_rate": 8000,
    },
    "clips of one row": [{"id": k, "audio": audio[None], "label": y} for k, audio, y in ROWS],
    "clips of one column": [{"id": k, "audio": audio[:, None], "label": y} for k, audio, y in ROWS],
    "encoded audio": [
        {"id": KEYS[i], "audio": {"bytes": audio_bytes(clip(i))}, "label": LABELS[i]}
        for i in range(3)
    ],
}
SEVERAL = {"dicts": DICTS, "tuples": ROWS, "chunks": [DICTS[:2], [], DICTS[2:]]}


def check_layout(dataset):
    assert dataset.keys == KEYS
    assert dataset.column("label") == LABELS
    assert_all_equal(dataset.values("audio"), CLIPS)


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(convert, pickled, layout, protocol):
    check_layout(convert(pickled(LAYOUTS[layout], protocol)))


@pytest.mark.parametrize("parts", SEVERAL)
def test_several_pickles_in_one_gzip_file(convert, write, parts):
    data = b"".join(gzip.compress(pickle.dumps(part)) for part in SEVERAL[parts])
    check_layout(convert(write("input", data)))


def test_a_folder_with_a_record_in_each_file(convert, write):
    paths = [write(f"parts/{i}.pkl", pickle.dumps(each)) for i, each in enumerate(DICTS)]
    check_layout(convert(paths[0].parent))


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_column_that_is_one_large_array(convert, pickled, protocol):
    feats = matrix(0, 6 * 700, 3).reshape(6, 700, 3)
    dataset = convert(pickled({"feats": feats, "label": np.arange(6)}, protocol))
    assert_all_equal(dataset.values("feats"), feats)


def test_a_pair_of_columns(convert, pickled):
    dataset = convert(pickled((CLIPS, np.array(LABELS))))
    assert dataset.column("label") == LABELS
    assert_all_equal(dataset.values("audio"), CLIPS)


def test_arrays_by_key(convert, pickled):
    arrays = {"u1": matrix(0, 3), "u2": matrix(1, 4)}
    dataset = convert(pickled(arrays))
    assert dataset.keys == list(arrays)
    assert_all_equal(dataset.values("feats"), list(arrays.values()))


def test_a_tuple_says_how_its_members_are_named(convert, pickled):
    dataset = convert(pickled([(CLIPS[i], 8000, CLIPS[i][:9], i) for i in range(2)]))
    assert dataset.fields == {"audio", "sample_rate", "item_2", "label"}
    assert 'member 2 of each tuple is stored as "item_2"' in dataset.notes


def test_columns_of_different_lengths_are_refused(refuse, pickled):
    assert "from 2 to 3 rows" in refuse(pickled({"audio": CLIPS, "label": [1, 2]}))


def test_what_no_field_can_hold_is_named(convert, pickled):
    extras = {"none": None, "set": {1}, "ragged": [[1], [2, 3]], "blob": b"\xff\0", "huge": 2**80}
    dataset = convert(pickled([{"x": 1, "empty": {}, **extras}]))
    assert dataset.fields == {"x"}
    for name in [*extras, "empty"]:
        assert f'"{name}"' in dataset.notes


def test_complex_numbers_make_a_record_bad(refuse, pickled):
    message = refuse(pickled([{"fft": np.ones(3, dtype=np.complex64)}]))
    assert 'record 0: field "fft"' in message and "complex" in message


def test_code_is_refused_by_name_and_not_run(refuse, pickled, tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    message = refuse(pickled([{"x": Maker()}]))
    assert "posix.mkdir" in message and "libcollate.write" in message
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("protocol", [0, 1])
def test_old_protocols_are_named(refuse, pickled, protocol):
    assert "protocol 0 or 1" in refuse(pickled(DICTS, protocol))


@pytest.mark.parametrize("how", ["zip", "legacy", 2, 5])
def test_a_file_that_is_cut_off_is_refused(refuse, write, how):
    data = torch_bytes([{"x": torch.ones(50), "y": np.ones(50)}], how)
    for size in range(10, len(data), len(data) // 8):
        assert "cut off" in refuse(write("input", data[:size]))


def test_damaged_gzip_is_refused(refuse, write):
    data = gzip.compress(pickle.dumps(DICTS))
    assert "cut off" in refuse(write("input", data[:-4]))
    assert "damaged" in refuse(write("input", data[:-8] + bytes(8)))


def test_a_record_that_holds_itself_is_refused(refuse, pickled):
    record = {"label": 1}
    record["self"] = record
    assert "nested more than 32 deep" in refuse(pickled([record]))


def test_expansion_is_limited(refuse, pickled, write):
    block = [0.5] * 1000
    for _ in range(4):
        block = [block] * 1000
    assert "expands to more than" in refuse(pickled([{"x": block}]))
    view = torch_bytes([{"x": torch.ones(1).expand(2**40)}], "zip")
    assert "expands to more than" in refuse(write("input.pt", view))
    tree = {"x": 1}
    for _ in range(30):
        tree = {"a": tree, "b": tree}
    assert "which is the limit" in refuse(pickled([tree]))
