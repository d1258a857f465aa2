"""Records that are not in the page cache are read ahead, exactly and with the same values."""

import itertools
import os
import resource

import numpy as np
import pytest

import libcollate

RECORDS, SAMPLES = 4000, 10_000


@pytest.fixture(scope="module")
def audio():
    return np.random.default_rng(0).integers(-30000, 30000, (RECORDS, SAMPLES), np.int16)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, audio):
    path = tmp_path_factory.mktemp("cold") / "data"
    libcollate.write(({"audio": row} for row in audio), path, sample_rate=16000)
    return path


def evict(folder):
    for shard in folder.glob("shard-*"):
        with shard.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def bytes_from_disk():
    return 512 * resource.getrusage(resource.RUSAGE_SELF).ru_inblock


def reads_are_counted(folder):
    evict(folder)
    before = bytes_from_disk()
    with next(folder.glob("shard-*")).open("rb") as file:
        file.read(1)
    return bytes_from_disk() > before


@pytest.mark.parametrize("io", ["pread", "mmap"])
def test_a_cold_record_does_not_bring_its_neighbours_from_the_disk(folder, audio, io):
    if not reads_are_counted(folder):
        pytest.skip("the temporary folder is not on a disk")
    evict(folder)
    options = {"batch_size": 2, "workers": 2, "device": "cpu", "framework": "numpy"}
    with libcollate.Loader(folder, io=io, dtype={"audio": "int16"}, **options) as loader:
        for step, batch in enumerate(itertools.islice(loader, 110)):
            assert np.array_equal(batch["audio"], audio[batch["record_index"]])
            if step == 9:  # by now the loader has noticed
                before = bytes_from_disk()
        read = bytes_from_disk() - before
    # Too little means that the first records brought all the others with them.
    assert 0.5 < read / (200 * audio[0].nbytes) < 2
