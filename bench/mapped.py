"""The cheapest format that Python can read, for the peers that take arrays from any source:
each field is one long array in a mapped file, so a record costs a slice."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peers import FlatArrays
from speech import Clips
from torch.utils.data import BatchSampler, DistributedSampler
from workloads import Record


def map_array(path: Path, dtype: Any, parts: Iterable[Any]) -> Any:
    """The parts end to end. They are written only once for all the peers."""
    if not path.exists():
        with path.open("wb", buffering=8 << 20) as file:  # large writes make large pages
            file.writelines(parts)
    # PyTorch and DALI want writable arrays, though they write nothing.
    return np.asarray(np.memmap(path, dtype, "c"))


class Mapped:
    def __init__(self, folder: Path) -> None:
        self.source: Any = FlatArrays(folder)
        self.files = folder.with_suffix(".mapped")
        self.files.mkdir(exist_ok=True)
        fields = self.source.fields
        self.numbers = {name: f["values"] for name, f in fields.items() if "offsets" not in f}
        self.offsets = {name: f["offsets"].tolist() for name, f in fields.items() if "offsets" in f}
        self.arrays = {name: self.map(name) for name in self.offsets}

    def __len__(self) -> int:
        return len(self.source)

    def map(self, name: str) -> Any:
        first = self.source.stored(0, name)
        parts = (self.source.stored(index, name) for index in range(len(self)))
        return map_array(self.files / name, first.dtype, parts).reshape(-1, *first.shape[1:])

    def node(self, index: int) -> Any:
        return self.rows("audio", [index])[0]

    def rows(self, name: str, indices: list[int]) -> list[Any]:
        array, offsets = self.arrays[name], self.offsets[name]
        return [array[offsets[index] : offsets[index + 1]] for index in indices]

    def numbers_of(self, indices: list[int]) -> Record:
        return {name: torch.from_numpy(values[indices]) for name, values in self.numbers.items()}

    def order(self, size: int) -> Iterator[list[int]]:
        """The records of each batch, without end."""
        sampler: DistributedSampler[int] = DistributedSampler(self.source, 1, 0)
        for epoch in itertools.count():
            sampler.set_epoch(epoch)
            yield from BatchSampler(sampler, size, drop_last=False)


class MappedFiles(Mapped):
    """The same for audio files: a row is one file's bytes."""

    def __init__(self, folder: Path) -> None:
        self.source = clips = Clips(folder)
        self.files = folder.with_suffix(".mapped")
        self.numbers = {"label": clips.labels}
        sizes = (path.stat().st_size for path in clips.paths)
        self.offsets = {"audio": list(itertools.accumulate(sizes, initial=0))}
        self.arrays = {"audio": map_array(self.files, np.uint8, map(Path.read_bytes, clips.paths))}
