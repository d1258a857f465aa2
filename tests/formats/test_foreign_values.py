"""Types, storage and sample rates in other people's HDF5, and the recorded files."""

import json

import h5py
import numpy as np
import pytest
from foreign_files import (
    assert_holds,
    editing,
    fields_of,
    messages,
    noise,
    ragged,
    refusal,
    strings,
    write,
)
from support import crc32_f32, dump, records, run

NUMBERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


def field_info(path, name, *flags):
    fields = json.loads(run("inspect", "info", path, "--json", *flags).stdout)["fields"]
    return fields[name]


@pytest.mark.parametrize("storage", [{}, {"chunks": True}], ids=["contiguous", "chunked"])
@pytest.mark.parametrize("order", "<>")
def test_numbers_keep_their_type(tmp_path, order, storage):
    fields = {"large_bool": noise(3000) > 10, "short_bool": noise(4) > 10, "bool": np.True_}
    for code in NUMBERS:
        fields[f"large_{code}"] = noise(3000, dtype=order + code)
        fields[f"short_{code}"] = noise(4, dtype=order + code)
        fields[code] = noise(dtype=order + code)
    contents = {f"{key}/{name}": value for key in "ab" for name, value in fields.items()}
    for key in "ab":
        contents |= {f"{key}@attribute_{name}": value for name, value in fields.items()}
    fields |= {f"attribute_{name}": value for name, value in fields.items()}
    assert_holds(write(tmp_path, contents, **storage), {"a": fields, "b": fields})


def test_unusual_numbers_are_converted(tmp_path):
    packed = h5py.h5t.STD_I32LE.copy()
    packed.set_size(3)
    values = np.arange(-900, 900, dtype="int32") * 1000
    path = write(tmp_path, {"a/feats": noise(700, dtype="longdouble")})
    with editing(path) as file:
        space = h5py.h5s.create_simple(values.shape)
        stored = h5py.h5d.create(file["a"].id, b"packed", packed, space)
        stored.write(h5py.h5s.ALL, h5py.h5s.ALL, values)
    assert_holds(path, {"a": {"feats": noise(700, dtype="float64"), "packed": values}})


def test_types_that_differ_are_promoted(tmp_path):
    contents = {
        "a/audio": noise(900, dtype="int16"),
        "a/feats": noise(900, dtype="float16"),
        "a/label": np.uint8(200),
        "a/tokens": np.array([]),
        "b/audio": noise(800),
        "b/feats": noise(800, dtype="int32"),
        "b/label": np.int8(-1),
        "b/tokens": np.array([5], dtype="int32"),
    }
    first = {"audio": noise(900, dtype="int16") / np.float32(32768), "label": np.int16(200)}
    first |= {"feats": noise(900, dtype="float64"), "tokens": np.array([], dtype="int32")}
    second = {"audio": noise(800), "label": np.int16(-1), "tokens": contents["b/tokens"]}
    second |= {"feats": contents["b/feats"].astype("float64")}
    assert_holds(write(tmp_path, contents), {"a": first, "b": second})


def test_an_enum_gives_ids_and_their_names(tmp_path):
    kind = h5py.enum_dtype({"yes": 1, "no": 0, "maybe": 2}, basetype=">i2")
    path = write(tmp_path, {"audio": ragged([[1], [2]]), "label": np.array([2, 0], dtype=kind)})
    assert [record["label"] for record in records(path)] == [2, 0]
    assert field_info(path, "label")["classes"] == ["no", "yes", "maybe"]


def test_strings_of_every_kind_are_text(tmp_path):
    contents = {
        "a": noise(5),
        "a@boxed": strings("one"),
        "a@empty": "",
        "a@fixed": np.array("café".encode(), dtype="S9"),
        "a@full": np.bytes_("full"),
        "a@null": h5py.Empty("S4"),
    }
    path = write(tmp_path, contents)
    spaced = h5py.h5t.FORTRAN_S1.copy()
    spaced.set_size(6)
    with editing(path) as file:
        scalar = h5py.h5s.create(h5py.h5s.SCALAR)
        h5py.h5a.create(file["a"].id, b"spaced", spaced, scalar).write(np.array(b"a b"))
    texts = {"boxed": "one", "empty": "", "fixed": "café", "full": "full", "null": ""}
    assert_holds(path, {"a": {"audio": noise(5), "spaced": "a b"} | texts})


