"""What every peer has in common, and the first of them: PyTorch's DataLoader with
DistributedSampler, h5py or soundfile, and pad_sequence."""

import json
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import h5py
import numpy as np
import torch
from recipes import Draws, Recipe
from speech import Clips
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset, DistributedSampler
from workloads import SIDES, WORKLOADS, Record, Transform, log_mel

CORES = len(os.sched_getaffinity(0))
Settings = dict[str, Any]
Batches = Generator[Record, None, None]


class Peer(ABC):
    """Another loader, with the records of one of our datasets in the format that suits it."""

    how: ClassVar[str]  # its format and method, for the report
    lacks: ClassVar[str] = ""  # what it does less of than we do, on every workload
    cannot: ClassVar[dict[str, str]] = {}  # the workloads that it cannot do, and why

    def __init__(self, folder: Path) -> None:
        self.files = folder  # what it reads

    def settings(self, workload: str) -> list[Settings]:
        """The ones to try. The fastest counts."""
        counts = {CORES} if WORKLOADS[workload].computes else {0, max(CORES // 2, 1), CORES}
        return [{"workers": count} for count in sorted(counts)]

    @abstractmethod
    def batches(self, workload: str, size: int, device: str, settings: Settings) -> Batches:
        """Epoch after epoch without end, in DistributedSampler's order."""

    @abstractmethod
    def replay(
        self, workload: str, indices: list[int], draws: list[Draws], settings: Settings
    ) -> Record:
        """For a list of transforms: the batch of these records, with these draws."""


def sides_beside(folder: Path) -> list[Path]:
    return [side for side in map(folder.with_name, SIDES) if side.exists()]


def read_audio(path: Path) -> Any:
    import soundfile

    return soundfile.read(path, dtype="float32")[0]


def as_tensor(value: Any) -> torch.Tensor:
    tensor = torch.as_tensor(value)
    return tensor.float().div_(32768) if tensor.dtype == torch.int16 else tensor


class FlatArrays(Dataset[Record]):
    """Reads a libcollate dataset with h5py: slices of one long array per field and shard."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.arrays: dict[tuple[int, str], Any] = {}
        with h5py.File(folder / "index.h5") as index:
            schema = json.loads(index["schema"][()].tobytes())
            self.count: int = schema["records"]
            self.fields = {
                field["name"]: {name: array[()] for name, array in group.items()}
                for field in schema["fields"]
                for group in [index["fields"][field["name"]]]
            }
            if "offsets" in index["shards"]:
                self.firsts = index["shards/offsets"][()]
            else:  # version 2 names each record's shard instead
                places = next(each["places"] for each in self.fields.values() if "places" in each)
                self.firsts = places[:, 0].searchsorted(np.arange(schema["shards"]))

    def __len__(self) -> int:
        return self.count

    def stored(self, index: int, name: str) -> Any:
        field = self.fields[name]
        if "offsets" not in field:
            return field["values"][index]
        start, end = field["offsets"][index : index + 2]
        if "values" in field:
            return field["values"][start:end]
        shard = int(self.firsts.searchsorted(index, side="right")) - 1
        if (shard, name) not in self.arrays:
            file = h5py.File(self.folder / f"shard-{shard:05}.h5")
            self.arrays[shard, name] = file[name]["values"]
        base = field["offsets"][self.firsts[shard]]
        return self.arrays[shard, name][start - base : end - base]

    def __getitem__(self, index: int) -> Record:
        return {name: as_tensor(self.stored(index, name)) for name in self.fields}


def write_per_record(folder: Path, path: Path) -> None:
    """The usual layout: a dataset per record with its labels as attributes, as CAT writes it,
    or a group per record where there are several large arrays."""
    source = FlatArrays(folder)
    large = [name for name, field in source.fields.items() if "values" not in field]
    with h5py.File(path, "w") as file:
        for index in range(len(source)):
            values = {name: source.stored(index, name) for name in source.fields}
            if len(large) == 1:
                node = file.create_dataset(f"{index:08}", data=values.pop(large[0]))
            else:
                node = file.create_group(f"{index:08}")
                for name in large:
                    node[name] = values.pop(name)
            node.attrs.update(values)


class PerRecord(Dataset[Record]):
    """Reads write_per_record's file. Each worker opens it once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file: Any = None
        with h5py.File(path) as file:
            self.keys = list(file)
            self.attributes = list(file[self.keys[0]].attrs)

    def __len__(self) -> int:
        return len(self.keys)

    def node(self, index: int) -> Any:
        if self.file is None:
            self.file = h5py.File(self.path)
        return self.file[self.keys[index]]

    def __getitem__(self, index: int) -> Record:
        node = self.node(index)
        if isinstance(node, h5py.Dataset):
            arrays = {"audio" if node.ndim == 1 else "feats": node}
        else:
            arrays = dict(node.items())
        record = {name: as_tensor(array[()]) for name, array in arrays.items()}
        return record | {name: as_tensor(node.attrs[name]) for name in self.attributes}


class InMemory(Dataset[Record]):
    """Every record as tensors in RAM, already in the output's type."""

    def __init__(self, folder: Path) -> None:
        source = FlatArrays(folder)
        self.records = [source[index] for index in range(len(source))]

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Record:
        return self.records[index]


class Transformed(Dataset[Record]):
    """Computes on each record of another dataset, in the worker that reads it."""

    def __init__(self, source: Any, make_transform: Callable[[], Transform]) -> None:
        self.source = source
        self.transform = make_transform()

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> Record:
        return self.transform(self.source[index])


class WithRecipe(Dataset[Record]):
    """Hands a recipe a batch of clips unread. The source's `node` gives them."""

    def __init__(self, source: Any, recipe: Recipe) -> None:
        self.source, self.recipe = source, recipe

    def __len__(self) -> int:
        return len(self.source)

    def __getitems__(self, indices: list[int], draws: Sequence[Draws] = ()) -> list[Record]:
        clips = [self.source.node(index) for index in indices]
        records = self.recipe.make_batch(clips, draws)
        return [
            record | {"label": as_tensor(clip.attrs["label"])}
            for record, clip in zip(records, clips, strict=True)
        ]


class AudioFiles(Dataset[Record]):
    def __init__(self, clips: Clips) -> None:
        self.clips = clips

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> Record:
        audio = read_audio(self.clips.paths[index])
        return {"audio": as_tensor(audio), "label": as_tensor(self.clips.labels[index])}


def collate(records: list[Record]) -> Record:
    batch = {}
    for name, first in records[0].items():
        values = [record[name] for record in records]
        if first.ndim == 0:
            batch[name] = torch.stack(values)
        else:
            batch[name] = pad_sequence(values, batch_first=True)
            batch[f"{name}_lengths"] = torch.tensor([len(value) for value in values])
    return batch


def batches(dataset: Dataset[Record], size: int, workers: int, device: str) -> Batches:
    """Epoch after epoch, without end."""
    sampler: DistributedSampler[Record] = DistributedSampler(dataset, num_replicas=1, rank=0)
    loader = DataLoader(
        dataset,
        size,
        sampler=sampler,
        collate_fn=collate,
        num_workers=workers,
        persistent_workers=workers > 0,
        pin_memory=device != "cpu",
    )
    while True:
        for batch in loader:
            yield {name: value.to(device, non_blocking=True) for name, value in batch.items()}
        sampler.set_epoch(sampler.epoch + 1)


class DataLoaderPeer(Peer):
    @abstractmethod
    def dataset(self) -> Dataset[Record]: ...

    def with_recipe(self, name: str) -> WithRecipe:
        raise ValueError(f"{type(self).__name__} takes no part in {name}")

    def dataset_for(self, name: str) -> Dataset[Record]:
        workload = WORKLOADS[name]
        if workload.recipe:
            return self.with_recipe(name)
        if workload.make_transform:
            return Transformed(self.dataset(), workload.make_transform)
        return self.dataset()

    def batches(self, workload: str, size: int, device: str, settings: Settings) -> Batches:
        return batches(self.dataset_for(workload), size, settings["workers"], device)

    def replay(
        self, workload: str, indices: list[int], draws: list[Draws], settings: Settings
    ) -> Record:
        return collate(self.with_recipe(workload).__getitems__(indices, draws))


class H5py(DataLoaderPeer):
    how = "an HDF5 dataset per record, `pad_sequence`, torchaudio"

    def __init__(self, folder: Path) -> None:
        self.files = folder.with_suffix(".h5")
        for each in [folder, *sides_beside(folder)]:
            write_per_record(each, each.with_suffix(".h5"))

    def dataset(self) -> Dataset[Record]:
        return PerRecord(self.files)

    def with_recipe(self, name: str) -> WithRecipe:
        workload = WORKLOADS[name]
        assert workload.recipe
        sides = {side: PerRecord(self.files.with_stem(side)) for side in workload.sides}
        return WithRecipe(PerRecord(self.files), workload.recipe(sides))


class Soundfile(DataLoaderPeer):
    how = "the audio files, read with soundfile; `pad_sequence`, torchaudio"

    def __init__(self, folder: Path) -> None:
        self.clips = Clips(folder)
        self.files = self.clips.files

    def dataset(self) -> Dataset[Record]:
        return AudioFiles(self.clips)


class Flat(DataLoaderPeer):
    how = "slices of our own shards, `pad_sequence`"

    def dataset(self) -> Dataset[Record]:
        return FlatArrays(self.files)


class Ram(DataLoaderPeer):
    how = "a list of float32 tensors, `pad_sequence`"
    lacks = "reads and converts nothing"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.in_memory = InMemory(folder)

    def dataset(self) -> Dataset[Record]:
        return self.in_memory


def log_mel_on_device(dataset: Dataset[Record], size: int, device: str) -> Iterator[Record]:
    """torchaudio at its fastest: on whole padded batches that are on the GPU already.
    The last frames of a short row are then not the clip's own."""
    transform, source = log_mel(device), batches(dataset, size, 0, device)
    resident = [next(source) for _ in range(8)]
    while True:
        for batch in resident:
            yield {"feats": transform(batch["audio"]), "label": batch["label"]}


def rate(source: Iterable[Any], seconds: float, warm_up: int, device: str, burst: int = 1) -> float:
    """Records a second of endless batches, after `warm_up` of them. At least as many are timed.
    Slow workers deliver theirs together, so timing ends with a whole `burst`."""
    iterator = iter(source)
    for _ in range(warm_up):
        next(iterator)
    records, count, start = 0, 0, time.perf_counter()
    while count < warm_up or count % burst or time.perf_counter() - start < seconds:
        records += len(next(iterator)["label"])
        count += 1
    if device != "cpu":
        torch.cuda.synchronize()
    return records / (time.perf_counter() - start)
