"""Dataset: random access to records."""

from __future__ import annotations

import dataclasses
import difflib
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np
import numpy.typing as npt

from . import _native
from ._frameworks import FrameworkName, find_framework
from ._keywords import DatasetOptions, Unpack
from ._messages import printable
from ._options import Options, with_options
from ._paths import Path, spell_paths
from ._progress import open_showing_progress
from ._repr import describe_dataset


@dataclasses.dataclass(frozen=True)
class Field:
    """A field as a dataset stores it, or as a loader delivers it."""

    dtype: str
    """NumPy's name for the element type, or "text"."""
    shape: tuple[int, ...]
    """Of the longest value; () for numbers and text."""
    is_audio: bool
    sample_rate: int | None
    classes: tuple[str, ...]
    """The name of each id, for a field of class ids."""
    rate: float | None = None
    """Rows a second, as field_rate gave them; 0 if it does not run along time. A loader also
    knows those of audio and of the features that it computes."""


def fields_by_name(described: list[_native._Field]) -> dict[str, Field]:
    return {
        name: Field(dtype, shape, is_audio, sample_rate or None, tuple(classes), rate)
        for name, dtype, shape, is_audio, sample_rate, classes, rate in described
    }


@with_options(_native.FOR_DATASET)
class Dataset:
    """A dataset's records by position or by key, unpadded and on the CPU.

    A record is a dict with a batch's names and types, and "record_key".

    Args:
        path: A dataset's folder or URL; or a folder of clips, a manifest, a tar or HDF5 file to
            read in place. Several open as one: a list, or text with commas, whose entries may be
            globs.
        framework: "torch" gives tensors, and the others NumPy arrays. Default: torch if installed.
    """

    def __init__(
        self,
        path: Path | Sequence[Path],
        *,
        framework: FrameworkName | None = None,
        **options: Unpack[DatasetOptions],
    ) -> None:
        self._path = spell_paths(path)
        self._options = Options(_native.FOR_DATASET, options)
        self._framework = find_framework(framework)
        self._open()

    def _open(self) -> None:
        self._handle = open_showing_progress(
            _native.dataset_open, self._path, self._options.to_native()
        )
        # Where records have rates of their own, samples would mean nothing without them.
        self._rate_names = {
            name: "sample_rate" if name == self.audio_field else f"{name}.sample_rate"
            for name, field in self.fields.items()
            if field.is_audio and not field.sample_rate
        }
        self._keys: npt.NDArray[np.object_] | None = None

    def __repr__(self) -> str:
        return describe_dataset(self)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_handle", "_keys")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    @property
    def fields(self) -> Mapping[str, Field]:
        """Every stored field, by name."""
        return fields_by_name(_native.dataset_fields(self._handle))

    @property
    def audio_field(self) -> str | None:
        """The name of the main audio field."""
        return _native.dataset_summary(self._handle)[1]

    @property
    def keys(self) -> npt.NDArray[np.object_]:
        """Every record's key, in a read-only array."""
        if self._keys is None:
            self._keys = np.array(_native.dataset_texts(self._handle, -1), object)
            self._keys.flags.writeable = False
        return self._keys

    def column(self, name: str) -> npt.NDArray[Any]:
        """Every record's value of a field as it is stored, from the index and with no read.

        Text and short arrays come as an array of objects. NAME_lengths gives any array's lengths.
        """
        fields = self.fields
        if name == "record_key":
            return self.keys
        lengths_of = {f"{each}_lengths": each for each, field in fields.items() if field.shape}
        if name in fields:
            return self._stored_column(name, fields[name], list(fields).index(name))
        if name in lengths_of:
            lengths = _native.dataset_lengths(self._handle, list(fields).index(lengths_of[name]))
            return np.frombuffer(lengths, np.int64)
        known = [*fields, *lengths_of]
        near = difflib.get_close_matches(name, known, n=1) or known
        raise ValueError(printable(f'there is no column "{name}". Try {", ".join(near)}'))

    def _stored_column(self, name: str, field: Field, position: int) -> npt.NDArray[Any]:
        if field.dtype == "text":
            return np.array(_native.dataset_texts(self._handle, position), object)
        rows = len(self)
        if field.shape:
            lengths = np.frombuffer(_native.dataset_lengths(self._handle, position), np.int64)
            rows = int(lengths.sum())
        data = _native.dataset_numbers(self._handle, position, rows * math.prod(field.shape[1:]))
        if data is None:
            name = printable(name)
            raise ValueError(f'field "{name}" is not in the index, but "{name}_lengths" is')
        values = np.frombuffer(data, field.dtype.replace("bfloat16", "float32"))
        if not field.shape:
            return values
        parts = np.split(values.reshape(rows, *field.shape[1:]), np.cumsum(lengths)[:-1])
        return np.fromiter(parts, object, len(self))

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and _native.dataset_find(self._handle, key) >= 0

    def __len__(self) -> int:
        return _native.dataset_length(self._handle)

    def __getitem__(self, index: SupportsIndex | str) -> dict[str, Any]:
        if isinstance(index, str):
            found = _native.dataset_find(self._handle, index)
            if found < 0:
                raise KeyError(index)
            index = found
        position, count = operator.index(index), len(self)
        if not -count <= position < count:
            raise IndexError(f"there is no record {position}: the dataset has {count}")
        key, values = _native.dataset_read(self._handle, position % count)
        record = {
            name: data if isinstance(data, str) else self._framework.from_bytes(dtype, shape, data)
            for (name, dtype, shape, data), _ in values
        }
        for (name, *_), rate in values if self._rate_names else ():
            if rate and name in self._rate_names:
                record[self._rate_names[name]] = rate
        return record | {"record_key": key}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(len(self)))
