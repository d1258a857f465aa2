"""NVIDIA DALI: its own operators convert, pad and compute, on the CPU or on the GPU.
They are fed slices of mapped arrays, which is faster than its readers of a file per record."""

from collections import deque
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from mapped import Mapped
from nvidia.dali import Pipeline, fn, math, types
from peers import CORES, Batches, Peer, Settings
from torch.utils.dlpack import from_dlpack
from workloads import Record

HOP = 160
NO_KALDI = "it cannot remove each frame's mean, and its mel triangles are not Kaldi's"


def log_mel(audio: Any) -> Any:
    window = torch.hann_window(400).tolist()
    power = fn.spectrogram(
        audio, nfft=512, window_length=400, window_step=HOP, window_fn=window, layout="tf"
    )
    mel = fn.mel_filter_bank(
        power, sample_rate=16000, nfilter=80, mel_formula="htk", normalize=False
    )
    return math.log(math.max(mel, 1e-10))


def as_floats(samples: Any) -> Any:
    return samples * types.Constant(1 / 32768, types.FLOAT)


class Dali(Peer):
    how = "`external_source` without a copy, from one mapped array per field; its own operators"
    lacks = "reads no HDF5"
    cannot: ClassVar[dict[str, str]] = {
        "fbank": NO_KALDI,
        "augmented": NO_KALDI,
        "rfft": "its FFT has one size for all clips",
    }

    def __init__(self, folder: Path) -> None:
        self.data = Mapped(folder)
        self.files = self.data.files

    def settings(self, workload: str) -> list[Settings]:
        return [{"workers": CORES, "exec_dynamic": dynamic} for dynamic in (True, False)]

    def output(self, workload: str, values: Any, is_pcm: bool) -> Any:
        if workload == "logmel":
            return fn.pad(log_mel(as_floats(values)), axes=[0])
        padded = fn.pad(values, axes=[0])
        return as_floats(padded) if is_pcm else padded

    def batches(self, workload: str, size: int, device: str, settings: Settings) -> Batches:
        stored, order = list(self.data.arrays), self.data.order(size)
        names = ["feats"] if workload == "logmel" else stored
        pending: deque[Record] = deque()  # the numbers and lengths of the batches under way

        def feed() -> list[Any]:
            indices = next(order)
            arrays = [self.data.rows(name, indices) for name in stored]
            small = self.data.numbers_of(indices)
            for name, rows in zip(names, arrays, strict=True):
                lengths = torch.tensor([len(row) for row in rows])
                small[f"{name}_lengths"] = lengths // HOP + 1 if workload == "logmel" else lengths
            pending.append(small)
            return arrays

        gpu = None if device == "cpu" else torch.device(device).index or 0
        threads = max(settings["workers"], 1)
        pipeline = Pipeline(size, threads, gpu, exec_dynamic=settings["exec_dynamic"])
        with pipeline:
            sources = fn.external_source(feed, num_outputs=len(stored), no_copy=True)
            outputs = [
                self.output(workload, each if gpu is None else each.gpu(), array.dtype == np.int16)
                for each, array in zip(sources, self.data.arrays.values(), strict=True)
            ]
            pipeline.set_outputs(*outputs)
        while True:
            tensors = [from_dlpack(each.as_tensor()) for each in pipeline.run()]
            small = {name: value.to(device) for name, value in pending.popleft().items()}
            yield dict(zip(names, tensors, strict=True)) | small
