"""Options reach the field that they name, and no field falls out of step in silence."""

import numpy as np
import pytest
from feature_support import load, voiced
from support import run

import libcollate


def write(folder, make, count=6):
    libcollate.write(map(make, range(count)), folder, sample_rate=16000)
    return folder


def pair(index):
    return {"audio": voiced(16000, index), "clean": voiced(16000, 100 + index)}


@pytest.mark.parametrize("order", [1, -1])
def test_audio_field_holds_for_several_datasets(tmp_path, order):
    folder = write(tmp_path, lambda i: dict(list(pair(i).items())[::order]))
    options = {"audio_field": "clean", "features": "mel", "sample_rate": 16000}
    (one,), (both,) = load(folder, "cpu", **options), load([folder, folder], "cpu", **options)
    np.testing.assert_array_equal(both["feats"], np.concatenate([one["feats"]] * 2))
    assert not np.array_equal(one["feats"], load(folder, "cpu", features="mel")[0]["feats"])


def test_the_converter_resamples_the_audio_field_that_it_is_given(tmp_path):
    folder = write(tmp_path / "in", lambda i: pair(i) | {"sample_rate": 16000})
    run("convert", folder, "-o", tmp_path / "out", "--audio-field=clean", "--sample-rate=8000")
    clean = libcollate.Dataset(tmp_path / "out").fields["clean"]
    assert (clean.sample_rate, clean.shape) == (8000, (8000,))


CHANGES = [{"crop_seconds": 0.5}, {"speed": [0.9, 1.1]}]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("other", [np.ones(16000, "float32"), np.ones((16000, 2), "float32")])
def test_a_second_waveform_of_a_fixed_length_is_refused(tmp_path, change, other):
    folder = write(tmp_path, lambda i: {"audio": voiced(16000, i), "clean": other})
    with pytest.raises(ValueError, match='"clean" would be out of step'):
        load(folder, "cpu", **change)
    assert load(folder, "cpu", crop_seconds=1)[0]["clean"].shape[1] == 16000  # nothing is cut


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("samples", "other"),
    [
        (lambda i: 16000, lambda i: np.ones(98, "int64")),
        (lambda i: 16000, lambda i: np.ones((101, 3), "float32")),
        (lambda i: 16000, lambda i: np.ones(8000, "float32")),
        (lambda i: 16000 + i, lambda i: np.ones(100, "int64")),
        (lambda i: 16000 * (1 + i), lambda i: np.ones(5 * (1 + i), "int64")),
    ],
)
def test_a_field_that_may_run_along_time_is_named(tmp_path, caplog, change, samples, other):
    folder = write(tmp_path, lambda i: {"audio": voiced(samples(i), i), "frames": other(i)})
    load(folder, "cpu", **change)
    (message,) = caplog.messages
    assert '"frames" stays whole' in message


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("size", [1, 2, 192])
def test_a_fixed_field_beside_clips_of_many_lengths_is_not(tmp_path, caplog, change, size):
    folder = write(tmp_path, lambda i: {"audio": voiced(9000 * (1 + i), i), "x": np.ones(size)})
    load(folder, "cpu", **change)
    assert not caplog.messages


def test_cropping_stored_arrays_asks_which_one(tmp_path):
    def make(index):
        frames = 100 + 20 * index
        arrays = {"mel": np.ones((frames, 4), "float32"), "pitch": np.ones(frames, "float32")}
        return {"audio": voiced(160 * frames, index)} | arrays

    options = {"crop_seconds": 0.5, "fields": ["mel", "pitch"]}
    with pytest.raises(ValueError, match=r'would cut field "audio", .* length_field=mel'):
        load(write(tmp_path, make), "cpu", **options)
    with pytest.raises(ValueError, match='"pitch" would be out of step'):
        load(tmp_path, "cpu", length_field="mel", **options)
    (batch,) = load(tmp_path, "cpu", length_field="mel", crop_seconds=0.5, fields=["mel"])
    assert batch["mel"].shape == (6, 50, 4)
