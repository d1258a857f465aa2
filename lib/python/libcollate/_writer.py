"""write(): a dataset from any iterable of records."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from . import _native
from ._audio import Clip, Decoder, resample
from ._messages import make_printable, printable
from ._options import Options, with_options
from ._sources import as_table
from ._values import as_mapping, put, to_native

_KEY_FIELDS = ("record_key", "key", "id")
_AUDIO_FIELDS = ("audio", "audio.array", "array")
_RATE_FIELDS = ("sample_rate", "sampling_rate")


def _is_encoded_audio(value: Mapping[Any, Any]) -> bool:
    """How Hugging Face stores audio: the file's bytes, its path, or both."""
    return value.keys() == {"bytes", "path"}


class _Flattener:
    """Flattens records, decodes their audio and finds their keys."""

    def __init__(self, options: Options, key: str | None, rates: Mapping[str, int]) -> None:
        chosen = options.get("audio_field")
        self._audio_fields = (chosen,) if chosen else _AUDIO_FIELDS
        self._rate = int(options.get("sample_rate") or 0)
        self._rates = rates
        self._key_field = key
        self._decoder = Decoder()
        self._file_keys: set[str] = set()
        self._file: str | None = None  # the current record's first audio file

    def flatten(self, record: Any, position: int) -> tuple[str | None, dict[str, object]]:
        self._file = None
        given: dict[str, object] = {}
        self._gather(as_mapping(record), "", given)
        key = self._given_key(given)
        given.pop("record_key", None)
        fields = {name: self._convert(name, value) for name, value in given.items()}
        self._resample(fields, given)
        for name, value in fields.items():
            if isinstance(value, Clip):
                fields[name] = to_native(name, value.samples), value.rate
        return self._file_key(position) if key is None else key, fields

    def _gather(self, tree: Mapping[Any, Any], prefix: str, fields: dict[str, object]) -> None:
        for part, value in tree.items():
            if isinstance(value, Mapping) and not _is_encoded_audio(value):
                self._gather(value, f"{prefix}{part}.", fields)
            elif value is not None:
                put(fields, f"{prefix}{part}", value)

    def _convert(self, name: str, value: Any) -> object:
        if isinstance(value, Mapping):
            self._file = self._file or value["path"]
            if value["bytes"] is None and value["path"] is None:
                raise ValueError(f'field "{name}" has neither bytes nor a path')
            source = value["path"] if value["bytes"] is None else value["bytes"]
            return self._decoder.decode(name, source)
        is_path = isinstance(value, str) and name == self._audio_fields[0]
        if is_path or isinstance(value, os.PathLike):
            self._file = self._file or os.fspath(value)
            return self._decoder.decode(name, value)
        if isinstance(value, bytes | bytearray | memoryview):
            return self._decoder.decode(name, value)
        return value if isinstance(value, Clip) else to_native(name, value)

    def _resample(self, fields: dict[str, Any], given: Mapping[str, Any]) -> None:
        """A field that stated a clip's old rate follows it, if it stands beside that clip."""
        audio = next((name for name in self._audio_fields if name in fields), None)
        for name, clip in fields.items():
            rate = self._rate or self._rates.get(name)
            if not isinstance(clip, Clip) or not rate or rate == clip.rate:
                continue
            fields[name] = resample(clip, rate)
            places = {name, name.rpartition(".")[0]} - {""}
            if name == audio or (audio is None and "." not in name):
                places.add("")
            for stated in (f"{at}.{last}".lstrip(".") for at in places for last in _RATE_FIELDS):
                if stated in given and np.array_equal(given[stated], clip.rate):
                    fields[stated] = rate

    def _given_key(self, fields: Mapping[str, Any]) -> str | None:
        if self._key_field and self._key_field not in fields:
            raise ValueError(f'key: there is no field "{self._key_field}"')
        for name in [self._key_field] if self._key_field else _KEY_FIELDS:
            if name in fields and np.ndim(fields[name]) == 0:
                value = fields[name]
                return str(value.item() if hasattr(value, "item") else value)
        return None

    def _file_key(self, position: int) -> str | None:
        """The file's stem. Where that is taken its path, and then its position as well."""
        if not self._file:
            return None
        keys = (PurePath(self._file).stem, self._file, f"{self._file}#{position}")
        key = next((key for key in keys if key not in self._file_keys), keys[-1])
        self._file_keys.add(key)
        return key


def _add_records(writer: _native._Handle, rows: Iterable[Any], flattener: _Flattener) -> None:
    position = -1
    for position, row in enumerate(rows):
        try:
            record = flattener.flatten(row, position)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"record {position}: {printable(error)}") from None
        try:
            _native.writer_add(writer, [record])
        except (TypeError, ValueError) as error:
            make_printable(error)
            raise
    if position < 0:
        raise ValueError("the dataset would be empty: there are no records")


@with_options(_native.FOR_WRITER)
def write(
    records: Iterable[Any],
    folder: str | os.PathLike[str],
    *,
    key: str | None = None,
    classes: Mapping[str, Sequence[str] | None] | None = None,
    **options: Any,
) -> None:
    """Makes a dataset, holding about one shard in memory. A failure leaves nothing behind.

    A value is an array, a tensor, a list of numbers, a number, text, a dict of these, or audio
    to decode: a pathlib.Path, encoded bytes, {"bytes": ..., "path": ...}, or a str in the audio
    field. None counts as absent.

    Args:
        records: Dicts with the same fields; or a Dataset, DataFrame, Arrow table or Hugging Face
            dataset.
        folder: Where the dataset goes.
        key: The field with each record's unique name. Default: "record_key", "key" or "id",
            else the audio file's stem, else the position.
        classes: For a field of class ids, their names. A field of text becomes ids: positions
            in the given names or, with None, in its sorted values.
    """
    checked = Options(_native.FOR_WRITER, options)
    table = as_table(records)
    if table.audio_field and not checked.get("audio_field"):
        checked = Options(_native.FOR_WRITER, options | {"audio_field": table.audio_field})
    writer = _native.writer_open(os.fsencode(folder), checked.to_native())
    try:
        _add_records(writer, table.rows, _Flattener(checked, key, table.sample_rates))
        for field, names in {**table.classes, **(classes or {})}.items():
            _native.writer_set_classes(writer, field, tuple(() if names is None else names))
        _native.writer_finish(writer)
    finally:
        _native.close(writer)
