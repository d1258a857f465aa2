"""Audio files for the workloads that decode: clips with the lengths of read speech, cut from real
recordings. Also what they cost to store, to convert and to decode alone."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from harness import files_of, warm

RATE, CLASSES = 16000, 8
RECORDS = {"flac": 2048, "mp3": 1024}  # a few seconds of decoding on two cores
DISTINCT = 128  # the others are copies: encoding takes far longer than decoding
MP3_LEVEL = (160 - 64.5) / (160 - 8)  # 64 kbit/s, on libsndfile's scale from 160 down to 8
ENCODINGS: dict[str, dict[str, Any]] = {
    "flac": {"subtype": "PCM_16"},
    "mp3": {"bitrate_mode": "CONSTANT", "compression_level": MP3_LEVEL},
}
Span = tuple[Path, int, int]  # a file, an offset and a size


def clip_lengths(count: int) -> list[int]:
    """Drawn like read speech."""
    random = np.random.default_rng(0)
    long, short = random.normal(14.3, 1.5, count), random.uniform(1.4, 11, count)
    return [int(RATE * each) for each in np.where(random.random(count) < 0.78, long, short)]


def read_recordings(folder: Path) -> Any:
    """End to end, and no more of them than the distinct clips can use."""
    import soundfile

    parts: list[Any] = []
    for path in sorted(each for each in folder.rglob("*") if each.suffix in (".wav", ".flac")):
        samples, rate = soundfile.read(path, dtype="int16")
        if rate != RATE or samples.ndim != 1:
            raise ValueError(f"{path} is not mono at {RATE} Hz")
        parts.append(samples)
        if sum(map(len, parts)) >= sum(clip_lengths(DISTINCT)):
            break
    if not any(map(len, parts)):
        raise ValueError(f"{folder} has no WAV or FLAC recordings")
    return np.concatenate(parts)


def write_clips(recordings: Any, kind: str, folder: Path, count: int) -> None:
    """A folder for each class, beside the dataset `folder`. The recordings go round in a ring."""
    import soundfile

    lengths, start, listed = clip_lengths(DISTINCT), 0, []
    paths = [
        folder.with_suffix(".files") / f"class-{index * CLASSES // count}" / f"{index:08}.{kind}"
        for index in range(count)
    ]
    for index, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        length = lengths[index % DISTINCT]
        listed.append((str(path), length))
        if index >= DISTINCT:
            shutil.copy(paths[index % DISTINCT], path)
            continue
        with path.open("wb") as file:  # given a name, soundfile would sync each file
            samples = recordings.take(np.arange(start, start + length), mode="wrap")
            soundfile.write(file, samples, RATE, **ENCODINGS[kind])
        start += length
    folder.with_suffix(".json").write_text(json.dumps(listed))


class Clips:
    """What write_clips left beside a dataset, in the dataset's order."""

    def __init__(self, folder: Path) -> None:
        listed = json.loads(folder.with_suffix(".json").read_text())
        self.files = folder.with_suffix(".files")
        self.paths = [Path(path) for path, _ in listed]
        self.lengths: list[int] = [length for _, length in listed]
        self.labels = np.unique([path.parent.name for path in self.paths], return_inverse=True)[1]

    def __len__(self) -> int:
        return len(self.paths)


def bytes_of(path: Path) -> int:
    return sum(each.stat().st_size for each in files_of(path))


def stored_spans(folder: Path) -> list[Span]:
    with h5py.File(folder / "index.h5") as index:
        places = index["fields/audio/places"][:, :3].tolist()
    return [(folder / f"shard-{shard:05}.h5", offset, size) for shard, offset, size in places]


class Corpus:
    """Makes the clips, and from them our dataset in `folder`."""

    def __init__(
        self, bin: Path, recordings: Any, kind: str, codec: str, folder: Path, count: int | None
    ) -> None:
        self.bin, self.kind, self.codec, self.folder = bin, kind, codec, folder
        write_clips(recordings, kind, folder, count or RECORDS[kind])
        self.clips = Clips(folder)
        self.convert(codec, folder)
        self.bytes = {"files": bytes_of(self.clips.files), codec: bytes_of(folder)}
        self.try_converting("raw")

    def convert(self, codec: str, output: Path) -> None:
        command = [self.bin / "collate-convert", self.clips.files, "-o", output, f"--codec={codec}"]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)

    def try_converting(self, codec: str) -> float:
        """Records a second of the whole command, up to a dataset that is safe on the disk."""
        output = self.folder.with_suffix(".trial")
        warm(self.clips.files)
        start = time.perf_counter()
        self.convert(codec, output)
        seconds = time.perf_counter() - start
        self.bytes[codec] = bytes_of(output)
        shutil.rmtree(output)
        os.sync()
        return len(self.clips) / seconds

    def decode_alone(self, spans: list[Span]) -> float:
        lines = "".join(f"{offset} {size} {path}\n" for path, offset, size in spans)
        command = [str(self.bin / "decode-alone"), self.kind]
        made = json.loads(subprocess.check_output(command, input=lines, text=True))
        if made["samples"] != sum(self.clips.lengths):
            raise RuntimeError(f"the decoder alone does not give the clips' samples: {made}")
        return float(made["records"] / made["seconds"])

    def rates(self) -> dict[str, float]:
        """Converting is held against decoding the files, and loading against decoding the bytes
        that the shards hold, since another encoder's may take more or less time."""
        rates = {"convert_keep": self.try_converting("keep")}
        files = [(path, 0, path.stat().st_size) for path in self.clips.paths]
        rates["decode_files"] = rates["decode_stored"] = self.decode_alone(files)
        if self.codec != "keep":
            rates["decode_stored"] = self.decode_alone(stored_spans(self.folder))
        return rates
