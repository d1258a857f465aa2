"""Each layout of other people's HDF5 gives the records that h5py reads from it."""

import h5py
import numpy as np
import pytest
from foreign_files import assert_holds, editing, messages, noise, ragged, strings, write
from support import dump, records, run

# One clip spans several of the reader's pieces, and one is empty.
CLIPS = [noise(n) for n in (700, 70_001, 0, 1500)]
LENGTHS = np.array([len(clip) for clip in CLIPS])
OFFSETS = np.concatenate([[0], np.cumsum(LENGTHS)])
LABELS = np.array([3, 1, 4, 1])
FRAMES = [noise(n, 40) for n in (30, 52, 17, 41)]
FRAME_COUNTS = np.array([len(frames) for frames in FRAMES])


def padded(rows):
    array = np.full((len(rows), max(map(len, rows)), *rows[0].shape[1:]), -1, rows[0].dtype)
    for into, row in zip(array, rows, strict=True):
        into[: len(row)] = row
    return array


def labelled(name, rows):
    return [{name: row, "label": label} for row, label in zip(rows, LABELS, strict=True)]


def by_record(contents):
    return {
        f"{i}{path}": value
        for i, record in enumerate(labelled("audio", CLIPS))
        for path, value in contents(record).items()
    }


LAYOUTS = {
    "datasets": by_record(lambda record: {"": record["audio"], "@label": record["label"]}),
    "groups": by_record(lambda record: {"/audio": record["audio"], "/label": record["label"]}),
    "variable-length": {"audio": ragged(CLIPS), "label": LABELS},
    "padded": {"audio": padded(CLIPS), "lengths": LENGTHS, "label": LABELS},
    "flat": {"audio": np.concatenate(CLIPS), "offsets": OFFSETS, "label": LABELS},
}
STORAGE = {
    "contiguous": {},
    "user block": {"options": {"userblock_size": 2048}},
    "1.10 format": {"options": {"libver": ("v110", "v110")}},
    "gzip": {"compression": "gzip", "shuffle": True},
}


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_records(tmp_path, layout, storage):
    path = write(tmp_path, LAYOUTS[layout], **STORAGE[storage])
    assert_holds(path, labelled("audio", CLIPS))
    # The rows of a variable-length column are never inside its chunks.
    is_slow = storage == "gzip" and layout != "variable-length"
    notes = messages(path).splitlines()
    assert ["collate-convert is faster" in note for note in notes] == [True] * is_slow


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_can_be_mapped_and_converted(tmp_path, layout):
    path = write(tmp_path, LAYOUTS[layout], **STORAGE["user block"])
    assert_holds(path, labelled("audio", CLIPS), "--io=mmap")
    run("convert", path, "-o", tmp_path / "out")
    assert_holds(tmp_path / "out", labelled("audio", CLIPS))


@pytest.mark.parametrize("storage", ["contiguous", "gzip"])
def test_many_workers_give_each_record_its_own_values(tmp_path, storage):
    rows = {f"utt{i:03}": noise(20 + i, 16) for i in range(120)}
    path = write(tmp_path, rows, **STORAGE[storage])
    seen = []
    for batch in dump(path, "--workers=8", "--batch-size=7"):
        for key, feats, length in zip(
            batch["record_key"], batch["feats"], batch["feats_lengths"], strict=True
        ):
            np.testing.assert_array_equal(feats[:length], rows[key])
            assert not feats[length:].any()
            seen.append(key)
    assert sorted(seen) == list(rows)


@pytest.mark.parametrize("libver", ["earliest", ("v110", "v110")])
@pytest.mark.parametrize("track_order", [False, True])
def test_records_come_in_the_order_of_h5py(tmp_path, track_order, libver):
    keys = ["b", "10", "é", "B", "9", "a b", *(f"u{i * 7 % 30}" for i in range(30))]
    options = {"track_order": track_order, "libver": libver}
    path = write(tmp_path, {key: noise(5) for key in keys}, options=options)
    with h5py.File(path) as file:
        assert [record["record_key"] for record in records(path)] == list(file)


def test_cat_files_have_feats_a_sequence_and_a_number(tmp_path):
    contents = {}
    for key, frames in zip("ab", FRAMES, strict=False):
        contents |= {key: frames, f"{key}@label": [7], f"{key}@weight": [-1.5]}
    rest = {"label": np.array([7]), "weight": np.float64(-1.5)}
    expected = {"a": {"feats": FRAMES[0]} | rest, "b": {"feats": FRAMES[1]} | rest}
    assert_holds(write(tmp_path, contents), expected)


