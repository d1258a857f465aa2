"""A dataset and saved states, with what they must give for ever.

At a release that changes the format or the planner, make `make` use what is new, and run this file
with a name for the new folder. Those that exist are never written again.
"""

import io
import json
import sys
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import BUILD, run

sys.path.insert(0, str(BUILD / "python"))

import libcollate

RECORDS = 36
NUMERIC = ["bool", "float16", "float32", "float64"]
NUMERIC += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
WORDS = ["down", "left", "up"]

BUCKETED = {"batch_seconds": 0.3, "buckets": 3}
# The options that a state is saved with, and those that differ when it is restored.
RESUMES = {
    "plain": ({"batch_size": 3}, {}),
    "other ranks": ({"batch_size": 3}, {"world_size": 3, "batch_size": 2}),
    "buckets": (BUCKETED, {}),
    "buckets and another budget": (BUCKETED, {"world_size": 1, "batch_seconds": 0.5}),
    "augmented": (BUCKETED | {"speed": [0.9, 1.0, 1.1], "crop_seconds": 0.07}, {}),
    "filtered": ({"batch_size": 2, "buckets": 2, "max_seconds": 0.09, "tail": "drop"}, {}),
}


def ramp(record: int, dtype: str, *shape: int) -> np.ndarray:
    """Values that follow from integers alone, and so from no library's random numbers."""
    whole = (np.arange(np.prod(shape, dtype=int)).reshape(shape) * 37 + record * 11) % 101
    if dtype == "bool":
        return np.asarray(whole % 2 == 1)
    if dtype.startswith("float"):
        return np.asarray((whole - 50) / 8, dtype)
    limits = np.iinfo(dtype)
    return np.asarray(limits.min + whole.astype(object) * ((limits.max - limits.min) // 100), dtype)


def source(i: int) -> dict[str, Any]:
    """Record i, with a field of every kind, as it must be read back."""
    return {
        "audio": ramp(i, "int16", 160 + i * 277 % 700).astype("float32") / 32768,
        # It lies in the shards, and its first value has two checksums.
        "feats": ramp(i, "float32", 4200 if i == 0 else i % 5, 4),
        "cube": ramp(i, "uint8", i % 3, 2, 2),
        "brain": ramp(i, "float32", i % 4),
        "mixed": ramp(i, "int8", 2).astype("float32") + (i == RECORDS - 1) / 2,
        "text": f"clip № {i}" * (i % 3),
        "word": np.int64(i * i % 7 % 3),
        **{f"number.{dtype}": ramp(i, dtype)[()] for dtype in NUMERIC},
        **{f"array.{dtype}": ramp(i, dtype, i % 4) for dtype in NUMERIC},
    }


def as_written(i: int) -> dict[str, Any]:
    record = source(i) | {"record_key": f"clip-{i}"}
    record["word"] = WORDS[record["word"]]
    record["mixed"] = record["mixed"].astype("float32" if i == RECORDS - 1 else "int8")
    return record


def open_loader(dataset: Path, options: dict[str, Any], rank: int) -> libcollate.Loader:
    options = {"seed": 7, "world_size": 2, "fields": ["audio"], "device": "cpu"} | options
    return libcollate.Loader(dataset, rank=rank, **options)


def resume(dataset: Path, options: dict[str, Any], state: dict[str, Any]) -> list[str]:
    """A line for each batch of each rank, to the end of the next epoch: its records and lengths."""
    lines = []
    for rank in range(options.get("world_size", 2)):
        with open_loader(dataset, options, rank) as loader:
            loader.load_state_dict(state)
            for epoch in (state["epoch"], state["epoch"] + 1):
                loader.set_epoch(epoch)
                for batch in loader:
                    columns = batch["record_key"], batch["audio_lengths"], batch["record_valid"]
                    rows = (f"{k}:{n}{'' if v else '*'}" for k, n, v in zip(*columns, strict=True))
                    lines.append(f"rank {rank}, epoch {epoch}: {' '.join(rows)}")
    return lines


def as_file(record: dict[str, Any]) -> dict[str, Any]:
    data = io.BytesIO()
    soundfile.write(data, (record["audio"] * 32768).astype("int16"), 8000, format="FLAC")
    return record | {"audio": data.getvalue()}


def make_linked(folder: Path) -> None:
    """Links are absolute, so these go through the current folder. A test has to be in `folder`."""
    time = np.arange(4 * 8000)[:, None] / 8000
    tones = 0.3 * np.sin(2 * np.pi * (200 + 40 * time) * time * [1, 2])
    folder.mkdir()
    lines = ["id,path,start,end"]
    for kind, subtype in [("wav", "PCM_16"), ("mp3", None), ("ogg", None), ("opus", "OPUS")]:
        samples = tones[:, 0] if kind == "wav" else tones
        container = "OGG" if subtype == "OPUS" else None
        soundfile.write(folder / f"tone.{kind}", samples, 8000, subtype, format=container)
        lines += [
            f"{kind}-{at},/proc/self/cwd/tone.{kind},{at},{at + 0.25}" for at in (0, 2.5, 3.5)
        ]
    (folder / "list.csv").write_text("\n".join(lines) + "\n")
    run("convert", "list.csv", "-o", "index", "--codec=link", cwd=folder)


def make(folder: Path) -> None:
    """The dataset has every codec, and has grown by records and by fields."""
    folder.mkdir()
    make_linked(folder / "linked")
    dataset, cases = folder / "dataset", {}
    records = [as_written(i) for i in range(RECORDS)]
    feats = [record.pop("feats") for record in records]
    options = {"sample_rate": 8000, "shard_bytes": "48K", "append": True}
    options |= {"dtype": {"brain": "bfloat16"}, "classes": {"word": WORDS}}
    libcollate.write(records[:12], dataset, codec="raw", **options)
    libcollate.write(records[12:24], dataset, codec="flac", **options)
    libcollate.write(map(as_file, records[24:]), dataset, codec="keep", **options)
    libcollate.add_fields(dataset, {"feats": feats}, shard_bytes="48K", field_rate={"feats": 0})
    run("inspect", "verify", dataset)
    for name, (saved_with, changes) in RESUMES.items():
        with open_loader(dataset, saved_with, 0) as loader:
            loader.set_epoch(2)
            list(islice(loader, 2))
            state, options = loader.state_dict(), saved_with | changes
        batches = resume(dataset, options, state)
        cases[name] = {"options": options, "state": state, "batches": batches}
    (folder / "resumes.json").write_text(json.dumps(cases, indent=1) + "\n")


if __name__ == "__main__":
    make(Path(__file__).with_name(sys.argv[1]))
