"""Makes the built package importable, here and in child processes, and shares some data."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from python_support import run_program
from support import BUILD

sys.path.insert(0, str(BUILD / "python"))


@pytest.fixture(autouse=True)
def package_on_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"), prepend=os.pathsep)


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
def failing_disk(tmp_path_factory):
    """The variables that put failing_disk.c in front of the C library."""
    library = tmp_path_factory.mktemp("disk") / "failing_disk.so"
    source = Path(__file__).with_name("failing_disk.c")
    defines = ["-D_GNU_SOURCE", "-D_FILE_OFFSET_BITS=64"]
    run_program("cc", "-shared", "-fPIC", *defines, source, "-o", library)
    return {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}"}


@pytest.fixture
def stalled_disk(failing_disk, tmp_path):
    (tmp_path / "stalled").touch()
    return failing_disk | {"STALL_FILE": str(tmp_path / "stalled")}
