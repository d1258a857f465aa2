"""Audio for write(), decoded and resampled by the converter's own code."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import _native

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


class AudioFile(NamedTuple):
    """Not yet decoded. It is read at once, since the caller may go on to reuse its name."""

    data: bytes
    path: str | None

    @classmethod
    def read(cls, source: Source) -> AudioFile:
        if not isinstance(source, str | os.PathLike):
            return cls(bytes(source), None)
        with open(source, "rb") as file:
            return cls(file.read(), str(Path(os.fsdecode(source)).absolute()))


class Clip(NamedTuple):
    """Samples, as the extension takes them, whose rate is known."""

    samples: Any
    rate: int
    channels: int = 1  # that were averaged for them
    origin: tuple[bytes, bytes, bytes | None] | None = None  # as writer_prepare takes it


def _load(value: object, rate: int) -> tuple[Clip, bytes | None]:
    """Samples with full scale 1."""
    (_, dtype, shape, data), rate, channels, origin = _native.load_clip(value, rate)
    samples = np.frombuffer(data, dtype).reshape(shape)
    return Clip(
        samples / np.float32(32768) if dtype == "int16" else samples, rate, channels
    ), origin


def resample(name: str, clip: Clip, rate: int) -> Clip:
    try:
        return _load((clip.samples, clip.rate), rate)[0]._replace(channels=clip.channels)
    except _native.DataError as error:
        raise ValueError(f'field "{name}": {error}') from None


def decode(name: str, file: AudioFile) -> Clip:
    """Gives mono samples."""
    try:
        clip, origin = _load(np.frombuffer(file.data, np.uint8), 0)
    except _native.DataError as error:
        what = file.path or "its bytes"
        raise ValueError(f'field "{name}" is taken for audio, but {what}: {error}') from None
    path = None if file.path is None else os.fsencode(file.path)
    return clip._replace(origin=(origin, file.data, path)) if origin else clip
