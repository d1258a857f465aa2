#!/usr/bin/env python3
"""Measures the planner's batches and its speed, beside Lhotse's DynamicBucketingSampler.

Both get the same lengths, 600 s batches and 30 buckets. The planner reads only lengths, so the
clips are stored at a very low sample rate, which keeps the datasets to a few GB.
It needs bench/requirements.txt, and the package on PYTHONPATH (build/python).
"""

import argparse
import itertools
import json
import multiprocessing
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

import libcollate

ROOT = Path(__file__).resolve().parent.parent
SECONDS, BUCKETS, STOP = 600, 30, 0.9
SPEAKERS = 100_000
RATE, LARGE_RATE = 100, 4  # Hz
Result = TypeVar("Result")


def read_speech(count: int) -> NDArray[np.float64]:
    random = np.random.default_rng(0)
    long, short = random.normal(14.3, 1.5, count), random.uniform(1.4, 11, count)
    return np.where(random.random(count) < 0.78, long, short)


def log_normal(count: int) -> NDArray[np.float64]:
    return np.random.default_rng(0).lognormal(1.6, 0.7, count).clip(0.5, 30)


def transcripts(seconds: NDArray[np.float64]) -> NDArray[np.int64]:
    """Characters, at a pace that differs between readers."""
    pace = np.random.default_rng(2).normal(14.5, 2, len(seconds)).clip(5)
    return np.array(np.ceil(seconds * pace), "int64")


def make_dataset(
    folder: Path, lengths: NDArray[np.int64], labels: NDArray[np.int64], rate: int
) -> Path:
    if not (folder / "index.h5").exists():
        noise = np.random.default_rng(1).integers(-9000, 9000, int(lengths.max()), "int16")
        speakers = np.random.default_rng(3).zipf(1.3, len(lengths)) % SPEAKERS
        records = (
            {"audio": noise[:length], "label": noise[:label], "speaker": speaker}
            for length, label, speaker in zip(lengths, labels, speakers, strict=True)
        )
        libcollate.write(records, folder, sample_rate=rate)
    return folder


def open_loader(path: Path, ranks: int, options: dict[str, Any]) -> libcollate.Loader:
    options = {"batch_seconds": SECONDS, "buckets": BUCKETS} | options
    return libcollate.Loader(path, framework="numpy", rank=0, world_size=ranks, **options)


