"""write(): the kinds of records and tables that it takes."""

import json

import datasets
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import soundfile
import soxr
import torch
from support import crc32_f32

import libcollate

PCM = np.arange(-4000, 4000, 3, dtype="int16")


@pytest.fixture
def written(tmp_path):
    def write(records, **options):
        libcollate.write(records, tmp_path / "out", **options)
        return libcollate.Dataset(tmp_path / "out", framework="numpy")

    return write


@pytest.fixture
def wav(tmp_path):
    def make(name="clip.wav", samples=PCM, rate=8000):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        soundfile.write(path, samples, rate)
        return path

    return make


def keys(dataset):
    return [record["record_key"] for record in dataset]


def test_a_generator_of_mixed_values_is_taken(written):
    dataset = written(
        {"t": torch.ones(i, 2).bfloat16(), "l": [i, i], "n": np.int8(i), "s": "é", "none": None}
        for i in (1, 2)
    )
    assert {name: field.dtype for name, field in dataset.fields.items()} == {
        "t": "bfloat16",
        "l": "int64",
        "n": "int8",
        "s": "text",
    }
    assert (dataset[1]["t"].shape, dataset[1]["l"].tolist()) == ((2, 2), [2, 2])


def test_audio_comes_as_a_path_or_as_encoded_bytes(written, wav):
    path, flac = wav(), wav("other.flac")
    forms = [
        path,
        str(path),
        path.read_bytes(),
        {"bytes": flac.read_bytes(), "path": "named.flac"},
        {"bytes": None, "path": str(flac)},
        str(path),
    ]
    dataset = written({"audio": form} for form in forms)
    assert dataset.fields["audio"] == libcollate.Field("int16", PCM.shape, True, 8000, ())
    assert keys(dataset) == ["clip", str(path), "2", "named", "other", f"{path}#5"]
    for record in dataset:
        np.testing.assert_array_equal(record["audio"], PCM / 32768)


def test_only_the_audio_fields_text_is_a_path(written, wav):
    [record] = written([{"file": str(wav()), "note": "clip.wav"}], audio_field="file")
    assert (record["file"].shape, record["note"]) == (PCM.shape, "clip.wav")


def test_channels_are_averaged_with_one_warning(written, wav, caplog):
    path = wav(samples=np.stack([PCM, 3 * PCM], axis=1))
    np.testing.assert_array_equal(written([{"audio": path}] * 2)[1]["audio"], PCM / 16384)
    assert ["2 channels" in message for message in caplog.messages] == [True]


def test_mixed_rates_need_sample_rate(written, wav):
    records = [{"audio": wav("slow.wav")}, {"audio": wav("fast.wav", rate=16000)}]
    with pytest.raises(ValueError, match=r'"fast".*16000.*"slow".*8000'):
        written(records)
    slow, fast = written(records, sample_rate=16000)
    wanted = soxr.resample((PCM / 32768).astype("float32"), 8000, 16000)
    np.testing.assert_array_equal(slow["audio"], wanted)
    np.testing.assert_array_equal(fast["audio"], PCM / 32768)


@pytest.mark.parametrize(
    "name", ["streamed.flac", "streamed_ffmpeg.wav", "rf64.wav", "pcm16_be.sph", "pcm24.wav"]
)
def test_files_of_real_encoders_decode_in_full(written, fixtures, name):
    [record] = written([{"audio": fixtures / "audio" / name}])
    wanted = json.loads((fixtures / "audio" / "expected.json").read_text())[name]
    assert crc32_f32(record["audio"]) == wanted["samples"]["crc32_f32"]


@pytest.mark.parametrize(
    ("record", "options", "key"),
    [
        ({"id": torch.tensor(7), "x": 1}, {}, "7"),
        ({"id": "a", "key": "b"}, {}, "b"),
        ({"record_key": "c", "id": "a"}, {}, "c"),
        ({"id": [1, 2]}, {}, "0"),
        ({"id": "a", "meta": {"name": "d"}}, {"key": "meta.name"}, "d"),
    ],
)
def test_the_key_is_the_given_id(written, record, options, key):
    assert keys(written([record], **options)) == [key]


