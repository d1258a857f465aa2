"""A loader describes the fields that it delivers."""

import libcollate
from libcollate import transforms


def test_fields_have_their_types_and_rates_after_the_transforms(sample):
    steps = [
        transforms.Resample(rate=16000, output="wide"),
        transforms.Features(kind="kaldi_fbank", field="wide", n_mels=20),
        transforms.Stack(frames=2),
    ]
    wanted = ["audio", "wide", "feats", "label"]
    options = {"fields": wanted, "dtype": {"feats": "float16"}, "batch_size": 240}
    loader = libcollate.Loader(sample, framework="numpy", transforms=steps, **options)
    fields = loader.fields
    assert {name: (f.dtype, f.is_audio, f.sample_rate, f.rate) for name, f in fields.items()} == {
        "audio": ("float32", True, 8000, 8000),
        "wide": ("float32", True, 16000, 16000),
        "feats": ("float16", False, None, 50),
        "label": ("int64", False, None, None),
    }
    (batch,) = loader
    assert all(batch[name].shape[1:] == field.shape for name, field in fields.items())
