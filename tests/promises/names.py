"""The public names of the build, one to a line. Run this file to add the new ones to names.txt."""

import ctypes
import inspect
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import BUILD, ROOT, run

PROMISED = Path(__file__).with_name("names.txt")
LIBRARY = BUILD / "lib" / "libcollate.so"
INCLUDE = ROOT / "lib" / "include"
PROTOCOLS = ("__call__", "__enter__", "__getitem__", "__init__", "__iter__", "__len__")


def output(*command: object) -> str:
    return subprocess.run([*map(str, command)], capture_output=True, text=True, check=True).stdout


def headers() -> str:
    text = "".join(path.read_text() for path in sorted(INCLUDE.glob("*.h")))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.S)


def symbols() -> Iterator[str]:
    for line in output("nm", "-D", "--defined-only", LIBRARY).splitlines():
        _, kind, name = line.split()
        if kind != "A" and not name.startswith("collate_private_"):
            yield f"symbol {name.partition('@')[0]}"


def layouts() -> Iterator[str]:
    """What a compiled program has built in: the values of enums, and where members lie."""
    facts = {}
    for body in re.findall(r"\benum\s*\w*\s*\{(.*?)\}", headers(), re.S):
        facts |= {f"constant {name} =": name for name in re.findall(r"COLLATE_\w+", body)}
    for struct, body in re.findall(r"\bstruct\s+(\w+)\s*\{(.*?)\}", headers(), re.S):
        body = re.sub(r"\(\*(\w+)\)\s*\(.*?\)", r"\1", body, flags=re.S)
        for name in re.findall(r"(\w+)(?:\[\w+\])?\s*[,;]", body):
            facts[f"member {struct}.{name} at"] = f"offsetof({struct}, {name})"
    prints = "".join(f'printf("{fact} %d\\n", (int){value});' for fact, value in facts.items())
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "facts.c"), Path(folder, "facts")
        source.write_text(f"#include <collate.h>\n#include <stdio.h>\nint main(void) {{{prints}}}")
        output("cc", "-I", INCLUDE, source, "-o", program)
        yield from output(program).splitlines()


def table_names(owner: str, entry_at: Callable[[int], Any]) -> Iterator[str]:
    for entry in takewhile(bool, map(entry_at, count())):
        name, _, kind, default = (text and text.decode() for text in entry.contents)
        yield from (f"{owner} {name} takes {each}" for each in kind.split("|"))
        if default is not None:
            yield f"{owner} {name} defaults to {default}"


def options() -> Iterator[str]:
    option_at = ctypes.CDLL(str(LIBRARY)).collate_option_at
    option_at.argtypes, option_at.restype = [ctypes.c_size_t], ctypes.POINTER(ctypes.c_char_p * 4)
    return table_names("option", option_at)


def transform_keys() -> Iterator[str]:
    key_at = ctypes.CDLL(str(LIBRARY)).collate_transform_key_at
    key_at.argtypes, key_at.restype = [ctypes.c_size_t] * 2, ctypes.POINTER(ctypes.c_char_p * 4)
    for position in takewhile(lambda position: key_at(position, 0), count()):
        owner = f"transform {key_at(position, 0).contents[3].decode()} key"
        yield from table_names(owner, lambda key, position=position: key_at(position, key + 1))


def flags() -> Iterator[str]:
    for command in ("convert", "inspect", "bench"):
        text = run(command, "--help").stdout
        found = re.findall(rf"collate-{command} ([a-z]+) DATASET", text)
        for start in re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)", text, re.M):
            found += start.split(", ")
        yield from (f"command collate-{command} {each}" for each in found)


def python_names(owner: Any, path: str) -> Iterator[str]:
    yield f"python {path}"
    if inspect.ismodule(owner):
        members = owner.__all__
    elif inspect.isclass(owner):
        members = [*vars(owner), *getattr(owner, "__annotations__", ())]
    else:
        members = []
        parameters = inspect.signature(owner).parameters if inspect.isfunction(owner) else {}
        named = (p for p in parameters.values() if p.kind < p.VAR_KEYWORD and p.name != "self")
        yield from (f"python {path}({each.name})" for each in named)
    for name in members:
        if not name.startswith("_") or name in PROTOCOLS:
            yield from python_names(getattr(owner, name, None), f"{path}.{name}")


def current() -> set[str]:
    sys.path.insert(0, str(BUILD / "python"))
    import libcollate

    in_c = {*symbols(), *layouts(), *options(), *transform_keys()}
    return {*in_c, *flags(), *python_names(libcollate, "libcollate")}


def promised() -> set[str]:
    return set(PROMISED.read_text().splitlines())


if __name__ == "__main__":
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(promised() | current())))
