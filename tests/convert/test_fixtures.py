"""Files that the real tools wrote, against the values that the real readers returned."""

import json

import numpy as np
import pytest
import support

CAT_FLAGS = [
    "--sort=descending",
    "--layout=label:packed",
    "--dtype=label:int32",
    "--dtype=weight:float32",
]


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def check_array(values, wanted, exact=True):
    assert list(values.shape) == wanted["shape"]
    if exact:
        assert support.crc32_f32(values) == wanted["crc32_f32"]
    else:
        tolerance = 1e-5 * wanted["abs_sum"]
        assert values.sum(dtype=np.float64) == pytest.approx(wanted["sum"], abs=tolerance)
        assert np.abs(values).sum(dtype=np.float64) == pytest.approx(wanted["abs_sum"], rel=1e-5)
        np.testing.assert_allclose(values.ravel()[:5], wanted["first"], atol=1e-4)


def check_record(record, wanted):
    for name, value in wanted.items():
        if name == "key":
            assert record["record_key"] == value
        elif name in ("location", "stored_as", "frames") or value is None:
            continue
        elif isinstance(value, dict):
            values = record[name] if name in record else record.get("audio", record.get("values"))
            if value["dtype"] == "int16":
                values = values * 32768
            is_lossy = name == "feats" and wanted.get("stored_as", "").startswith("CM")
            values = values.reshape(1) if name == "weight" else values
            check_array(values, value, exact=not is_lossy)
        else:
            assert np.array_equal(record[name], value), name


def check_records(dataset, wanted):
    assert len(dataset.records) == len(wanted)
    for record, values in zip(dataset.records, wanted, strict=True):
        check_record(record, values)


def test_audio_files(fixtures, convert):
    for name, wanted in expected(fixtures / "audio").items():
        [samples] = convert(fixtures / "audio" / name, "--channel=keep").values("audio")
        check_array(samples.reshape(len(samples), -1), wanted["samples"], not wanted.get("lossy"))


def test_speech(fixtures, convert):
    speech = fixtures / "speech"
    wanted = {each["key"]: each for each in expected(speech).values()}
    digits, books = convert(speech / "fsdd.tsv"), convert(speech / "librispeech")
    assert sorted(digits.keys + books.keys) == sorted(wanted)
    for record in digits.records + books.records:
        check_array(record["audio"][:, None], wanted[record["record_key"]]["samples"])
    assert digits.column("label") == [wanted[key]["label"] for key in digits.keys]
    assert digits.column("speaker") == [wanted[key]["speaker"] for key in digits.keys]


def test_pickles(fixtures, convert, refuse):
    for name, wanted in expected(fixtures / "pickle").items():
        if name.startswith("dataframe"):
            message = refuse(fixtures / "pickle" / name)
            assert "DataFrame" in message and "libcollate.write" in message
        else:
            check_records(convert(fixtures / "pickle" / name), wanted["records"])


def test_hdf5_files(fixtures, convert, refuse, monkeypatch):
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")  # HDF5 leaks on a format that it lacks
    refusals = {"libver_latest_hdf5_2.h5": "version"}
    for name, wanted in expected(fixtures / "hdf5").items():
        if name in refusals:
            assert refusals[name] in refuse(fixtures / "hdf5" / name).lower()
            continue
        check_records(convert(fixtures / "hdf5" / name), wanted["records"])


def test_arks_scp_files_and_cats_own_files(fixtures, convert):
    cat = fixtures / "cat"
    for name, wanted in expected(cat).items():
        if name.endswith(".ark"):
            check_records(convert((cat / name).with_suffix(".scp")), wanted["records"])
        if name.endswith(".ark") or name.startswith("tr"):
            check_records(convert(cat / name), wanted["records"])


def test_ranges(fixtures, convert, write):
    cat = fixtures / "cat"
    lines = (cat / "ranges.scp").read_text().splitlines()
    for line, wanted in zip(lines, expected(cat)["ranges.scp"]["records"], strict=True):
        check_records(convert(write("one.scp", line), cwd=cat), [wanted])


@pytest.fixture
def from_scp(fixtures, convert):
    cat = fixtures / "cat"
    lists = ["--labels", cat / "text_number", "--weights", cat / "weight"]
    return convert(cat / "feats.scp", *lists, "--ctc-filter")


def test_the_job_of_cats_converter(fixtures, from_scp):
    check_records(from_scp, expected(fixtures / "cat")["tr.pickle"]["records"])
    assert "filtered" in from_scp.notes and "jackson-3-cut5" in from_scp.notes


def test_cats_batches(fixtures, convert, from_scp):
    cat = fixtures / "cat"
    datasets = {"tr.pickle": [convert(cat / "tr.pickle"), from_scp]}
    datasets["tr.hdf5"] = [convert(cat / "tr.hdf5")]
    for run in json.loads((cat / "expected_batches.json").read_text())["runs"]:
        flags = [f"--{name}={run[name]}" for name in ("world_size", "rank", "epoch", "batch_size")]
        for dataset in datasets[run["file"]]:
            batches = support.dump(dataset.folder, *CAT_FLAGS, *flags)
            for batch, wanted in zip(batches, run["batches"], strict=True):
                assert batch["record_key"] == wanted["keys"]
                check_array(batch["feats"], wanted["feats"])
                assert batch["feats_lengths"].tolist() == wanted["input_lengths"]
                assert batch["label"].tolist() == wanted["labels"]
                assert batch["label_lengths"].tolist() == wanted["label_lengths"]
                assert batch["weight"].tolist() == wanted["weights"]
