"""A disk that fails or stalls on request."""

import os
from pathlib import Path

import pytest
from python_support import run_program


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
