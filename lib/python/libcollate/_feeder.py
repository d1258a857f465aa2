"""Gives records to a writer in their order, while threads decode and prepare the next ones."""

from __future__ import annotations

import collections
import contextlib
import os
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from . import _native
from ._flattener import Flat, Flattener
from ._messages import logger, make_printable, printable
from ._options import Options
from ._progress import Tally
from ._sources import Table

_RECORDS_A_THREAD = 4  # that are under way


def _in_record(position: int, error: TypeError | ValueError) -> Exception:
    kind = TypeError if isinstance(error, TypeError) else ValueError
    return kind(f"record {position}: {printable(error)}")


class Feeder:
    def __init__(
        self, writer: _native._Handle, options: Options, key: str | None, table: Table, tally: Tally
    ) -> None:
        self._writer, self._tally = writer, tally
        self._first_position = _native.writer_first_position(writer)
        self._flattener = Flattener(
            options, key, table, self._is_taken, _native.writer_prepares(writer)
        )
        threads = len(os.sched_getaffinity(0))
        self._pool = ThreadPoolExecutor(threads, "libcollate-write")
        self._most_waiting = _RECORDS_A_THREAD * threads
        self._waiting: collections.deque[tuple[str | None, Future[Any]]] = collections.deque()
        self._has_told_of_channels = False

    def feed(self, rows: Iterable[Any]) -> int:
        """Returns their number."""
        self._tally.tell("writing")
        position = -1
        try:
            for position, row in enumerate(rows):
                self._take(row, position)
            self._add_waiting(0)
        except (TypeError, ValueError) as error:
            make_printable(error)
            raise
        finally:
            self._stop_threads()
        return position + 1

    def _stop_threads(self) -> None:
        """The writer is closed next, so not even a second Ctrl-C may leave them running."""
        while True:
            with contextlib.suppress(KeyboardInterrupt):
                return self._pool.shutdown(cancel_futures=True)

    def _is_taken(self, key: str) -> bool:
        return any(key == each for each, _ in self._waiting) or _native.writer_has_key(
            self._writer, key
        )

    def _take(self, row: Any, position: int) -> None:
        try:
            flat = self._flattener.flatten(row, self._first_position + position)
        except (TypeError, ValueError) as error:
            self._add_waiting(0)  # an earlier record's fault comes first
            raise _in_record(position, error) from None
        if flat.is_costly:
            self._waiting.append((flat.key, self._pool.submit(self._prepare, flat, position)))
            self._add_waiting(self._most_waiting)
            return
        self._add_waiting(0)
        self._flattener.complete(flat)
        _native.writer_add(self._writer, [(flat.key, flat.fields)])
        self._tally.add()

    def _prepare(self, flat: Flat, position: int) -> tuple[_native._Handle, dict[str, int]]:
        """Also gives the channels that were averaged, by field."""
        try:
            clips = self._flattener.complete(flat)
        except (TypeError, ValueError) as error:
            raise _in_record(position, error) from None
        origins = tuple((name, *clip.origin) for name, clip in clips.items() if clip.origin)
        prepared = _native.writer_prepare(self._writer, (flat.key, flat.fields), origins)
        return prepared, {name: clip.channels for name, clip in clips.items() if clip.channels > 1}

    def _add_waiting(self, left: int) -> None:
        while len(self._waiting) > left:
            prepared, averaged = self._waiting.popleft()[1].result()
            if averaged and not self._has_told_of_channels:
                self._has_told_of_channels = True
                name, channels = next(iter(averaged.items()))
                logger.warning(
                    'field "%s": averaging %d channels into one', printable(name), channels
                )
            _native.writer_add_prepared(self._writer, prepared)
            self._tally.add()
