"""Measures what an audio second of FLAC costs the host, with and without the option gpu_decode.

With --emulator there is no GPU. The emulator is then told to run no copy and no kernel, so the CPU
time is the loader's and Python's alone: it lacks that of the real driver's calls, and there is no
rate to give. The bytes are the same as on a GPU.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import libcollate

RATE = 16000
CASES: dict[str, dict[str, Any]] = {
    "whole clips": {},
    "crops of 2 s": {"crop_seconds": 2},
    "resident": {"resident_bytes": "all"},
}


def make_records(count: int) -> Iterator[dict[str, Any]]:
    """Filtered noise of 8 to 16 s, which FLAC shrinks about as much as it does speech."""
    random = np.random.default_rng(1)
    sound = np.convolve(random.normal(0, 500, 60 * RATE), np.hanning(12), "same")
    sound = (sound + random.normal(0, 40, len(sound))).astype("int16")
    for _ in range(count):
        start, length = random.integers(40 * RATE), random.integers(8 * RATE, 16 * RATE)
        yield {"audio": sound[start : start + length]}


def measure(folder: Path, seconds: float, options: dict[str, Any]) -> dict[str, float]:
    """Whole epochs, after one to warm up."""
    with libcollate.Loader(folder, device="cuda", framework="dlpack", **options) as loader:
        while not loader.stats()["resident_done"]:
            time.sleep(0.01)
        for _ in loader:
            pass
        before, start, cpu = loader.stats(), time.monotonic(), time.process_time()
        while True:
            for _ in loader:
                pass
            if (elapsed := time.monotonic() - start) >= seconds:
                break
        cpu, after = time.process_time() - cpu, loader.stats()
    audio = after["audio_seconds"] - before["audio_seconds"]
    return {
        "cpu": 1e6 * cpu / audio,
        "copied": (after["copied_bytes"] - before["copied_bytes"]) / audio,
        "kept": after["resident_bytes"] / before["audio_seconds"],
        "rate": audio / elapsed,
    }


def report(folder: Path, arguments: argparse.Namespace) -> None:
    print(
        "| For each audio second | `gpu_decode` | CPU µs | Bytes copied | Bytes kept | A second |"
    )
    print("| --- | --- | --- | --- | --- | --- |")
    for name, options in CASES.items():
        for decodes in (False, True):
            more = {"gpu_decode": decodes, "batch_size": 32, "workers": arguments.workers}
            runs = [
                measure(folder, arguments.seconds, options | more) for _ in range(arguments.rounds)
            ]
            cpu, copied, kept, rate = (statistics.median(run[k] for run in runs) for k in runs[0])
            cells = [name, "on" if decodes else "off", f"{cpu:.2f}", f"{copied:,.0f}"]
            cells += [f"{kept:,.0f}", "no GPU" if arguments.emulator else f"{rate:,.0f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("dataset", type=Path, nargs="?", help="stored with codec=flac; by default one is made")
    add("--emulator", type=Path, metavar="PLUGIN", help="libcollate-cuda-emulated.so")
    add("--records", type=int, default=512, help="of the dataset that is made")
    add("--workers", type=int, default=1)
    add("--seconds", type=float, default=1, help="of each measurement")
    add("--rounds", type=int, default=3, help="the median counts")
    arguments = parser.parse_args()
    if arguments.emulator:
        os.environ["COLLATE_CUDA_PLUGIN"] = str(arguments.emulator.resolve())
        os.environ["COLLATE_EMULATOR_IDLE"] = "1"
        print("No GPU: the emulator's copies and kernels, and the driver's calls, are left out.\n")
    with tempfile.TemporaryDirectory(prefix="collate-decode-") as scratch:
        folder = arguments.dataset or Path(scratch) / "clips"
        if not arguments.dataset:
            libcollate.write(
                make_records(arguments.records), folder, codec="flac", sample_rate=RATE
            )
        report(folder, arguments)


if __name__ == "__main__":
    main()
