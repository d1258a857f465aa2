"""The same records give the same dataset by write(), by the converter, and read in place."""

import json
import pickle

import h5py
import numpy as np
import pytest
import soundfile

import libcollate

RANDOM = np.random.default_rng(0)
PCM = [RANDOM.integers(-20000, 20000, (2, n)).astype(np.int16) for n in (4000, 3100, 5200)]
EQUAL = [clip[:, :3000] for clip in PCM]

# The fields of each record, and the name, values and rate that the audio must come out with.
CASES = {
    "mono": ([{"audio": c[0], "sample_rate": 8000} for c in PCM], "audio", PCM[0][0], 8000),
    "capital": ([{"Audio": c[0], "Sampling_Rate": 8000} for c in PCM], "Audio", PCM[0][0], 8000),
    "row": ([{"audio": c[:1]} for c in PCM], "audio", PCM[0][0], None),
    "equal rows": ([{"audio": c[:1]} for c in EQUAL], "audio", EQUAL[0][0], None),
    "channels first": ([{"audio": c} for c in PCM], "audio", PCM[0].T, None),
    "equal channels first": ([{"audio": c} for c in EQUAL], "audio", EQUAL[0].T, None),
    "channels last": ([{"audio": c.T.copy()} for c in PCM], "audio", PCM[0].T, None),
    "nearest rate": (
        [
            {"aside": {"sample_rate": 100}, "audio": {"array": c[0], "sampling_rate": 8000}}
            for c in PCM
        ],
        "audio.array",
        PCM[0][0],
        8000,
    ),
}


def contents(path, **options):
    dataset = libcollate.Dataset(path, framework="numpy", **options)
    kinds = {name: (f.is_audio, f.sample_rate or None) for name, f in dataset.fields.items()}
    return kinds, [dict(record) for record in dataset]


def save_group(group, record):
    for name, value in record.items():
        if isinstance(value, dict):
            save_group(group.create_group(name), value)
        else:
            group[name] = value


def every_way(records, folder):
    """Records are named by their positions."""
    libcollate.write(records, folder / "written")
    (folder / "in.pkl").write_bytes(pickle.dumps(records))
    with h5py.File(folder / "in.h5", "w") as file:
        save_group(file, dict(zip("012", records, strict=True)))
    libcollate.convert(folder / "in.pkl", folder / "from-pickle", channel="keep")
    libcollate.convert(folder / "in.h5", folder / "from-hdf5", channel="keep")
    return {way: contents(folder / way) for way in ("written", "from-pickle", "from-hdf5", "in.h5")}


@pytest.mark.parametrize("case", CASES)
def test_arrays_of_audio(case, tmp_path):
    records, name, samples, rate = CASES[case]
    results = every_way(records, tmp_path)
    kinds, read = results["written"]
    assert kinds[name] == (True, rate)
    np.testing.assert_array_equal(read[0][name], samples / np.float32(32768), strict=True)
    for way, result in results.items():
        np.testing.assert_equal(result, results["written"], way)


def test_a_row_under_another_name_of_a_clip(tmp_path):
    records = [{"waveform": clip[:1] / np.float32(32768)} for clip in EQUAL]
    for way, (_, read) in every_way(records, tmp_path).items():
        np.testing.assert_equal(read[1]["waveform"], records[1]["waveform"][0], way)
        assert read[1]["waveform"].shape == (3000,), way


@pytest.mark.parametrize("lengths", [(50, 1, 3), (3, 50, 1)])
def test_features_stay_as_they_are(lengths, tmp_path):
    records = [{"audio": np.ones((n, 40), np.float32), "signal": np.ones((n, 12))} for n in lengths]
    for way, (kinds, read) in every_way(records, tmp_path).items():
        assert [record["audio"].shape for record in read] == [(n, 40) for n in lengths], way
        assert [record["signal"].shape for record in read] == [(n, 12) for n in lengths], way
        assert kinds["audio"] == (False, None), way


