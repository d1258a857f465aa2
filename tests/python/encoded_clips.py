"""Audio files for tests, which FFmpeg and libsndfile encode."""

import subprocess

import numpy as np
import soundfile

FORMATS = {
    "flac": [],
    "mp3": ["-b:a", "64k"],
    "opus": ["-b:a", "32k"],
    "ogg": ["-c:a", "libvorbis"],
    "wav": [],
}


def speech(seconds, rate=16000, channels=1, seed=0):
    """int16 that compresses somewhat, and differs in every channel."""
    random = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate))[:, None] / rate
    tone = np.sin(2 * np.pi * random.uniform(100, 900, channels) * time) * (1.2 + np.sin(5 * time))
    samples = (9000 * tone + random.normal(0, 900, tone.shape)).astype("int16")
    return samples[:, 0] if channels == 1 else samples


def encode(folder, samples, rate, names):
    """One run of ffmpeg for all the names, whose endings are among FORMATS."""
    folder.mkdir(parents=True, exist_ok=True)
    channels = 1 if samples.ndim == 1 else samples.shape[1]
    command = [
        "ffmpeg",
        "-v",
        "error",
        "-f",
        "s16le",
        "-ar",
        str(rate),
        "-ac",
        str(channels),
        "-i",
        "-",
    ]
    for name in names:
        command += [*FORMATS[name.rpartition(".")[2]], str(folder / name)]
    subprocess.run(command, input=samples.tobytes(), check=True)


def write_wavs(folder, count, start=0):
    """Gives each key's samples."""
    folder.mkdir(parents=True, exist_ok=True)
    made = {f"clip{i}": speech(0.2 + i / 10, seed=i) for i in range(start, start + count)}
    for key, samples in made.items():
        soundfile.write(folder / f"{key}.wav", samples, 16000)
    return made


def by_key(dataset, field="audio"):
    return {record["record_key"]: record[field] for record in dataset}
