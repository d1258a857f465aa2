#!/usr/bin/env python3
"""Builds the libFuzzer targets with clang, and runs each from its seeds.

With no options the run is short and seeded, for CI. With --seconds it explores, and keeps its
corpus in the build folder. An input that fails is left there too.
"""

import argparse
import io
import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

from convert import recordings, samples  # noqa: E402

FLAGS = "-O1 -fsanitize=fuzzer-no-link -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION"
SEEDED_RUNS = 10000


def heap_seeds():
    """Three rows of float32 in one collection, with addresses and sizes of 8 bytes."""
    lengths = {1: 2, 2: 6, 3: 0}
    references = b"".join(struct.pack("<IQI", n, 48, number) for number, n in lengths.items())
    objects = b"".join(
        struct.pack("<H6xQ", number, 4 * n) + bytes(4 * n) for number, n in lengths.items()
    )
    collection = b"GCOL\1\0\0\0" + struct.pack("<Q", 32 + len(objects)) + objects + bytes(16)
    return [bytes([2, 2, 2, len(lengths)]) + references + collection]


def audio_seeds():
    """Short, but for those that must be long enough to have marks."""
    recipes = dict.fromkeys(["a.wav", "a.w64", "a.aiff", "a.au", "a.caf", "a.mp2"], "-t 0.05")
    recipes |= {f"{codec}.wav": f"-t 0.1 -c:a {codec}" for codec in ("gsm_ms", "adpcm_ms", "mp3")}
    recipes |= {
        "rf64.wav": "-t 0.05 -rf64 always",
        "a.flac": "-t 0.2 -frame_size 256 -metadata_header_padding 0",
        "a.mp3": "-b:a 8k",
        "a.ogg": "-t 1.2 -q:a 0 -page_duration 200000",
        "a.opus": "-b:a 6k -page_duration 300000",
    }
    recipes["a.mp2"] += " -ar 16000"
    with tempfile.TemporaryDirectory() as folder:
        files = recordings.encode(Path(folder), recordings.voice(3, 8000), 8000, recipes)
        seeds = [path.read_bytes() for path in files.values()]
    return [*seeds, seeds[-1] * 2, samples.audio_bytes(samples.clip(0), "NIST")]


def frames_seeds():
    """Three frames of a ramp; and the same with a header twice, which only decoding settles."""
    file = io.BytesIO()
    soundfile.write(file, np.arange(3 * 4096, dtype="int16") // 512, 8000, format="FLAC")
    frames = file.getvalue()[file.getvalue().index(b"\xff\xf8\xc4\x08\x00") :]
    return [bytes([2, 0, 2]) + frames, bytes([2, 1, 0]) + frames + frames[:6]]


SEEDS = samples.SEEDS | {
    "audio": audio_seeds,
    "frames": frames_seeds,
    "heap": heap_seeds,
    "lzf": lambda: [b"\x02abc\x20\x01\xe0\x09\x02"],
}


def build(folder, targets):
    options = {
        "CMAKE_C_COMPILER": "clang",
        "CMAKE_C_FLAGS": FLAGS,
        "CMAKE_C_FLAGS_DEBUG": "-gline-tables-only",
        "CMAKE_BUILD_TYPE": "Debug",
        "COLLATE_SANITIZE": "address,undefined",
        "COLLATE_CUDA": "OFF",
        "COLLATE_MPI": "OFF",
        "COLLATE_PYTHON": "OFF",
    }
    settings = [f"-D{name}={value}" for name, value in options.items()]
    configure = ["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *settings]
    subprocess.run(configure, check=True, stdout=subprocess.DEVNULL)
    names = [f"fuzz-{target}" for target in targets]
    subprocess.run(["cmake", "--build", folder, "--target", *names, "--", "--quiet"], check=True)


def fuzz(folder, target, corpus, seconds):
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    ark = folder / "feats.ark"
    ark.write_bytes(samples.ark_bytes({"a": samples.kaldi_plain(samples.matrix(0, 3))})[0])
    length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={SEEDED_RUNS}"]
    limits = ["-timeout=20", "-max_len=8192", f"-artifact_prefix={folder}/{target}-"]
    result = subprocess.run(
        [folder / "bin" / f"fuzz-{target}", *length, *limits, corpus],
        env=os.environ | {"COLLATE_FUZZ_ARK": str(ark)},
        capture_output=True,
        text=True,
        errors="replace",
    )
    lines = result.stderr.splitlines()
    print(f"{target}:", "\n".join(lines[-120:] if result.returncode else lines[-1:]), flush=True)
    return result.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(SEEDS)}; default: all")
    parser.add_argument("--seconds", type=int, help="how long to explore with each target")
    parser.add_argument("--build", type=Path, default=ROOT / "build" / "fuzz")
    parser.add_argument("--build-only", action="store_true")
    arguments = parser.parse_args()
    targets, folder = arguments.targets or list(SEEDS), arguments.build.resolve()
    build(folder, targets)
    if arguments.build_only:
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        corpora = folder / "corpus" if arguments.seconds else Path(scratch)
        passed = [fuzz(folder, each, corpora / each, arguments.seconds) for each in targets]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
