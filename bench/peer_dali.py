"""NVIDIA DALI: its own operators convert, pad and compute, on the CPU or on the GPU.
They are fed slices of mapped arrays, which is faster than its readers of a file per record."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import repeat
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from mapped import Mapped, MappedFiles
from nvidia.dali import Pipeline, fn, math, types
from peers import CORES, Batches, Peer, Settings, read_audio
from recipes import BINS, RATE, Draws, Vocoder
from torch.utils.dlpack import from_dlpack
from workloads import Record

Inputs = tuple[list[list[Any]], Record]  # each source's rows, and the lengths of the outputs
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


def hifigan(audio: Any) -> Any:
    edge, window = Vocoder.EDGE, torch.hann_window(Vocoder.FFT).tolist()
    padded = fn.cat(audio[edge:0:-1], audio, audio[-2 : -edge - 2 : -1])
    power = fn.spectrogram(
        padded,
        window_length=Vocoder.FFT,
        window_step=Vocoder.HOP,
        window_fn=window,
        center_windows=False,
        layout="tf",
    )
    mel = fn.mel_filter_bank(math.sqrt(power + 1e-9), sample_rate=RATE, nfilter=BINS)
    return math.log(math.max(mel, 1e-5))


def as_floats(samples: Any) -> Any:
    return samples * types.Constant(1 / 32768, types.FLOAT)


class Dali(Peer):
    how = "`external_source` without a copy, from one mapped array per field; its own operators"
    lacks = "reads no HDF5, and decodes no MP3, which threads with soundfile do for it"
    lends_inputs = True  # they outlive the pipeline, which then need not copy them
    cannot: ClassVar[dict[str, str]] = {
        "fbank": NO_KALDI,
        "augmented": NO_KALDI,
        "speaker": NO_KALDI,
        "noisy": NO_KALDI,
        "rfft": "its FFT has one size for all clips",
    }

    def __init__(self, folder: Path) -> None:
        self.data = Mapped(folder)
        self.files = self.data.files

    def settings(self, workload: str) -> list[Settings]:
        return [{"workers": CORES, "exec_dynamic": dynamic} for dynamic in (True, False)]

    def outputs(self, workload: str, sources: Sequence[Any], on_gpu: bool) -> dict[str, Any]:
        sources = [each.gpu() if on_gpu else each for each in sources]
        if workload == "logmel":
            return {"feats": fn.pad(log_mel(as_floats(sources[0])), axes=[0])}
        if workload == "vocoder":
            audio = as_floats(sources[0])
            return {"audio": audio, "feats": hifigan(audio)}
        padded = [fn.pad(each, axes=[0]) for each in sources]
        return {
            name: as_floats(values) if array.dtype == np.int16 else values
            for values, (name, array) in zip(padded, self.data.arrays.items(), strict=True)
        }

    def inputs(self, workload: str, indices: list[int], draws: list[Draws]) -> Inputs:
        arrays = {name: self.data.rows(name, indices) for name in self.data.arrays}
        if workload == "vocoder":
            starts = [each["crop.start"] for each in draws or map(Vocoder.draw, arrays["audio"])]
            cuts = zip(arrays["audio"], starts, strict=True)
            arrays["audio"] = [row[start : start + Vocoder.LENGTH] for row, start in cuts]
        lengths = {name: torch.tensor([len(row) for row in rows]) for name, rows in arrays.items()}
        if workload == "logmel":
            lengths = {"feats": lengths["audio"] // HOP + 1}
        if workload == "vocoder":
            lengths["feats"] = lengths["audio"] // Vocoder.HOP
        return list(arrays.values()), lengths

    def run(
        self,
        workload: str,
        size: int,
        device: str,
        settings: Settings,
        order: Iterator[tuple[list[int], list[Draws]]],
    ) -> Batches:
        pending: deque[Record] = deque()  # the numbers and lengths of the batches under way

        def feed() -> list[Any]:
            indices, draws = next(order)
            arrays, lengths = self.inputs(workload, indices, draws)
            small = {f"{name}_lengths": value for name, value in lengths.items()}
            pending.append(self.data.numbers_of(indices) | small)
            return arrays

        gpu = None if device == "cpu" else torch.device(device).index or 0
        threads = max(settings["workers"], 1)
        pipeline = Pipeline(size, threads, gpu, exec_dynamic=settings["exec_dynamic"])
        with pipeline:
            count = len(self.data.arrays)
            sources = fn.external_source(feed, num_outputs=count, no_copy=self.lends_inputs)
            outputs = self.outputs(workload, sources, gpu is not None)
            pipeline.set_outputs(*outputs.values())
        while True:
            tensors = [from_dlpack(each.as_tensor()) for each in pipeline.run()]
            small = {name: value.to(device) for name, value in pending.popleft().items()}
            yield dict(zip(outputs, tensors, strict=True)) | small

    def batches(self, workload: str, size: int, device: str, settings: Settings) -> Batches:
        order = self.data.order(size)
        return self.run(workload, size, device, settings, ((indices, []) for indices in order))

    def replay(
        self, workload: str, indices: list[int], draws: list[Draws], settings: Settings
    ) -> Record:
        source = self.run(workload, len(indices), "cpu", settings, repeat((indices, draws)))
        with closing(source):
            return {name: value.clone() for name, value in next(source).items()}


class DaliOnFiles(Dali):
    """Its decoder knows no MP3, so a pool of threads decodes those with soundfile."""

    def __init__(self, folder: Path) -> None:
        self.data = MappedFiles(folder)
        self.clips = self.data.source
        self.decodes = self.clips.paths[0].suffix != ".mp3"
        self.files = self.data.files if self.decodes else self.clips.files
        self.lends_inputs = self.decodes

    def outputs(self, workload: str, sources: Sequence[Any], on_gpu: bool) -> dict[str, Any]:
        audio = fn.decoders.audio(sources[0], downmix=True)[0] if self.decodes else sources[0]
        return {"feats": fn.pad(log_mel(audio.gpu() if on_gpu else audio), axes=[0])}

    def inputs(self, workload: str, indices: list[int], draws: list[Draws]) -> Inputs:
        lengths = {"feats": torch.tensor([self.clips.lengths[at] for at in indices]) // HOP + 1}
        if self.decodes:
            return [self.data.rows("audio", indices)], lengths
        with ThreadPoolExecutor(CORES) as pool:
            return [list(pool.map(read_audio, (self.clips.paths[at] for at in indices)))], lengths
