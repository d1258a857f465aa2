"""Trains a spoken-digit classifier with DistributedDataParallel, on GPUs or on the CPU.

torchrun --standalone --nproc-per-node=2 examples/python/train_ddp.py data/sample.tsv digits

It runs the same under mpirun and srun, and with no launcher.
"""

import digits
import torch
from torch import nn

import libcollate
from libcollate.distributed import Group


def train(model: nn.Module, loader: libcollate.Loader, epochs: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, max_lr=5e-3, total_steps=epochs * len(loader)
    )
    for _ in range(epochs):
        for batch in loader:  # each pass is shuffled anew
            scores = model(batch["audio"], batch["audio_lengths"])
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(scores, batch["label"]))
            optimizer.step()
            schedule.step()


@torch.no_grad()
def evaluate(model: nn.Module, loader: libcollate.Loader, group: Group) -> list[int]:
    """The right answers and the clips, over all ranks."""
    counts = torch.zeros(2, dtype=torch.int64, device=group.device)
    for batch in loader:
        right = model(batch["audio"], batch["audio_lengths"]).argmax(1) == batch["label"]
        valid = batch["record_valid"]  # false on rows that only even out the ranks
        counts += torch.stack([(right & valid).sum(), valid.sum()])
    return group.all_reduce(counts).tolist()


def main() -> None:
    arguments = digits.parse_arguments(__doc__)
    with libcollate.distributed.init(seed=0) as group:
        group.run_once(digits.convert, arguments.manifest, arguments.folder)
        model = nn.parallel.DistributedDataParallel(digits.Classifier().to(group.device))
        with libcollate.Loader(arguments.folder / "train", batch_size=8) as loader:
            group.check_loader(loader)
            train(model, loader, arguments.epochs)
        with libcollate.Loader(arguments.folder / "test", batch_size=32, shuffle=False) as loader:
            right, clips = evaluate(model.module, loader, group)
        if group.is_main:
            print(f"held-out accuracy: {right} of {clips}")


if __name__ == "__main__":
    main()
