"""The workloads of docs/performance.md: our options, and the peer's way to the same batch."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from recipes import SPEEDS, Noisy, Recipe, Speaker, Vocoder, kaldi_fbank

Record = dict[str, torch.Tensor]
Transform = Callable[[Record], Record]


@dataclass(frozen=True)
class Workload:
    data: str  # what `collate-bench --workload` calls its records, or the type of its audio files
    batch_size: int
    options: dict[str, Any] = field(default_factory=dict)
    make_transform: Callable[[], Transform] | None = None  # what the peer does to each record
    same_as: str = ""  # if its draws are random: the workload that it is without them
    transforms: list[dict[str, Any]] = field(default_factory=list)
    recipe: type[Recipe] | None = None  # the peer's way to those, in place of make_transform
    sides: tuple[str, ...] = ()  # the datasets that they name, which lie beside its own
    codec: str = ""  # if its records are audio files of real speech: how we store them

    @property
    def computes(self) -> bool:
        return bool(self.make_transform or self.recipe)

    def options_for(self, folder: Path, dithers: bool = True) -> dict[str, Any]:
        def settle(keys: dict[str, Any]) -> dict[str, Any]:
            if "dataset" in keys:
                keys["dataset"] = str(folder.with_name(keys["dataset"]))
            return {key: value for key, value in keys.items() if dithers or key != "dither"}

        if not self.transforms:
            return self.options
        settled = json.loads(json.dumps(self.transforms), object_hook=settle)
        return self.options | {"transforms": json.dumps(settled)}

    def flags(self, folder: Path) -> list[str]:
        return [f"--{name}={value}" for name, value in self.options_for(folder).items()]


def log_mel(device: str = "cpu") -> Callable[[torch.Tensor], torch.Tensor]:
    import torchaudio

    mel = torchaudio.transforms.MelSpectrogram(16000, 512, 400, 160, n_mels=80).to(device)
    return lambda audio: mel(audio).clamp_(min=1e-10).log_().transpose(-1, -2)


def as_feats(compute: Callable[[torch.Tensor], torch.Tensor]) -> Transform:
    return lambda record: {"feats": compute(record["audio"]), "label": record["label"]}


def with_log_mel() -> Transform:
    return as_feats(log_mel())


def augmented_fbank() -> Transform:
    from torchaudio import transforms

    speed = transforms.SpeedPerturbation(16000, [0.9, 1.0, 1.1])
    masks = torch.nn.Sequential(*[transforms.FrequencyMasking(27), transforms.TimeMasking(100)] * 2)
    return as_feats(lambda audio: masks(kaldi_fbank(speed(audio)[0]).T).T)


def with_fft_mag(record: Record) -> Record:
    return record | {"fft_mag": torch.fft.rfft(record["audio"]).abs()}


FEATS_ONLY = {"fields": "feats,label"}
MEL_FRAMES = {"n_fft": 512, "win_length": 400, "hop_length": 160}
LOG_MEL = {"features": "mel", "log": "true"} | MEL_FRAMES | FEATS_ONLY
FBANK = {"features": "kaldi_fbank"} | FEATS_ONLY
AUGMENTED = {"speed": "0.9,1.0,1.1", "freq_masks": 2, "time_masks": 2, "time_mask_width": 100}

SPEED = {"type": "speed", "factors": SPEEDS, "name": "speed"}
NOISE = {"type": "mix", "dataset": "noises", "name": "noise"}
REVERB = {"type": "reverb", "dataset": "responses", "name": "reverb"}
MASK = {"type": "mask", "count": Noisy.MASKS}
SPEAKER: list[dict[str, Any]] = [
    SPEED,
    {"type": "crop", "length": Speaker.LENGTH, "short": "repeat", "name": "crop"},
    {"type": "one_of", "p": Speaker.CHANCE, "choices": [REVERB, NOISE | {"snr": Speaker.SNR}]},
    {"type": "features", "kind": "kaldi_fbank", "window": "hamming", "dither": 1},
    {"type": "normalize", "by": "mean"},
]
NOISY: list[dict[str, Any]] = [
    SPEED,
    NOISE | {"p": Noisy.CHANCE, "snr": Noisy.SNR},
    {"type": "features", "kind": "kaldi_fbank"},
    MASK | {"axis": "time", "width": Noisy.FRAMES_MASKED, "name": "time"},
    MASK | {"axis": "freq", "width": Noisy.BINS_MASKED, "name": "freq"},
]
VOCODER: list[dict[str, Any]] = [
    {"type": "crop", "length": Vocoder.LENGTH, "name": "crop"},
    {"type": "features", "kind": "hifigan"},
]
SIDES = ("noises", "responses")

WORKLOADS = {
    "wave": Workload("wave", 32),
    "feats": Workload("feats", 32),
    "short": Workload("short", 256),
    "logmel": Workload("clips", 32, LOG_MEL, with_log_mel),
    "fbank": Workload("clips", 32, FBANK, lambda: as_feats(kaldi_fbank)),
    "rfft": Workload("clips", 32, {"fft_mag": "true"}, lambda: with_fft_mag),
    "augmented": Workload("clips", 32, FBANK | AUGMENTED, augmented_fbank, same_as="fbank"),
    "speaker": Workload("clips", 128, FEATS_ONLY, transforms=SPEAKER, recipe=Speaker, sides=SIDES),
    "noisy": Workload("clips", 32, FEATS_ONLY, transforms=NOISY, recipe=Noisy, sides=("noises",)),
    "vocoder": Workload(
        "clips", 16, {"fields": "audio,feats,label"}, transforms=VOCODER, recipe=Vocoder
    ),
    "flac": Workload("flac", 32, LOG_MEL, with_log_mel, codec="flac"),
    "mp3": Workload("mp3", 32, LOG_MEL, with_log_mel, codec="keep"),
}
