"""convert(): the converter as a call."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _native
from ._keywords import ConverterOptions, Unpack
from ._options import Options, with_options
from ._paths import Path
from ._progress import Progress, reporting, take_event

_SEPARATORS = {"time_axis": ":", "replace_path": "="}


def _parquet_reader() -> Callable[[bytes, int, str | None], object]:
    """pyarrow is imported only once there is a Parquet file."""

    @functools.cache
    def reader() -> Any:
        from ._parquet import Reader

        return Reader()

    def read(path: bytes, row: int, column: str | None) -> object:
        values = reader().read(path, row, column)
        return None if values is None else [(None, values)]

    return read


@with_options(_native.FOR_CONVERTER)
def convert(
    inputs: Path | Sequence[Path],
    folder: Path,
    *,
    progress: Callable[[Progress], object] | bool | None = None,
    **options: Unpack[ConverterOptions],
) -> Progress:
    """Makes a dataset as collate-convert does, and returns its counts.

    A failure leaves nothing behind. Notes, and each record that is left out, are logged as
    warnings. `time_axis` and `replace_path` also take a dict.

    Args:
        inputs: Files and folders, in the order of their records.
        folder: Where the dataset goes.
        progress: By default a line shows it, if stderr is a terminal or a notebook. False hides
            that. A function is called in its place, at each event and several times a second. To
            cancel, raise an exception in it, or press Ctrl-C. At the event "done" the dataset is
            in place, and stays.
    """
    if isinstance(inputs, set | frozenset):
        raise TypeError("give the inputs as a list: a set has another order in each process")
    paths = [inputs] if isinstance(inputs, str | bytes | os.PathLike) else inputs
    given = dict(options)
    for name, separator in _SEPARATORS.items():
        if isinstance(pairs := given.get(name), Mapping):
            given[name] = [f"{key}{separator}{value}" for key, value in pairs.items()]
    native = Options(_native.FOR_CONVERTER, given).to_native()
    last: list[Progress] = []

    def on_event(*event: Any) -> None:
        last[:] = [take_event(report, *event)]

    with reporting(progress) as report:
        encoded = tuple(map(os.fsencode, paths))
        _native.convert(encoded, os.fsencode(folder), native, on_event, _parquet_reader())
    return last[0]