def test_groups_inside_a_record_give_dotted_names(tmp_path):
    def record(i):
        return {
            "audio/array": CLIPS[i],
            "audio/array@gain": 0.5,
            "audio/features/rms": float(i),
            "label": i,
            "text": f"très {i}",
        }

    contents = {f"u{i}/{path}": value for i in range(2) for path, value in record(i).items()}
    dots = str.maketrans("/@", "..")
    expected = {
        f"u{i}": {path.translate(dots): value for path, value in record(i).items()}
        for i in range(2)
    }
    assert_holds(write(tmp_path, contents), expected)


@pytest.mark.parametrize(
    ("suffix", "field"), [("", "audio"), ("/audio", "audio"), ("/pitch", "pitch")]
)
def test_records_may_lie_in_groups_of_groups(tmp_path, suffix, field):
    keys = ["ann/1/0", "ann/1/1", "ann/2/0", "bob/1/0"]
    contents = {f"corpus/{key}{suffix}": noise(9 + i) for i, key in enumerate(keys)}
    path = write(tmp_path, contents)
    assert_holds(path, {key: {field: noise(9 + i)} for i, key in enumerate(keys)})
    assert 'at the depth of "ann/1/0"' in messages(path)


def test_a_single_group_is_a_record(tmp_path):
    path = write(tmp_path, {"only/feats": FRAMES[0], "only/label": np.array([1, 2])})
    assert_holds(path, {"only": {"feats": FRAMES[0], "label": np.array([1, 2])}})


def test_a_file_of_fields_is_a_record(tmp_path):
    paths = [
        write(tmp_path, {"audio": CLIPS[i], "label": LABELS[i]}, name=f"utt.{i}.h5")
        for i in range(2)
    ]
    run("convert", *paths, "-o", tmp_path / "out")
    expected = dict(zip(["utt.0", "utt.1"], labelled("audio", CLIPS), strict=False))
    assert_holds(tmp_path / "out", expected)


@pytest.mark.parametrize(
    ("name", "rows"), [("audio", CLIPS), ("feats", FRAMES), ("feats", [f.T for f in FRAMES])]
)
@pytest.mark.parametrize("stray", [{"labels": LABELS}, {"mean": noise(40)}])
def test_arrays_beside_the_records_are_not_records(tmp_path, name, rows, stray):
    path = write(tmp_path, {str(i): row for i, row in enumerate(rows)} | stray)
    assert_holds(path, [{name: row} for row in (CLIPS if name == "audio" else FRAMES)])
    assert f"left out: /{next(iter(stray))}" in messages(path)


def test_a_group_per_field_is_joined_by_key(tmp_path):
    contents = {"feats/a": FRAMES[0], "feats/b": FRAMES[1], "speaker/b": "y", "speaker/a": "x"}
    expected = {
        "a": {"feats": FRAMES[0], "speaker": "x"},
        "b": {"feats": FRAMES[1], "speaker": "y"},
    }
    assert_holds(write(tmp_path, contents, options={"track_order": True}), expected)


def test_one_split_of_a_file_can_be_chosen(tmp_path):
    contents = {"train/a": CLIPS[0], "test/audio": ragged(CLIPS), "test/label": LABELS}
    path = write(tmp_path, contents)
    assert_holds(path, {"a": {"audio": CLIPS[0]}}, "--hdf5-group=train")
    assert_holds(path, labelled("audio", CLIPS), "--hdf5-group=/test/")
    run("convert", path, "--hdf5-group=test", "-o", tmp_path / "out")
    assert_holds(tmp_path / "out", labelled("audio", CLIPS))


@pytest.mark.parametrize(
    "bounds",
    [
        {"offsets": FRAME_COUNTS.cumsum()},
        {"offsets": FRAME_COUNTS.cumsum() - FRAME_COUNTS},
        {"offsets": FRAME_COUNTS.cumsum() - FRAME_COUNTS, "lengths": FRAME_COUNTS},
        {"lengths": FRAME_COUNTS.astype("float32")},
        {"feat_lens": FRAME_COUNTS.astype(">u2")[:, None]},
    ],
    ids=["ends", "starts", "starts and lengths", "float lengths", "named lengths"],
)
def test_flat_values_take_any_form_of_bounds(tmp_path, bounds):
    path = write(tmp_path, {"feats": np.concatenate(FRAMES), "label": LABELS} | bounds)
    assert_holds(path, labelled("feats", FRAMES))


def test_each_column_may_have_bounds_of_its_own(tmp_path):
    tokens = [noise(n, dtype="int32") for n in (3, 0, 5, 2)]
    phones = [noise(n, dtype="uint8") for n in FRAME_COUNTS]
    contents = {
        "audio/values": np.concatenate(CLIPS),
        "audio/offsets": OFFSETS,
        "feats": padded(FRAMES),
        "phones": padded([row.astype("int8") for row in phones]).astype("uint8"),
        "input_lengths": FRAME_COUNTS,
        "labels": padded(tokens),
        "label_lengths": np.array([len(row) for row in tokens]),
        "embedding": noise(4, 6),
        "utt_id": strings("w", "x", "y", "z"),
        "text": np.array([b"one", b"", b"three", b"four"]),
    }
    expected = {
        key: {
            "audio": CLIPS[i],
            "feats": FRAMES[i],
            "phones": phones[i],
            "labels": tokens[i],
            "embedding": noise(4, 6)[i],
            "text": contents["text"][i].decode(),
        }
        for i, key in enumerate("wxyz")
    }
    assert_holds(write(tmp_path, contents), expected)