def test_write_turns_neither_ids_nor_a_datasets_arrays(tmp_path):
    libcollate.write([{"audio": np.ones((8, 3000), np.int64)}], tmp_path / "ids")
    assert contents(tmp_path / "ids")[1][0]["audio"].shape == (8, 3000)
    records = [{"array": np.ones((n, 3000), np.int16)} for n in (9, 4)]
    libcollate.write(records, tmp_path / "wide")
    libcollate.write(libcollate.Dataset(tmp_path / "wide"), tmp_path / "copy")
    np.testing.assert_equal(contents(tmp_path / "copy"), contents(tmp_path / "wide"))


def test_the_case_of_the_audios_name_leaves_the_state_alone(tmp_path):
    """Releases took `Audio` for any other field, and their states must resume."""
    states = []
    for name in ("Audio", "Other"):
        with h5py.File(tmp_path / "in.h5", "w") as file:
            for i in range(4):
                file[f"{i}/{name}"] = np.full(20 + i, 0.5, np.float32)
        with libcollate.Loader(tmp_path / "in.h5", shuffle=False, framework="numpy") as loader:
            assert next(iter(loader))[name].tolist() == [[0.5] * 20]
            states.append(json.dumps(loader.state_dict()).replace(name, "NAME"))
    assert states[0] == states[1]


def by_write_and_converter(records, folder, **options):
    (folder / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    libcollate.convert(folder / "in.jsonl", folder / "converted", **options)
    libcollate.write(records, folder / "written", **options)
    return [contents(folder / way, fields=["audio"]) for way in ("written", "converted")]


@pytest.mark.parametrize("rate", [None, 8000])
@pytest.mark.parametrize("kind", ["wav", "flac", "ogg", "mp3"])
def test_files_decode_alike(kind, rate, tmp_path):
    path = tmp_path / f"a.{kind}"
    soundfile.write(path, RANDOM.uniform(-0.3, 0.3, (4000, 2)), 16000)
    written, converted = by_write_and_converter([{"audio": str(path)}], tmp_path, sample_rate=rate)
    np.testing.assert_equal(written, converted)
    assert written[1][0]["audio"].shape == (2000 if rate else 4000,)


@pytest.mark.parametrize("name", ["key", "id", "__key__", "utt_id", "uttid", "utterance_id", "utt"])
def test_keys_go_by_the_same_names(name, tmp_path):
    soundfile.write(tmp_path / "a.wav", PCM[0][0], 8000)
    records = [{"audio": str(tmp_path / "a.wav"), name: key} for key in ("x", "y")]
    for _, read in by_write_and_converter(records, tmp_path):
        assert [record["record_key"] for record in read] == ["x", "y"]


def test_write_lengthens_a_key_that_it_only_guessed(tmp_path):
    libcollate.write([{"utt": text} for text in ("1", "", "yes", "yes")], tmp_path / "out")
    keys = [record["record_key"] for record in contents(tmp_path / "out")[1]]
    assert keys == ["1", "1#1", "yes", "yes#3"]


def test_the_converter_changes_only_the_audios_own_rate(tmp_path):
    records = [{"audio": c[0], "sample_rate": 16000, "noise": {"sample_rate": 16000}} for c in PCM]
    (tmp_path / "in.pkl").write_bytes(pickle.dumps(records))
    libcollate.convert(tmp_path / "in.pkl", tmp_path / "converted", sample_rate=8000)
    first = contents(tmp_path / "converted")[1][0]
    assert len(first["audio"]) == 2000
    assert (first["sample_rate"], first["noise.sample_rate"]) == (8000, 16000)


@pytest.mark.parametrize("kind", ["wav", "flac"])
def test_a_cut_file_is_refused_by_both(kind, tmp_path):
    path = tmp_path / f"a.{kind}"
    soundfile.write(path, RANDOM.uniform(-0.3, 0.3, 40000), 8000)
    path.write_bytes(path.read_bytes()[:30000])
    with pytest.raises(ValueError, match="cut off"):
        libcollate.write([{"audio": path}], tmp_path / "written")
    with pytest.raises(libcollate.DataError, match="cut off"):
        libcollate.convert(path, tmp_path / "converted")
