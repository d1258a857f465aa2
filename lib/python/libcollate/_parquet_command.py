"""collate-convert for Parquet, which runs in Python because pyarrow does."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import logging
import os
import signal
import sys
import time
from collections.abc import Sequence
from typing import Any, NoReturn

from . import _native
from ._convert import convert
from ._messages import logger, printable
from ._options import TABLE
from ._progress import duration

_NAME = "collate-convert"
_MOST_FILES = 10_000  # to look through, since a folder of clips may have millions


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}. `{_NAME} --help` lists the options")


def _parse(arguments: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """The options and the inputs, read as the C command does; and what is neither."""
    parser = _Parser(add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    parser.add_argument("inputs", nargs="*")
    parser.add_argument("-o", "--output", dest="folder")
    parser.add_argument("--weights", dest="weights_file")
    switches: set[str] = set()
    for name, option in TABLE.items():
        if option.readers & _native.FOR_CONVERTER:
            flags = dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"])
            is_repeated = option.per_field or option.type == "texts"
            parser.add_argument(*flags, dest=name, action="append" if is_repeated else "store")
            switches.update(flags if option.type == "bool" else ())
    spelled = [
        f"{each}=true" if each in switches and after not in ("true", "false") else each
        for each, after in itertools.pairwise([*arguments, ""])
    ]
    known, unknown = parser.parse_known_intermixed_args(spelled)
    return vars(known), unknown


def _has_parquet(path: str) -> bool:
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return file.read(4) == b"PAR1"
    names = (name for _, _, files in os.walk(path) for name in files)
    return any(each.endswith(".parquet") for each in itertools.islice(names, _MOST_FILES))


def is_needed(arguments: Sequence[str]) -> bool:
    """Help and wrong flags are left to the C command."""
    try:
        options, unknown = _parse(arguments)
    except ValueError:
        return False
    return not unknown and "folder" in options and any(map(_has_parquet, options.get("inputs", ())))


def _interrupt(number: int, _: object) -> NoReturn:
    raise KeyboardInterrupt(number)


def run(arguments: Sequence[str]) -> int:
    """Gives the exit status."""
    options, _ = _parse(arguments)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(f"{_NAME}: %(message)s"))
    logger.addHandler(handler)
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    started = time.monotonic()
    try:
        done = convert(options.pop("inputs"), options.pop("folder"), **options)
    except KeyboardInterrupt as interrupt:
        print(f"{_NAME}: interrupted: no dataset was written", file=sys.stderr)
        caught: int = interrupt.args[0] if interrupt.args else signal.SIGINT
        signal.signal(caught, signal.SIG_DFL)
        signal.raise_signal(caught)
        return 1
    except (_native.DataError, OSError, MemoryError, RuntimeError, TypeError, ValueError) as error:
        print(f"{_NAME}: {printable(error)}", file=sys.stderr)
        return 2 if type(error) in (TypeError, ValueError) else 1
    audio = f"{duration(done.audio_seconds)} of audio, " if done.audio_seconds else ""
    print(
        f"{printable(done.text)}: {done.records} input record{'' if done.records == 1 else 's'}: "
        f"{done.written} written, {done.filtered} filtered, {done.skipped} skipped "
        f"({audio}took {duration(time.monotonic() - started)})"
    )
    return 0