def test_text_becomes_class_ids_on_request(written):
    records = [{"a": word, "b": word} for word in ("yes", "no")]
    dataset = written(records, classes={"a": None, "b": ["yes", "no"]})
    assert (dataset[0]["a"], dataset[0]["b"]) == (1, 0)
    assert dataset.fields["a"].classes == ("no", "yes")


@pytest.mark.parametrize(
    "rows",
    [
        lambda frame: frame,
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.itertuples(index=False),
        lambda frame: frame.iterrows(),
        lambda frame: (row for _, row in frame.iterrows()),
    ],
    ids=["frame", "to_dict", "itertuples", "iterrows", "series"],
)
def test_a_dataframes_rows_are_taken(written, rows):
    matrix = np.empty(2, object)
    matrix[:] = [np.ones(3, "float32"), np.zeros(3, "float32")]
    frame = pd.DataFrame({"feats": [matrix, matrix[:1]], "label": [3, 4], "word": ["a", "b"]})
    first, second = written(rows(frame))
    np.testing.assert_array_equal(first["feats"], np.stack(matrix), strict=True)
    assert (second["label"], second["label"].dtype, second["word"]) == (4, np.int64, "b")


def test_a_hugging_face_dataset_keeps_its_classes_and_its_rate(written, wav):
    table = datasets.Dataset.from_dict({"audio": [{"bytes": None, "path": str(wav())}], "y": [1]})
    table = table.cast_column("audio", datasets.Audio(sampling_rate=16000))
    dataset = written(table.cast_column("y", datasets.ClassLabel(names=["off", "on"])))
    assert (dataset.fields["audio"].sample_rate, len(dataset[0]["audio"])) == (16000, 2 * len(PCM))
    assert (dataset.fields["y"].classes, keys(dataset)) == (("off", "on"), ["clip"])


READERS = {
    "pyarrow": lambda path, _: pq.read_table(path),
    "pandas": lambda path, _: pd.read_parquet(path),
    "datasets": lambda path, cache: datasets.Dataset.from_parquet(str(path), cache_dir=cache),
    "streaming": lambda path, _: datasets.IterableDataset.from_parquet(str(path)),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("name", "field", "expected_field"),
    [
        ("audio_arrays.parquet", "audio.array", "audio.array"),
        ("audio_wav_bytes.parquet", "audio", "audio.samples"),
    ],
)
def test_parquet_files_convert(written, fixtures, tmp_path, reader, name, field, expected_field):
    dataset = written(READERS[reader](fixtures / "parquet" / name, tmp_path / "cache"))
    expected = json.loads((fixtures / "parquet" / "expected.json").read_text())[name]["records"]
    assert (dataset.fields[field].dtype, dataset.fields[field].sample_rate) == ("int16", 8000)
    for record, wanted in zip(dataset, expected, strict=True):
        assert crc32_f32(record[field]) == wanted[expected_field]["crc32_f32"]
        assert record["label"] == wanted["label"]


def test_a_dataset_can_be_rewritten(written, train):
    source = libcollate.Dataset(train)
    [record] = written([source[5]])
    assert record["record_key"] == "5"
    np.testing.assert_array_equal(record["audio.array"], source[5]["audio.array"])


def interrupted():
    yield {"x": np.ones(1000)}
    yield {"x": np.ones(1000)}
    raise KeyboardInterrupt("stop")


