"""From the records that write() is given to those that the writer takes."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._audio import AudioFile, Clip, decode, resample
from ._options import TABLE, Options
from ._sources import Table
from ._values import as_mapping, label_list, put, to_native

_SURE_KEY_FIELDS = ("record_key", "key", "id")  # the other names of keys may repeat
_name_rules = functools.lru_cache(1024)(_native.name_rules)
_rate_nearness = functools.lru_cache(1024)(_native.rate_nearness)


def _is_encoded_audio(value: Mapping[Any, Any]) -> bool:
    """How Hugging Face stores audio: the file's bytes, its path, or both."""
    return value.keys() == {"bytes", "path"}


def option_items(options: Options, name: str) -> list[str]:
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


def given_rates(options: Options) -> dict[str, float]:
    pairs = (item.rpartition(":") for item in option_items(options, "field_rate"))
    return {field: float(rate) for field, _, rate in pairs}


def _own_copy(value: Any) -> Any:
    if isinstance(value, str | bytes | int | float | Mapping | Clip | os.PathLike | memoryview):
        return value
    return value.clone() if hasattr(value, "clone") else copy.copy(value)


class Flat(NamedTuple):
    """A record whose audio has yet to be decoded and resampled."""

    key: str | None
    fields: dict[str, Any]
    given: dict[str, Any]
    is_costly: bool  # so it is worth a thread, and has copies of the caller's arrays


class Flattener:
    """Flattens records and finds their keys, in their order. Any thread may then complete them."""

    def __init__(
        self,
        options: Options,
        key: str | None,
        table: Table,
        is_taken: Callable[[str], bool],
        are_costly: bool,
    ) -> None:
        self._audio_field = options.get("audio_field")
        self._audio_fields = option_items(options, "audio_fields")
        self._multi_label = option_items(options, "multi_label")
        self._field_rates = given_rates(options)
        self._rate = int(options.get("sample_rate") or 0)
        self._rates = table.sample_rates
        self._is_time_first = table.is_time_first
        self._key_field = key
        self._is_taken = is_taken
        self._are_costly = are_costly
        self._turns: dict[str, bool] = {}
        self._has_made_keys = False
        self._files: dict[str, str | None] = {}  # the current record's audio files, by field

    def flatten(self, record: Any, position: int) -> Flat:
        self._files = {}
        given: dict[str, object] = {}
        self._gather(as_mapping(record), "", given)
        key = self._key(given)
        given.pop("record_key", None)
        is_costly = self._are_costly or any(map(self._needs_work, given, given.values()))
        if is_costly:  # a generator may fill the same array for its next record
            given = {name: _own_copy(value) for name, value in given.items()}
        fields = {name: self._convert(name, value) for name, value in given.items()}
        return Flat(
            self._made_key(given, position) if key is None else key, fields, given, is_costly
        )

    def complete(self, flat: Flat) -> dict[str, Clip]:
        """Leaves the fields as the writer takes them, and gives the clips among them."""
        fields = flat.fields
        for name, value in fields.items():
            if isinstance(value, AudioFile):
                fields[name] = decode(name, value)
        if self._rate or self._rates:
            self._find_further_rates(fields, flat.given)
            self._resample(fields, flat.given)
        clips = {name: value for name, value in fields.items() if isinstance(value, Clip)}
        for name, clip in clips.items():
            fields[name] = clip.samples, clip.rate
        return clips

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

    def _is_file(self, name: str, value: Any) -> bool:
        if isinstance(value, str):
            return name == (self._audio_field or "audio") or name in self._audio_fields
        return not isinstance(value, (int, float, np.ndarray)) and isinstance(
            value, (Mapping, os.PathLike, bytes, bytearray, memoryview)
        )

    def _needs_work(self, name: str, value: Any) -> bool:
        if isinstance(value, Clip):
            return (self._rate or self._rates.get(name, value.rate)) != value.rate
        return self._is_file(name, value)

    def _convert(self, name: str, value: Any) -> object:
        if name in self._multi_label:
            return label_list(name, value)
        if not self._is_file(name, value):
            return value if isinstance(value, Clip) else self._time_first(name, value)
        if isinstance(value, Mapping):
            self._files[name] = value["path"]
            if value["bytes"] is None and value["path"] is None:
                raise ValueError(f'field "{name}" has neither bytes nor a path')
            value = value["path"] if value["bytes"] is None else value["bytes"]
        elif isinstance(value, str | os.PathLike):
            self._files[name] = os.fspath(value)
        return AudioFile.read(value)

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
        if not keys[0] and not self._has_made_keys and not names:
            return None
        keys[0] = keys[0] or str(position)
        keys.append(f"{keys[-1]}#{position}")
        self._has_made_keys = True
        return next((key for key in keys if not self._is_taken(key)), keys[-1])


def _first_text(fields: Mapping[str, Any], names: Iterable[str]) -> str | None:
    for name in names:
        if name in fields and np.ndim(fields[name]) == 0:
            value = fields[name]
            return str(value.item() if hasattr(value, "item") else value)
    return None
