#!/usr/bin/env python3
"""Measures the peak memory of collate-convert and of write(), and what opening the result reads.

Every record has a transcript and a clip of 10 ms, since only the number of records matters. The
growth for each record is the slope between the smallest and the largest run.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

ROOT = Path(__file__).resolve().parent.parent
CLIP = np.arange(160, dtype="int16")

WRITE = """
import sys, numpy, libcollate
count, letters, folder = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
clip, words = numpy.arange(160, dtype="int16"), "some words " * letters
rows = ({"utt_id": f"speaker-chapter-{i:09}", "audio": clip, "text": f"{i} {words}"[:letters]}
        for i in range(count))
libcollate.write(rows, folder, sample_rate=16000, shard_bytes="32M")
"""


def write_manifest(path: Path, count: int, letters: int) -> None:
    soundfile.write(path.with_name("clip.wav"), CLIP, 16000)
    words = ("some words " * letters)[:letters]
    with path.open("w") as file:
        for i in range(count):
            text = f"{i} {words}"[:letters]
            line = {"id": f"speaker-chapter-{i:09}", "audio_filepath": "clip.wav", "text": text}
            file.write(json.dumps(line) + "\n")


def measure(*command: object, env: dict[str, str] | None = None) -> tuple[int, float]:
    """Its peak of resident bytes, mapped files included, and its seconds."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=env)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise RuntimeError(f"{command[0]} failed")
    return usage.ru_maxrss * 1024, time.perf_counter() - start


def run_all(build: Path, scratch: Path, count: int, letters: int) -> dict[str, tuple[int, float]]:
    manifest, output, tools = scratch / "list.jsonl", scratch / "out", build / "bin"
    write_manifest(manifest, count, letters)
    found = {
        "convert": measure(tools / "collate-convert", manifest, "-o", output, "--shard-bytes=32M")
    }
    manifest.unlink()
    first_batch = ["--device=cpu", "--batch-seconds=1", "--steps=1"]
    found["first batch"] = measure(tools / "collate-inspect", "dump", output, *first_batch)
    print(f"{count:,} records: the index has {(output / 'index.h5').stat().st_size / 1e6:,.0f} MB")
    shutil.rmtree(output)
    env = os.environ | {"PYTHONPATH": str(build / "python")}
    found["write"] = measure(sys.executable, "-c", WRITE, count, letters, output, env=env)
    shutil.rmtree(output)
    for name, (peak, seconds) in found.items():
        print(f"  {name:12} {peak / 1e6:6,.0f} MB {seconds:7.2f} s", flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, nargs="+", default=[10**6, 10**7])
    parser.add_argument("--letters", type=int, default=200, help="of each transcript")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--scratch", type=Path, help="a folder with 2 KB free for each record")
    arguments = parser.parse_args()
    counts = sorted(arguments.records)
    with tempfile.TemporaryDirectory(dir=arguments.scratch or arguments.build) as scratch:
        runs = [run_all(arguments.build, Path(scratch), each, arguments.letters) for each in counts]
    for name in runs[0] if len(runs) > 1 else ():
        slope = (runs[-1][name][0] - runs[0][name][0]) / (counts[-1] - counts[0])
        print(f"{name}: {slope:.0f} bytes more for each record")


if __name__ == "__main__":
    main()
