"""Makes the built package importable, here and in child processes, and shares some data."""

import gc
import os
import sys

import numpy as np
import pytest
from support import BUILD, FIXTURES, ROOT, run

sys.path.insert(0, str(BUILD / "python"))


@pytest.hookimpl(hookwrapper=True)
def pytest_collection():
    """What the imports make lasts, and would be walked again by every full garbage collection."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def pytest_collection_modifyitems(items):
    """The longest test starts first, so that the workers end together."""
    items.sort(key=lambda item: not item.nodeid.startswith("tests/python/test_install.py"))


@pytest.fixture(autouse=True)
def package_on_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"), prepend=os.pathsep)


@pytest.fixture(autouse=True)
def own_cache(request, monkeypatch, tmp_path_factory):
    """A path that is no dataset gets an index in the cache. Installing uses the real one."""
    if request.path.name != "test_install.py":
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="session")
def clips():
    """23 nested records. Their audio spans several checksum blocks, down to no samples at all."""
    random = np.random.default_rng(0)
    lengths = [0, 1, *random.integers(2, 40_000, 21)]
    return [
        {
            "audio": {
                "array": random.uniform(-1, 1, length).astype("float32"),
                "fft_mag": random.random(length // 2 + 1, "float32"),
                "features": {"rms": np.float32(random.random())},
            },
            "label": random.integers(1, 30, 1 + i % 5),
            "text": f"clip № {i}",
        }
        for i, length in enumerate(lengths)
    ]


@pytest.fixture(scope="session")
def train(clips, tmp_path_factory):
    """`clips` as a dataset of several shards. Tests leave it as it is."""
    import libcollate

    folder = tmp_path_factory.mktemp("train")
    libcollate.write(clips, folder, sample_rate=16000, shard_bytes="512K")
    return folder


@pytest.fixture(scope="session")
def fixtures():
    if not FIXTURES.is_dir():
        pytest.skip("the recorded test files are not in ../shared/fixtures")
    return FIXTURES


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The sample in data/, converted into several shards."""
    folder = tmp_path_factory.mktemp("sample") / "digits"
    run("convert", ROOT / "data" / "sample.tsv", "-o", folder, "--shard-bytes=300K")
    return folder
