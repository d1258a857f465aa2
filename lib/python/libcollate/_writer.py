"""write() and add_fields(): a dataset from any iterable of records, and more fields for one."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _native
from ._feeder import Feeder
from ._flattener import given_rates, option_items
from ._keywords import Unpack, WriterOptions
from ._messages import logger, printable
from ._options import Options, with_options
from ._paths import spell_paths
from ._progress import Progress, Tally, reporting
from ._sources import Table, as_table, is_instance


def _with_roles(options: Mapping[str, Any], table: Table) -> Options:
    """The options, and what a Dataset says of its fields where they do not."""
    given = Options(_native.FOR_WRITER, options)
    added: dict[str, Any] = {}
    if table.audio_field and not given.get("audio_field"):
        added["audio_field"] = table.audio_field
    if table.audio_fields:
        added["audio_fields"] = [*option_items(given, "audio_fields"), *table.audio_fields]
    rates = dict(table.field_rates)
    if given.get("features"):
        rates.pop("feats", None)  # they are computed anew, perhaps with another hop
    for name in table.audio_fields:
        if rates.get(name):
            rates[name] = int(given.get("sample_rate") or rates[name])
    if rates:
        added["field_rate"] = rates | given_rates(given)
    return Options(_native.FOR_WRITER, {**options, **added}) if added else given


def _finish(
    writer: _native._Handle, classes: Mapping[str, Sequence[str] | None], tally: Tally
) -> None:
    tally.tell("finishing")
    for field, names in classes.items():
        _native.writer_set_classes(writer, field, tuple(() if names is None else names))
    _native.writer_finish(writer)


def _warn_of_spellings(folder: str | os.PathLike[str]) -> None:
    """The caller's names stay as they are, since a program will look its own up again."""
    dataset = _native.dataset_open(spell_paths([folder]), _native.options_create())
    for field, *_, classes, _ in _native.dataset_fields(dataset):
        seen: dict[str, str] = {}
        for name in classes:
            other = seen.setdefault("".join(unicodedata.normalize("NFKC", name).split()), name)
            if other != name:
                logger.warning(
                    'field "%s": the classes %a and %a differ only in spaces or Unicode form',
                    printable(field),
                    other,
                    name,
                )
                break


@with_options(_native.FOR_WRITER)
def write(
    records: Iterable[Any],
    folder: str | os.PathLike[str],
    *,
    key: str | None = None,
    classes: Mapping[str, Sequence[str] | None] | None = None,
    progress: Callable[[Progress], object] | bool | None = None,
    **options: Unpack[WriterOptions],
) -> None:
    """Makes a dataset, decoding on all cores. After a failure the folder has what it had.

    A value is an array, a tensor, a list of numbers, a number, text, a dict of these, or audio
    to decode: a pathlib.Path, encoded bytes, {"bytes": ..., "path": ...}, or a str in an audio
    field. None counts as absent.

    Args:
        records: Dicts with the same fields; or a Dataset, DataFrame, Arrow table or Hugging Face
            dataset.
        folder: Where the dataset goes.
        key: The field with each record's unique name. Default: "record_key", "key", "id",
            "utt_id" or the like, else the audio file's stem, else the position.
        classes: For a field of class ids, their names. A field of text becomes ids: positions
            in the given names or, with None, in its sorted values.
        progress: By default a line shows it, if stderr is a terminal or a notebook. False hides
            that. A function is called in its place, as by convert().
    """
    table = as_table(records)
    checked = _with_roles(options, table)
    with reporting(progress) as report:
        tally = Tally(report, records, os.fsdecode(folder))
        writer = _native.writer_open(os.fsencode(folder), checked.to_native())
        try:
            if not Feeder(writer, checked, key, table, tally).feed(table.rows):
                raise ValueError("the dataset would be empty: there are no records")
            _finish(writer, {**table.classes, **(classes or {})}, tally)
        finally:
            _native.close(writer)
        if classes or checked.get("multi_label"):
            _warn_of_spellings(folder)
        tally.tell("done")


def _is_by_key(name: str, series: Any) -> bool:
    """Numbers in another order than 0, 1, 2 could be keys, positions, or left over from a sort."""
    index = series.index
    if np.array_equal(index, np.arange(len(index))):
        return False
    if not index.is_unique:
        problem = f'has "{index[index.duplicated()][0]}" twice'
    elif index.astype(object).inferred_type != "string":
        problem = "is neither text nor 0, 1, 2 and so on"
    else:
        return True
    raise ValueError(
        printable(
            f'field "{name}": the index of its Series {problem}. Give the records\' keys as its '
            "index, or .to_numpy() for values in the order of the records"
        )
    )


def _in_order(name: str, values: Any, dataset: _native._Handle) -> Iterator[Any]:
    if isinstance(values, str | bytes | set | frozenset) or not isinstance(values, Iterable):
        raise TypeError(printable(f'field "{name}": expected a value for each record, in order'))
    is_keyed_series = is_instance(values, "pandas", "Series") and _is_by_key(name, values)
    if not is_keyed_series and not isinstance(values, Mapping):
        return iter(values)
    by_key: Any = values
    keys = _native.dataset_texts(dataset, -1)
    missing = next((key for key in keys if key not in by_key), None)
    if missing is not None:
        raise ValueError(printable(f'field "{name}" has no value for the record "{missing}"'))
    return map(by_key.__getitem__, keys)


def _rows_of(fields: Mapping[str, Any], dataset: _native._Handle) -> Iterator[dict[str, Any]]:
    count = _native.dataset_length(dataset)
    columns = {name: _in_order(name, values, dataset) for name, values in fields.items()}
    end = object()
    for position in range(count + 1):
        row = {name: next(column, end) for name, column in columns.items()}
        for name, value in row.items():
            if (value is end) != (position == count):
                found = position if value is end else "more"
                raise ValueError(
                    printable(f'field "{name}" has {found} values for {count} records')
                )
        if position < count:
            yield row


@with_options(_native.FOR_WRITER)
def add_fields(
    folder: str | os.PathLike[str],
    values: Mapping[str, Iterable[Any]],
    *,
    classes: Mapping[str, Sequence[str] | None] | None = None,
    progress: Callable[[Progress], object] | bool | None = None,
    **options: Unpack[WriterOptions],
) -> None:
    """Adds fields to a dataset, or replaces them, and rewrites no shard.

    A failure or a kill leaves the dataset as it was. The options apply to the new fields.

    Args:
        folder: The dataset.
        values: For each field's name, its values: any iterable in the order of the records, or a
            dict or a pandas Series by key. A value is as for write().
        classes: As for write().
        progress: As for write().
    """
    if not isinstance(values, Mapping) or not values:
        raise TypeError('expected a dict of fields, such as {"tokens": [[5, 9], [2], ...]}')
    if options.get("append") or options.get("overwrite"):
        raise ValueError("add_fields has no use for the options append and overwrite")
    checked = Options(_native.FOR_WRITER, options)
    with reporting(progress) as report:
        writer = _native.writer_open_fields(os.fsencode(folder), checked.to_native())
        try:
            dataset = _native.dataset_open(spell_paths([folder]), _native.options_create())
            tally = Tally(report, range(_native.dataset_length(dataset)), os.fsdecode(folder))
            table = Table(_rows_of(values, dataset))
            Feeder(writer, checked, None, table, tally).feed(table.rows)
            _finish(writer, classes or {}, tally)
        finally:
            _native.close(writer)
        if classes or checked.get("multi_label"):
            _warn_of_spellings(folder)
        tally.tell("done")
