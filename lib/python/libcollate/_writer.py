"""write(): a dataset from any iterable of records."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from . import _native
from ._audio import Clip, Decoder, resample
from ._keywords import Unpack, WriterOptions
from ._messages import make_printable, printable
from ._options import TABLE, Options, with_options
from ._progress import Progress, Tally, reporting
from ._sources import Table, as_table
from ._values import as_mapping, label_list, put, to_native

_SURE_KEY_FIELDS = ("record_key", "key", "id")  # the other names of keys may repeat
_name_rules = functools.lru_cache(1024)(_native.name_rules)
_rate_nearness = functools.lru_cache(1024)(_native.rate_nearness)


def _is_encoded_audio(value: Mapping[Any, Any]) -> bool:
    """How Hugging Face stores audio: the file's bytes, its path, or both."""
    return value.keys() == {"bytes", "path"}


def _items(options: Options, name: str) -> list[str]:
    """Of a list or a per-field option, as they would be typed: "clean", or "pitch:100"."""
    configured = options._config.get(name, [])
    if isinstance(configured, Mapping):
        configured = [f"{field}:{value}" for field, value in configured.items()]
    elif isinstance(configured, str):
        configured = [configured]
    if TABLE[name].per_field:
        return [*configured, *options._values.get(name, [])]
    names = ",".join(options._values.get(name, configured)).split(",")
    return [each.strip(" ") for each in names if each.strip(" ")]


def _given_rates(options: Options) -> dict[str, float]:
    pairs = (item.rpartition(":") for item in _items(options, "field_rate"))
    return {field: float(rate) for field, _, rate in pairs}


def _with_roles(options: Mapping[str, Any], table: Table) -> Options:
    """The options, and what a Dataset says of its fields where they do not."""
    given = Options(_native.FOR_WRITER, options)
    added: dict[str, Any] = {}
    if table.audio_field and not given.get("audio_field"):
        added["audio_field"] = table.audio_field
    if table.audio_fields:
        added["audio_fields"] = [*_items(given, "audio_fields"), *table.audio_fields]
    rates = dict(table.field_rates)
    if given.get("features"):
        rates.pop("feats", None)  # they are computed anew, perhaps with another hop
    for name in table.audio_fields:
        if rates.get(name):
            rates[name] = int(given.get("sample_rate") or rates[name])
    if rates:
        added["field_rate"] = rates | _given_rates(given)
    return Options(_native.FOR_WRITER, {**options, **added}) if added else given


