"""Python records as the extension takes them: flat dicts of dense arrays, numbers and text."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def as_mapping(record: Any) -> Mapping[Any, Any]:
    if isinstance(record, (dict, Mapping)):  # the first is much quicker to test for
        return record
    if hasattr(record, "_asdict"):  # a named tuple
        return dict(record._asdict())
    if isinstance(record, tuple) and len(record) == 2 and hasattr(record[1], "iloc"):
        record = record[1]  # DataFrame.iterrows() pairs each row with its index
    if hasattr(record, "items"):
        return dict(record.items())
    raise TypeError(
        f'a record must be a dict such as {{"audio": ..., "label": ...}}, '
        f"not {type(record).__name__}"
    )


def _from_torch(_: str, tensor: Any) -> object:
    if tensor.requires_grad or not tensor.is_cpu or tensor.is_neg():
        tensor = tensor.detach().cpu().resolve_neg()
    return sys.modules["torch.utils.dlpack"].to_dlpack(tensor.contiguous())


def _from_array_like(name: str, value: Any) -> object:
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O" and array.ndim:  # pandas keeps a matrix as an array of rows
            array = np.array(array.tolist())
    except ValueError as error:
        raise ValueError(f'field "{name}" is not a rectangular array: {error}') from None
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        held = f" of {array.dtype.name}" if array.ndim else ""
        if array.ndim == 1 and array.dtype.kind == "U":
            held += ". To write lists of class names, name the field in the option multi_label"
        raise TypeError(
            f'field "{name}": expected an array of real numbers, a number or a str, '
            f"not {type(value).__name__}{held}"
        )
    if array.dtype.isnative and array.flags.c_contiguous:
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")


@functools.lru_cache(maxsize=64)
def _converter(kind: type) -> Callable[[str, Any], object]:
    """Chosen once per type, since a collator asks for every value of every record."""
    torch = sys.modules.get("torch")
    if issubclass(kind, (str, int, float)):
        return lambda _, value: value
    if torch and issubclass(kind, torch.Tensor):
        return _from_torch
    if hasattr(kind, "__dlpack__") and not hasattr(kind, "__array__"):
        return lambda name, value: _from_array_like(name, np.from_dlpack(value))
    return _from_array_like


def to_native(name: str, value: Any) -> object:
    """Copies only what is strided, byte-swapped, on a GPU or not yet an array."""
    kind: type = type(value)
    return _converter(kind)(name, value)


def label_list(name: str, labels: Any) -> str:
    """Class names or ids as one text, in the form of lib/base/label_list.h."""
    if isinstance(labels, str):
        return labels
    labels = labels.tolist() if hasattr(labels, "tolist") else labels
    if isinstance(labels, set | frozenset):
        labels = sorted(labels)
    labels = labels if isinstance(labels, list | tuple) else [labels]
    for each in labels:
        if isinstance(each, bool) or not isinstance(each, str | int | np.integer):
            raise TypeError(f'field "{name}": {each!r:.60} is not a class name or id')
    return "".join(f"\x1f{each}" if isinstance(each, str) else f"\x1e{each}" for each in labels)


def put(fields: dict[str, object], name: str, value: object) -> None:
    if name in fields:
        raise ValueError(f'field "{name}" is given twice, once nested and once with a dot')
    fields[name] = value