@pytest.mark.parametrize(
    ("records", "kind", "message"),
    [
        ([], ValueError, "no records"),
        ({"x": [1]}, TypeError, "iterable of records"),
        ([{"x": 1}, {"x": object()}], TypeError, 'record 1: field "x"'),
        ([{"x": 1}, {"x": None}], ValueError, '"x" is missing'),
        ([{"id": 1}, {"id": 1}], ValueError, "same key"),
        ([{"audio": b"not audio"}], ValueError, 'record 0: field "audio".*not audio'),
        ([{"audio": "absent.wav"}], FileNotFoundError, "absent.wav"),
        (interrupted(), KeyboardInterrupt, "stop"),
    ],
)
def test_a_failure_leaves_the_old_dataset(written, tmp_path, records, kind, message):
    written([{"old": 1}])
    before = sorted((tmp_path / "out").iterdir())
    with pytest.raises(kind, match=message):
        written(records, overwrite=True, shard_bytes=1)
    assert sorted((tmp_path / "out").iterdir()) == before
    assert libcollate.Dataset(tmp_path / "out")[0]["old"] == 1


def test_a_folder_in_use_needs_overwrite(written):
    written([{"x": 1}])
    with pytest.raises(FileExistsError, match="overwrite"):
        written([{"x": 2}])
    assert written([{"x": 2}], overwrite=True)[0]["x"] == 2


@pytest.fixture
def labelled(tmp_path):
    tone = (8000 * np.sin(np.arange(1600) / 9)).astype("int16")
    records = ({"key": f"k{i}", "wave": tone + i, "label": "ba"[i % 2]} for i in range(4))
    options = {"audio_field": "wave", "sample_rate": 16000, "classes": {"label": ["b", "c", "a"]}}
    libcollate.write(records, tmp_path / "in", **options)
    return tmp_path / "in"


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_writing_a_dataset_gives_the_same_files(labelled, tmp_path, framework):
    libcollate.write(libcollate.Dataset(labelled, framework=framework), tmp_path / "out")
    for path in labelled.iterdir():
        assert (tmp_path / "out" / path.name).read_bytes() == path.read_bytes()


def test_a_dataset_can_be_written_in_part_and_at_another_rate(labelled, tmp_path):
    libcollate.write(libcollate.Dataset(labelled, fields=["label"]), tmp_path / "labels")
    assert libcollate.Dataset(tmp_path / "labels").fields["label"].classes == ("b", "c", "a")
    libcollate.write(
        libcollate.Dataset(labelled), tmp_path / "slow", fields=["wave"], sample_rate=8000
    )
    ((name, field),) = libcollate.Dataset(tmp_path / "slow").fields.items()
    assert (name, field.sample_rate, field.shape) == ("wave", 8000, (800,))


def test_a_field_that_states_a_clips_rate_follows_its_resampling(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(4410), 44100)
    name = "sample_rate"
    record = {
        "audio": tmp_path / "a.wav",
        name: 44100,
        "noise": {"wav": tmp_path / "a.wav", "sampling_rate": 44100},
        "original": {name: 44100},
        "eeg": {"data": np.zeros(9), name: 256},
    }
    libcollate.write([record], tmp_path / "out", sample_rate=16000)
    stored = libcollate.Dataset(tmp_path / "out")[0]
    assert len(stored["audio"]) == len(stored["noise.wav"]) == 1600
    assert [stored[each] for each in stored if "rate" in each] == [16000, 16000, 44100, 256]
    record = {"audio": np.zeros(4410), "other": tmp_path / "a.wav", name: 44100}
    with pytest.raises(ValueError, match="its audio is at 44100 Hz"):
        libcollate.write([record], tmp_path / "mixed", sample_rate=16000)


def test_classes_that_differ_only_in_their_spelling_are_not_two_in_silence(tmp_path, caplog):
    for names, warns in [
        (["café", "cafe"], False),
        (["café", "cafe\u0301"], True),
        (["a", "a "], True),
    ]:
        caplog.clear()
        rows = [{"label": name} for name in names]
        libcollate.write(rows, tmp_path, classes={"label": None}, overwrite=True)
        assert ("differ only in spaces or Unicode form" in caplog.text) == warns
