"""Writes foreign.h5, a small file of h5py's with each kind of storage that has its own reader."""

from pathlib import Path

import h5py
from foreign_files import noise, ragged, strings

if __name__ == "__main__":
    with h5py.File(Path(__file__).with_name("foreign.h5"), "w") as file:
        file["columns/audio"] = ragged([noise(n) for n in (5, 9, 0)])
        file["columns/key"] = strings("a", "b", "c")
        file["columns/label_lengths"] = [1, 2, 2]
        file["columns/label"] = noise(3, 2, dtype="int32")
        for name, frames in (("one", 700), ("two", 900)):
            file.create_dataset(f"records/{name}/feats", data=noise(frames, 2), compression="gzip")
            file[f"records/{name}/audio"] = noise(frames, dtype=">i2")
            file[f"records/{name}"].attrs["text"] = name
