"""Helpers for the tests of the Python package."""

import os
import subprocess
import sys
import textwrap

import numpy as np


def python_command(script, *arguments):
    return [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]


def run_program(*command, env=None, cwd=None, timeout=240):
    """Returns what the program printed. It must succeed."""
    result = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        cwd=cwd,
        timeout=timeout,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_python(script, *arguments, env=None):
    return run_program(*python_command(script, *arguments), env=env)


def indices(batches):
    return [index for batch in batches for index in batch["record_index"].tolist()]


def assert_holds_its_clips(batch, clips):
    for row, index in enumerate(batch["record_index"].tolist()):
        wanted = clips[index]["audio"]["array"]
        got = np.asarray(batch["audio.array"])[row]
        np.testing.assert_array_equal(got[: len(wanted)], wanted)
        assert not got[len(wanted) :].any()
