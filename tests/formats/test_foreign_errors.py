"""An HDF5 file that cannot be read in place is refused with its cause."""

import struct

import h5py
import numpy as np
import pytest
from foreign_files import assert_holds, editing, messages, noise, ragged, refusal, strings, write
from support import dump, run

CLIP = noise(900)
TWO = ragged([[1], [2]])

REFUSALS = {
    "it holds no records": {"@title": "nothing"},
    "/a holds compound or complex values": {"a": CLIP * 1j},
    '"label": it is missing in record "b", but a number in "a"': {
        "a": CLIP,
        "a@label": 1,
        "b": CLIP,
    },
    'missing in record "a", but text in "b"': {"a/audio": CLIP, "b/audio": CLIP, "b/text": "x"},
    'it is text in record "b", but a number in "a"': {"a/label": 1, "b/label": "one"},
    'it is an array in record "b", but a number': {"a/label": 1, "b/label": np.array([1, 2])},
    '[7, 3] in record "b", but [5, 4] in record "a"': {"a": noise(5, 4), "b": noise(7, 3)},
    '[4] in record "b", but [5, 4] in record "a"': {"a": noise(5, 4), "b": noise(4)},
    'record "a" has two fields called "label"': {"a/label": 1, "a@label": 2},
    "an attribute has the same name": {"a": CLIP, "a@audio": 1},
    'the text of record "a" is not UTF-8': {"a": CLIP, "a@text": np.bytes_(b"caf\xe9")},
    "the key of record 1 is not UTF-8": {"audio": TWO, "key": np.array([b"a", b"\xff"])},
    'records 0 and 1 have the same key, "a"': {"audio": TWO, "key": strings("a", "a")},
    "/key has 1 entries, but there are 2 records": {"audio": TWO, "key": strings("a")},
    "/label has 3 entries, but there are 2 records": {"audio": TWO, "label": noise(3)},
    "/label has 3 entries, but there are 2": {
        "values": CLIP,
        "offsets": np.array([0, 5, 900]),
        "label": noise(3),
    },
    "/label has 5 entries, but there are 4": {"audio": noise(4, 90), "label": noise(5)},
    'record "1": by /offsets it runs from 5 to 901, but /values runs from 0 to 900': {
        "values": CLIP,
        "offsets": np.array([0, 5, 901]),
    },
    "runs from 7 to 5": {"values": CLIP, "offsets": np.array([0, 7, 5, 900])},
    "runs from 0 to 91, but /audio runs from 0 to 90": {
        "audio": noise(2, 90),
        "lengths": np.array([5, 91]),
    },
    "runs from 0 to -1": {"audio": noise(2, 90), "lengths": np.array([5, -1])},
    "by /lengths": {"audio": noise(2, 90), "lengths": np.array([5, 2**64 - 1], dtype="uint64")},
    'record "b" is at 8000 Hz, but that of "a" is at 16000 Hz': {
        "a": CLIP,
        "a@sample_rate": 16000,
        "b": CLIP,
        "b@sample_rate": 8000,
    },
    "/b: HDF5 cannot open it, or what it links to": {"a": CLIP, "b": h5py.SoftLink("/gone")},
    "/c: HDF5 cannot open it": {"a": CLIP, "c": h5py.ExternalLink("gone.h5", "/a")},
    "/self: HDF5 cannot open it": {"a": CLIP, "self": h5py.SoftLink("/self")},
    "nested more than 32 deep": {"g/" * 40 + "a": CLIP},
    "a path is longer than 1023 bytes": {"a" * 2000: CLIP},
    "over 1024 different fields": {"a": CLIP} | {f"a@n{i}": i for i in range(1100)},
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(tmp_path, cause):
    assert cause in refusal(write(tmp_path, REFUSALS[cause]))


def test_an_irregular_field_can_be_left_out(tmp_path):
    path = write(tmp_path, {"a": CLIP, "a@note": "odd", "b": CLIP})
    assert 'field "note"' in refusal(path)
    assert_holds(path, {"a": {"audio": CLIP}, "b": {"audio": CLIP}}, "--fields=audio")
    assert 'field "note" is left out' in messages(path, "--fields=audio")


def test_rare_fields_and_reserved_names_are_left_out(tmp_path):
    contents = {"a": CLIP, "b": CLIP, "c": CLIP, "a@note": "odd"}
    path = write(tmp_path, contents | {f"{key}@record_index": 1 for key in "abc"})
    assert_holds(path, {key: {"audio": CLIP} for key in "abc"})
    said = messages(path)
    assert '"note" is left out: only 1 of 3 records have it' in said
    assert '"record_index" is left out: every batch has a tensor of this name' in said


def test_bad_records_can_be_skipped_even_if_they_come_first(tmp_path):
    frames = {key: noise(80, 10 + i) for i, key in enumerate("abcdefg")} | {"a": noise(40, 9)}
    labels = {f"{key}@label": i for i, key in enumerate(frames) if key != "c"} | {"b@label": "x"}
    path = write(tmp_path, frames | labels)
    assert '[40, 9] in record "a"' in refusal(path)
    rest = {key: {"feats": frames[key].T, "label": labels[f"{key}@label"]} for key in "defg"}
    assert_holds(path, rest, "--on-bad-record=skip")
    said = run("convert", path, "--skip-bad", "-o", tmp_path / "out").stderr
    assert [key for key in frames if f'record "{key}" is skipped' in said] == ["a", "b", "c"]
    assert_holds(tmp_path / "out", rest)


def test_skipping_stops_short_of_most_records(tmp_path):
    path = write(tmp_path, {str(n): noise(n, n) for n in range(2, 7)})
    assert "Most records would have to be skipped" in refusal(path, "--on-bad-record=skip")


def test_splits_are_never_read_as_one(tmp_path):
    path = write(tmp_path, {"train/a": CLIP, "test/b": CLIP})
    assert "hdf5_group" in refusal(path, status=2)
    assert 'no group "dev"' in refusal(path, "--hdf5-group=dev", status=2)


def test_a_missing_filter_is_named(tmp_path):
    path = write(tmp_path, {"a": CLIP}, compression="lzf")
    path.write_bytes(path.read_bytes().replace(b"\x00\x7d\x08\x00", b"\x64\x7d\x08\x00"))
    assert '/a: it needs the filter "lzf" (number 32100)' in refusal(path)


def test_a_damaged_lzf_chunk_is_refused(tmp_path):
    path = write(tmp_path, {"a": np.zeros(5000, "f4")}, compression="lzf", chunks=(5000,))
    with h5py.File(path, "r+") as file:
        file["a"].id.write_direct_chunk((0,), b"\x00a\xe0\xff\x09")  # a copy from before the start
    assert "filter" in run("inspect", "dump", path, "--device=cpu", status=1).stderr


def test_a_matlab_file_is_named(tmp_path):
    path = tmp_path / "clips.mat"
    with h5py.File(path, "w", userblock_size=512) as file:
        file["audio"], file["label"] = np.ones((3, 4000)), np.arange(3.0)[:, None]
    path.write_bytes(b"MATLAB 7.3 MAT-file".ljust(512) + path.read_bytes()[512:])
    assert "MATLAB file of version 7.3" in refusal(path)
    assert len(dump(path, "--hdf5-group=/")) == 3


def test_a_newer_format_is_named(tmp_path):
    path = write(tmp_path, {"a": CLIP})
    data = bytearray(path.read_bytes())
    data[8] = 9  # the superblock's version
    path.write_bytes(data)
    assert "newer format version than the installed HDF5" in refusal(path)


def test_other_files_are_told_apart(tmp_path):
    (tmp_path / "empty").touch()
    assert "is not a dataset, and cannot be indexed" in refusal(tmp_path / "empty")
    (tmp_path / "empty.h5").touch()
    assert "neither a dataset's folder nor an HDF5 file" in refusal(tmp_path / "empty.h5")
    run("convert", write(tmp_path, {"a": CLIP}), "-o", tmp_path / "out")
    for name in ("index.h5", "shard-00000.h5"):
        assert "Open the folder" in refusal(tmp_path / "out" / name, status=2)


def test_a_file_that_is_cut_off_is_refused(tmp_path):
    path = write(tmp_path, {"a": CLIP})
    path.write_bytes(path.read_bytes()[:-100])
    assert "truncated" in refusal(path)


def patch(path, layout, old, new):
    data, old = path.read_bytes(), struct.pack(layout, *old)
    assert data.count(old) == 1
    path.write_bytes(data.replace(old, struct.pack(layout, *new)))


def test_sizes_and_positions_in_the_file_are_checked(tmp_path):
    """HDF5 finds some of these itself, depending on its version."""
    path = write(tmp_path, {"a": CLIP, "b": noise(5000)})
    patch(path, "<QQ", (900, 900), (1900, 1900))
    assert "/a: " in refusal(path)

    path = write(tmp_path, {"a": CLIP})
    with h5py.File(path) as file:
        position = file["a"].id.get_offset()
    patch(path, "<QQ", (position, 3600), (position + 8, 3600))
    assert "/a: " in refusal(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ((1, 0, 0), "longer than what is stored"),
        ((0, 8, 0), "does not point into a heap"),
        ((0, 2**62, 0), "lies past the end of the file"),
        ((0, 0, 50), "not in the heap"),
    ],
)
def test_variable_length_rows_are_checked(tmp_path, change, cause):
    path = write(tmp_path, {"audio": ragged([noise(5), CLIP])})
    with h5py.File(path) as file:
        position = file["audio"].id.get_offset()
    row = struct.unpack_from("<IQI", path.read_bytes(), position + 16)
    patch(path, "<IQI", row, [a + b for a, b in zip(row, change, strict=True)])
    message = refusal(path)
    assert "/audio: row 1 is damaged" in message
    assert cause in message


