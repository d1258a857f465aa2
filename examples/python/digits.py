"""The data and the model that the two spoken-digit examples share."""

import argparse
import csv
from pathlib import Path

import torch
from torch import Tensor, nn

import libcollate

WINDOW, HOP, BANDS = 256, 128, 32


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("manifest", type=Path, help="a TSV file with the columns file and label")
    parser.add_argument("folder", type=Path, help="where the datasets go")
    parser.add_argument("--epochs", type=int, default=25)
    return parser.parse_args()


def convert(manifest: Path, folder: Path) -> None:
    """Writes folder/train and folder/test. Every fourth take of each digit is held out."""
    splits: dict[str, list[dict[str, object]]] = {"train": [], "test": []}
    takes = [0] * 10
    with manifest.open(newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            label = int(row["label"])
            split = "test" if takes[label] % 4 == 0 else "train"
            takes[label] += 1
            splits[split].append({"audio": manifest.parent / row["file"], "label": label})
    for split, records in splits.items():
        libcollate.write(records, folder / split, overwrite=True)


class Classifier(nn.Module):
    """Log band energies, three convolutions, and the mean over each clip's own frames."""

    window: Tensor
    bands: Tensor

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        pitch = torch.log1p(torch.arange(WINDOW // 2 + 1) / 20)
        distance = pitch / pitch[-1] * (BANDS + 1) - torch.arange(1, BANDS + 1)[:, None]
        self.register_buffer("bands", (1 - distance.abs()).clamp(min=0))
        self.register_buffer("window", torch.hann_window(WINDOW))
        sizes = [BANDS, width, width]
        self.layers = nn.ModuleList(nn.Conv1d(size, width, 5, padding=2) for size in sizes)
        self.output = nn.Linear(width, 10)

    def forward(self, audio: Tensor, lengths: Tensor) -> Tensor:
        spectrum = torch.stft(
            audio, WINDOW, HOP, window=self.window, pad_mode="constant", return_complex=True
        )
        x = torch.log(self.bands @ spectrum.abs().square() + 1e-6)
        frames = (lengths // HOP + 1)[:, None, None]
        mask = torch.arange(x.shape[2], device=x.device) < frames
        loudness = (x * mask).mean(1, keepdim=True).sum(2, keepdim=True) / frames
        x = (x - loudness) * mask / 2
        for layer in self.layers:
            x = torch.relu(layer(x)) * mask
        scores: Tensor = self.output(x.sum(2) / frames[:, 0])
        return scores
