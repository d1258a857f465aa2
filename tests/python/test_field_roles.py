"""audio_fields and field_rate: stored by write(), and given when a dataset is opened."""

import json
import struct

import h5py
import numpy as np
import pytest
import soundfile
from forging import vouch_for
from support import records, run

import libcollate

ROLES = {"audio_fields": ["clean"], "field_rate": {"pitch": 22050 / 256, "label": 0}}


def pcm(seed, length=800):
    return np.random.default_rng(seed).integers(-20000, 20000, length, dtype=np.int16)


def example(i):
    arrays = {"pitch": np.full(9, i, "float32"), "label": [i, 1]}
    return {"audio": pcm(i), "clean": pcm(10 + i), "text": "a"} | arrays


def write(folder, make=example, **options):
    libcollate.write(map(make, range(3)), folder, **options)
    return folder


def open_dataset(path, **options):
    return libcollate.Dataset(path, framework="numpy", **options)


def audio_rates(path, **options):
    fields = open_dataset(path, **options).fields
    return {name: field.sample_rate for name, field in fields.items() if field.is_audio}


def rates(path, **options):
    fields = open_dataset(path, **options).fields
    return {name: field.rate for name, field in fields.items() if field.rate is not None}


def version(path):
    return struct.unpack_from("<Q", path.read_bytes(), 8)[0]


def wav(path, samples, rate=8000):
    soundfile.write(path, samples, rate)
    return path


def test_they_come_back_with_no_option(tmp_path):
    write(tmp_path, sample_rate=8000, **ROLES)
    assert audio_rates(tmp_path) == {"audio": 8000, "clean": 8000}
    assert rates(tmp_path) == ROLES["field_rate"]
    dataset = open_dataset(tmp_path)
    assert dataset.audio_field == "audio"
    np.testing.assert_array_equal(dataset[1]["clean"], pcm(11) / np.float32(32768), strict=True)
    np.testing.assert_array_equal(records(tmp_path)[1]["clean"], dataset[1]["clean"], strict=True)


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, 1),
        ({"audio_fields": ["audio"]}, 1),
        ({"fields": ["audio", "text"], **ROLES}, 1),
        ({"audio_fields": ["clean"]}, 2),
        ({"field_rate": {"text": 0}}, 2),
    ],
)
def test_the_version_is_the_lowest_that_will_do(tmp_path, options, wanted):
    write(tmp_path, **options)
    assert version(tmp_path / "index.h5") == wanted
    assert version(tmp_path / "shard-00000.h5") == 1
    with h5py.File(tmp_path / "index.h5") as index:
        schema = json.loads(index["schema"][()].tobytes())
    assert ("audio_field" in schema) == ("rate" in schema["fields"][0]) == (wanted == 2)


@pytest.mark.parametrize(("options", "claimed"), [({}, 2), (ROLES, 1)])
def test_a_header_of_another_version_than_its_schema_is_refused(tmp_path, options, claimed):
    index = write(tmp_path, **options) / "index.h5"
    data = index.read_bytes()
    index.write_bytes(data[:8] + bytes([claimed]) + data[9:])
    with pytest.raises(libcollate.DataError, match="its header is damaged"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b'"audio_field":"audio"', b'"audio_field":"pitch"', "the main audio field"),
        (b'"audio_field":"audio"', b'"audio_field":null   ', "the main audio field"),
        (b'"rate":0.0', b'"rate":-10', "a field's rate"),
        (b'"rate":0.0', b'"rate":"0"', "a field's rate"),
    ],
)
def test_a_schema_that_cannot_be_is_refused(tmp_path, old, new, words):
    index = write(tmp_path, **ROLES) / "index.h5"
    index.write_bytes(vouch_for(bytearray(index.read_bytes().replace(old, new))))
    with pytest.raises(libcollate.DataError, match=words):
        open_dataset(tmp_path)


@pytest.mark.parametrize("names", ["abc", "bac", "cba"])
def test_the_main_audio_field_is_kept_wherever_it_stands(tmp_path, names):
    write(tmp_path, lambda i: {name: pcm(i) for name in names}, audio_fields=["b", "a", "c"])
    assert open_dataset(tmp_path).audio_field == "b"
    assert open_dataset(tmp_path, audio_fields=["c"]).audio_field == "b"
    assert open_dataset(tmp_path, audio_field="c").audio_field == "c"
    assert audio_rates(tmp_path, audio_field="c").keys() == set("abc")


