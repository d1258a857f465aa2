"""Datasets for the planner's tests, which reach it through the Python package."""

import numpy as np
import pytest


def write_speech(folder, count, seed, rate=8000):
    import libcollate

    random = np.random.default_rng(seed)
    records = [
        {
            "audio": random.integers(-9000, 9000, int(seconds * rate), "int16"),
            "label": random.integers(1, 30, random.integers(1, 40 if i % 17 == 0 else 8)),
        }
        for i, seconds in enumerate(random.lognormal(-1.5, 0.7, count).clip(0.05, 1))
    ]
    libcollate.write(records, folder, sample_rate=rate, shard_bytes="256K")
    return folder


@pytest.fixture(scope="session")
def speech(tmp_path_factory):
    """301 clips of 0.05 to 1 s at 8 kHz. A few have labels far longer than the rest."""
    return write_speech(tmp_path_factory.mktemp("speech"), 301, 0)


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """Seven more such clips, in a folder whose name needs escaping."""
    return write_speech(tmp_path_factory.mktemp("small") / "a,[b]*", 7, 1)


@pytest.fixture(scope="session")
def wideband(tmp_path_factory):
    return write_speech(tmp_path_factory.mktemp("wideband"), 5, 2, rate=16000)


@pytest.fixture(scope="session")
def lengths(speech):
    import libcollate

    return np.array([len(each["audio"]) for each in libcollate.Dataset(speech, framework="numpy")])
