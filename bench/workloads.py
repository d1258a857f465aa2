"""The workloads of docs/performance.md: our options, and the peer's way to the same batch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

Record = dict[str, torch.Tensor]
Transform = Callable[[Record], Record]


@dataclass(frozen=True)
class Workload:
    data: str  # what `collate-bench --workload` calls its records
    batch_size: int
    target: float  # our defaults, as a multiple of DataLoader with h5py
    options: dict[str, Any] = field(default_factory=dict)
    make_transform: Callable[[], Transform] | None = None  # what the peer does to each record
    same_as: str = ""  # if its draws are random: the workload that it is without them

    def flags(self) -> list[str]:
        return [f"--{name}={value}" for name, value in self.options.items()]


def log_mel(device: str = "cpu") -> Callable[[torch.Tensor], torch.Tensor]:
    import torchaudio

    mel = torchaudio.transforms.MelSpectrogram(16000, 512, 400, 160, n_mels=80).to(device)
    return lambda audio: mel(audio).clamp_(min=1e-10).log_().transpose(-1, -2)


def kaldi_fbank(audio: torch.Tensor) -> torch.Tensor:
    from torchaudio.compliance import kaldi

    feats: torch.Tensor = kaldi.fbank(audio[None] * 32768, num_mel_bins=80)
    return feats


def as_feats(compute: Callable[[torch.Tensor], torch.Tensor]) -> Transform:
    return lambda record: {"feats": compute(record["audio"]), "label": record["label"]}


def augmented_fbank() -> Transform:
    from torchaudio import transforms

    speed = transforms.SpeedPerturbation(16000, [0.9, 1.0, 1.1])
    masks = torch.nn.Sequential(*[transforms.FrequencyMasking(27), transforms.TimeMasking(100)] * 2)
    return as_feats(lambda audio: masks(kaldi_fbank(speed(audio)[0]).T).T)


def with_fft_mag(record: Record) -> Record:
    return record | {"fft_mag": torch.fft.rfft(record["audio"]).abs()}


FEATS_ONLY = {"fields": "feats,label"}
LOG_MEL = {"features": "mel", "log": "true", "n_fft": 512, "win_length": 400, "hop_length": 160}
FBANK = {"features": "kaldi_fbank"} | FEATS_ONLY
AUGMENTED = {"speed": "0.9,1.0,1.1", "freq_masks": 2, "time_masks": 2, "time_mask_width": 100}

WORKLOADS = {
    "wave": Workload("wave", 32, 6),
    "feats": Workload("feats", 32, 6),
    "short": Workload("short", 256, 30),
    "logmel": Workload("clips", 32, 12, LOG_MEL | FEATS_ONLY, lambda: as_feats(log_mel())),
    "fbank": Workload("clips", 32, 15, FBANK, lambda: as_feats(kaldi_fbank)),
    "rfft": Workload("clips", 32, 2, {"fft_mag": "true"}, lambda: with_fft_mag),
    "augmented": Workload("clips", 32, 10, FBANK | AUGMENTED, augmented_fbank, same_as="fbank"),
}
