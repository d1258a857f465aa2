"""Loading features on each device, and clips to load them from."""

import json

import numpy as np
import pytest
import torch
from support import EMULATED_PLUGIN, dump

import libcollate


def spell(value):
    is_transform = isinstance(value, libcollate.transforms.Transform)
    return {"type": value.type, **vars(value)} if is_transform else str(value)


def as_flags(options):
    for name, value in options.items():
        if name == "transforms":
            yield f"--{name}={json.dumps(value, default=spell)}"
        elif isinstance(value, dict):
            yield from (f"--{name}={field}:{item}" for field, item in value.items())
        else:
            text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            yield f"--{name}={text.lower() if isinstance(value, bool) else text}"


def load(folder, device, **options):
    """One epoch's batches as NumPy arrays. With no GPU, "cuda" is the emulator."""
    options = {"shuffle": False, "batch_size": 64} | options
    if device == "cuda" and not torch.cuda.is_available():
        if not EMULATED_PLUGIN.exists():
            pytest.skip("there is no GPU, and the emulator needs the CUDA toolkit")
        plugin = {"COLLATE_CUDA_PLUGIN": str(EMULATED_PLUGIN)}
        return dump(folder, "--device=cuda", *as_flags(options), env=plugin)
    with libcollate.Loader(folder, device=device, **options) as loader:
        return [{name: on_host(value) for name, value in batch.items()} for batch in loader]


def on_host(value):
    if not isinstance(value, torch.Tensor):
        return value
    return (value.float() if value.dtype == torch.bfloat16 else value).cpu().numpy().copy()


def rows(batches, field="feats"):
    """Each row of a padded field, without its padding."""
    return [
        values[:length]
        for batch in batches
        for values, length in zip(batch[field], batch[f"{field}_lengths"], strict=True)
    ]


def each_row(batches):
    """Each row as a dict, with its arrays cut to their lengths."""
    for batch in batches:
        for i in range(len(batch["record_index"])):
            row = {name: values[i] for name, values in batch.items() if np.ndim(values)}
            for name in filter(lambda name, row=row: f"{name}_lengths" in row, batch):
                length = row[f"{name}_lengths"]
                if f"{name}_offsets" in row:
                    row[name] = batch[name][row[f"{name}_offsets"] :]
                row[name] = row[name][:length]
            yield row


def assert_logs_close(got, wanted):
    """The bounds of docs/features.md. Far below its frame's peak, a bin is float32's rounding."""
    wanted = np.asarray(wanted)
    assert got.shape == wanted.shape
    near_silence = wanted < wanted.max(axis=1, keepdims=True) - np.log(1e7)
    np.testing.assert_array_less(np.abs(got - wanted), np.where(near_silence, 5e-2, 2e-3))


def assert_uniform(draws, count):
    """By Pearson's test, which a fair source fails about once in a million seeds."""
    seen = np.bincount(np.asarray(draws, dtype=int), minlength=count)
    expected = len(draws) / count
    assert len(seen) == count and seen.min() > 0
    assert ((seen - expected) ** 2 / expected).sum() < count + 7 * np.sqrt(2 * count) + 5


def voiced(length, seed, gain=0.2):
    """int16 syllables: harmonics of a gliding pitch over faint noise, with pauses between."""
    random = np.random.default_rng(seed)
    time = np.arange(length) / 16000
    phase = 2 * np.pi * np.cumsum(random.uniform(100, 200) + 30 * np.sin(5 * time)) / 16000
    tone = sum(np.sin(k * phase) / k for k in range(1, 30)) * np.sin(9 * time + 1).clip(0)
    return (32767 * gain * (tone + random.normal(0, 0.01, length))).astype("int16")


def write_clips(folder, clips, sample_rate=16000):
    libcollate.write(({"audio": clip} for clip in clips), folder, sample_rate=sample_rate)
    return folder


def as_float(clip):
    return torch.from_numpy(clip.astype("float32") / 32768)
