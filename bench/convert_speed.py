#!/usr/bin/env python3
"""Measures collate-convert against two simpler jobs, with the inputs in the page cache.

FLAC files are compared with decoding alone, by libsndfile on all cores. A pickle of
arrays is compared with `cp` followed by `sync`. The two sides take turns, and medians are shown.
"""

import argparse
import ctypes
import ctypes.util
import os
import pickle
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
from speech import RATE, clip_lengths

ROOT = Path(__file__).resolve().parent.parent
LONGEST_CLIP = 30 * RATE
DISTINCT_CLIPS = 50
SFM_READ = 0x10


def make_flac_files(folder: Path, count: int) -> list[Path]:
    """Filtered noise, which FLAC shrinks to about 60%, as it does speech."""
    folder.mkdir()
    random = np.random.default_rng(1)
    paths = [folder / f"{i:06}.flac" for i in range(count)]
    for path, length in zip(paths, clip_lengths(DISTINCT_CLIPS), strict=False):
        samples = np.convolve(random.normal(0, 1500, length), np.hanning(12), "same") / 3
        samples += random.normal(0, 60, length)
        soundfile.write(path, samples.astype("int16"), RATE)
    for i in range(DISTINCT_CLIPS, count):
        shutil.copy(paths[i % DISTINCT_CLIPS], paths[i])
    return paths


def make_pickle(path: Path, size: float) -> None:
    noise = np.random.default_rng(2).random(LONGEST_CLIP, dtype=np.float32)
    records = []
    for length in clip_lengths(int(size / RATE) + 1):
        audio = {"array": noise[:length], "fft_mag": noise[: length // 2 + 1]}
        records.append({"audio": audio | {"features": {"rms": 0.1}}, "label": length % 10})
        size -= sum(each.nbytes for each in audio.values())
        if size <= 0:
            break
    with path.open("wb") as file:
        pickle.dump(records, file, protocol=5)


def decode_all(paths: list[Path]) -> None:
    """ctypes lets go of the interpreter's lock while libsndfile works."""
    library = ctypes.CDLL(ctypes.util.find_library("sndfile"))
    library.sf_open.restype = ctypes.c_void_p
    library.sf_readf_short.restype = ctypes.c_int64
    cores = len(os.sched_getaffinity(0))

    def decode_share(share: int) -> None:
        samples = (ctypes.c_int16 * LONGEST_CLIP)()
        for path in paths[share::cores]:
            file = ctypes.c_void_p(library.sf_open(bytes(path), SFM_READ, (ctypes.c_int64 * 4)()))
            if library.sf_readf_short(file, samples, ctypes.c_int64(LONGEST_CLIP)) <= 0:
                raise RuntimeError(f"cannot decode {path}")
            library.sf_close(file)

    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(decode_share, range(cores)))


def copy_and_sync(source: Path, folder: Path) -> None:
    folder.mkdir()
    subprocess.run(["cp", "--reflink=never", source, folder], check=True)
    subprocess.run(["sync"], check=True)


def timed(work: Callable[[], object], output: Path) -> float:
    shutil.rmtree(output, ignore_errors=True)
    os.sync()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(name: str, simpler: Callable[[], None], command: list[str], rounds: int) -> None:
    output = Path(command[-1])
    theirs, ours = [], []
    for _ in range(rounds):
        theirs.append(timed(simpler, output))
        ours.append(timed(lambda: subprocess.run(command, check=True, capture_output=True), output))
    for label, seconds in (name, theirs), ("collate-convert", ours):
        spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
        print(f"  {label:16} {statistics.median(seconds):.2f} s ({spread})")
    print(f"  {statistics.median(theirs) / statistics.median(ours):.0%} of the rate of {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["flac", "pickle"])
    parser.add_argument("--clips", type=int, default=4000, help="how many FLAC files")
    parser.add_argument("--gigabytes", type=float, default=2, help="the size of the pickle")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--scratch", type=Path, help="a folder on the disk to measure")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.scratch or arguments.build) as scratch:
        source, output = Path(scratch) / "input", Path(scratch) / "output"
        command = [str(arguments.build / "bin" / "collate-convert"), str(source), "-o", str(output)]
        if arguments.only != "pickle":
            paths = make_flac_files(source, arguments.clips)
            print(f"{len(paths)} FLAC files, {sum(p.stat().st_size for p in paths) / 1e9:.2f} GB")
            compare("decoding alone", lambda: decode_all(paths), command, arguments.rounds)
            shutil.rmtree(source)
        if arguments.only != "flac":
            make_pickle(source, arguments.gigabytes * 1e9)
            print(f"A pickle of {source.stat().st_size / 1e9:.2f} GB")
            compare("cp and sync", lambda: copy_and_sync(source, output), command, arguments.rounds)


if __name__ == "__main__":
    main()
