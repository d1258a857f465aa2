"""Measures batches from records that are resident on the GPU, and prints a Markdown table.

A plain batch is held against a device-to-device copy in the same run: the bytes that its kernel
reads and writes a second, over those of the copy.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import harness
import torch
from workloads import SIDES, WORKLOADS

WHISPER = ["--features=whisper", "--fields=feats,label"]


def cases(folder: Path) -> list[tuple[str, int, list[str]]]:
    """The name, batch size and flags of each."""
    plain: list[tuple[str, int, list[str]]] = [("audio", size, []) for size in (32, 256, 1024)]
    computed = [
        (name, workload.batch_size, workload.flags(folder))
        for name, workload in WORKLOADS.items()
        if workload.data == "clips"
    ]
    return [*plain, ("whisper", 32, WHISPER), *computed]


def copy_rate() -> float:
    source = torch.ones(1 << 30, dtype=torch.uint8, device="cuda")
    target = torch.empty_like(source)
    events: list[Any] = [torch.Event("cuda", enable_timing=True) for _ in range(2)]
    best = float("inf")
    for _ in range(10):
        events[0].record()
        target.copy_(source)
        events[1].record()
        events[1].synchronize()
        best = min(best, events[0].elapsed_time(events[1]) / 1e3)
    return 2 * source.numel() / best


def bench(arguments: argparse.Namespace, *flags: object) -> Any:
    command = [arguments.bin / "collate-bench", "--json", f"--seconds={arguments.seconds}", *flags]
    return json.loads(subprocess.check_output(list(map(str, command))))


def print_row(name: str, size: int, figures: Any, copied: float) -> None:
    assert figures["resident_hit_rate"] > 0.9  # the first few were read ahead while it filled
    moved = figures["stored_bytes_per_second"] + figures["output_bytes_per_second"]
    share = f"{moved / copied:.0%}" if name == "audio" else ""
    rates = (figures["records_per_second"], figures["audio_seconds_per_second"])
    print(f"| {name} | {size} | {rates[0]:,.0f} | {rates[1]:,.0f} | {share} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--bin", type=Path, default=Path(__file__).resolve().parent.parent / "build" / "bin")
    add("--seconds", type=float, default=0.5, help="of each measurement")
    arguments = parser.parse_args()
    copied = copy_rate()
    print(f"A device-to-device copy moves {copied / 1e12:.2f} TB/s.\n")
    print("| Output | Batch | Records/s | Audio seconds/s | Share of the copy |")
    print("| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory(prefix="collate-resident-") as scratch:
        folder = Path(scratch) / "clips"
        bench(arguments, "--workload=clips", "--records=4096", f"--keep={folder}", "--seconds=0")
        harness.make_sides(arguments.bin, SIDES, folder, None)
        for name, size, flags in cases(folder):
            options = ["--device=cuda", "--resident-bytes=all", f"--batch-size={size}"]
            print_row(name, size, bench(arguments, folder, *options, *flags), copied)


if __name__ == "__main__":
    main()
