"""Collator: batches from records that are already in memory."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Mapping, Set
from typing import Any

from . import _native
from ._batch import Batch, insert
from ._frameworks import FrameworkName, find_framework
from ._keywords import CollatorOptions, Unpack
from ._messages import make_printable, printable
from ._options import Options, with_options
from ._placement import check_framework, in_dataloader_worker, seed_of_collator, settle
from ._repr import describe_collator
from ._values import as_mapping, put, to_native

Path = tuple[Any, ...]


class _Rows:
    """Flattens records, and remembers how they were nested."""

    def __init__(self, keep: Iterable[str]) -> None:
        self.records: list[tuple[str | None, dict[str, object]]] = []
        self.paths: dict[str, Path] = {}
        self.groups: set[str] = set()
        self.kept: dict[str, list[Any]] = {name: [] for name in keep}

    def add(self, record: Any) -> None:
        fields: dict[str, object] = {}
        self._flatten(as_mapping(record), "", (), fields)
        key = fields.pop("record_key", None)
        self.records.append((None if key is None else str(key), fields))
        for name, values in self.kept.items():
            if len(values) != len(self.records):
                raise ValueError(f'keep: record {len(self.records) - 1} has no field "{name}"')

    def _flatten(
        self, tree: Mapping[Any, Any], prefix: str, path: Path, fields: dict[str, object]
    ) -> None:
        for part, value in tree.items():
            name = f"{prefix}{part}"
            if name not in self.paths:
                self.paths[name] = (*path, part)
            if name in self.kept:
                self.kept[name].append(value)
            elif isinstance(value, Mapping):
                self.groups.add(name)
                self._flatten(value, name + ".", self.paths[name], fields)
            else:
                try:
                    put(fields, name, to_native(name, value))
                except TypeError as error:
                    raise TypeError(f'{error}. keep=["{name}"] passes it through') from None

    def path_of(self, name: str) -> Path:
        """NAME_lengths and the like go beside NAME."""
        if name in self.paths:
            return self.paths[name]
        field, _, suffix = name.rpartition("_")
        if name.endswith("_max_length"):
            field, suffix = field.removesuffix("_max"), "max_length"
        if field not in self.paths or name.startswith("record_"):
            return (name,)
        *parents, last = self.paths[field]
        return (*parents, f"{last}_{suffix}")


@with_options(_native.FOR_COLLATOR)
class Collator:
    """A collate_fn: pads and stacks a list of dicts, keeping their nesting.

    It works on the CPU unless `device` says otherwise, which only the main process can ask for.

    Args:
        keep: Fields to pass through untouched, as lists. Nested names are joined with dots.
        framework: "torch", "numpy", "jax" or "dlpack". Default: torch if installed, else numpy.
    """

    _new_names: Set[str] = frozenset()

    def __init__(
        self,
        *,
        keep: Iterable[str] = (),
        framework: FrameworkName | None = None,
        **options: Unpack[CollatorOptions],
    ) -> None:
        self._keep = (keep,) if isinstance(keep, str) else tuple(keep)
        self._framework = find_framework(framework)
        self._options = Options(_native.FOR_COLLATOR, options)
        self._new_names = set(self._options.per_field("rename").values())
        # Keyed by process, because a forked child can use neither its parent's handle nor its lock.
        self._opened: dict[int, tuple[_native._Handle, threading.Lock]] = {}

    def __repr__(self) -> str:
        return describe_collator(self)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": {}}

    def _open(self) -> tuple[_native._Handle, threading.Lock]:
        if (self._options.get("device") or "cpu") != "cpu" and in_dataloader_worker():
            raise RuntimeError(
                "a Collator can deliver to the GPU only in the main process. "
                'Set num_workers=0, or device="cpu"'
            )
        placement = settle(self._options, self._framework, "cpu")
        rank = int(str(placement.get("rank") or self._options.get("rank") or 0))
        seed = seed_of_collator(self._options, rank)
        handle = _native.collator_open(self._options.to_native(**placement, **seed))
        check_framework(self._options, self._framework)
        return self._opened.setdefault(os.getpid(), (handle, threading.Lock()))

    def __call__(self, records: Iterable[Any]) -> Batch:
        if isinstance(records, Mapping):
            raise TypeError("expected a list of records, not one record")
        rows, records = _Rows(self._keep), list(records)
        try:
            for record in records:
                rows.add(record)
            handle, lock = self._opened.get(os.getpid()) or self._open()
            with lock:
                fields = _native.collator_run(handle, rows.records)
        except (TypeError, ValueError) as error:
            make_printable(error)
            raise

        flat = Batch._adopt(fields, self._framework)
        for name in self._new_names & {*rows.kept, *rows.groups}:
            raise ValueError(f'option rename: the batch would have "{printable(name)}" twice')
        if rows.kept:
            order = _row_order(fields)
            flat.update({name: [kept[i] for i in order] for name, kept in rows.kept.items()})
        batch = flat._like({})
        for name, value in flat.items():
            insert(batch, rows.path_of(name), value)
        return batch


def _row_order(fields: Mapping[str, Any]) -> list[int]:
    return memoryview(fields["record_index"]._host_bytes()).cast("q").tolist()