def test_compact_external_and_virtual_storage_are_read(tmp_path):
    part = write(tmp_path, {"values": noise(800)}, name="part.h5")
    path = tmp_path / "data.h5"
    with editing(path) as file:
        compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        compact.set_layout(h5py.h5d.COMPACT)
        file.create_dataset("0", data=noise(600), dcpl=compact)
        file.create_dataset("1", data=noise(700), external=[(tmp_path / "raw", 0, 2800)])
        virtual = h5py.VirtualLayout((800,), "float32")
        virtual[:] = h5py.VirtualSource(part, "values", (800,))
        file.create_virtual_dataset("2", virtual)
    assert_holds(path, [{"audio": noise(n)} for n in (600, 700, 800)])
    assert "never written" not in messages(path)


def write_virtual(path, source, dtype):
    layout = h5py.VirtualLayout((2,) if dtype.kind == "O" else (2, 800), dtype)
    layout[:] = h5py.VirtualSource(source, "audio", layout.shape)
    with editing(path) as file:
        file.create_virtual_dataset("audio", layout)


@pytest.mark.parametrize("source", ["part.h5", "/moved/away/part.h5"])
def test_a_virtual_dataset_needs_its_source(tmp_path, source):
    part = write(tmp_path, {"audio": noise(2, 800)}, name="part.h5")
    write_virtual(tmp_path / "data.h5", source, np.dtype("float32"))
    assert_holds(tmp_path / "data.h5", [{"audio": row} for row in noise(2, 800)])
    part.unlink()
    assert f"its source {source} cannot be found" in refusal(tmp_path / "data.h5")


def test_a_virtual_variable_length_column_is_refused(tmp_path):
    write(tmp_path, {"audio": ragged([noise(5), noise(9)])}, name="part.h5")
    write_virtual(tmp_path / "data.h5", "part.h5", h5py.vlen_dtype("float32"))
    assert "as a virtual dataset" in refusal(tmp_path / "data.h5")


@pytest.mark.parametrize("user_block", [0, 512])
def test_unwritten_datasets_give_their_fill_value_and_a_warning(tmp_path, user_block):
    contents = {"0": noise(600), "1": h5py.Empty("float64"), "2": np.zeros(0)}
    path = write(tmp_path, contents, options={"userblock_size": user_block})
    with editing(path) as file:
        file.create_dataset("3", (700,), "float32", fillvalue=2)
        file.create_dataset("4", (700,), "float32", chunks=True, fill_time="never")
    rows = [noise(600), noise(0), noise(0), np.full(700, 2, "float32"), np.zeros(700, "float32")]
    assert_holds(path, [{"audio": row} for row in rows])
    assert "/3 was never written" in messages(path)


def test_fields_of_other_types_are_left_out_by_name(tmp_path):
    others = {"a/stft": noise(9) * 1j, "a/words": strings("x", "y"), "a/cube": noise(*[1] * 8)}
    path = write(tmp_path, {"a/audio": noise(9)} | others)
    assert_holds(path, {"a": {"audio": noise(9)}})
    said = messages(path)
    assert '"stft" is left out: /a/stft holds compound or complex values' in said
    assert '"words" is left out: /a/words holds a list of strings' in said
    assert '"cube" is left out: /a/cube holds an array with too many dimensions' in said


@pytest.mark.parametrize(
    "contents",
    [
        {"a": noise(9), "@sample_rate": 22050},
        {"a": noise(9), "sample_rate": 22050.0},
        {"a": noise(9), "a@sampling_rate": [22050], "@sample_rate": 8000},
        {"train/a": noise(9), "@sample_rate": "22050"},
        {"a/audio": noise(9), "a/audio@sample_rate": 22050, "a/mel@sample_rate": 100},
        {"audio": ragged([[1], [2]]), "audio@sample_rate": 22050},
        {"audio": ragged([[1], [2]]), "sampling_rate": np.array([22050, 22050])},
    ],
    ids=["file", "dataset", "nearest", "text", "field", "column", "row"],
)
def test_the_sample_rate_is_found(tmp_path, contents):
    assert field_info(write(tmp_path, contents), "audio")["sample_rate"] == 22050


