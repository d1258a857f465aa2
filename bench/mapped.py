"""The cheapest format that Python can read, for the peers that take arrays from any source:
each field is one long array in a mapped file, so a record costs a slice."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peers import FlatArrays
from torch.utils.data import BatchSampler, DistributedSampler
from workloads import Record


class Mapped:
    def __init__(self, folder: Path) -> None:
        self.source = FlatArrays(folder)
        self.files = folder.with_suffix(".mapped")
        self.files.mkdir(exist_ok=True)
        fields = self.source.fields
        self.numbers = {name: f["values"] for name, f in fields.items() if "offsets" not in f}
        self.offsets = {name: f["offsets"].tolist() for name, f in fields.items() if "offsets" in f}
        self.arrays = {name: self.map(name) for name in self.offsets}

    def __len__(self) -> int:
        return len(self.source)

    def map(self, name: str) -> Any:
        path, first = self.files / name, self.source.stored(0, name)
        if not path.exists():
            with path.open("wb", buffering=8 << 20) as file:  # large writes make large pages
                for index in range(len(self)):
                    file.write(self.source.stored(index, name))
        # PyTorch and DALI want writable arrays, though they write nothing.
        return np.asarray(np.memmap(path, first.dtype, "c")).reshape(-1, *first.shape[1:])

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