def test_options_at_open_add_and_override(tmp_path):
    write(tmp_path, field_rate={"pitch": 100, "label": 0})
    options = {"audio_fields": ["clean"], "field_rate": {"pitch": 50, "text": 0}}
    assert rates(tmp_path, **options) == {"pitch": 50, "label": 0, "text": 0}
    assert audio_rates(tmp_path, sample_rate=8000, **options) == {"audio": 8000, "clean": 8000}
    assert audio_rates(tmp_path, sample_rate=8000, audio_fields="pitch")["pitch"] == 100


def test_a_further_field_keeps_a_rate_of_its_own(tmp_path):
    def nested(i):
        return {"audio": pcm(i), "clean": {"array": pcm(i), "sampling_rate": 48000}}

    def both(i):
        return nested(i) | {"sample_rate": 8000}

    wanted = {"audio": 8000, "clean.array": 48000}
    assert audio_rates(write(tmp_path / "a", both, audio_fields="clean.array")) == wanted
    assert audio_rates(write(tmp_path / "b", both), audio_fields="clean.array") == wanted
    write(tmp_path / "c", sample_rate=8000, audio_fields="clean", field_rate={"clean": 48000})
    assert audio_rates(tmp_path / "c") == {"audio": 8000, "clean": 48000}


def test_mixed_rates_in_a_further_field_are_refused(tmp_path):
    def make(i):
        return {"audio": pcm(i), "sample_rate": 8000, "b": {"x": pcm(i), "sample_rate": 8000 + i}}

    with pytest.raises(ValueError, match=r'"1": field "b.x": its audio is at 8001 Hz, but that of'):
        write(tmp_path / "a", make, audio_fields="b.x")
    with pytest.raises(libcollate.DataError, match=r'field "b.x": .* 8001 Hz'):
        open_dataset(write(tmp_path / "b", make), audio_fields="b.x")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"audio_fields": "claen"}, 'Did you mean "clean"'),
        ({"audio_fields": "label"}, '"label" is not an array of int16 or float samples'),
        ({"field_rate": {"pich": 1}}, 'Did you mean "pitch"'),
        ({"field_rate": {"pitch": -1}}, "cannot have -1 rows a second"),
        ({"field_rate": {"pitch": float("nan")}}, "field_rate"),
        ({"field_rate": {"text": 5}}, '"text" is not an array'),
        ({"field_rate": {"audio": 16000}, "sample_rate": 8000}, "16000"),
        ({"field_rate": {"clean": 0.5}, "audio_fields": "clean"}, "whole number of Hz"),
    ],
)
def test_what_cannot_be_is_refused_when_writing_and_at_open(tmp_path, options, words):
    with pytest.raises(ValueError, match=words):
        write(tmp_path / "refused", **options)
    assert not (tmp_path / "refused").exists()
    with pytest.raises(ValueError, match=words):
        open_dataset(write(tmp_path / "plain"), **options)


@pytest.mark.parametrize("other", [{}, {"pitch": 0}, {"pitch": 50}])
def test_datasets_whose_rates_differ_do_not_open_as_one(tmp_path, other):
    both = [
        write(tmp_path / "a", field_rate={"pitch": 100}),
        write(tmp_path / "b", field_rate=other),
    ]
    with pytest.raises(ValueError, match='field "pitch" has different rates'):
        open_dataset(both)
    assert rates(both, field_rate={"pitch": 100}) == {"pitch": 100}
    assert len(open_dataset(both, fields=["audio"])) == 6


def test_datasets_whose_main_audio_differs_do_not_open_as_one(tmp_path):
    both = [
        write(tmp_path / name, audio_field=name, audio_fields="audio,clean")
        for name in ("audio", "clean")
    ]
    with pytest.raises(ValueError, match="their main audio fields differ"):
        open_dataset(both)
    assert open_dataset(both, audio_field="clean").audio_field == "clean"


def test_paths_and_bytes_are_decoded_and_the_main_file_gives_the_key(tmp_path):
    def make(i):
        clean = wav(tmp_path / "clean.wav", pcm(10 + i))
        noisy = wav(tmp_path / f"noisy-{i}.wav", pcm(i))
        return {"clean": [str(clean), clean.read_bytes(), clean][i], "noisy": str(noisy)}

    config = tmp_path / "options.json"
    config.write_text('{"audio_fields": ["noisy", "clean"], "field_rate": {"clean": 8000}}')
    folder = write(tmp_path / "out", make, config=config)
    assert audio_rates(folder) == {"noisy": 8000, "clean": 8000}
    for i, record in enumerate(open_dataset(folder)):
        assert record["record_key"] == f"noisy-{i}"
        np.testing.assert_array_equal(record["clean"] * 32768, pcm(10 + i))


