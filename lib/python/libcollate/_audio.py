"""Audio for write(), decoded and resampled by the converter's own code."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._messages import logger, printable

Source = str | os.PathLike[str] | bytes | bytearray | memoryview


class Clip(NamedTuple):
    """Samples, as the extension takes them, whose rate is known."""

    samples: Any
    rate: int


def _load(value: object, rate: int) -> tuple[Clip, int]:
    """Samples with full scale 1, and the number of channels that were averaged for them."""
    (_, dtype, shape, data), rate, channels = _native.load_clip(value, rate)
    samples = np.frombuffer(data, dtype).reshape(shape)
    return Clip(samples / np.float32(32768) if dtype == "int16" else samples, rate), channels


def resample(name: str, clip: Clip, rate: int) -> Clip:
    try:
        return _load((clip.samples, clip.rate), rate)[0]
    except _native.DataError as error:
        raise ValueError(f'field "{name}": {error}') from None


class Decoder:
    """Gives mono samples with full scale 1, and their rate."""

    def __init__(self) -> None:
        self._noted_channels = False

    def decode(self, name: str, source: Source) -> Clip:
        what = "its bytes"
        if isinstance(source, str | os.PathLike):
            what = os.fspath(source)
            with open(source, "rb") as file:
                source = file.read()
        try:
            clip, channels = _load(np.frombuffer(source, np.uint8), 0)
        except _native.DataError as error:
            raise ValueError(f'field "{name}" is taken for audio, but {what}: {error}') from None
        if channels > 1 and not self._noted_channels:
            self._noted_channels = True
            logger.warning('field "%s": averaging %d channels into one', printable(name), channels)
        return clip
