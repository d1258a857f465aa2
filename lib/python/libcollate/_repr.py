"""What repr() shows. It settles nothing, waits for no lock and reads no tensor's values."""

from __future__ import annotations

import functools
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from . import _native
from ._messages import printable
from ._options import TABLE, Option, Options
from ._paths import is_url, names_a_file

if TYPE_CHECKING:
    from ._batch import Batch
    from ._collator import Collator
    from ._dataset import Dataset
    from ._loader import Loader

_Described = TypeVar("_Described")

_WIDTH = 100
_VALUE_WIDTH = 60
_NAME_WIDTH = 40
_MOST_FIELDS = 20
_MOST_OPTIONS = 20
_MOST_ITEMS = 6  # of a list


def _short(text: object, width: int = _VALUE_WIDTH) -> str:
    """Keeps both ends, since paths and dotted names differ most at their last."""
    plain = str(text)
    if len(plain) > 2 * width:
        plain = plain[:width] + plain[-width:]
    # A file's name can hold surrogates, which print() refuses.
    plain = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in printable(plain))
    if len(plain) <= width:
        return plain
    start = width // 3
    return f"{plain[:start]}...{plain[start + 3 - width :]}"


def _quoted(text: object, width: int = _VALUE_WIDTH) -> str:
    return f"'{_short(text, width)}'"


def _some(items: Iterable[str], count: int) -> str:
    """The first few of `count` items."""
    shown: list[str] = []
    for item in itertools.islice(items, _MOST_ITEMS):
        if shown and len(", ".join([*shown, item])) > _VALUE_WIDTH:
            break
        shown.append(item)
    if count > len(shown):
        shown.append(f"and {count - len(shown):,} more")
    return ", ".join(shown)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _lines(describe: Callable[[_Described], Iterator[str]]) -> Callable[[_Described], str]:
    """Joins the lines. Debuggers and tracebacks also ask objects that are broken or half made."""

    @functools.wraps(describe)
    def joined(target: _Described) -> str:
        lines: list[str] = []
        try:
            for line in describe(target):
                lines.append(line)
        except Exception as error:
            if not lines:
                return object.__repr__(target)
            lines.append(_short(f"{type(error).__name__}: {error}", _WIDTH - 2))
        return "\n  ".join(lines)

    return joined


def _table(rows: Sequence[tuple[str, str, str]], count: int) -> Iterator[str]:
    """The name, the type and the rest, for the first of `count` fields."""
    cells = [(_short(name, _NAME_WIDTH), kind, rest) for name, kind, rest in rows]
    names, kinds = (max((len(row[i]) for row in cells), default=0) for i in range(2))
    for name, kind, rest in cells:
        yield f"{name:{names}}  {kind:{kinds}}  {rest}".rstrip()
    if count > len(rows):
        yield f"and {count - len(rows):,} more"


# ---- Options


def _one_value(option: Option, text: str) -> str:
    if option.type == "bool":
        return _short(text).capitalize()
    is_number = option.type != "text" and re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", text)
    return _short(text) if is_number else _quoted(text)


def _transform_types(text: str) -> list[str]:
    """A list that was given as JSON has not been checked yet."""
    return [str(each.get("type")) if isinstance(each, dict) else "?" for each in json.loads(text)]


def _value(option: Option, texts: list[str]) -> str:
    """Much as it was given, although only its text is kept."""
    if option.per_field:
        pairs = (text.rpartition(":") for text in texts)
        items = (f"{_quoted(field)}: {_one_value(option, value)}" for field, _, value in pairs)
        return f"{{{_some(items, len(texts))}}}"
    if option.type == "transforms":
        types = _transform_types(texts[0])
        return f"[{_some(map(_short, types), len(types))}]"
    if option.type == "list":
        texts = [text for text in texts[0].split(",") if text]
    elif len(texts) == 1:
        return _one_value(option, texts[0])
    return f"[{_some((_one_value(option, text) for text in texts), len(texts))}]"


def _call(owner: object, first: list[str], options: Options) -> str:
    """As the call that made `owner`, over as many lines as it takes."""
    given = list(options._values.items())
    parts = first + [
        f"{name}={_value(TABLE[name], texts)}" for name, texts in given[:_MOST_OPTIONS]
    ]
    if len(given) > _MOST_OPTIONS:
        parts.append(f"and {len(given) - _MOST_OPTIONS} more")
    if options.subset is not None:
        parts.append(f"subset=<{_counted(len(options.subset) // 8, 'record')}>")
    start = f"{type(owner).__name__}("
    lines = [start + "".join(parts[:1])]
    for part in parts[1:]:
        if len(lines[-1]) + len(part) + 3 <= _WIDTH:
            lines[-1] += f", {part}"
        else:
            lines[-1] += ","
            lines.append(" " * len(start) + part)
    return "\n".join(lines) + ")"


def _paths(spelled: bytes) -> list[str]:
    """Undoes spell_paths()."""
    entries = re.findall(r"(?:\\.|[^,])+", os.fsdecode(spelled), re.DOTALL)
    return [re.sub(r"\\([\\,*?[])", r"\1", entry) for entry in entries]


