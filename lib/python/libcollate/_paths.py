"""One or several datasets, as the library's comma-separated list of paths and globs."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Sequence
from typing import TypeAlias

Path: TypeAlias = str | os.PathLike[str]


def _escape(text: str) -> str:
    return re.sub(r"([\\,*?[])", r"\\\1", text)


# As lib/base/url.h has it. The library refuses these too, but a repr could show one before that.
_SECRET = re.compile(
    r"""(?:^|,) (?: \w+:// [^/]* @
                  | s3:// [^/,]* :
                  | \w+:// (?: \[[^]]*] | (?!\[) ) [^:/,]* : (?! \d* (?:[/,]|$) )
                  | (?!s3:) \w+:// (?: [^,]*[?\#] | .*\?.*= ) )""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def _text_of(path: Path) -> str:
    text = os.fsdecode(path)
    if _SECRET.search(text):
        raise ValueError(
            "a dataset's URL cannot have a password or a query, as a signed link does. "
            "Use s3:// with the AWS variables"
        )
    return text


def _entries(paths: Path | Sequence[Path]) -> list[str]:
    if isinstance(paths, str | bytes | os.PathLike):
        text = _text_of(paths)
        return [text] if os.path.exists(text) else re.split(r"(?<!\\),", text)
    if isinstance(paths, set | frozenset):
        raise TypeError("give the datasets as a list: a set has another order in each process")
    return [_text_of(path) for path in paths]


def is_url(entry: str) -> bool:
    return re.match(r"[A-Za-z0-9]+://", entry) is not None


def _spell(entry: str) -> str:
    if is_url(entry):
        return re.sub(r"(?<!\\),", r"\\,", entry)
    if os.path.exists(entry):
        return _escape(os.path.abspath(entry))
    return os.path.join(_escape(os.getcwd()), re.sub(r"(?<!\\),", r"\\,", entry))


def spell_paths(paths: Path | Sequence[Path]) -> bytes:
    """Absolute, since a loader opens them later, perhaps after a change of directory."""
    entries = _entries(paths)
    if not entries or not all(entries):
        raise ValueError(f"expected one or more datasets and no empty path, not {paths!r}")
    return os.fsencode(",".join(map(_spell, entries)))


def names_a_file(paths: Path | Sequence[Path]) -> bool:
    """Whether any of them is a file, such as an HDF5 file or a manifest, and no folder."""
    found = (path for entry in _entries(paths) for path in (entry, *glob.glob(entry)))
    return any(map(os.path.isfile, found))
