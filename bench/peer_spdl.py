"""SPDL: a pipeline of threads, each of which makes whole batches with NumPy or torchaudio.
SPDL has no padding or features of its own, so these are written as tightly as Python allows."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import spdl.io
import torch
from mapped import Mapped, MappedFiles
from peers import CORES, Batches, Peer, Settings, as_tensor, read_audio, sides_beside
from recipes import Draws
from spdl.pipeline import PipelineBuilder
from workloads import WORKLOADS, Record

SINK = 2  # batches
Compute = Callable[[Iterable[Any], Sequence[Draws]], list[Record]]  # from a batch's clips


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


def by_ffmpeg(encoded: Any) -> Any:
    planar = spdl.io.get_audio_filter_desc(sample_fmt="fltp")
    return spdl.io.to_numpy(spdl.io.load_audio(memoryview(encoded), filter_desc=planar))[0]


class Spdl(Peer):
    how = (
        "threads that fill reused NumPy buffers from one mapped array per field; torchaudio; "
        "audio files are decoded by its FFmpeg or by soundfile"
    )
    lacks = "has no format, padding or features of its own: those are hand-written Python here"

    def __init__(self, folder: Path) -> None:
        self.data = Mapped(folder)
        self.files = self.data.files
        self.sides = {side.name: Mapped(side) for side in sides_beside(folder)}

    def settings(self, workload: str) -> list[Settings]:
        counts = {CORES} if WORKLOADS[workload].make_transform else {1, CORES}
        return [{"workers": count} for count in sorted(counts)]

    def clips(self, indices: list[int], settings: Settings) -> Iterable[Any]:
        return self.data.rows("audio", indices)

    def computer(self, name: str) -> Compute | None:
        workload = WORKLOADS[name]
        if workload.recipe:
            recipe = workload.recipe(self.sides)
            return lambda clips, draws: recipe.make_batch(list(clips), draws)
        if not workload.make_transform:
            return None
        transform, label = workload.make_transform(), torch.tensor(0)  # the real ones come apart
        return lambda clips, _: [
            transform({"audio": as_tensor(clip), "label": label}) for clip in clips
        ]

    def make(
        self,
        indices: list[int],
        compute: Compute | None,
        settings: Settings,
        buffers: Buffers,
        draws: Sequence[Draws] = (),
    ) -> Record:
        batch = self.data.numbers_of(indices)
        if compute:
            records = compute(self.clips(indices, settings), draws)
            names = [name for name in records[0] if name != "label"]
            arrays = {name: [record[name].numpy() for record in records] for name in names}
        else:
            arrays = {name: self.data.rows(name, indices) for name in self.data.arrays}
        for name, rows in arrays.items():
            batch |= pad(name, rows, buffers)
        return batch

    def replay(
        self, workload: str, indices: list[int], draws: list[Draws], settings: Settings
    ) -> Record:
        return self.make(indices, self.computer(workload), settings, Buffers(pinned=False), draws)

    def batches(self, workload: str, size: int, device: str, settings: Settings) -> Batches:
        workers, compute = max(settings["workers"], 1), self.computer(workload)
        free: list[Buffers] = []

        def work(indices: list[int]) -> tuple[Record, Buffers]:
            torch.set_num_threads(1)
            try:
                buffers = free.pop()
            except IndexError:
                buffers = Buffers(pinned=device != "cpu")
            batch = self.make(indices, compute, settings, buffers)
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


class SpdlOnFiles(Spdl):
    def __init__(self, folder: Path) -> None:
        self.data = MappedFiles(folder)
        self.files = self.data.files
        by_ffmpeg(self.data.node(0))  # it aborts if two threads load its FFmpeg at once

    def settings(self, workload: str) -> list[Settings]:
        return [{"workers": CORES, "decoder": decoder} for decoder in ("ffmpeg", "soundfile")]

    def clips(self, indices: list[int], settings: Settings) -> Iterable[Any]:
        if settings["decoder"] == "ffmpeg":
            return map(by_ffmpeg, self.data.rows("audio", indices))
        # By name, since soundfile reads from memory through calls back into Python.
        return (read_audio(self.data.source.paths[index]) for index in indices)
