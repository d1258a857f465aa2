"""Trains a spoken-digit classifier with DistributedDataParallel, on GPUs or on the CPU.

torchrun --standalone --nproc-per-node=2 examples/python/train_ddp.py data/sample.tsv digits
"""

import os

import digits
import torch
import torch.distributed as dist
from torch import nn

import libcollate


def join_group() -> torch.device:
    if torch.cuda.device_count() < int(os.environ["LOCAL_WORLD_SIZE"]):
        dist.init_process_group("gloo")
        return torch.device("cpu")
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl")
    return device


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
def evaluate(model: nn.Module, loader: libcollate.Loader, device: torch.device) -> list[int]:
    """The right answers and the clips, over all ranks."""
    counts = torch.zeros(2, dtype=torch.int64, device=device)
    for batch in loader:
        right = model(batch["audio"], batch["audio_lengths"]).argmax(1) == batch["label"]
        valid = batch["record_valid"]  # false on rows that only even out the ranks
        counts += torch.stack([(right & valid).sum(), valid.sum()])
    dist.all_reduce(counts)
    return counts.tolist()


def main() -> None:
    arguments = digits.parse_arguments(__doc__)
    device = join_group()
    if dist.get_rank() == 0:
        digits.convert(arguments.manifest, arguments.folder)
    dist.barrier()

    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(digits.Classifier().to(device))
    with libcollate.Loader(arguments.folder / "train", batch_size=8, device=device) as loader:
        train(model, loader, arguments.epochs)
    with libcollate.Loader(
        arguments.folder / "test", batch_size=32, shuffle=False, device=device
    ) as loader:
        right, clips = evaluate(model.module, loader, device)
    if dist.get_rank() == 0:
        print(f"held-out accuracy: {right} of {clips}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