def _path_argument(spelled: bytes) -> str:
    paths = _paths(spelled)
    return _quoted(paths[0]) if len(paths) == 1 else f"[{_some(map(_quoted, paths), len(paths))}]"


# ---- Fields


def _field_row(field: _native._Field) -> tuple[str, str, str]:
    name, dtype, shape, is_audio, sample_rate, classes, rate = field
    facts = []
    if shape:
        facts.append(f"[up to {', '.join(map(str, shape))}]")
    if is_audio:
        facts.append(f"audio at {sample_rate} Hz" if sample_rate else "audio")
    elif rate:
        facts.append(f"{rate:g} rows a second")
    if classes:
        facts.append("1 class" if len(classes) == 1 else f"{len(classes):,} classes")
    return name, dtype, ", ".join(facts)


def _fields(heading: str, fields: list[_native._Field]) -> Iterator[str]:
    yield heading
    rows = [_field_row(field) for field in fields[:_MOST_FIELDS]]
    yield from (f"  {line}" for line in _table(rows, len(fields)))


def _stored(dataset: _native._Handle) -> Iterator[str]:
    records = _counted(_native.dataset_length(dataset), "record")
    return _fields(f"{records}, stored as:", _native.dataset_fields(dataset))


@_lines
def describe_dataset(dataset: Dataset) -> Iterator[str]:
    yield _call(dataset, [_path_argument(dataset._path)], dataset._options)
    yield from _stored(dataset._handle)


def _dataset_of(loader: Loader) -> _native._Handle | None:
    """None for a file, whose open can read through all of its records, and for a URL."""
    paths = _paths(loader._path)
    if any(map(is_url, paths)) or names_a_file(paths):
        return None
    return _native.dataset_open(loader._path, loader._options.to_native())


def _started(loader: Loader, handle: _native._Handle) -> Iterator[str]:
    stats = _native.loader_stats(handle)
    device = "cpu" if stats["device"] < 0 else f"cuda:{stats['device']}"
    epoch, step = loader._received
    place = f"rank {stats['rank']} of {stats['world_size']} on {device}"
    yield f"{place}, at step {step:,} of epoch {epoch}"
    try:
        dataset = _dataset_of(loader)
    except (OSError, ValueError):  # the loader outlives a folder that was moved
        dataset = None
    facts = [_counted(_native.dataset_length(dataset), "record")] if dataset else []
    if left_out := stats["too_short"] + stats["too_long"]:
        facts.append(f"{left_out:,} left out for their length")
    if stats["not_chosen"]:
        facts.append(f"{stats['not_chosen']:,} not chosen")
    yield from _fields(", ".join([*facts, "delivered as:"]), _native.loader_fields(handle))


@_lines
def describe_loader(loader: Loader) -> Iterator[str]:
    yield _call(loader, [_path_argument(loader._path)], loader._options)
    handle = loader._handle  # which keeps it open, should another thread call close()
    if loader._closed:
        yield "closed"
    elif handle is None:
        yield "not started: its first use settles the rank and the device"
        if dataset := _dataset_of(loader):
            yield from _stored(dataset)
    elif loader._process != os.getpid():
        yield "inherited through fork"
    else:
        yield from _started(loader, handle)


@_lines
def describe_collator(collator: Collator) -> Iterator[str]:
    keep = collator._keep
    first = [f"keep=[{_some(map(_quoted, keep), len(keep))}]"] if keep else []
    yield _call(collator, first, collator._options)


# ---- Batches


def _is_array(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def _device(array: object) -> str:
    return _short(getattr(array, "device", "cpu"))  # NumPy 1 names none


def _value_row(name: str, value: Any, with_device: bool) -> tuple[str, str, str]:
    """Of other objects it gives only the type, since they may hold tensors."""
    if _is_array(value):
        place = f" on {_device(value)}" if with_device else ""
        return name, _short(value.dtype).removeprefix("torch."), f"{list(value.shape)}{place}"
    if isinstance(value, list) and value and all(isinstance(each, str) for each in value):
        return name, "text", f"[{_some((_quoted(each, 30) for each in value), len(value))}]"
    if isinstance(value, list | tuple):
        return name, type(value).__name__, _counted(len(value), "item")
    if isinstance(value, str):
        return name, "text", _quoted(value)
    return name, type(value).__name__, _short(value) if isinstance(value, int | float) else ""


@_lines
def describe_batch(batch: Batch) -> Iterator[str]:
    values = batch._flat_items()
    devices = {_device(value) for _, value in values if _is_array(value)}
    heading = type(batch).__name__
    if shape := getattr(batch.get("record_index"), "shape", None):
        heading += f" of {_counted(shape[0], 'row')}"
    if len(devices) == 1:
        heading += f" on {min(devices)}"
    yield heading + (":" if values else " with no fields")
    rows = [_value_row(name, value, len(devices) > 1) for name, value in values[:_MOST_FIELDS]]
    yield from _table(rows, len(values))
