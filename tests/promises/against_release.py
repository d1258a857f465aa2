"""Compares this build with that of a release, over random combinations of options.

    python tests/promises/against_release.py RELEASE_BUILD [COUNT]

Both must give the same batches, shapes, plans and states bit for bit on the CPU, or both refuse.
"""

import hashlib
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

BUILD = Path(os.environ.get("COLLATE_BUILD", Path(__file__).parents[2] / "build"))
FEATURES = ["stft", "mel", "kaldi_fbank", "nemo", "whisper"]
SHAPING = {
    "features": (0.5, FEATURES),
    "n_mels": (1, [5, 13]),
    "fft_mag": (0.2, [True]),
    "normalize": (0.2, ["utterance"]),
    "sort": (0.2, ["descending"]),
}
LOADING = {
    "seed": (1, range(100)),
    "shuffle": (0.3, [False]),
    "batch_size": (0.8, [1, 3, 8]),
    "batch_seconds": (0.2, [2, 70]),
    "buckets": (0.3, [2, 5]),
    "tail": (0.2, ["drop", "uneven"]),
    "max_seconds": (0.1, [0.5]),
    "static_shapes": (0.1, [True]),
    "largest_first": (0.1, [True]),
    "global_counts": (0.2, [True]),
    "crop_seconds": (0.35, [0.05, 0.3]),
    "speed": (0.35, [[1.1], [0.9, 1.0, 1.1], [0.5, 2]]),
    "time_masks": (0.15, [2]),
    "freq_masks": (0.15, [1, 3]),
    "time_warp": (0.15, [3]),
    "resident_bytes": (0.2, ["all", "100K"]),
    "io": (0.2, ["mmap"]),
    "workers": (1, [1, 3]),
}
STATISTICS = ["records", "stored_bytes", "output_bytes", "padding_bytes", "audio_seconds"]


def make_records(seed):
    draw = np.random.default_rng(seed)
    for index, length in enumerate([0, 1, 70_000, *draw.integers(300, 12_000, 14)]):
        audio = draw.integers(-9000, 9000, length, "int16")
        yield {
            "audio": audio if index % 5 else (audio / 40_000).astype("float32"),
            "feats": draw.random((length // 160, 13), "float32"),
            "label": draw.integers(1, 30, 1 + index % 4),
            "text": f"clip {index}",
        }


def write_data(folder):
    import libcollate

    for seed, name in enumerate("ab"):
        libcollate.write(make_records(seed), folder / name, sample_rate=16000, shard_bytes="60K")
    with h5py.File(folder / "c.h5", "w") as file:
        file.attrs["sample_rate"] = 16000
        for index, record in enumerate(make_records(2)):
            for name, value in record.items():
                is_packed = name == "feats" and len(value) > 0
                file.create_dataset(f"{index}/{name}", data=value, compression=is_packed or None)


def draw_options(draw, tables):
    options = {
        name: draw.choice(values)
        for table in tables
        for name, (chance, values) in table.items()
        if draw.random() < chance
    }
    arrays = ["audio", "label", "feats"] + ["fft_mag"] * ("fft_mag" in options)
    options["fields"] = [name for name in [*arrays, "text"] if draw.random() < 0.6] or ["audio"]
    if "features" in options and draw.random() < 0.3:
        options["dither"] = 0.1
    for name, values in [
        ("layout", ["time_major", "packed"]),
        ("dtype", ["float16", "float64"]),
        ("pad_value", [-1]),
        ("pad_to_multiple", [8]),
    ]:
        options[name] = {field: draw.choice(values) for field in arrays if draw.random() < 0.15}
    options["mask"] = [field for field in arrays if draw.random() < 0.1]
    if draw.random() < 0.15:
        options["length_field"] = draw.choice(arrays)
    return options


def fold(digest, value):
    if isinstance(value, np.ndarray):
        digest.update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
    elif isinstance(value, dict):
        for item in value.items():
            fold(digest, item[0])
            fold(digest, item[1])
    else:
        digest.update(repr(value).encode())


def run_loader(draw, digest, folder):
    import libcollate

    world_size = draw.choice([1, 2, 3])
    options = draw_options(draw, [SHAPING, LOADING])
    options |= {"world_size": world_size, "rank": draw.randrange(world_size)}
    paths = [folder / name for name in draw.choice([["a"], ["a"], ["c.h5"], ["a", "c.h5", "b"]])]
    digest.case = f"{[path.name for path in paths]} {options}"
    with libcollate.Loader(paths, device="cpu", framework="numpy", **options) as loader:
        fold(digest.sum, loader.shapes())
        states = []
        for batch in (batch for _ in range(2) for batch in loader):
            states.append(loader.state_dict())
            released = {name: it for name, it in states[-1].items() if name != "is_over"}
            fold(digest.sum, batch | released)
        fold(digest.sum, [loader.stats()[name] for name in STATISTICS])
        for state in draw.sample(states, min(len(states), 1)):
            loader.load_state_dict(state)
            for batch in loader:
                fold(digest.sum, batch)


def run_collator(draw, digest, folder):
    import libcollate

    options = draw_options(draw, [SHAPING]) | {"sample_rate": 16000}
    digest.case = f"collator {options}"
    collator, records = libcollate.Collator(framework="numpy", **options), list(make_records(3))
    for count in (2, 7, 3):
        names = draw.sample(list(records[0]), len(records[0]))
        chosen = [{name: each[name] for name in names} for each in draw.sample(records, count)]
        fold(digest.sum, collator(chosen))


def print_outcomes(folder, count):
    import logging
    import types

    logging.disable()
    for seed in range(count):
        digest = types.SimpleNamespace(sum=hashlib.sha256(), case="")
        try:
            (run_loader if seed % 5 else run_collator)(random.Random(seed), digest, folder)
            outcome = digest.sum.hexdigest()
        except ValueError as error:
            outcome = f"refused: {error}"
        print(json.dumps([digest.case, outcome]))


def call(build, *arguments):
    env = os.environ | {"PYTHONPATH": str(Path(build) / "python")}
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.check_output(command, env=env, text=True).splitlines()


def compare(release, count=3000):
    with tempfile.TemporaryDirectory() as folder:
        call(release, "write", folder)
        old, new = (map(json.loads, call(b, "run", folder, count)) for b in (release, BUILD))
    outcomes = [(case, a, b) for (case, a), (_, b) in zip(old, new, strict=True)]
    refused = [each for each in outcomes if all(o.startswith("refused") for o in each[1:])]
    different = [each for each in outcomes if each[1] != each[2] and each not in refused]
    for each in different[:10]:
        print(*each, sep="\n  ")
    reworded = sum(a != b for _, a, b in refused)
    print(f"{len(outcomes)} cases, {len(different)} differ.", end=" ")
    print(f"Both refuse {len(refused)}, {reworded} of them in other words.")
    return bool(different)


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write_data(Path(sys.argv[2]))
    elif sys.argv[1] == "run":
        print_outcomes(Path(sys.argv[2]), int(sys.argv[3]))
    else:
        sys.exit(compare(*sys.argv[1:]))