class _Flattener:
    """Flattens records, decodes their audio and finds their keys."""

    def __init__(self, options: Options, key: str | None, table: Table) -> None:
        self._audio_field = options.get("audio_field")
        self._audio_fields = _items(options, "audio_fields")
        self._multi_label = _items(options, "multi_label")
        self._field_rates = _given_rates(options)
        self._rate = int(options.get("sample_rate") or 0)
        self._rates = table.sample_rates
        self._is_time_first = table.is_time_first
        self._key_field = key
        self._decoder = Decoder()
        self._turns: dict[str, bool] = {}
        self._made_keys: set[str] = set()
        self._files: dict[str, str | None] = {}  # the current record's audio files, by field

    def flatten(self, record: Any, position: int) -> tuple[str | None, dict[str, object]]:
        self._files = {}
        given: dict[str, object] = {}
        self._gather(as_mapping(record), "", given)
        key = self._key(given)
        given.pop("record_key", None)
        fields = {name: self._convert(name, value) for name, value in given.items()}
        if self._rate or self._rates:
            self._find_further_rates(fields, given)
            self._resample(fields, given)
        for name, value in fields.items():
            if isinstance(value, Clip):
                fields[name] = value.samples, value.rate
        return self._made_key(given, position) if key is None else key, fields

    def _audio_preference(self, name: str) -> int:
        return name == self._audio_field if self._audio_field else _name_rules(name)[1]

    def _main_audio(self, fields: Mapping[str, Any]) -> str | None:
        """As the writer will choose it."""
        name = max(fields, key=self._audio_preference, default="")
        return name if self._audio_preference(name) > 0 else next(iter(self._audio_fields), None)

    def _gather(self, tree: Mapping[Any, Any], prefix: str, fields: dict[str, object]) -> None:
        for part, value in tree.items():
            if isinstance(value, Mapping) and not _is_encoded_audio(value):
                self._gather(value, f"{prefix}{part}.", fields)
            elif value is not None:
                put(fields, f"{prefix}{part}", value)

    def _convert(self, name: str, value: Any) -> object:
        if name in self._multi_label:
            return label_list(name, value)
        if isinstance(value, Mapping):
            self._files[name] = value["path"]
            if value["bytes"] is None and value["path"] is None:
                raise ValueError(f'field "{name}" has neither bytes nor a path')
            source = value["path"] if value["bytes"] is None else value["bytes"]
            return self._decoder.decode(name, source)
        is_audio = name == (self._audio_field or "audio") or name in self._audio_fields
        if (is_audio and isinstance(value, str)) or isinstance(value, os.PathLike):
            self._files[name] = os.fspath(value)
            return self._decoder.decode(name, value)
        if isinstance(value, bytes | bytearray | memoryview):
            return self._decoder.decode(name, value)
        return value if isinstance(value, Clip) else self._time_first(name, value)

    def _time_first(self, name: str, value: Any) -> object:
        """torchaudio gives [channels, samples]. A field's first record must show that it does."""
        native = to_native(name, value)
        is_audio = self._audio_preference(name) > 0 or name in self._audio_fields
        if self._is_time_first or not self._turns.get(name, is_audio or _name_rules(name)[2]):
            return native
        shape = _native.channels_first_shape(native)
        if shape is None:
            if np.ndim(value) == 2:
                self._turns.setdefault(name, False)
            return native
        channels, is_long = shape
        is_clear = (is_audio and is_long) or (channels == 1 and (is_audio or is_long))
        if not self._turns.setdefault(name, is_clear) or not (is_audio or channels == 1):
            return native
        array = value if hasattr(value, "T") else np.asarray(value)
        return to_native(name, array[0] if channels == 1 else array.T)

    def _find_further_rates(self, fields: dict[str, Any], given: Mapping[str, Any]) -> None:
        """Arrays beside a clip are resampled with it, or they would be taken for its new rate."""
        main = self._main_audio(fields) or ""
        if not isinstance(fields.get(main), Clip):
            return
        for name in self._audio_fields:
            if name not in fields or isinstance(fields[name], Clip) or self._field_rates.get(name):
                continue
            stating = max(given, key=lambda each: _rate_nearness(each, name))
            stated = given[stating] if _rate_nearness(stating, name) > 0 else None
            if stated is None or isinstance(stated, str) or np.ndim(stated) or not stated >= 1:
                stated = self._rates.get(main) or fields[main].rate
            fields[name] = Clip(fields[name], round(float(stated)))

    def _resample(self, fields: dict[str, Any], given: Mapping[str, Any]) -> None:
        """A field that stated a clip's old rate follows it, if it stands beside that clip."""
        audio = self._main_audio(fields)
        for name, clip in fields.items():
            rate = self._rate or self._rates.get(name)
            if not isinstance(clip, Clip) or not rate or rate == clip.rate:
                continue
            fields[name] = resample(name, clip, rate)
            is_main = name == audio if audio else "." not in name
            for each, stated in given.items():
                is_beside = _rate_nearness(each, name) > (0 if is_main else 1)
                if is_beside and np.array_equal(stated, clip.rate):
                    fields[each] = rate

    def _key(self, fields: Mapping[str, Any]) -> str | None:
        if self._key_field and self._key_field not in fields:
            raise ValueError(f'key: there is no field "{self._key_field}"')
        return _first_text(fields, [self._key_field] if self._key_field else _SURE_KEY_FIELDS)

    def _made_key(self, fields: Mapping[str, Any], position: int) -> str | None:
        """Another name of a key, else the file's stem. Where that is taken, a longer one."""
        names = sorted((name for name in fields if _name_rules(name)[0] >= 0), key=_name_rules)
        keys = [_first_text(fields, names) or ""]
        file = next(filter(None, self._files.values()), None)
        if self._audio_fields:
            file = self._files.get(self._main_audio(fields) or "") or file
        if not keys[0] and file:
            keys = [PurePath(file).stem, file]
        if not keys[0] and not self._made_keys and not names:
            return None
        keys[0] = keys[0] or str(position)
        keys.append(f"{keys[-1]}#{position}")
        key = next((key for key in keys if key not in self._made_keys), keys[-1])
        self._made_keys.add(key)
        return key


def _first_text(fields: Mapping[str, Any], names: Iterable[str]) -> str | None:
    for name in names:
        if name in fields and np.ndim(fields[name]) == 0:
            value = fields[name]
            return str(value.item() if hasattr(value, "item") else value)
    return None


def _add_records(
    writer: _native._Handle, rows: Iterable[Any], flattener: _Flattener, tally: Tally
) -> None:
    tally.tell("writing")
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
        tally.add()
    if position < 0:
        raise ValueError("the dataset would be empty: there are no records")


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
    """Makes a dataset, holding about one shard in memory. A failure leaves nothing behind.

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
            _add_records(writer, table.rows, _Flattener(checked, key, table), tally)
            tally.tell("finishing")
            for field, names in {**table.classes, **(classes or {})}.items():
                _native.writer_set_classes(writer, field, tuple(() if names is None else names))
            _native.writer_finish(writer)
        finally:
            _native.close(writer)
        tally.tell("done")
