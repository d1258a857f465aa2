"""Parquet for the converter, through pyarrow. lib/convert/row_reader.h says what it expects."""

from __future__ import annotations

import bisect
import dataclasses
import itertools
import json
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ._values import label_list

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise ImportError("it is Parquet, which needs pyarrow: pip install pyarrow") from None

_ROW_OF_COLUMNS = -1
_BATCH_BYTES = 4 << 20
_BATCH_ROWS = 256
_KEPT_BYTES = 32 << 20  # of a column's last batches, for workers that have fallen behind


@dataclasses.dataclass
class _Column:
    parts: tuple[str, ...]
    kind: str
    classes: list[str] | None = None
    rate: int | None = None
    has_path: bool = False  # it is a struct of bytes and path

    @property
    def name(self) -> str:
        return ".".join(self.parts)


def _plain(kind: Any) -> Any:
    if isinstance(kind, pa.BaseExtensionType):
        return kind.storage_type
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _is(kind: Any, *names: str) -> bool:
    return any(getattr(pa.types, f"is_{name}")(_plain(kind)) for name in names)


def _is_list(kind: Any) -> bool:
    return _is(kind, "list", "large_list", "fixed_size_list")


def _is_text(kind: Any) -> bool:
    return _is(kind, "string", "large_string", "string_view")


def _is_number(kind: Any) -> bool:
    return _is(kind, "integer", "floating", "boolean")


def _kind_of(kind: Any) -> str:
    if _is_number(kind) or _is_text(kind) or _is(kind, "null", "decimal", "temporal"):
        return "value"
    if _is(kind, "binary", "large_binary", "binary_view"):
        return "bytes"
    inner = _plain(kind).value_type if _is_list(kind) else kind
    if _is_text(inner):
        return "words"
    while _is_list(inner):
        inner = _plain(inner).value_type
    return "array" if _is_number(inner) or _is(inner, "null") else f"of the type {kind}"


def _columns(fields: Any, features: Any, above: tuple[str, ...]) -> Iterator[_Column]:
    """`features` is what Hugging Face says of the fields."""
    for field in fields:
        parts = (*above, field.name)
        feature = features.get(field.name) if isinstance(features, dict) else None
        if isinstance(feature, list) and feature:
            feature = feature[0]
        if isinstance(feature, dict) and isinstance(feature.get("_type"), str):
            feature = feature.get("feature", feature)
        feature = feature if isinstance(feature, dict) else {}
        said = feature.get("_type")
        members = list(_plain(field.type)) if _is(field.type, "struct") else []
        if {each.name for each in members} == {"bytes", "path"}:
            kind = "audio" if said == "Audio" else f"of the type {said}" if said else "bytes"
            yield _Column(parts, kind, rate=feature.get("sampling_rate"), has_path=True)
        elif members:
            yield from _columns(members, feature, parts)
        else:
            classes = feature.get("names") if said == "ClassLabel" else None
            yield _Column(parts, _kind_of(field.type), classes)


def _storage(array: Any) -> Any:
    if isinstance(array, pa.ExtensionArray):
        return array.storage
    return array.dictionary_decode() if isinstance(array, pa.DictionaryArray) else array


def _member(batch: Any, parts: Sequence[str]) -> Any:
    array = _storage(batch.column(parts[0]))
    for part in parts[1:]:
        array = _storage(array.flatten()[array.type.get_field_index(part)])
    return array


def _block(values: Any) -> np.ndarray[Any, Any] | str:
    shape = [len(values)]
    while _is_list((values := _storage(values)).type):
        inner = values.flatten()
        width = len(inner) // max(len(values), 1)
        if values.null_count or (values.value_lengths().to_numpy() != width).any():
            return "a list that is not a block of numbers"
        shape.append(width)
        values = inner
    if values.null_count:
        return "a list with nulls in it"
    if _is(values.type, "null"):
        values = values.cast(pa.int64())
    return np.ascontiguousarray(values.to_numpy(zero_copy_only=False)).reshape(shape)


def _value(column: _Column, cell: Any) -> object:
    """None if it is missing."""
    if not cell.is_valid:
        return None
    if column.kind == "array":
        return _block(cell.values)
    value = cell.as_py()
    if column.kind == "words":
        return label_list(column.name, [each or "" for each in value])
    if column.classes and value == -1:  # as in a test split
        return None
    if _is_number(cell.type):
        return np.asarray(value, cell.type.to_pandas_dtype())
    return float(value) if _is(cell.type, "decimal") else str(value)


