"""What the peers' workers do for the workloads that are whole lists of transforms.

Drawing is apart from the work, and the draws have the names of those that we deliver, so that ours
can be replayed. A clip has a length and can be sliced, as an h5py dataset can, and only the samples
that are needed are read."""

import functools
import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch

RATE, BINS = 16000, 80
SPEEDS = [0.9, 1.0, 1.1]
Draws = dict[str, Any]
Made = dict[str, torch.Tensor]
Fbank = Callable[..., torch.Tensor]  # as kaldi_fbank


def read(clip: Any, start: int = 0, end: int | None = None) -> torch.Tensor:
    samples = torch.from_numpy(clip[start:end])
    return samples if samples.is_floating_point() else samples.float().div_(32768)


def repeat_to(audio: torch.Tensor, length: int) -> torch.Tensor:
    if len(audio) >= length:
        return audio
    return audio.repeat(math.ceil(length / len(audio)))[:length]


def kaldi_fbank(audio: torch.Tensor, **keywords: Any) -> torch.Tensor:
    from torchaudio.compliance import kaldi

    feats: torch.Tensor = kaldi.fbank(audio[None] * 32768, num_mel_bins=BINS, **keywords)
    return feats


class Speed:
    """One factor, whose filter is made once."""

    def __init__(self, factor: float) -> None:
        from torchaudio import transforms

        divisor = math.gcd(round(factor * RATE), RATE)
        self.old, self.new = round(factor * RATE) // divisor, RATE // divisor
        self.resample = transforms.Resample(self.old, self.new)

    def length(self, clip: Any) -> int:
        return math.ceil(len(clip) * self.new / self.old)

    def window(self, clip: Any, start: int, count: int) -> torch.Tensor:
        """Resamples whole periods of the filter, with one to spare at each end for its taps."""
        first, end = max(start // self.new - 1, 0), (start + count) // self.new + 2
        audio: torch.Tensor = self.resample(read(clip, first * self.old, end * self.old))
        return audio[start - first * self.new :][:count]


class Recipe(ABC):
    def __init__(self, sides: dict[str, Any], fbank: Fbank = kaldi_fbank) -> None:
        self.sides = sides  # the noises and the responses; `node` gives a record's clip
        self.fbank = fbank
        self.open = functools.lru_cache(1)(lambda name, record: sides[name].node(record))
        self.speeds = [Speed(factor) for factor in SPEEDS]

    @abstractmethod
    def draw(self, clip: Any) -> Draws: ...

    @abstractmethod
    def apply(self, clip: Any, draws: Draws) -> Made: ...

    def apply_to_batch(self, clips: Sequence[Any], draws: Sequence[Draws]) -> list[Made]:
        return [self.apply(clip, own) for clip, own in zip(clips, draws, strict=True)]

    def make_batch(self, clips: Sequence[Any], draws: Sequence[Draws] = ()) -> list[Made]:
        return self.apply_to_batch(clips, draws or [self.draw(clip) for clip in clips])

    def draw_noise(self, length: int, snr: tuple[int, int]) -> Draws:
        record = random.randrange(len(self.sides["noises"]))
        start = random.randint(0, max(len(self.open("noises", record)) - length, 0))
        return {"noise.record": record, "noise.start": start, "noise.snr": random.uniform(*snr)}

    def add_noise(self, audio: torch.Tensor, draws: Draws) -> torch.Tensor:
        from torchaudio import functional

        clip, start = self.open("noises", draws["noise.record"]), draws["noise.start"]
        noise = repeat_to(read(clip, start, start + len(audio)), len(audio))
        mixed: torch.Tensor = functional.add_noise(audio, noise, torch.tensor(draws["noise.snr"]))
        return mixed

    def reverberate(self, audio: torch.Tensor, draws: Draws) -> torch.Tensor:
        from scipy.signal import fftconvolve

        response = read(self.open("responses", draws["reverb.record"])).numpy()
        whole = torch.from_numpy(fftconvolve(audio.numpy(), response))
        wet = whole[int(response.argmax()) :][: len(audio)]
        return wet.mul_((audio.dot(audio) / wet.dot(wet)).sqrt())


class Speaker(Recipe):
    LENGTH, CHANCE, SNR = 32240, 0.6, (0, 15)

    def draw(self, clip: Any) -> Draws:
        index = random.randrange(len(SPEEDS))
        start = random.randint(0, max(self.speeds[index].length(clip) - self.LENGTH, 0))
        draws: Draws = {"speed.index": index, "crop.start": start, "dither": 1.0}
        if random.random() >= self.CHANCE:
            return draws
        if random.random() < 0.5:
            return draws | {"reverb.record": random.randrange(len(self.sides["responses"]))}
        return draws | self.draw_noise(self.LENGTH, self.SNR)

    def apply(self, clip: Any, draws: Draws) -> Made:
        audio = self.speeds[draws["speed.index"]].window(clip, draws["crop.start"], self.LENGTH)
        audio = repeat_to(audio, self.LENGTH)
        if draws.get("reverb.record", -1) >= 0:
            audio = self.reverberate(audio, draws)
        if draws.get("noise.record", -1) >= 0:
            audio = self.add_noise(audio, draws)
        feats = self.fbank(audio, window_type="hamming", dither=draws.get("dither", 0.0))
        return {"feats": feats.sub_(feats.mean(0))}


class Noisy(Recipe):
    CHANCE, SNR, MASKS, FRAMES_MASKED, BINS_MASKED = 0.5, (10, 20), 2, 100, 27

    def draw_masks(self, name: str, widest: int, size: int) -> Draws:
        widths = [random.randint(0, min(widest, size)) for _ in range(self.MASKS)]
        starts = [random.randint(0, size - width) for width in widths]
        return {f"{name}.start": starts, f"{name}.width": widths}

    def draw(self, clip: Any) -> Draws:
        index = random.randrange(len(SPEEDS))
        length = self.speeds[index].length(clip)
        draws: Draws = {"speed.index": index}
        if random.random() < self.CHANCE:
            draws |= self.draw_noise(length, self.SNR)
        draws |= self.draw_masks("time", self.FRAMES_MASKED, 1 + (length - 400) // 160)
        return draws | self.draw_masks("freq", self.BINS_MASKED, BINS)

    def apply(self, clip: Any, draws: Draws) -> Made:
        audio = self.speeds[draws["speed.index"]].resample(read(clip))
        if draws.get("noise.record", -1) >= 0:
            audio = self.add_noise(audio, draws)
        feats = self.fbank(audio)
        for axis, name in enumerate(["time", "freq"]):
            for start, width in zip(draws[f"{name}.start"], draws[f"{name}.width"], strict=True):
                feats.narrow(axis, start, width).zero_()
        return {"feats": feats}


class Vocoder(Recipe):
    LENGTH, FFT, HOP = 8192, 1024, 256
    EDGE = (FFT - HOP) // 2

    def __init__(self, sides: dict[str, Any], fbank: Fbank = kaldi_fbank) -> None:
        from torchaudio.functional import melscale_fbanks

        super().__init__(sides, fbank)
        self.window = torch.hann_window(self.FFT)
        self.filters = melscale_fbanks(self.FFT // 2 + 1, 0, 8000, BINS, RATE, "slaney", "slaney")

    @classmethod
    def draw(cls, clip: Any) -> Draws:
        return {"crop.start": random.randint(0, len(clip) - cls.LENGTH)}

    def apply(self, clip: Any, draws: Draws) -> Made:
        return self.apply_to_batch([clip], [draws])[0]

    def apply_to_batch(self, clips: Sequence[Any], draws: Sequence[Draws]) -> list[Made]:
        """The crops are short and of one length, so a call for all of them costs far less."""
        starts = [own["crop.start"] for own in draws]
        audio = torch.stack(
            [read(clip, at, at + self.LENGTH) for clip, at in zip(clips, starts, strict=True)]
        )
        padded = torch.nn.functional.pad(audio, [self.EDGE] * 2, "reflect")
        bins = torch.stft(
            padded, self.FFT, self.HOP, window=self.window, center=False, return_complex=True
        ).mT
        sizes = (bins.real.square() + bins.imag.square()).add_(1e-9).sqrt_()
        feats = (sizes @ self.filters).clamp_(min=1e-5).log_()
        return [{"audio": row, "feats": mel} for row, mel in zip(audio, feats, strict=True)]
