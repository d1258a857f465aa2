"""The caller's choice of records, as the int64 positions that the library takes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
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


def _check_order(index: Any, dataset: _native._Handle) -> None:
    """A mask from pandas has an index, which shows whether its table was sorted."""
    if not hasattr(index, "to_numpy"):
        return
    labels = index.to_numpy()
    is_keys = labels.dtype.kind == "O"
    stored = _native.dataset_texts(dataset, -1) if is_keys else np.arange(len(labels))
    if not np.array_equal(labels, stored):
        raise ValueError(
            "option subset: the mask's index is not the records' positions or keys in their order. "
            "Give mask.index[mask]"
        )


def spell_subset(subset: Any, dataset: _native._Handle) -> bytes:
    """From keys, positions or a mask."""
    if isinstance(subset, Mapping) or not (
        isinstance(subset, Iterable) or hasattr(subset, "__array__")
    ):
        raise TypeError(
            f"option subset: expected keys, positions or a mask, not {type(subset).__name__}"
        )
    items, count = _as_array(subset), _native.dataset_length(dataset)
    if items.ndim != 1 or (items.size and items.dtype.kind not in "biuUOT"):
        raise TypeError(
            "option subset: expected a list of keys, positions or bools, "
            f"not {items.dtype} of shape {items.shape}"
        )
    if items.dtype.kind == "b":
        if len(items) != count:
            raise ValueError(f"option subset: the mask has {len(items)} values for {count} records")
        _check_order(getattr(subset, "index", None), dataset)
        items = np.flatnonzero(items)
    elif items.dtype.kind in "iu" and len(items) == count > 2 and np.isin(items, (0, 1)).all():
        raise ValueError("option subset: integers are positions. For a mask, give bools")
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
    if not arrays:
        raise ValueError("set_batches: there are no batches")
    sizes = np.array([len(array) // 8 for array in arrays], np.int64)
    return OwnBatches(b"".join(arrays), sizes.tobytes())
