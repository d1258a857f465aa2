"""A list of transforms, as the JSON that the library reads and checks."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._paths import spell_paths
from .transforms import Transform

_DEEPEST = 16  # beyond the library's own limit, whose message is the better one


def _plain_key(name: Any, value: Any, depth: int) -> Any:
    """Paths become absolute, since a loader opens them later."""
    if name == "dataset" and value is not None:
        is_open = hasattr(value, "_handle")  # a Dataset, whose module imports this one
        return os.fsdecode(value._path if is_open else spell_paths(value))
    if name in ("stats", "normalize_stats") and isinstance(value, str | os.PathLike):
        return os.path.abspath(value)
    return _plain(value, depth)


def _plain(value: Any, depth: int) -> Any:
    if depth > _DEEPEST:
        raise ValueError("the list is nested too deeply")
    if isinstance(value, Transform):
        value = {"type": value.type, **vars(value)}
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: _plain_key(name, item, depth + 1) for name, item in value.items()}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Iterable) and not isinstance(value, bytes | set | frozenset):
        return [_plain(item, depth + 1) for item in value]
    raise TypeError(
        "option transforms: expected dicts or objects of libcollate.transforms, with numbers, "
        f"text and lists in them, not {value!r}"
    )


def spell_transforms(transforms: Any) -> str:
    """Text is taken to be JSON already."""
    if isinstance(transforms, str):
        return transforms
    if isinstance(transforms, Transform | Mapping):
        raise TypeError("option transforms: expected a list. Put the one transform in [ ]")
    try:
        return json.dumps(_plain(transforms, 0), allow_nan=False, ensure_ascii=False)
    except ValueError as error:
        raise ValueError(f"option transforms: {error}") from None
