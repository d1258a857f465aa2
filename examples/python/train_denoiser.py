"""Trains a model to take noise out of speech. The loader mixes new noise in for each epoch, and
delivers the noisy audio beside the clean.

python examples/python/train_denoiser.py data/sample.tsv run
"""

import argparse
import tempfile
from pathlib import Path

import torch
from digits import convert
from side_data import write_noises
from torch import Tensor, nn

import libcollate
from libcollate import transforms

WINDOW, HOP = 256, 128


def open_loader(speech: Path, noises: Path) -> libcollate.Loader:
    return libcollate.Loader(
        speech,
        batch_size=16,
        fields=["noisy", "audio"],
        mask=["audio"],
        transforms=[
            transforms.Crop(seconds=2),
            transforms.Level(measure="rms", db=(-30, -20)),
            # With an output, the field audio stays clean.
            transforms.Mix(dataset=noises, snr=(-5, 10), output="noisy"),
        ],
    )


class Denoiser(nn.Module):
    """Gives each bin of the noisy spectrum a gain from 0 to 1."""

    window: Tensor

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        bins = WINDOW // 2 + 1
        self.register_buffer("window", torch.hann_window(WINDOW))
        self.gains = nn.Sequential(
            nn.Conv1d(bins, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv1d(width, bins, 3, padding=1),
            nn.Sigmoid(),
        )

    def forward(self, noisy: Tensor) -> Tensor:
        spectrum = torch.stft(noisy, WINDOW, HOP, window=self.window, return_complex=True)
        gains = self.gains(spectrum.abs().log1p())
        return torch.istft(spectrum * gains, WINDOW, HOP, window=self.window, length=noisy.shape[1])


class Error(nn.Module):
    """Each clip's error over its clean power, in decibels and without the padding."""

    def forward(self, estimate: Tensor, batch: libcollate.Batch) -> Tensor:
        error = (estimate - batch["audio"]) * batch["audio_mask"]
        powers = [each.square().sum(1) + 1e-8 for each in (error, batch["audio"])]
        return 10 * torch.log10(powers[0] / powers[1])


def train(loader: libcollate.Loader, epochs: int) -> nn.Module:
    torch.manual_seed(0)
    model, error = Denoiser().to(loader.stats()["device"]), Error()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
    for epoch in range(epochs):
        losses = []
        for batch in loader:
            loss = error(model(batch["noisy"]), batch).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        print(f"epoch {epoch}: loss {torch.stack(losses).mean():.2f} dB", flush=True)
    return model


@torch.no_grad()
def evaluate(model: nn.Module, loader: libcollate.Loader) -> None:
    error, before, after = Error(), [], []
    for batch in loader:
        before.append(error(batch["noisy"], batch))
        after.append(error(model(batch["noisy"]), batch))
    noisy, denoised = (-torch.cat(errors).mean() for errors in (before, after))
    print(f"held-out SNR: {noisy:.2f} dB noisy, {denoised:.2f} dB denoised")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="a TSV file with the columns file and label")
    parser.add_argument("folder", type=Path, help="where the datasets go")
    parser.add_argument("--noises", type=Path, help="a dataset such as MUSAN; default: synthetic")
    parser.add_argument("--epochs", type=int, default=20)
    arguments = parser.parse_args()
    convert(arguments.manifest, arguments.folder)
    with tempfile.TemporaryDirectory() as scratch:
        noises = arguments.noises or write_noises(Path(scratch))
        with open_loader(arguments.folder / "train", noises) as loader:
            model = train(loader, arguments.epochs)
        with open_loader(arguments.folder / "test", noises) as loader:
            evaluate(model, loader)


if __name__ == "__main__":
    main()
