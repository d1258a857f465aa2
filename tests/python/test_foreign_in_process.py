"""An HDF5 file that is read in place, in a process that also has threads, forks and h5py."""

import os
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from foreign_files import noise, write
from python_support import run_python

import libcollate

CLIPS = [noise(600 + 50 * i) for i in range(40)]
FLAT = {"audio": np.concatenate(CLIPS), "lengths": np.array([len(clip) for clip in CLIPS])}

each_storage = pytest.mark.parametrize(
    "storage", [{}, {"compression": "gzip"}], ids=["contiguous", "gzip"]
)


@each_storage
def test_threads_share_a_file_that_h5py_has_open(tmp_path, storage):
    path = write(tmp_path, FLAT, **storage)
    with h5py.File(path), ThreadPoolExecutor(8) as pool:
        dataset = libcollate.Dataset(path, framework="numpy")
        found = list(pool.map(dataset.__getitem__, list(range(len(CLIPS))) * 10))
    for record, clip in zip(found, CLIPS * 10, strict=True):
        np.testing.assert_array_equal(record["audio"], clip)


@each_storage
def test_forked_children_read_the_same_file(tmp_path, storage):
    script = """
        import os, sys, h5py, libcollate
        with h5py.File(sys.argv[1]) as file:
            expected = [file[key][()].tobytes() for key in file]
        dataset = libcollate.Dataset(sys.argv[1], framework="numpy")
        for _ in range(3):
            if os.fork() == 0:
                os._exit([record["audio"].tobytes() for record in dataset] != expected)
        print([os.wait()[1] for _ in range(3)])
    """
    path = write(tmp_path, {f"utt{i}": clip for i, clip in enumerate(CLIPS)}, **storage)
    assert run_python(script, path).strip() == "[0, 0, 0]"


@each_storage
def test_no_descriptor_outlives_a_dataset_or_a_refusal(tmp_path, storage):
    good = write(tmp_path, FLAT, **storage)
    bad = write(tmp_path, FLAT | {"label": noise(3)}, name="bad.h5", **storage)
    before = set(os.listdir("/proc/self/fd"))
    assert len(libcollate.Dataset(good, framework="numpy")[0]["audio"]) == 600
    with pytest.raises(libcollate.DataError, match="/label has 3 entries"):
        libcollate.Dataset(bad, framework="numpy")
    assert set(os.listdir("/proc/self/fd")) <= before


def test_a_file_that_shrinks_gives_an_error(tmp_path):
    path = write(tmp_path, FLAT)
    dataset = libcollate.Dataset(path, framework="numpy")
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(libcollate.DataError, match='"39", field "audio": the file is cut off'):
        dataset[39]


def test_a_linked_file_that_is_rewritten_gives_an_error(tmp_path):
    write(tmp_path, {"a": CLIPS[0]}, name="part.h5")
    path = write(tmp_path, {"a": h5py.ExternalLink("part.h5", "/a")})
    dataset = libcollate.Dataset(path, framework="numpy")
    write(tmp_path, {"a": CLIPS[0].astype("float64")}, name="part.h5")
    with pytest.raises(libcollate.DataError, match="changed since the file was opened"):
        dataset[0]
