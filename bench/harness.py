"""What bench/compare and bench/scaling share: our commands, and the page cache."""

import argparse
import json
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

MAPPED = ["--io=mmap"]
FASTEST = [*MAPPED, "--verify=false"]
SIDE_RECORDS = 1000  # noises, and as many impulse responses


def add_common_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--bin", type=Path, default=Path(__file__).resolve().parent.parent / "build" / "bin")
    add("--seconds", type=float, default=1.5, help="of each measurement")
    add("--rounds", type=int, default=3, help="the median counts")
    add("--records", type=int, help="a smaller dataset, for a trial run")
    add("--json", type=Path, help="also write every figure to this file")


def run_json(program: Path, *flags: object) -> Any:
    return json.loads(subprocess.check_output([program, *map(str, flags)], text=True))


def make_dataset(bin: Path, data: str, folder: Path, records: int | None, device: str) -> Any:
    """Gives the commit, the hardware and the device, for the report."""
    flags = [f"--workload={data}", f"--keep={folder}", f"--device={device}", "--seconds=0"]
    flags += [f"--records={records}"] if records else []
    made = run_json(bin / "collate-bench", "--json", *flags)
    return {key: made[key] for key in ("commit", "hardware", "device")}


def make_sides(bin: Path, names: Iterable[str], beside: Path, records: int | None) -> None:
    for name in names:
        count = min(records or SIDE_RECORDS, SIDE_RECORDS)
        make_dataset(bin, name, beside.with_name(name), count, "cpu")


def files_of(path: Path) -> list[Path]:
    return [each for each in path.rglob("*") if each.is_file()] if path.is_dir() else [path]


def warm(path: Path) -> None:
    """Brings a file, or a folder's files, into the page cache."""
    piece = bytearray(1 << 20)
    for each in files_of(path):
        with each.open("rb", buffering=0) as file:
            while file.readinto(piece):
                pass


def evict(path: Path) -> None:
    """Takes them out of it, and nothing else."""
    for each in files_of(path):
        with each.open("rb", buffering=0) as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write_report(path: Path | None, report: dict[str, Any]) -> None:
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(report, indent=1) + "\n")
