"""Running the built commands from tests. COLLATE_BUILD names the build folder."""

import json
import os
import subprocess
import zlib
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("COLLATE_BUILD", ROOT / "build")).resolve()
FIXTURES = ROOT.parent / "shared" / "fixtures"
EMULATED_PLUGIN = BUILD / "tests" / "libcollate-cuda-emulated.so"


def run(command, *arguments, status=0, env=None, cwd=None):
    """Runs collate-COMMAND and checks its exit status."""
    result = subprocess.run(
        [BUILD / "bin" / f"collate-{command}", *map(str, arguments)],
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | (env or {}),
        cwd=cwd,
        timeout=120,
    )
    assert result.returncode == status, result.stderr
    return result


def as_array(field):
    if field["dtype"] == "text":
        return field["values"]
    dtype = "float32" if field["dtype"] == "bfloat16" else field["dtype"]
    return np.array(field["values"], dtype=dtype).reshape(field["shape"])


def dump(dataset, *flags, env=None):
    """One epoch's batches, as dicts of arrays and of lists of text."""
    output = run("inspect", "dump", dataset, "--values", "--device=cpu", *flags, env=env).stdout
    lines = [json.loads(line) for line in output.split("\n") if line]
    return [{name: as_array(field) for name, field in line["fields"].items()} for line in lines]


def records(dataset, *flags):
    """Every record in stored order, without the batch axis."""
    batches = dump(dataset, "--shuffle=false", *flags)
    return [{name: value[0] for name, value in batch.items()} for batch in batches]


def crc32_f32(values):
    return f"{zlib.crc32(np.ascontiguousarray(values, dtype='<f4').tobytes()):08x}"
