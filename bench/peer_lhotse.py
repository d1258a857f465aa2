"""Lhotse: cuts that load WAV and .npy files, and its own Fbank, speed change and SpecAugment.

The workers hold the cuts and pad with pad_sequence. That is faster than Lhotse's usual way, in
which a sampler pickles each batch's cuts and the padding makes a mix of cuts."""

import functools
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
from peers import DataLoaderPeer, FlatArrays, WithRecipe
from speech import RATE, Clips
from torch.utils.data import Dataset
from workloads import WORKLOADS, Record, Transform, as_feats


@functools.cache
def fbank_layer(**keywords: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about snip_edges and a cut's duration
        return Wav2LogFilterBank(snip_edges=True, high_freq=0, **keywords)


@torch.no_grad()
def own_fbank(audio: torch.Tensor, **keywords: Any) -> torch.Tensor:
    feats: torch.Tensor = fbank_layer(**keywords)(audio[None] * 32768)[0]
    return feats


def fbank(masked: bool) -> Transform:
    masks = SpecAugment(None, num_frame_masks=2, max_frames_mask_fraction=1, p=1)
    return as_feats(lambda audio: masks(own_fbank(audio)[None])[0] if masked else own_fbank(audio))


def audio_cut(key: str, path: Path, samples: int) -> Any:
    seconds = samples / RATE
    recording = Recording(key, [AudioSource("file", [0], str(path))], RATE, samples, seconds)
    return MonoCut(key, start=0, duration=seconds, channel=0, recording=recording, custom={})


class Clip:
    """A cut as a recipe wants it. A slice loads just those samples."""

    def __init__(self, cut: Any) -> None:
        self.recording, self.attrs = cut.recording, cut.custom

    def __len__(self) -> int:
        return int(self.recording.num_samples)

    def __getitem__(self, part: slice) -> Any:
        start, end, _ = part.indices(len(self))
        return self.recording.load_audio(offset=start / RATE, duration=(end - start) / RATE)[0]


class Cuts(Dataset[Record]):
    def __init__(self, cuts: list[Any], speeds: list[float]) -> None:
        self.cuts, self.speeds = cuts, speeds

    def __len__(self) -> int:
        return len(self.cuts)

    def node(self, index: int) -> Clip:
        return Clip(self.cuts[index])

    def __getitem__(self, index: int) -> Record:
        cut, speed = self.cuts[index], random.choice(self.speeds)
        values = {
            name: cut.load_custom(name) if hasattr(value, "storage_key") else value
            for name, value in cut.custom.items()
        }
        if cut.has_recording:
            values["audio"] = (cut if speed == 1 else cut.perturb_speed(speed)).load_audio()[0]
        return {name: torch.as_tensor(value) for name, value in values.items()}


def write_cut(source: FlatArrays, index: int, files: Path, writer: Any) -> Any:
    values, key = {name: source.stored(index, name) for name in source.fields}, f"{index:08}"
    cut = MonoCut(key, start=0, duration=1, channel=0, custom={})
    if "audio" in values:
        audio, path = values.pop("audio"), files / f"{key}.wav"
        with path.open("wb") as file:  # given a name, soundfile would sync each file
            soundfile.write(file, audio, RATE, "PCM_16" if audio.dtype == "int16" else "FLOAT")
        cut = audio_cut(key, path, len(audio))
    for name, value in values.items():
        is_small = "values" in source.fields[name]
        cut.custom[name] = value if is_small else writer.store_array(f"{key}-{name}", value)
    return cut


def write_cuts(folder: Path) -> list[Any]:
    files, source = folder.with_suffix(".lhotse"), FlatArrays(folder)
    files.mkdir()
    with NumpyFilesWriter(files) as writer:
        return [write_cut(source, index, files, writer) for index in range(len(source))]


class Lhotse(DataLoaderPeer):
    how = (
        "a WAV or .npy file per array, or the audio files, under DataLoader with `pad_sequence`; "
        "its own Fbank, and for `augmented` its own speed change and SpecAugment"
    )
    lacks = (
        "has no extractor for `logmel`, `rfft` or `vocoder`, which PyTorch computes in its "
        "workers; in lists of transforms it loads and makes the bins, and the rest is DataLoader's"
    )

    def __init__(self, folder: Path) -> None:
        self.files = folder.with_suffix(".lhotse")
        self.cuts = write_cuts(folder)
        self.sides = {side.name: Cuts(write_cuts(side), [1]) for side in peers.sides_beside(folder)}

    def dataset(self) -> Dataset[Record]:
        return Cuts(self.cuts, [1])

    def with_recipe(self, name: str) -> WithRecipe:
        recipe = WORKLOADS[name].recipe
        assert recipe
        return WithRecipe(self.dataset(), recipe(self.sides, own_fbank))

    def dataset_for(self, name: str) -> Dataset[Record]:
        if name == "fbank":
            return peers.Transformed(self.dataset(), lambda: fbank(masked=False))
        if name == "augmented":
            return peers.Transformed(Cuts(self.cuts, [0.9, 1, 1.1]), lambda: fbank(masked=True))
        return super().dataset_for(name)


class LhotseOnFiles(Lhotse):
    def __init__(self, folder: Path) -> None:
        clips = Clips(folder)
        self.files, self.cuts = clips.files, []
        for path, samples, label in zip(clips.paths, clips.lengths, clips.labels, strict=True):
            self.cuts.append(audio_cut(path.stem, path, samples))
            self.cuts[-1].custom["label"] = label