def test_options_name_the_audio_and_its_rate(tmp_path):
    path = write(tmp_path, {"values": noise(9, dtype="int16"), "offsets": np.array([0, 9])})
    assert_holds(path, [{"values": noise(9, dtype="int16")}])
    scaled = noise(9, dtype="int16") / np.float32(32768)
    assert_holds(path, [{"values": scaled}], "--audio-field=values", "--sample-rate=8000")


def assert_as_recorded(path, expected):
    batches = records(path)
    assert len(batches) == len(expected)
    for position, (batch, wanted) in enumerate(zip(batches, expected, strict=True)):
        wanted = dict(wanted)
        assert batch["record_key"] == wanted.pop("key", str(position))
        found = {
            "array" if name in ("audio", "values") else name: value
            for name, value in fields_of(batch).items()
        }
        assert found.keys() == wanted.keys()
        for name, value in wanted.items():
            if not isinstance(value, dict):
                assert found[name] == value
                continue
            is_scaled = name == "array" and value["dtype"] == "int16"
            assert list(found[name].shape) == ([] if name == "weight" else value["shape"])
            assert found[name].dtype == ("float32" if is_scaled else value["dtype"])
            assert crc32_f32(found[name] * (32768 if is_scaled else 1)) == value["crc32_f32"]


@pytest.mark.parametrize("others", [{}, {"shuffle": True, "fletcher32": True}, {"scaleoffset": 0}])
def test_lzf_gives_what_h5py_wrote(tmp_path, others):
    clips = {
        "noise": noise(5000, dtype="i2"),
        "silence": np.zeros(9000, "i2"),
        "repeats": np.tile(noise(3000, dtype="i2"), 7),
        "steps": np.arange(8000, dtype="i2") // 3,
    }
    path = write(tmp_path, clips, compression="lzf", **others)
    found = records(path, "--dtype=audio:int16")
    assert len(found) == len(clips)
    for record in found:
        np.testing.assert_array_equal(record["audio"], clips[record["record_key"]])


def test_recorded_files_give_their_values(fixtures):
    expected = json.loads((fixtures / "hdf5" / "expected.json").read_text())
    readable = expected.keys() - {"libver_latest_hdf5_2.h5"}
    assert len(readable) >= 9
    for name in readable:
        assert_as_recorded(fixtures / "hdf5" / name, expected[name]["records"])
    cat = json.loads((fixtures / "cat" / "expected.json").read_text())
    assert_as_recorded(fixtures / "cat" / "tr.hdf5", cat["tr.hdf5"]["records"])


def test_recorded_files_that_hdf5_cannot_read_are_refused(fixtures, monkeypatch):
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")  # HDF5 leaks on a format that it lacks
    assert "newer format version" in refusal(fixtures / "hdf5" / "libver_latest_hdf5_2.h5")


def test_cats_file_gives_cats_batches_in_place(fixtures):
    runs = json.loads((fixtures / "cat" / "expected_batches.json").read_text())["runs"]
    runs = [each for each in runs if each["file"] == "tr.hdf5"]
    assert runs
    flags = ["--sort=descending", "--layout=label:packed"]
    flags += ["--dtype=label:int32", "--dtype=weight:float32"]
    for each in runs:
        place = [f"--{name}={each[name]}" for name in ("world_size", "rank", "epoch", "batch_size")]
        place = [flag.replace("_", "-") for flag in place]
        batches = dump(fixtures / "cat" / "tr.hdf5", *flags, *place)
        for batch, wanted in zip(batches, each["batches"], strict=True):
            assert batch["record_key"] == wanted["keys"]
            assert crc32_f32(batch["feats"]) == wanted["feats"]["crc32_f32"]
            assert batch["label"].tolist() == wanted["labels"]
            assert batch["weight"].tolist() == wanted["weights"]
