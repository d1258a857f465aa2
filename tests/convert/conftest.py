import itertools
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest
import support


@dataclass
class Converted:
    folder: Path
    summary: str
    notes: str

    @cached_property
    def records(self):
        return support.records(self.folder)

    def column(self, name):
        return [each.tolist() if hasattr(each, "tolist") else each for each in self.values(name)]

    def values(self, name):
        return [record[name] for record in self.records]

    @property
    def keys(self):
        return self.values("record_key")

    @property
    def fields(self):
        names = self.records[0]
        return {n for n in names if not n.startswith("record_") and not n.endswith("_lengths")}


@pytest.fixture
def convert(tmp_path):
    """Converts into a new folder."""
    numbers = itertools.count()

    def run(*arguments, cwd=None):
        folder = tmp_path / ".datasets" / str(next(numbers))
        result = support.run("convert", *arguments, "-o", folder, cwd=cwd)
        return Converted(folder, result.stdout, result.stderr)

    return run


@pytest.fixture
def refuse(tmp_path):
    """Checks that a conversion fails and leaves nothing behind, and returns its messages."""

    def run(*arguments, status=1):
        folder = tmp_path / "refused"
        result = support.run("convert", *arguments, "-o", folder, status=status)
        assert not folder.exists()
        assert "Sanitizer" not in result.stderr and "runtime error" not in result.stderr
        return result.stderr

    return run


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes, exactly as given, to a file in the test's folder."""

    def run(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return run
