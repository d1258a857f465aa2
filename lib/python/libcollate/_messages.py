"""The logger, and users' text inside messages."""

from __future__ import annotations

import logging

logger = logging.getLogger("libcollate")

_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))}


def printable(text: object) -> str:
    """With control characters escaped, so that a terminal only shows them."""
    return str(text).translate(_ESCAPES)


def make_printable(error: TypeError | ValueError) -> None:
    """Escapes an error that quotes a record's names. Subclasses have arguments of their own."""
    if type(error) in (TypeError, ValueError):
        error.args = (printable(error),)
