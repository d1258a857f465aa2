"""Decoding audio files and encoded bytes for write(), with libsndfile."""

from __future__ import annotations

import io
import os
from typing import IO, Any

import numpy as np
import numpy.typing as npt

from ._placement import logger

Samples = npt.NDArray[np.float32]
Source = str | os.PathLike[str] | bytes | bytearray | memoryview

_BLOCK_FRAMES = 1 << 20


def _read(file: IO[bytes]) -> tuple[Samples, int]:
    import soundfile

    class Stream(soundfile.SoundFile):  # type: ignore[misc]
        """Read until it ends, without seeks: a streamed file's header has no true length."""

        def seekable(self) -> bool:
            return False

    try:
        with Stream(file) as sound:
            blocks = [np.empty((0, sound.channels), np.float32)]
            while len(block := sound.read(_BLOCK_FRAMES, "float32", always_2d=True)):
                blocks.append(block)
            return np.concatenate(blocks), sound.samplerate
    except soundfile.LibsndfileError as error:
        raise ValueError(f"libsndfile cannot decode it: {error.error_string}") from None


def _resample(samples: Samples, rate: int, wanted: int) -> Any:
    try:
        import soxr
    except ImportError:
        raise ImportError(
            f"resampling audio from {rate} to {wanted} Hz needs the soxr package: pip install soxr"
        ) from None
    return soxr.resample(samples, rate, wanted)


class Decoder:
    """Gives mono samples with full scale 1, and their rate."""

    def __init__(self) -> None:
        self._noted_channels = False

    def decode(self, name: str, source: Source, wanted_rate: int | None) -> tuple[Samples, int]:
        try:
            if isinstance(source, str | os.PathLike):
                with open(source, "rb") as file:
                    frames, rate = _read(file)
            else:
                frames, rate = _read(io.BytesIO(source))
        except ValueError as error:
            what = os.fspath(source) if isinstance(source, str | os.PathLike) else "its bytes"
            raise ValueError(f'field "{name}" is taken for audio, but {what}: {error}') from None

        samples = frames[:, 0] if frames.shape[1] == 1 else self._average(name, frames)
        if wanted_rate and wanted_rate != rate:
            return _resample(samples, rate, wanted_rate), wanted_rate
        return samples, rate

    def _average(self, name: str, frames: Samples) -> Any:
        if not self._noted_channels:
            self._noted_channels = True
            logger.warning('field "%s": averaging %d channels into one', name, frames.shape[1])
        return frames.mean(axis=1)
