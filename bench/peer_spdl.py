"""SPDL: a pipeline of threads, each of which makes whole batches with NumPy or torchaudio.
SPDL has no padding or features of its own, so these are written as tightly as Python allows."""

import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mapped import Mapped
from peers import CORES, Batches, Peer, Settings, as_tensor
from spdl.pipeline import PipelineBuilder
from workloads import WORKLOADS, Record, Transform

SINK = 2  # batches


class Buffers:
    """One batch's memory, to be used again: fresh pages cost more than filling them."""

    def __init__(self, pinned: bool) -> None:
        self.pinned = pinned
        self.memory: dict[str, Any] = {}

    def take(self, name: str, shape: tuple[int, ...], dtype: Any) -> Any:
        count = math.prod(shape)
        if name not in self.memory or len(self.memory[name]) < count:
            fresh = np.empty(count * 5 // 4, dtype)
            if self.pinned:
                fresh = torch.from_numpy(fresh).pin_memory().numpy()
            self.memory[name] = fresh
        return self.memory[name][:count].reshape(shape)


def pad(name: str, rows: list[Any], buffers: Buffers) -> Record:
    lengths, is_pcm = [len(row) for row in rows], rows[0].dtype == np.int16
    shape = (len(rows), max(lengths), *rows[0].shape[1:])
    out = buffers.take(name, shape, rows[0].dtype)
    # Each NumPy call hands the interpreter's lock over, which small rows cannot afford.
    target, width = memoryview(out).cast("B"), out[0].nbytes
    if width < 1 << 16:
        out.fill(0)
        for at, row in zip(itertools.count(0, width), rows):
            target[at : at + row.nbytes] = memoryview(row).cast("B")
    else:
        for into, row in zip(out, rows, strict=True):
            into[: len(row)] = row
            into[len(row) :] = 0
    if is_pcm:
        floats = buffers.take(f"{name} as floats", shape, np.float32)
        out = np.multiply(out, np.float32(1 / 32768), out=floats)
    return {name: torch.from_numpy(out), f"{name}_lengths": torch.tensor(lengths)}


class Spdl(Peer):
    how = "threads that fill reused NumPy buffers from one mapped array per field; torchaudio"
    lacks = "has no format, padding or features of its own: those are hand-written Python here"

    def __init__(self, folder: Path) -> None:
        self.data = Mapped(folder)
        self.files = self.data.files

    def settings(self, workload: str) -> list[Settings]:
        counts = {CORES} if WORKLOADS[workload].make_transform else {1, CORES}
        return [{"workers": count} for count in sorted(counts)]

    def make(self, indices: list[int], transform: Transform | None, buffers: Buffers) -> Record:
        batch = self.data.numbers_of(indices)
        arrays = {name: self.data.rows(name, indices) for name in self.data.arrays}
        if transform:
            records = [
                transform({"audio": as_tensor(audio), "label": label})
                for audio, label in zip(arrays["audio"], batch["label"], strict=True)
            ]
            names = [name for name in records[0] if name != "label"]
            arrays = {name: [record[name].numpy() for record in records] for name in names}
        for name, rows in arrays.items():
            batch |= pad(name, rows, buffers)
        return batch

    def batches(self, workload: str, size: int, device: str, settings: Settings) -> Batches:
        workers, make_transform = max(settings["workers"], 1), WORKLOADS[workload].make_transform
        transform = make_transform() if make_transform else None
        free: list[Buffers] = []

        def work(indices: list[int]) -> tuple[Record, Buffers]:
            torch.set_num_threads(1)
            try:
                buffers = free.pop()
            except IndexError:
                buffers = Buffers(pinned=device != "cpu")
            batch = self.make(indices, transform, buffers)
            return {name: value.to(device) for name, value in batch.items()}, buffers

        builder = PipelineBuilder().add_source(self.data.order(size))
        builder.pipe(work, concurrency=workers, output_order="input").add_sink(SINK)
        pipeline, threads = builder.build(num_threads=workers), torch.get_num_threads()
        try:
            with pipeline.auto_stop():
                for batch, buffers in pipeline:
                    yield batch
                    free.append(buffers)
        finally:
            torch.set_num_threads(threads)
