"""Synthetic noise and impulse responses, for examples that are given no real ones."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import libcollate

RATE, COUNT = 16000, 16  # the loader brings them to the speech's rate


def _noises() -> Iterator[NDArray[np.float64]]:
    """Two seconds each, from white to brown."""
    random = np.random.default_rng(0)
    hertz = np.fft.rfftfreq(2 * RATE, 1 / RATE).clip(min=100)
    for slope in np.linspace(0, 1, COUNT):
        yield np.fft.irfft(np.fft.rfft(random.standard_normal(2 * RATE)) / hertz**slope)


def _responses() -> Iterator[NDArray[np.float64]]:
    """The direct sound, and a tail that falls by 60 dB in 0.1 to 0.4 seconds."""
    random = np.random.default_rng(1)
    for seconds in np.linspace(0.1, 0.4, COUNT):
        decay = np.logspace(0, -3, int(seconds * RATE))
        yield np.concatenate([[1], 0.05 * random.standard_normal(len(decay)) * decay])


def _write(clips: Iterator[NDArray[np.float64]], folder: Path) -> Path:
    records = ({"audio": (clip / np.abs(clip).max()).astype("float32")} for clip in clips)
    libcollate.write(records, folder, sample_rate=RATE)
    return folder


def write_noises(folder: Path) -> Path:
    return _write(_noises(), folder)


def write_responses(folder: Path) -> Path:
    return _write(_responses(), folder)