def private_bytes() -> int:
    found = re.search(r"RssAnon:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


class Start(NamedTuple):
    seconds: float
    memory: int


def start(path: Path, ranks: int, options: dict[str, Any]) -> Start:
    """From nothing to the first batch."""
    memory, begun = private_bytes(), time.perf_counter()
    loader = open_loader(path, ranks, options)
    next(iter(loader))
    return Start(time.perf_counter() - begun, private_bytes() - memory)


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def median_starts(path: Path, cases: list[tuple[int, Any]], runs: int) -> list[Start]:
    """Of each world size and set of options. The cases take turns."""
    rounds = [[in_new_process(start, path, *case) for case in cases] for _ in range(runs)]
    return [statistics.median_low(each) for each in zip(*rounds, strict=True)]


def resuming(path: Path, ranks: int) -> dict[str, Any]:
    loader = open_loader(path, ranks, {})
    for _ in itertools.islice(loader, int(STOP * len(loader))):
        pass
    return {"resume": loader.state_dict()}


def our_batches(path: Path, ranks: int, build: Path, *more: str) -> dict[str, float]:
    flags = [f"--batch-seconds={SECONDS}", f"--buckets={BUCKETS}", f"--world-size={ranks}"]
    command = [str(build / "bin" / "collate-inspect"), "plan", str(path), "--json", *flags]
    command += ["--label-field=label", *more]
    begun = time.perf_counter()
    plan: dict[str, float] = json.loads(subprocess.check_output(command))
    return plan | {"epoch_seconds": time.perf_counter() - begun}


def our_times(path: Path, ranks: int, runs: int) -> dict[str, float]:
    fresh, resumed = median_starts(path, [(ranks, {}), (ranks, resuming(path, ranks))], runs)
    return {"start_seconds": fresh.seconds, "resume_seconds": resumed.seconds}


def lhotse_samplers(durations: list[float], ranks: int) -> Callable[[int], Any]:
    """Over cuts that are in memory already, which is the sampler's best case."""
    from lhotse import CutSet, MonoCut
    from lhotse.dataset import DynamicBucketingSampler

    cuts = CutSet.from_cuts(MonoCut(str(i), 0, each, 0) for i, each in enumerate(durations))
    size = {"max_duration": SECONDS, "num_buckets": BUCKETS, "world_size": ranks}
    return lambda rank: DynamicBucketingSampler(cuts, shuffle=True, rank=rank, **size)


def lhotse_batches(
    sampler_of: Callable[[int], Any], ranks: int, labels: NDArray[np.int64]
) -> dict[str, float]:
    batches = [list(sampler_of(rank)) for rank in range(ranks)]
    epochs = [[[cut.duration for cut in cuts] for cuts in own] for own in batches]
    texts = [labels[[int(cut.id) for cut in cuts]] for own in batches for cuts in own]
    real = sum(sum(batch) for epoch in epochs for batch in epoch)
    padded = np.array([[len(batch) * max(batch) for batch in epoch] for epoch in epochs])
    return {
        "steps": padded.shape[1],
        "padding": 1 - real / padded.sum(),
        "label_padding": 1 - sum(map(np.sum, texts)) / sum(len(t) * t.max() for t in texts),
        "budget_use": real / (padded.size * SECONDS),
        "imbalance": (padded.max(0) / padded.mean(0)).mean(),
    }


def lhotse_times(sampler_of: Callable[[int], Any], steps: int) -> dict[str, float]:
    begun = time.perf_counter()
    sampler = sampler_of(0)
    for step, _ in enumerate(sampler, 1):
        if step == 1:
            first = time.perf_counter()
        if step == int(STOP * steps):
            state = sampler.state_dict()
    ended = time.perf_counter()
    sampler = sampler_of(0)
    sampler.load_state_dict(state)
    next(iter(sampler))
    return {
        "start_seconds": first - begun,
        "epoch_seconds": ended - begun,
        "resume_seconds": time.perf_counter() - ended,
    }


ROWS = [
    ("Steps", "steps", "{:,}"),
    ("Padding", "padding", "{:.2%}"),
    ("Padding of the labels", "label_padding", "{:.2%}"),
    ("Audio over steps x ranks x budget", "budget_use", "{:.1%}"),
    ("Largest rank over the mean", "imbalance", "{:.4f}"),
    ("To the first batch", "start_seconds", "{:.3f} s"),
    ("To plan a whole epoch", "epoch_seconds", "{:.3f} s"),
    (f"To the first batch, resuming at {STOP:.0%}", "resume_seconds", "{:.3f} s"),
]
VARIANTS = [
    "--label-buckets=4",
    "--label-buckets=8 --buckets=15",
    "--budget=total --buckets=1 --layout=audio:packed --layout=label:packed",
]


def compare(name: str, folder: Path, arguments: argparse.Namespace) -> None:
    records, ranks = arguments.records, arguments.ranks
    lengths = np.rint(DRAWS[name](records) * RATE).astype("int64")
    labels = transcripts(lengths / RATE)
    path = make_dataset(folder / f"{name}-{records}", lengths, labels, RATE)
    ours = our_batches(path, ranks, arguments.build) | our_times(path, ranks, arguments.runs)
    sampler_of = lhotse_samplers((lengths / RATE).tolist(), ranks)
    theirs = lhotse_batches(sampler_of, ranks, labels)
    theirs |= lhotse_times(sampler_of, int(theirs["steps"]))
    print(f"\n| {name}, {records:,} records, {ranks} ranks | libcollate | Lhotse |")
    print("| --- | --- | --- |")
    for title, key, form in ROWS:
        print(f"| {title} | {form.format(ours[key])} | {form.format(theirs[key])} |", flush=True)
    print(f"\n| With | {' | '.join(title for title, *_ in ROWS[:4])} |\n{'| --- ' * 5}|")
    for flags in VARIANTS:
        ours = our_batches(path, ranks, arguments.build, *flags.split())
        print(f"| {flags} | {' | '.join(form.format(ours[key]) for _, key, form in ROWS[:4])} |")


def measure_large(folder: Path, arguments: argparse.Namespace) -> None:
    records, ranks = arguments.large_records, arguments.large_ranks
    lengths = np.rint(read_speech(records) * LARGE_RATE).astype("int64")
    path = make_dataset(folder / f"large-{records}", lengths, 1 + lengths // 4, LARGE_RATE)
    state, fewer = resuming(path, ranks), max(ranks * 3 // 4, 1)
    cases = {
        "A fresh start": (ranks, {}),
        f"Resuming at {STOP:.0%}": (ranks, state),
        f"Resuming at {STOP:.0%} on {fewer} ranks": (fewer, state),
        "With a split and balance": (ranks, {"split": (0, 0.95), "balance": "speaker"}),
        "With a budget on the total": (ranks, {"budget": "total"}),
    }
    print(f"\n| {records:,} records, {ranks} ranks | To the first batch | Private memory |")
    print("| --- | --- | --- |")
    starts = median_starts(path, list(cases.values()), arguments.runs)
    for title, (seconds, memory) in zip(cases, starts, strict=True):
        print(f"| {title} | {seconds:.2f} s | {memory / records:.1f} bytes a record |")
    print(f"\nThe state is {len(json.dumps(state['resume']))} bytes.")


DRAWS = {"read-speech": read_speech, "log-normal": log_normal}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*DRAWS, "large"])
    parser.add_argument("--records", type=int, default=280_000)
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("--large-records", type=int, default=10_000_000)
    parser.add_argument("--large-ranks", type=int, default=512)
    parser.add_argument("--runs", type=int, default=5, help="of each of libcollate's starts")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--data", type=Path, help="a folder that keeps the datasets between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.data or Path(temporary)
        for name in [arguments.only] if arguments.only else [*DRAWS, "large"]:
            if name == "large":
                measure_large(folder, arguments)
            else:
                compare(name, folder, arguments)


if __name__ == "__main__":
    main()
