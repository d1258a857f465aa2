"""The entry points that put the package's own programs on the PATH."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import _parquet_command


def _become(name: str) -> NoReturn:
    # Python ignores these two, and a program inherits that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    program = Path(__file__).parent / "bin" / name
    os.execv(program, [str(program), *sys.argv[1:]])


def convert() -> NoReturn:
    if _parquet_command.is_needed(sys.argv[1:]):
        sys.exit(_parquet_command.run(sys.argv[1:]))
    _become("collate-convert")


def inspect() -> NoReturn:
    _become("collate-inspect")


def bench() -> NoReturn:
    _become("collate-bench")