@pytest.mark.parametrize(
    ("name", "shape", "cause"),
    [
        ("a", (2**40,), "at most 4 GiB are decoded"),
        ("a", (2**31, 2**30), "its shape is too large"),
        ("audio", (2**30, 10), "claims 1073741824 records"),
        ("lengths", (2**40,), "claims 1099511627776 records"),
    ],
)
def test_sizes_that_nothing_backs_are_refused(tmp_path, name, shape, cause):
    with editing(tmp_path / "data.h5") as file:
        file.create_dataset(name, shape, "int8", chunks=(8,) * len(shape))
    assert cause in refusal(tmp_path / "data.h5")


def test_links_cannot_multiply_without_end(tmp_path):
    with editing(tmp_path / "data.h5") as file:
        group = file
        for _ in range(30):
            group["b"] = group.create_group("a")
            group = group["a"]
    assert "the same groups too many times" in refusal(tmp_path / "data.h5")


def test_a_damaged_chunk_names_its_record(tmp_path):
    path = write(tmp_path, {"a": CLIP, "b": CLIP}, fletcher32=True)
    assert "none of libcollate's checksums" in run("inspect", "verify", path).stderr
    with h5py.File(path) as file:
        position = file["b"].id.get_chunk_info(0).byte_offset
    data = bytearray(path.read_bytes())
    data[position + 10] ^= 1
    path.write_bytes(data)
    assert 'record "b", field "audio"' in refusal(path)
    result = run("inspect", "verify", path, status=1)
    assert 'record "b"' in result.stdout + result.stderr
    assert 'record "a"' not in result.stdout + result.stderr
