"""Comparing what a loader gives from two places."""

import hashlib

import numpy as np

import libcollate

PLAIN = {"batch_size": 4, "device": "cpu", "framework": "numpy", "workers": 2}


def loader_of(path, **options):
    return libcollate.Loader(path, **PLAIN | options)


def dataset_of(path, **options):
    return libcollate.Dataset(path, framework="numpy", **options)


def digest(batch):
    summed = hashlib.sha1()
    for name in sorted(batch):
        values = np.asarray(batch[name])
        summed.update(f"{name}{values.shape}".encode() + values.tobytes())
    return summed.hexdigest()


def epochs(path, count=1, **options):
    """A digest of each batch."""
    with loader_of(path, **options) as loader:
        return [digest(batch) for _ in range(count) for batch in loader]


def bytes_in(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def flip_byte(file, position):
    data = bytearray(file.read_bytes())
    data[position] ^= 0x55
    file.write_bytes(data)
