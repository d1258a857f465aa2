"""What earlier versions wrote and offered still holds. To make these pass, change the code."""

import json
from pathlib import Path

import numpy as np
import pytest
from promises import names, snapshot
from support import run

import libcollate

VERSIONS = sorted(path.parent for path in Path(__file__).parent.glob("*/resumes.json"))
every_version = pytest.mark.parametrize("version", VERSIONS, ids=lambda folder: folder.name)


def test_there_is_a_version_to_compare_with():
    assert VERSIONS


@every_version
@pytest.mark.parametrize("io", ["pread", "mmap"])
def test_an_old_dataset_gives_the_same_values(version, io):
    options = {"shuffle": False, "device": "cpu", "io": io, "dtype": {"brain": "float32"}}
    with libcollate.Loader(version / "dataset", framework="numpy", **options) as loader:
        batches = list(loader)
    assert len(batches) == snapshot.RECORDS
    for i, batch in enumerate(batches):
        assert batch["record_key"] == [f"clip-{i}"]
        for name, wanted in snapshot.source(i).items():
            np.testing.assert_array_equal(batch[name][0], wanted, f"{i}: {name}", strict=True)


@every_version
def test_an_old_dataset_verifies_and_keeps_its_description(version):
    run("inspect", "verify", version / "dataset")
    fields = libcollate.Dataset(version / "dataset").fields
    assert fields.keys() == snapshot.source(0).keys()
    assert fields["audio"].sample_rate == 8000
    assert list(fields["word"].classes) == snapshot.WORDS
    assert (fields["audio"].dtype, fields["brain"].dtype) == ("int16", "bfloat16")


@every_version
def test_old_states_resume_on_the_same_records_and_lengths(version):
    for name, case in json.loads((version / "resumes.json").read_text()).items():
        batches = snapshot.resume(version / "dataset", case["options"], case["state"])
        assert batches == case["batches"], name


@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("*/linked")), ids=lambda path: path.parent.name
)
def test_old_links_give_the_samples_that_their_files_decode_to(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    libcollate.convert("list.csv", tmp_path)
    found, wanted = (libcollate.Dataset(each, framework="numpy") for each in ("index", tmp_path))
    assert len(found) == len(wanted) == 12
    for one, other in zip(found, wanted, strict=True):
        np.testing.assert_allclose(
            one["audio"], other["audio"], atol=3e-3, err_msg=one["record_key"]
        )


def test_no_public_name_is_dropped_or_changed_and_new_ones_are_listed():
    current, promised = names.current(), names.promised()
    assert not promised - current, "these were promised"
    assert not current - promised, "if these are to stay for ever, run tests/promises/names.py"
