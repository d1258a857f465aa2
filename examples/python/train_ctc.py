"""Trains a CTC model to spell spoken words, with the loader doing all of the data work: budget
batches, Kaldi filter banks, speed perturbation and SpecAugment. Stop it at any moment and run it
again, and it goes on from its last checkpoint with the same batches.

python examples/python/train_ctc.py data/sample.tsv run
"""

import argparse
import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import libcollate

LETTERS = "_abcdefghijklmnopqrstuvwxyz"  # the first is CTC's blank
BINS, CHECKPOINT_STEPS = 40, 10


def read_manifest(manifest: Path) -> Iterator[dict[str, Any]]:
    with manifest.open(newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            letters = [LETTERS.index(letter) for letter in row["word"]]
            yield {"audio": manifest.parent / row["file"], "label": letters}


def open_loader(folder: Path) -> libcollate.Loader:
    return libcollate.Loader(
        folder,
        fields=["feats", "label"],
        batch_seconds=8,
        buckets=4,
        features="kaldi_fbank",
        n_mels=BINS,
        normalize="utterance",
        speed=[0.9, 1.0, 1.1],
        time_masks=1,
        time_mask_width=0.1,
        freq_masks=1,
        freq_mask_width=6,
    )


class Speller(nn.Module):
    def __init__(self, width: int = 96) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(BINS, width, 5, stride=2, padding=2),
            nn.ReLU(),
            nn.Conv1d(width, width, 5, padding=4, dilation=2),
            nn.ReLU(),
            nn.Conv1d(width, len(LETTERS), 5, padding=4, dilation=2),
        )

    def forward(self, batch: libcollate.Batch) -> Tensor:
        scores = self.layers(batch["feats"].transpose(1, 2)).permute(2, 0, 1).log_softmax(2)
        frames = (batch.host["feats_lengths"] + 1) // 2  # on the host, so nothing waits for them
        return nn.functional.ctc_loss(
            scores, batch["label"], frames, batch.host["label_lengths"], zero_infinity=True
        )


def save(path: Path, parts: dict[str, Any], step: int) -> None:
    partial = path.with_suffix(".partial")
    torch.save({name: part.state_dict() for name, part in parts.items()} | {"step": step}, partial)
    partial.replace(path)


def train(loader: libcollate.Loader, checkpoint: Path, steps: int) -> None:
    torch.manual_seed(0)
    model = Speller().to("cuda" if torch.cuda.is_available() else "cpu")
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    parts: dict[str, Any] = {"model": model, "optimizer": optimizer, "loader": loader}
    step = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    while step < steps:
        for batch in loader:
            loss = model(batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            if step % CHECKPOINT_STEPS == 0:
                print(f"step {step}: loss {loss.item():.6f}", flush=True)
                save(checkpoint, parts, step)
            if step == steps:
                break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="a TSV file with the columns file and word")
    parser.add_argument("folder", type=Path, help="where the dataset and the checkpoint go")
    parser.add_argument("--steps", type=int, default=300)
    arguments = parser.parse_args()
    dataset = arguments.folder / "train"
    if not (dataset / "index.h5").exists():
        libcollate.write(read_manifest(arguments.manifest), dataset, overwrite=True)
    with open_loader(dataset) as loader:
        train(loader, arguments.folder / "checkpoint.pt", arguments.steps)


if __name__ == "__main__":
    main()
