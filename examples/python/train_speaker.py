"""Trains a model to tell speakers apart, with the loader doing all of a speaker recipe's data work:
speed changes that count as new speakers, crops, reverberation or noise, and Kaldi filter banks.

python examples/python/train_speaker.py data/sample.tsv run
"""

import argparse
import csv
import tempfile
from pathlib import Path

import torch
from side_data import write_noises, write_responses
from torch import Tensor, nn

import libcollate
from libcollate import transforms

SPEEDS, BINS = [0.9, 1.0, 1.1], 40


def convert(manifest: Path, folder: Path) -> None:
    with manifest.open(newline="") as file:
        rows = csv.DictReader(file, delimiter="\t")
        records = (
            {"audio": manifest.parent / row["file"], "speaker": row["speaker"]} for row in rows
        )
        libcollate.write(records, folder, classes={"speaker": None}, overwrite=True)


def open_loader(speech: Path, noises: Path, responses: Path) -> libcollate.Loader:
    room_or_noise = [
        transforms.Reverb(dataset=responses),
        transforms.Mix(dataset=noises, snr=(0, 15)),
    ]
    return libcollate.Loader(
        speech,
        batch_size=32,
        fields=["feats", "speaker"],
        transforms=[
            transforms.Speed(factors=SPEEDS, name="speed"),
            transforms.Crop(seconds=0.6, short="repeat"),
            transforms.OneOf(p=0.6, choices=room_or_noise),
            transforms.Features(kind="kaldi_fbank", n_mels=BINS, window="hamming", dither=1),
            transforms.Normalize(by="mean"),
        ],
    )


class SpeakerModel(nn.Module):
    """A small x-vector network. The crop leaves no padding, so it needs no mask."""

    def __init__(self, classes: int, width: int = 64) -> None:
        super().__init__()
        self.frames = nn.Sequential(
            nn.Conv1d(BINS, width, 5),
            nn.ReLU(),
            nn.BatchNorm1d(width),
            nn.Conv1d(width, width, 3, dilation=2),
            nn.ReLU(),
            nn.BatchNorm1d(width),
        )
        self.output = nn.Linear(2 * width, classes)

    def forward(self, feats: Tensor) -> Tensor:
        frames = self.frames(feats.transpose(1, 2))
        scores: Tensor = self.output(torch.cat(torch.std_mean(frames, dim=2), dim=1))
        return scores


def train(loader: libcollate.Loader, epochs: int) -> None:
    torch.manual_seed(0)
    speakers = len(loader.fields["speaker"].classes)
    model = SpeakerModel(speakers * len(SPEEDS)).to(loader.stats()["device"])
    criterion = nn.CrossEntropyLoss()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
    for epoch in range(epochs):
        losses = []
        for batch in loader:
            # Another speed has another pitch, so it counts as another speaker.
            label = batch["speaker"] + speakers * batch["speed.index"]
            loss = criterion(model(batch["feats"]), label)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        print(f"epoch {epoch}: loss {torch.stack(losses).mean():.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="a TSV file with the columns file and speaker")
    parser.add_argument("folder", type=Path, help="where the dataset goes")
    parser.add_argument("--noises", type=Path, help="a dataset such as MUSAN; default: synthetic")
    parser.add_argument("--responses", type=Path, help="one of room responses; default: synthetic")
    parser.add_argument("--epochs", type=int, default=30)
    arguments = parser.parse_args()
    speech = arguments.folder / "train"
    convert(arguments.manifest, speech)
    with tempfile.TemporaryDirectory() as scratch:
        noises = arguments.noises or write_noises(Path(scratch, "noises"))
        responses = arguments.responses or write_responses(Path(scratch, "responses"))
        with open_loader(speech, noises, responses) as loader:
            train(loader, arguments.epochs)


if __name__ == "__main__":
    main()
