"""The rows of tables and datasets, and what they know beyond the values."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from . import _native
from ._audio import Clip
from ._dataset import Dataset
from ._values import to_native

_ARROW_ROWS = 64  # converted at a time, which bounds the memory


@dataclasses.dataclass
class Table:
    rows: Iterable[Any]
    classes: dict[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    sample_rates: dict[str, int] = dataclasses.field(default_factory=dict)  # to resample to
    audio_field: str | None = None
    audio_fields: list[str] = dataclasses.field(default_factory=list)
    field_rates: dict[str, float] = dataclasses.field(default_factory=dict)
    is_time_first: bool = False  # for certain


def is_instance(value: object, module: str, *names: str) -> bool:
    """Imports nothing: an object of a module that was never imported cannot exist."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, n) for n in names))


def _frame_rows(frame: Any) -> Iterator[dict[str, Any]]:
    # Whole rows would share one type, and iterating over a column would widen float32.
    columns = [frame[name].to_numpy() for name in frame.columns]
    for row in zip(*columns, strict=True):
        yield dict(zip(frame.columns, row, strict=True))


def _arrow_rows(table: Any) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(_ARROW_ROWS):
        yield from batch.to_pylist()


def _undecoded(features: Mapping[str, Any], prefix: str, table: Table) -> dict[str, Any]:
    """Hugging Face features with audio left encoded, since its decoder needs FFmpeg."""
    result = dict(features)
    for part, feature in features.items():
        name = prefix + part
        if isinstance(feature, Mapping):
            result[part] = _undecoded(feature, name + ".", table)
        elif is_instance(label := getattr(feature, "feature", feature), "datasets", "ClassLabel"):
            table.classes[name] = label.names
        elif is_instance(feature, "datasets", "Audio"):
            result[part] = type(feature)(decode=False)
            if feature.sampling_rate:
                table.sample_rates[name] = feature.sampling_rate
    return result


def _hugging_face_table(dataset: Any) -> Table:
    table = Table(dataset)
    features = dataset.features or {}
    for name, feature in _undecoded(features, "", table).items():
        if feature != features[name]:
            dataset = dataset.cast_column(name, feature)
    table.rows = dataset
    return table


def _own_table(dataset: Dataset) -> Table:
    """Its records are bare values, so the rest comes from its fields."""
    delivered = dataset[0].keys()
    fields = {name: field for name, field in dataset.fields.items() if name in delivered}
    rates = {name: field.sample_rate for name, field in fields.items() if field.sample_rate}

    def with_rates(row: dict[str, Any]) -> dict[str, Any]:
        own = {
            name: row[stating] if stating in fields else row.pop(stating)
            for name, stating in dataset._rate_names.items()
            if name in row and isinstance(row.get(stating), int)  # a stored one is an array
        }
        return row | {
            name: Clip(to_native(name, row[name]), rate) for name, rate in (rates | own).items()
        }

    rows = map(with_rates, dataset)
    has_further_audio, main = _native.dataset_summary(dataset._handle)
    # Where there is one audio field, audio_field puts another in its place.
    has_several = has_further_audio or dataset._options.get("audio_fields")
    return Table(
        rows,
        classes={name: field.classes for name, field in fields.items() if field.classes},
        audio_field=main if main in fields else None,
        audio_fields=[name for name, field in fields.items() if field.is_audio and has_several],
        field_rates={name: field.rate for name, field in fields.items() if field.rate is not None},
        is_time_first=True,
    )


def as_table(records: Any) -> Table:
    if isinstance(records, Dataset):
        return _own_table(records)
    if is_instance(records, "pandas", "DataFrame"):
        return Table(_frame_rows(records))
    if is_instance(records, "pyarrow", "Table"):
        return Table(_arrow_rows(records))
    if is_instance(records, "datasets", "Dataset", "IterableDataset"):
        return _hugging_face_table(records)
    if isinstance(records, Mapping | str):
        raise TypeError(
            f"expected an iterable of records, not a {type(records).__name__}. "
            "Of a dataset with splits, pass one split"
        )
    return Table(records)
