"""The caller's choice of records, as the int64 positions that the library takes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from . import _native
from ._messages import printable


def _as_array(items: Any) -> npt.NDArray[Any]:
    if hasattr(items, "__array__"):
        return np.asarray(items.cpu() if hasattr(items, "cpu") else items)
    items = list(items)
    # NumPy would give every key the room of the longest, and drop zero bytes from their ends.
    return np.array(items, object if any(isinstance(item, str) for item in items) else None)


def _find_keys(dataset: _native._Handle, keys: Iterable[Any]) -> Iterable[int]:
    for key in keys:
        if not isinstance(key, str):
            raise TypeError(
                f"option subset: expected keys, positions or a mask, but it has {key!r}"
            )
        position = _native.dataset_find(dataset, key)
        if position < 0:
            raise ValueError(f'option subset: no record has the key "{printable(key)}"')
        yield position


def spell_subset(subset: Any, dataset: _native._Handle) -> bytes:
    """From keys, positions or a mask."""
    items, count = _as_array(subset), _native.dataset_length(dataset)
    if items.ndim != 1 or (items.size and items.dtype.kind not in "biuUOT"):
        raise TypeError(
            "option subset: expected a list of keys, positions or bools, "
            f"not {items.dtype} of shape {items.shape}"
        )
    if items.dtype.kind == "b":
        if len(items) != count:
            raise ValueError(f"option subset: the mask has {len(items)} values for {count} records")
        items = np.flatnonzero(items)
    elif items.dtype.kind in "UOT":
        items = np.fromiter(_find_keys(dataset, items.tolist()), np.int64)
    if len(items) == 0:
        raise ValueError("option subset: it has no record")
    return items.astype(np.int64).tobytes()


class OwnBatches(NamedTuple):
    records: bytes
    sizes: bytes


def spell_batches(batches: Iterable[Any]) -> OwnBatches:
    arrays: list[bytes] = []
    for batch in batches:
        items = _as_array(batch) if isinstance(batch, Iterable) else np.asarray(batch)
        if items.ndim != 1 or (items.size and items.dtype.kind not in "iu"):
            raise TypeError(
                f"set_batches: batch {len(arrays)} is not a list of positions, "
                f"but {items.dtype} of shape {items.shape}"
            )
        arrays.append(items.astype(np.int64).tobytes())
    sizes = np.array([len(array) // 8 for array in arrays], np.int64)
    return OwnBatches(b"".join(arrays), sizes.tobytes())
