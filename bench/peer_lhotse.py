"""Lhotse: cuts that load WAV and .npy files, and its own Fbank, speed change and SpecAugment.

The workers hold the cuts and pad with pad_sequence. That is faster than Lhotse's usual way, in
which a sampler pickles each batch's cuts and the padding makes a mix of cuts."""

import random
import warnings
from pathlib import Path
from typing import Any

import peers
import soundfile
import torch
from lhotse import AudioSource, MonoCut, NumpyFilesWriter, Recording
from lhotse.dataset import SpecAugment
from lhotse.features.kaldi.layers import Wav2LogFilterBank
from peers import Batches, FlatArrays, Peer, Settings
from torch.utils.data import Dataset
from workloads import WORKLOADS, Record, Transform, as_feats

RATE = 16000


def fbank(masked: bool) -> Transform:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about snip_edges and a cut's duration
        layer = Wav2LogFilterBank(snip_edges=True, high_freq=0)
    masks = SpecAugment(None, num_frame_masks=2, max_frames_mask_fraction=1, p=1)

    @torch.no_grad()
    def compute(audio: torch.Tensor) -> torch.Tensor:
        feats: torch.Tensor = layer(audio[None] * 32768)
        return (masks(feats) if masked else feats)[0]

    return as_feats(compute)


class Cuts(Dataset[Record]):
    def __init__(self, cuts: list[Any], speeds: list[float]) -> None:
        self.cuts, self.speeds = cuts, speeds

    def __len__(self) -> int:
        return len(self.cuts)

    def __getitem__(self, index: int) -> Record:
        cut, speed = self.cuts[index], random.choice(self.speeds)
        values = {
            name: cut.load_custom(name) if hasattr(value, "storage_key") else value
            for name, value in cut.custom.items()
        }
        if cut.has_recording:
            values["audio"] = (cut if speed == 1 else cut.perturb_speed(speed)).load_audio()[0]
        return {name: torch.as_tensor(value) for name, value in values.items()}


class Lhotse(Peer):
    how = (
        "a WAV or .npy file per array, under DataLoader with `pad_sequence`; "
        "its own Fbank, speed change and SpecAugment"
    )
    lacks = "has no extractor for `logmel` or `rfft`, which torchaudio computes in its workers"

    def __init__(self, folder: Path) -> None:
        self.files = folder.with_suffix(".lhotse")
        self.files.mkdir()
        source = FlatArrays(folder)
        with NumpyFilesWriter(self.files) as writer:
            self.cuts = [self.write_cut(source, index, writer) for index in range(len(source))]

    def write_cut(self, source: FlatArrays, index: int, writer: Any) -> Any:
        cut = MonoCut(f"{index:08}", start=0, duration=1, channel=0, custom={})
        for name, field in source.fields.items():
            value = source.stored(index, name)
            if name == "audio":
                path, cut.duration = str(self.files / f"{cut.id}.wav"), len(value) / RATE
                with open(path, "wb") as file:  # given a name, soundfile would sync each file
                    subtype = "PCM_16" if value.dtype == "int16" else "FLOAT"
                    soundfile.write(file, value, RATE, subtype)
                sources = [AudioSource("file", [0], path)]
                cut.recording = Recording(cut.id, sources, RATE, len(value), cut.duration)
            elif "values" in field:
                cut.custom[name] = value
            else:
                cut.custom[name] = writer.store_array(f"{cut.id}-{name}", value)
        return cut

    def batches(self, workload: str, size: int, device: str, settings: Settings) -> Batches:
        augmented, make_transform = workload == "augmented", WORKLOADS[workload].make_transform
        dataset: Dataset[Record] = Cuts(self.cuts, [0.9, 1, 1.1] if augmented else [1])
        if workload in ("fbank", "augmented"):
            dataset = peers.Transformed(dataset, lambda: fbank(masked=augmented))
        elif make_transform:
            dataset = peers.Transformed(dataset, make_transform)
        return peers.batches(dataset, size, settings["workers"], device)
