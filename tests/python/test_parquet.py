"""Parquet through convert() and the package's command."""

import datetime
import io
import json
import os
import subprocess
import sys

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from numpy.testing import assert_array_equal

import libcollate

COMMAND = "from libcollate._commands import convert; convert()"


def clip(seed, length=None):
    return np.random.default_rng(seed).integers(-9999, 9999, length or 500 + seed, np.int16)


def audio(seed, rate=8000, length=None):
    soundfile.write(stream := io.BytesIO(), clip(seed, length), rate, format="wav")
    return {"bytes": stream.getvalue(), "path": f"clips/u{seed}.wav"}


def table(path, /, row_group_size=2, **columns):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=row_group_size)
    return path


def hugging_face(path, features, **columns):
    dataset = datasets.Dataset.from_dict(columns)
    for name, feature in features.items():
        dataset = dataset.cast_column(name, feature)
    dataset.to_parquet(path, batch_size=2)
    return path


@pytest.fixture
def convert(tmp_path):
    def run(inputs, **options):
        libcollate.convert(inputs, tmp_path / ".out", overwrite=True, **options)
        return libcollate.Dataset(tmp_path / ".out", framework="numpy")

    return run


def column(dataset, name):
    return [np.asarray(each[name]).tolist() for each in dataset]