def test_rows_of_one_size_need_no_lengths(tmp_path):
    path = write(tmp_path, {"X": noise(4, 900), "label": LABELS})
    assert_holds(path, labelled("X", noise(4, 900)))


def test_records_of_one_size_are_not_taken_for_columns(tmp_path):
    path = write(tmp_path, {"a": FRAMES[0], "b": FRAMES[0] + 1})
    assert_holds(path, {"a": {"feats": FRAMES[0]}, "b": {"feats": FRAMES[0] + 1}})


def test_variable_length_rows_are_found_after_rewriting(tmp_path):
    """Rows share heap collections, and rewriting one moves its neighbours."""
    rng = np.random.default_rng(0)
    path = tmp_path / "data.h5"
    with editing(path) as file:
        column = file.create_dataset("tokens", (300,), h5py.vlen_dtype("int16"), chunks=(16,))
        for i in rng.integers(0, 250, 600):
            column[i] = noise(int(rng.integers(1, 3000) ** rng.random()), dtype="int16")
        expected = [{"tokens": row.astype("int16")} for row in column]
    assert_holds(path, expected)


@pytest.mark.parametrize("storage", ["contiguous", "gzip"])
@pytest.mark.parametrize(
    ("contents", "name", "rows"),
    [
        ({str(i): clip[None] for i, clip in enumerate(CLIPS)}, "audio", CLIPS),
        ({"0": CLIPS[0][None], "1": CLIPS[3]}, "audio", [CLIPS[0], CLIPS[3]]),
        ({"0": noise(1, 16000)}, "audio", noise(1, 16000)),
        ({"audio": padded(CLIPS)[:, None], "lengths": LENGTHS}, "audio", CLIPS),
        ({"0/audio": noise(2, 700), "1/audio": noise(2, 700)}, "audio", [noise(2, 700).T] * 2),
        ({str(i): frames.T for i, frames in enumerate(FRAMES)}, "feats", FRAMES),
        ({"mel": padded(FRAMES).transpose(0, 2, 1), "lengths": FRAME_COUNTS}, "mel", FRAMES),
        (
            {"0": noise(2, 300, 3), "1": noise(2, 200, 3)},
            "feats",
            [noise(2, n, 3).transpose(1, 0, 2) for n in (300, 200)],
        ),
    ],
    ids=["[1, N]", "mixed", "one size", "[B, 1, N]", "stereo", "[D, T]", "[B, D, T]", "[C, T, D]"],
)
def test_time_comes_first(tmp_path, contents, name, rows, storage):
    path = write(tmp_path, contents, **STORAGE[storage])
    assert_holds(path, [{name: row} for row in rows])
    assert ("time axis" in messages(path)) == (rows[0].ndim > 1)


@pytest.mark.parametrize("widths", [(30, 30), (30, 52)], ids=["ambiguous", "clear"])
def test_the_converter_takes_the_time_axis_as_it_is_stored(tmp_path, widths):
    path = write(tmp_path, {str(i): noise(n, 40).T for i, n in enumerate(widths)})
    run("convert", path, "--time-axis=1", "-o", tmp_path / "out")
    assert_holds(tmp_path / "out", [{"feats": noise(n, 40)} for n in widths])


def test_links_are_followed_and_cycles_are_not(tmp_path):
    other = write(tmp_path, {"far/audio": CLIPS[3]}, name="other.h5")
    contents = {
        "a/audio": CLIPS[0],
        "b": h5py.SoftLink("/a"),
        "c": h5py.ExternalLink(other.name, "/far"),
        "d": h5py.SoftLink("/c"),
        "loop": h5py.SoftLink("/"),
    }
    path = write(tmp_path, contents)
    assert_holds(path, {key: {"audio": CLIPS[0 if key < "c" else 3]} for key in "abcd"})
    assert "/loop (a link back to a group above it)" in messages(path)


def test_what_is_in_no_record_is_named(tmp_path):
    extras = {"mean": noise(80), "classes": strings("no", "yes"), "@author": "someone"}
    path = write(tmp_path, LAYOUTS["flat"] | {"audio": np.concatenate([*CLIPS, noise(9)])} | extras)
    assert_holds(path, labelled("audio", CLIPS))
    said = messages(path)
    for part in ("left out: /classes, /mean", "left out: /author", "9 of the 72210 entries"):
        assert part in said