@pytest.mark.parametrize("stated", [{}, {"sample_rate": 8000}])
def test_an_array_is_resampled_with_the_file_beside_it(tmp_path, stated):
    def make(i):
        return {"audio": wav(tmp_path / f"{i}.wav", pcm(i)), "clean": pcm(i)[None]} | stated

    folder = write(tmp_path / "out", make, audio_fields="clean", sample_rate=16000)
    assert audio_rates(folder) == {"audio": 16000, "clean": 16000}
    record = open_dataset(folder)[2]
    assert len(record["clean"]) == 1600
    np.testing.assert_array_equal(record["clean"], record["audio"])
    with pytest.raises(ValueError, match='"clean": it is not an array of int16 or float'):
        write(
            tmp_path / "ids",
            lambda i: make(i) | {"clean": [1, 2]},
            audio_fields="clean",
            sample_rate=16000,
        )


def test_nan_in_a_further_field_is_named(tmp_path, caplog):
    write(tmp_path, lambda i: {"audio": pcm(i), "clean": [0, np.nan]}, audio_fields="clean")
    assert 'field "clean": sample 1 is NaN' in caplog.text


@pytest.mark.parametrize("by_converter", [False, True])
def test_a_copy_of_a_dataset_keeps_them(tmp_path, by_converter):
    def copy(name, **options):
        if by_converter:
            libcollate.convert(tmp_path / "in", tmp_path / name, **options)
        else:
            libcollate.write(open_dataset(tmp_path / "in"), tmp_path / name, **options)
        return tmp_path / name

    given = ROLES["field_rate"] | {"audio": 8000}
    roles = {"audio_field": "clean", "audio_fields": "audio", "field_rate": given}
    index = write(tmp_path / "in", sample_rate=8000, **roles) / "index.h5"
    assert (copy("same") / "index.h5").read_bytes() == index.read_bytes()

    faster = copy("faster", sample_rate=16000, field_rate={"label": 2})
    assert audio_rates(faster) == {"audio": 16000, "clean": 16000}
    assert rates(faster) == given | {"audio": 16000, "label": 2}
    assert [len(open_dataset(faster)[0][name]) for name in ("audio", "clean")] == [1600, 1600]

    other = copy("other", audio_field="audio")
    assert (open_dataset(other).audio_field, len(audio_rates(other))) == ("audio", 2)
    assert rates(copy("less", fields=["clean", "pitch"])) == {"pitch": given["pitch"]}


@pytest.mark.parametrize("rate", [None, 48000])
def test_further_audio_in_an_hdf5_file_has_full_scale_1_and_a_rate(tmp_path, rate):
    path = tmp_path / "in.h5"
    with h5py.File(path, "w") as file:
        for i in range(3):
            file[f"{i}/audio"] = pcm(i, 50)
            file[f"{i}/audio"].attrs["sample_rate"] = 8000
            file[f"{i}/clean"] = (pcm(i, 50) if i else pcm(i, 50) / np.float32(32768))[None]
            if rate:
                file[f"{i}/clean"].attrs["sample_rate"] = rate
    libcollate.convert(path, tmp_path / "out", audio_fields="clean")
    for source, options in [(path, {"audio_fields": "clean"}), (tmp_path / "out", {})]:
        assert audio_rates(source, **options) == {"audio": 8000, "clean": rate or 8000}
        for record in open_dataset(source, **options):
            np.testing.assert_array_equal(record["clean"], record["audio"], strict=True)
    for record in records(path, "--audio-fields=clean"):
        np.testing.assert_array_equal(record["clean"], record["audio"], strict=True)

    with h5py.File(path, "a") as file:
        for i in range(3):
            file[f"{i}/clean"].attrs["sample_rate"] = 100 + i
    with pytest.raises(libcollate.DataError, match=r'field "clean": .* but that of "0" is at 100'):
        open_dataset(path, audio_fields="clean")


def test_inspect_shows_them(tmp_path):
    write(tmp_path, sample_rate=8000, **ROLES)
    lines = {line.split()[0]: line for line in run("inspect", "info", tmp_path).stdout.splitlines()}
    assert lines["audio"].endswith("at 8000 Hz; the main audio field")
    assert lines["clean"].endswith("at 8000 Hz")
    assert lines["pitch"].endswith("; 86.1328125 rows a second")
    assert lines["label"].endswith("; does not run along time")
    info = json.loads(run("inspect", "info", tmp_path, "--json").stdout)
    assert (info["format_version"], info["audio_field"]) == (2, "audio")
    shown = {name: field["rate"] for name, field in info["fields"].items()}
    assert shown == {"audio": None, "clean": None, "text": None} | ROLES["field_rate"]
