"""The Python package's figures: Loader against the C loader, and Collator against pad_sequence."""

import itertools
import random
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import peers
import torch
from workloads import Record

import libcollate

Collate = Callable[[list[Record]], Mapping[str, torch.Tensor]]


def loader_rate(folder: Path, batch_size: int, device: str, seconds: float) -> float:
    with libcollate.Loader(folder, batch_size=batch_size, device=device) as loader:
        epochs = itertools.chain.from_iterable(itertools.repeat(loader))
        return peers.rate(epochs, seconds, warm_up=len(loader), device=device)


def batches(collate: Collate, records: list[Record], size: int) -> Iterator[object]:
    draw = random.Random(0)
    while True:
        yield collate(draw.choices(records, k=size))


def collate_rates(records: list[Record], batch_size: int, seconds: float) -> dict[str, float]:
    """On the CPU, with the threads that PyTorch has in a DataLoader's worker and outside one."""
    rates = {}
    for place, threads in [("worker", 1), ("main", torch.get_num_threads())]:
        torch.set_num_threads(threads)
        ways: dict[str, Collate] = {
            "collator": libcollate.Collator(),
            "pad_sequence": peers.collate,
        }
        ours, theirs = (collate(records[:batch_size]) for collate in ways.values())
        assert all(torch.equal(ours[name], tensor) for name, tensor in theirs.items())
        for name, collate in ways.items():
            source = batches(collate, records, batch_size)
            rates[f"{name}_{place}"] = peers.rate(source, seconds, warm_up=8, device="cpu")
    return rates