class _Stream:
    """Some columns of a file, read in order, a part of one row group at a time."""

    def __init__(self, file: Any, leaves: list[tuple[str, ...]]) -> None:
        self._file = file
        self._leaves = leaves
        groups = [file.metadata.row_group(i) for i in range(file.metadata.num_row_groups)]
        self._starts = list(itertools.accumulate((each.num_rows for each in groups), initial=0))
        self._batches: Iterator[Any] = iter(())
        self._group = self._next = -1
        self._kept: list[tuple[range, int, list[Any]]] = []
        self._damaged: tuple[range, str] = range(0), ""

    def cells(self, row: int) -> list[Any]:
        if row in self._damaged[0]:
            raise ValueError(self._damaged[1])
        for rows, _, arrays in reversed(self._kept):
            if row in rows:
                return [each[row - rows.start] for each in arrays]
        group = bisect.bisect(self._starts, row) - 1
        if group != self._group or row < self._next:
            self._start(group)
        try:
            while self._next <= row:
                self._keep(next(self._batches))
        except (OSError, ValueError, StopIteration) as error:
            message = f"row group {group} is damaged: {str(error) or 'rows are missing'}"
            self._damaged = range(self._next, self._starts[group + 1]), message
            self._group = -1
        return self.cells(row)

    def _start(self, group: int) -> None:
        about = self._file.metadata.row_group(group)
        rows = _BATCH_BYTES * about.num_rows // max(about.total_byte_size, 1)
        self._batches = self._file.iter_batches(
            min(max(rows, 1), _BATCH_ROWS),
            row_groups=[group],
            columns=[".".join(each) for each in self._leaves],
            use_threads=False,
        )
        self._group, self._next = group, self._starts[group]

    def _keep(self, batch: Any) -> None:
        rows = range(self._next, self._next + batch.num_rows)
        self._kept.append((rows, batch.nbytes, [_member(batch, each) for each in self._leaves]))
        self._next = rows.stop
        while len(self._kept) > 2 and (
            len(self._kept) > 64 or sum(size for _, size, _ in self._kept) > _KEPT_BYTES
        ):
            del self._kept[0]


class _File:
    def __init__(self, path: bytes) -> None:
        self._file = pq.ParquetFile(
            pa.OSFile(path), buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        schema = self._file.schema_arrow
        said = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        columns = list(_columns(schema, said.get("info", {}).get("features"), ()))
        self._columns = {each.name: each for each in columns}
        if len(self._columns) < len(columns):
            raise ValueError("two of its columns have the same name")
        self._columns.pop("__index_level_0__", None)  # pandas's row numbers
        self._streams: dict[str | None, _Stream] = {}
        self._listed = {
            name: (*each.parts, "path") if each.has_path else each.parts
            for name, each in self._columns.items()
            if each.kind in ("value", "words", "array") or each.has_path
        }

    def describe(self) -> str:
        return json.dumps({name: vars(each) for name, each in self._columns.items()})

    def __len__(self) -> int:
        return int(self._file.metadata.num_rows)

    def _cells(self, stream: str | None, leaves: list[tuple[str, ...]], row: int) -> list[Any]:
        if stream not in self._streams:
            self._streams[stream] = _Stream(self._file, leaves)
        return self._streams[stream].cells(row) if leaves else []

    def list_row(self, row: int) -> Iterator[tuple[str, object]]:
        found = self._cells(None, list(self._listed.values()), row)
        cells = dict(zip(self._listed, found, strict=True))
        for name, column in self._columns.items():
            if column.kind in ("audio", "bytes"):
                yield name, (cells[name].as_py() if name in cells else None) or ""
            elif name in cells and not column.has_path:
                yield name, _value(column, cells[name])

    def load(self, row: int, name: str) -> object:
        column = self._columns[name]
        members = [("bytes",), ("path",)] if column.has_path else [()]
        first, *path = self._cells(name, [(*column.parts, *each) for each in members], row)
        if column.kind == "array":
            return _value(column, first)
        if first.is_valid:
            return np.frombuffer(first.as_buffer(), np.uint8)
        return path[0].as_py() if path else None


class Reader:
    """Any thread may call it. Workers are in at most two files at a time, unless those are tiny."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._files: dict[bytes, _File] = {}

    def read(self, path: bytes, row: int, column: str | None) -> dict[str, object] | None:
        with self._lock:
            file = self._files.pop(path) if path in self._files else _open(path)
            self._files = dict([*list(self._files.items())[-1:], (path, file)])
            if row == _ROW_OF_COLUMNS:
                return {"columns": file.describe()}
            if row >= len(file):
                return None
            values = file.list_row(row) if column is None else [(column, file.load(row, column))]
            return {name: value for name, value in values if value is not None}


def _open(path: bytes) -> _File:
    try:
        return _File(path)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"pyarrow cannot read this Parquet file: {error}") from None
