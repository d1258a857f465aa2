"""Keywords as the library's options. Names, types and help all come from its option table."""

from __future__ import annotations

import difflib
import inspect
import json
import os
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import _native
from ._messages import printable
from ._transform_list import spell_transforms

Documented = TypeVar("Documented", bound=Callable[..., Any])


class Option(NamedTuple):
    name: str
    type: str
    default: str | None
    help: str
    per_field: bool
    readers: int


TABLE = {row[0]: Option(*row) for row in _native.option_table()}

_OWN_KEYWORDS = {
    _native.FOR_LOADER: ["framework"],
    _native.FOR_COLLATOR: ["framework", "keep"],
    _native.FOR_DATASET: ["framework"],
    _native.FOR_WRITER: ["key", "classes", "progress"],
    _native.FOR_CONVERTER: ["progress"],
    _native.FOR_GROUP: ["deterministic"],
}


def _find(name: str, reader: int) -> Option:
    if name not in TABLE:
        for near in difflib.get_close_matches(name, _OWN_KEYWORDS[reader], n=1, cutoff=0.8):
            raise TypeError(f'unknown option "{printable(name)}". Did you mean "{near}"?')
        try:
            _native.options_set(_native.options_create(), name, b"")
        except ValueError as error:  # the library knows what was meant
            raise TypeError(str(error)) from None
    if not TABLE[name].readers & reader:
        known = [option.name for option in TABLE.values() if option.readers & reader]
        raise TypeError(f'option "{name}" has no effect here. These do: {", ".join(known)}')
    return TABLE[name]


def _spell_one(option: Option, value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, type) and hasattr(value, "dtype"):  # numpy.float16, jax.numpy.float16
        return np.dtype(value).name
    if isinstance(value, bool | np.bool_):
        return str(int(value)) if option.type == "number" else str(value).lower()
    if isinstance(value, float) and value.is_integer() and option.type == "bytes":
        return str(int(value))
    if option.type == "text" and getattr(value, "ndim", 0) > 0:
        raise TypeError(
            f"option {option.name}: expected text, such as a field's name, not an array"
        )
    if value is None or isinstance(value, Mapping | list | tuple | set):
        raise TypeError(f"option {option.name}: expected {option.type}, not {value!r}")
    return str(value).removeprefix("torch.")


def _spell(option: Option, value: Any) -> list[str]:
    """The values to set, as they would be typed on a command line."""
    if option.type == "transforms":
        return [spell_transforms(value)]
    if option.per_field and isinstance(value, Mapping):
        return [f"{field}:{_spell_one(option, item)}" for field, item in value.items()]
    many = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    if option.per_field:
        items = list(value) if many else [value]
        if not all(isinstance(item, str) and ":" in item for item in items):
            raise TypeError(
                f"option {option.name} is set per field: {option.name}={{FIELD: VALUE}}, "
                f"not {value!r}"
            )
        return items
    if option.type == "texts" and many:
        return [_spell_one(option, item) for item in value]
    if option.type == "list" and many:
        return [",".join(_spell_one(option, item) for item in value)]
    return [_spell_one(option, value)]


def _read_config(path: str) -> dict[str, Any]:
    with open(path, encoding="utf-8-sig") as file:
        return {name: value for name, value in json.load(file).items() if value is not None}


class Options:
    """Checked keywords, kept as text so that they can be pickled. None leaves the default."""

    subset: bytes | None = None  # positions, in place of that option's file

    def __init__(self, reader: int, keywords: Mapping[str, Any]) -> None:
        options = {name: _find(name, reader) for name in keywords}
        self._values = {
            name: _spell(options[name], value)
            for name, value in keywords.items()
            if value is not None
        }
        self.to_native()
        self._config = {}
        if "config" in self._values:
            # It is read again at each open, perhaps after a change of directory.
            path = os.path.abspath(self._values["config"][0])
            self._values["config"] = [path]
            self._config = _read_config(path)

    def inherit(self, base: Options) -> None:
        """Takes what `base` has been given, where this has not."""
        for name in {**base._config, **base._values}.keys() - {"config"}:
            if TABLE[name].per_field:
                merged = base.per_field(name) | self.per_field(name)
                self._values[name] = [f"{field}:{value}" for field, value in merged.items()]
            elif name not in self._values and name not in self._config:
                given = base._values.get(name)
                self._values[name] = given or _spell(TABLE[name], base._config[name])

    def get(self, name: str) -> str | None:
        """A single-valued option, whether it was set directly or by the config file."""
        if name in self._values:
            return self._values[name][0]
        return str(self._config[name]) if name in self._config else None

    def per_field(self, name: str) -> dict[str, str]:
        """Each field's value of an option, whether it was set directly or by the config file."""
        texts = _spell(TABLE[name], self._config.get(name, {})) + self._values.get(name, [])
        return {field: value for field, _, value in (text.rpartition(":") for text in texts)}

    def to_native(self, **overrides: object) -> _native._Handle:
        handle = _native.options_create()
        values = self._values | {name: [str(value)] for name, value in overrides.items()}
        for name, texts in values.items():
            for text in texts:
                _native.options_set(handle, name, os.fsencode(text))
        if self.subset is not None:
            _native.options_set_subset(handle, self.subset)
        return handle


def _describe(option: Option) -> str:
    kind = f"dict of field to {option.type}" if option.per_field else option.type
    text = option.help + (f" Default: {option.default}." if option.default else "")
    indent = " " * 8
    return f"    {option.name} ({kind}):\n" + textwrap.fill(
        text, 92, initial_indent=indent, subsequent_indent=indent
    )


def with_options(reader: int) -> Callable[[Documented], Documented]:
    """Lists a reader's options in the docstring and the signature of a class or function."""
    options = [option for option in TABLE.values() if option.readers & reader]

    def document(target: Documented) -> Documented:
        entries = "\n".join(map(_describe, options))
        target.__doc__ = f"{inspect.cleandoc(target.__doc__ or '')}\n\nOptions:\n{entries}\n"
        function: Any = vars(target).get("__init__", target)
        signature = inspect.signature(function)
        own = list(signature.parameters.values())[:-1]  # all but **options
        keyword = inspect.Parameter.KEYWORD_ONLY
        added = [inspect.Parameter(option.name, keyword, default=None) for option in options]
        function.__signature__ = signature.replace(parameters=own + added)
        return target

    return document
