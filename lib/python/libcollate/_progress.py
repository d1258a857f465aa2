"""How far write() and convert() are: for the caller's function, or as a line on stderr."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import math
import operator
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, TextIO, TypeAlias, TypeVar

from ._messages import logger, printable

# In the order of collate_event.
_EVENTS = ("reading", "hdf5", "writing", "note", "filtered", "skipped", "finishing", "done")
_SECONDS_BETWEEN_LINES = 0.2
_SECONDS_BETWEEN_REPORTS = 0.05  # as the converter's


@dataclasses.dataclass(frozen=True)
class Progress:
    """How far convert() or write() is. docs/converting.md lists the events."""

    event: str
    text: str  # the input, the message or the output folder
    records: int  # that were found so far
    written: int
    filtered: int
    skipped: int
    bytes: int
    audio_seconds: float


Report: TypeAlias = Callable[[Progress], object]
_Opened = TypeVar("_Opened")


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    if minutes:
        return f"{minutes} min {rest} s"
    return f"{seconds:.1f} s" if seconds < 10 else f"{rest} s"


def _records(count: int) -> str:
    return f"{count:,} record{'' if count == 1 else 's'}"


def _writing(done: int, total: int, seconds: float) -> str:
    """Where the total is not known, it is the records so far."""
    has_rate = done > 0 and seconds > 0
    if total > done:
        text = f"{done * 100 // total}%, {done:,} of {_records(total)}"
        return f"{text}, {duration(seconds * (total - done) / done)} left" if has_rate else text
    text = _records(done)
    return f"{text} in {duration(seconds)}" if has_rate else text


class _Line:
    """One line that is drawn over itself. It uses no escape codes, which notebooks may lack."""

    def __init__(self, stream: TextIO, doing: str, did: str) -> None:
        self._stream, self._doing, self._did = stream, doing, did
        self._width = 0  # of what is shown
        self._stage = ""
        self._drawn = self._began = self._stage_began = time.monotonic()

    def __call__(self, progress: Progress) -> None:
        if progress.event not in ("reading", "writing", "finishing", "done"):
            return
        now = time.monotonic()
        if progress.event != self._stage:
            self._stage, self._stage_began = progress.event, now
        elif now - self._drawn < _SECONDS_BETWEEN_LINES:
            return
        self._drawn = now
        text = self._text(progress, now)[: self._columns()]
        is_last = progress.event == "done"
        self._write(f"\r{text:{self._width}}" + ("\n" if is_last else ""))
        self._width = 0 if is_last else len(text)

    def _text(self, progress: Progress, now: float) -> str:
        left_out = progress.filtered + progress.skipped
        if progress.event == "reading":
            return f"Reading: {_records(progress.records)} found"
        if progress.event == "writing":
            done = progress.written + left_out
            return f"{self._doing}: {_writing(done, progress.records, now - self._stage_began)}"
        if progress.event == "finishing":
            return f"Finishing: {_records(progress.written)}"
        text = f"{self._did} {_records(progress.written)} in {duration(now - self._began)}"
        return f"{text}, and left out {left_out:,}" if left_out else text

    def _columns(self) -> int | None:
        """A line that wraps cannot be drawn over."""
        with contextlib.suppress(AttributeError, OSError, ValueError):
            if self._stream.isatty() and (size := os.get_terminal_size(self._stream.fileno())[0]):
                return size - 1
        return None

    def _write(self, text: str) -> None:
        # Hours of work must not fail because their terminal has gone.
        with contextlib.suppress(OSError, ValueError):
            self._stream.write(text)
            self._stream.flush()

    def clear(self) -> None:
        if self._width:
            self._write(f"\r{'':{self._width}}\r")
            self._width = 0

    def filter(self, record: logging.LogRecord) -> bool:
        """As a filter of the logger, it makes way for each message."""
        self.clear()
        return True


def _is_watched(stream: TextIO) -> bool:
    """Whether it is a terminal, or the output of a notebook's cell."""
    kernel = sys.modules.get("ipykernel.iostream")
    if kernel and isinstance(stream, kernel.OutStream):
        return True
    try:
        return stream.isatty()
    except (AttributeError, ValueError):  # None, a stand-in for a file, or closed
        return False


@contextlib.contextmanager
def reporting(
    progress: Report | bool | None, doing: str = "Writing", did: str = "Wrote"
) -> Iterator[Report | None]:
    """The function to call for the keyword `progress`, if there is anyone to tell."""
    if callable(progress):
        yield progress
    elif progress not in (None, True, False):
        raise TypeError(f"progress: expected a function, True or False, not {progress!r}")
    elif progress in (None, True) and _is_watched(sys.stderr):
        line = _Line(sys.stderr, doing, did)
        logger.addFilter(line)
        try:
            yield line
        finally:
            logger.removeFilter(line)
            line.clear()
    else:
        yield None


def take_event(report: Report | None, event: int, text: bytes, *counts: Any) -> Progress:
    """One of the converter's, which goes to the log too if it is a message."""
    now = Progress(_EVENTS[event], os.fsdecode(text), *counts)
    if now.event in ("note", "filtered", "skipped"):
        logger.warning("%s: %s", now.event, printable(now.text))
    if report is not None:
        report(now)
    return now


def open_showing_progress(opener: Callable[..., _Opened], path: bytes, options: object) -> _Opened:
    """For a loader or a dataset, whose path may have to be indexed first."""
    with reporting(None, "Indexing", "Indexed") as report:
        return opener(path, options, functools.partial(take_event, report))


class Tally:
    """Gives write() the converter's events."""

    def __init__(self, report: Report | None, records: object, folder: str) -> None:
        self._report = report
        self._folder = folder
        self._total = self._written = 0
        self._reported = -math.inf
        if report is not None:  # a lazy collection may read itself through to tell its length
            with contextlib.suppress(NotImplementedError):
                self._total = operator.length_hint(records)

    def add(self) -> None:
        self._written += 1
        if (
            self._report is not None
            and time.monotonic() - self._reported >= _SECONDS_BETWEEN_REPORTS
        ):
            self.tell("writing")

    def tell(self, event: str) -> None:
        if self._report is not None:
            records = max(self._total, self._written) if event == "writing" else self._written
            self._report(Progress(event, self._folder, records, self._written, 0, 0, 0, 0.0))
            self._reported = time.monotonic()
