"""Decoding audio files and encoded bytes for write(), with libsndfile, and resampling."""

from __future__ import annotations

import io
import os
from typing import IO, Any, NamedTuple

import numpy as np
import numpy.typing as npt

from ._messages import logger, printable

Samples = npt.NDArray[np.float32]
Source = str | os.PathLike[str] | bytes | bytearray | memoryview

_BLOCK_FRAMES = 1 << 20


class Clip(NamedTuple):
    """Samples whose rate is known."""

    samples: Any
    rate: int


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


def resample(clip: Clip, rate: int) -> Clip:
    try:
        import soxr
    except ImportError:
        raise ImportError(
            f"resampling audio from {clip.rate} to {rate} Hz needs the soxr package: "
            "pip install soxr"
        ) from None
    return Clip(soxr.resample(np.asarray(clip.samples), clip.rate, rate), rate)


class Decoder:
    """Gives mono samples with full scale 1, and their rate."""

    def __init__(self) -> None:
        self._noted_channels = False

    def decode(self, name: str, source: Source) -> Clip:
        try:
            if isinstance(source, str | os.PathLike):
                with open(source, "rb") as file:
                    frames, rate = _read(file)
            else:
                frames, rate = _read(io.BytesIO(source))
        except ValueError as error:
            what = os.fspath(source) if isinstance(source, str | os.PathLike) else "its bytes"
            raise ValueError(f'field "{name}" is taken for audio, but {what}: {error}') from None

        return Clip(frames[:, 0] if frames.shape[1] == 1 else self._average(name, frames), rate)

    def _average(self, name: str, frames: Samples) -> Any:
        if not self._noted_channels:
            self._noted_channels = True
            logger.warning(
                'field "%s": averaging %d channels into one', printable(name), frames.shape[1]
            )
        return frames.mean(axis=1)