def command(*arguments, before=""):
    return subprocess.run(
        [sys.executable, "-c", before + COMMAND, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )


def test_hugging_faces_features_are_kept(convert, tmp_path):
    names = datasets.ClassLabel(names=["owl", "dog", "cat"])
    path = hugging_face(
        tmp_path / "t.parquet",
        {"audio": datasets.Audio(), "label": names, "tags": datasets.Sequence(names)},
        audio=[audio(i) for i in range(5)],
        label=[2, 0, 1, 1, 0],
        tags=[[0, 2], [], [1], [1], [2]],
        text=list("abcdé"),
    )
    for options in {}, {"multi_label": "tags"}:
        dataset = convert(path, **options)
        assert list(dataset.keys) == [f"u{i}" for i in range(5)]
        assert_array_equal(dataset[4]["audio"], clip(4) / 32768)
        assert dataset.fields["audio"].sample_rate == 8000
        assert column(dataset, "label") == [2, 0, 1, 1, 0]
        assert column(dataset, "tags") == [[0, 2], [], [1], [1], [2]]
        assert column(dataset, "text") == list("abcdé")
        for name in "label", "tags":
            assert list(dataset.fields[name].classes) == names.names


def test_the_schemas_rate_and_unlabelled_rows(convert, tmp_path):
    features = {"audio": datasets.Audio(16000), "label": datasets.ClassLabel(names=["a"])}
    clips = [audio(0), audio(1, 16000)]
    path = hugging_face(tmp_path / "t.parquet", features, audio=clips, label=[-1, -1])
    dataset = convert(path)
    assert [len(each["audio"]) for each in dataset] == [1000, 501]
    assert "label" not in dataset.fields
    assert convert(path, sample_rate=8000).fields["audio"].sample_rate == 8000


def test_columns_of_every_type(convert, tmp_path, caplog):
    feats = [np.float32(np.random.default_rng(i).random((30 + i, 4))) for i in range(3)]
    path = table(
        tmp_path / "t.parquet",
        id=[7, 7, 8],
        wav=[audio(i)["bytes"] for i in range(3)],
        feats=pa.array([each.tolist() for each in feats], pa.list_(pa.list_(pa.float32(), 4))),
        speaker=pa.array(["x", "y", "x"]).dictionary_encode(),
        about=[{"age": 3.5, "at": datetime.date(2020, 1, 2)}, None, {"age": 1.0, "at": None}],
        words=[["a", "b"], [], ["c"]],
        spans=[[{"start": 0}]] * 3,
        cover=[b"\x89PNG"] * 3,
    )
    dataset = convert(path)
    assert len(set(dataset.keys)) == 3 and dataset.keys[2] == "8"
    assert_array_equal(dataset[1]["audio"], clip(1) / 32768)
    assert_array_equal(dataset[2]["feats"], feats[2], strict=True)
    assert column(dataset, "speaker") == ["x", "y", "x"]
    assert column(dataset, "words") == ["a b", "", "c"]
    assert_array_equal(column(dataset, "about.age"), [3.5, np.nan, 1])
    assert '"spans" is of the type list' in caplog.text and '"cover" is bytes' in caplog.text
    assert column(convert(path, multi_label="words"), "words") == [[0, 1], [], [2]]


def test_audio_as_arrays_paths_and_pairs(convert, tmp_path):
    (tmp_path / "clips").mkdir()
    for i in range(2):
        (tmp_path / audio(i)["path"]).write_bytes(audio(i)["bytes"])
    arrays = [{"array": clip(i) / 32768, "sampling_rate": 8000} for i in range(2)]
    for name, columns in {
        "audio.array": {"audio": arrays, "file": ["gone.wav"] * 2},
        "audio": {"audio": [audio(0), audio(1) | {"bytes": None}]},
        "clean": {"noisy": [audio(2), audio(3)], "clean": [audio(0), audio(1)]},
    }.items():
        dataset = convert(table(tmp_path / "t.parquet", **columns))
        assert dataset.fields[name].sample_rate == 8000
        assert_array_equal(dataset[1][name], clip(1) / 32768)
    segment = convert(
        table(tmp_path / "t.parquet", path=["u1.wav"], offset=[0.01], duration=[0.02])
    )
    assert_array_equal(segment[0]["audio"], clip(1)[80:240] / 32768)


def test_a_folder_keeps_its_splits_apart(convert, tmp_path):
    names = ["test-00000-of-00001", "train-00000-of-00002", "train-00001-of-00002"]
    for i, name in enumerate(names):
        table(tmp_path / "data" / f"{name}.parquet", audio=[audio(i)])
    assert column(convert(tmp_path), "split") == ["test", "train", "train"]


def test_bad_rows_are_counted(tmp_path):
    clips = [audio(0), None, {"bytes": b"RIFF", "path": "cut.wav"}, audio(3)]
    path = table(tmp_path / "t.parquet", audio=clips)
    with pytest.raises(libcollate.DataError, match=r't\.parquet: record 1: its "audio" is null'):
        libcollate.convert(path, tmp_path / "out")
    done = libcollate.convert(path, tmp_path / "out", skip_bad=True)
    assert (done.records, done.written, done.skipped) == (4, 2, 2)


def test_damage_is_named(tmp_path):
    path = tmp_path / "t.parquet"
    rows = pa.table({"audio": [audio(i) for i in range(6)]})
    pq.write_table(rows, path, row_group_size=2, write_page_checksum=True)
    data = path.read_bytes()
    at = data.index(clip(2).tobytes()[100:140])
    path.write_bytes(data[:at] + bytes(4) + data[at + 4 :])
    with pytest.raises(libcollate.DataError, match="row group 1 is damaged"):
        libcollate.convert(path, tmp_path / "out")
    assert libcollate.convert(path, tmp_path / "out", skip_bad=True).written == 4
    path.write_bytes(data[:-20])
    with pytest.raises(libcollate.DataError, match=r"t\.parquet: pyarrow cannot read this Parquet"):
        libcollate.convert(path, tmp_path / "cut")


def test_the_fixtures_give_their_samples(convert, fixtures):
    expected = json.loads((fixtures / "parquet" / "expected.json").read_text())
    for name, field in ("audio_arrays", "audio.array"), ("audio_wav_bytes", "audio.samples"):
        dataset = convert(fixtures / "parquet" / f"{name}.parquet")
        wanted = [each[field]["shape"][0] for each in expected[f"{name}.parquet"]["records"]]
        assert [len(each[field.removesuffix(".samples")]) for each in dataset] == wanted


@pytest.mark.slow
def test_the_packages_command(tmp_path):
    path = table(tmp_path / "data" / "t.parquet", audio=[audio(0), None])
    out = tmp_path / "out"
    refused = command(path, "-o", out)
    assert refused.returncode == 1 and "--skip-bad" in refused.stderr
    done = command("--skip-bad", path.parent, "--sample-rate", 16000, f"--output={out}")
    assert "2 input records: 1 written, 0 filtered, 1 skipped" in done.stdout
    assert "collate-convert: skipped: " in done.stderr
    assert len(libcollate.Dataset(out, framework="numpy")[0]["audio"]) == 1000
    assert command(path, "-o", out, "--channel=x").returncode == 2
    without = command(
        path, "-o", tmp_path / "2", before="import sys; sys.modules['pyarrow'] = None; "
    )
    assert without.returncode == 1 and "pip install pyarrow" in without.stderr


@pytest.mark.slow
def test_memory_does_not_grow_with_the_file(tmp_path):
    group = pa.table({"wav": [audio(i, length=250_000)["bytes"] for i in range(8)]})
    with pq.ParquetWriter(tmp_path / "t.parquet", group.schema, compression="none") as writer:
        for _ in range(50):
            writer.write_table(group)
    peak = "pyarrow.default_memory_pool().max_memory()"
    before = f"import atexit, pyarrow; atexit.register(lambda: print({peak})); "
    done = command(tmp_path / "t.parquet", "-o", tmp_path / "out", before=before)
    assert "400 written" in done.stdout
    assert int(done.stdout.split()[-1]) < (tmp_path / "t.parquet").stat().st_size / 3
