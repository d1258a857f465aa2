"""The progress of write() and convert(): on a terminal, in a notebook, and to a function."""

import contextlib
import fcntl
import io
import logging
import os
import re
import struct
import termios
import textwrap
import types

import pytest
from support import ROOT

import libcollate
from libcollate import _progress

RECORDS = [{"x": i} for i in range(4)]
CLIP = ROOT / "data" / "sample" / "0_gb_0.flac"


class Terminal:
    """A real one, which holds the few lines of a test until they are read."""

    def __init__(self):
        self.reader, writer = os.openpty()
        self.stream = os.fdopen(writer, "w")

    def output(self):
        self.stream.close()
        data = b""
        with contextlib.suppress(OSError):  # how its end is told
            while part := os.read(self.reader, 4096):
                data += part
        return data.decode()


@pytest.fixture
def terminal():
    terminal = Terminal()
    yield terminal
    with contextlib.suppress(OSError):
        terminal.stream.close()
    os.close(terminal.reader)


@pytest.fixture
def slow_clock(monkeypatch):
    """Yields records, of which each takes 50 s."""
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(_progress, "time", clock)

    def records():
        for record in RECORDS:
            clock.now += 50
            yield record

    return records


class Sized:
    def __init__(self, records, length):
        self.records, self.length = records, length

    def __iter__(self):
        return iter(self.records)

    def __len__(self):
        return self.length()


def drawn(output):
    return [line.strip() for line in output.split("\r") if line.strip()]


def screen(output):
    """What is left to see."""
    lines = []
    for line in output.split("\n"):
        lines.append("")
        for part in line.split("\r"):
            lines[-1] = part + lines[-1][len(part) :]
    return "\n".join(line.rstrip() for line in lines)


def test_a_terminal_shows_the_total_and_the_time_left(terminal, slow_clock, tmp_path):
    with contextlib.redirect_stderr(terminal.stream):
        libcollate.write(Sized(slow_clock(), lambda: 4), tmp_path)
    output = terminal.output()
    assert drawn(output)[:3] == [
        "Writing: 0%, 0 of 4 records",
        "Writing: 25%, 1 of 4 records, 2 min 30 s left",
        "Writing: 50%, 2 of 4 records, 1 min 40 s left",
    ]
    assert screen(output) == "Wrote 4 records in 3 min 20 s\n"


def no_length():
    raise NotImplementedError


@pytest.mark.parametrize("length", [no_length, lambda: 1], ids=["unknown", "too small"])
def test_without_a_total_it_shows_the_count(terminal, slow_clock, tmp_path, length):
    with contextlib.redirect_stderr(terminal.stream):
        libcollate.write(Sized(slow_clock(), length), tmp_path)
    assert "Writing: 3 records in 2 min 30 s" in drawn(terminal.output())


def test_the_line_fits_a_narrow_terminal(terminal, slow_clock, tmp_path):
    fcntl.ioctl(terminal.reader, termios.TIOCSWINSZ, struct.pack("4H", 24, 20, 0, 0))
    with contextlib.redirect_stderr(terminal.stream):
        libcollate.write(slow_clock(), tmp_path)
    assert max(map(len, terminal.output().split("\r"))) == 19


def test_the_line_is_not_drawn_for_each_record(terminal, slow_clock, tmp_path):
    with contextlib.redirect_stderr(terminal.stream):
        libcollate.write(RECORDS * 10, tmp_path)
    assert len(drawn(terminal.output())) == 3


def test_messages_of_convert_get_lines_of_their_own(terminal, tmp_path, monkeypatch):
    (tmp_path / "two.csv").write_text(f"path\n{CLIP}\nmissing.wav\n")
    logger = logging.getLogger("libcollate")
    monkeypatch.setattr(logger, "handlers", [logging.StreamHandler(terminal.stream)])
    with contextlib.redirect_stderr(terminal.stream):
        libcollate.convert(tmp_path / "two.csv", tmp_path / "out", skip_bad=True)
    output = terminal.output()
    assert "Writing: 0%, 0 of 2 records" in drawn(output)
    assert re.fullmatch(r"skipped: .*\nWrote 1 record in .*, and left out 1\n", screen(output))
    assert not logger.filters


def test_a_failure_leaves_a_clean_line(terminal, tmp_path):
    with contextlib.redirect_stderr(terminal.stream), pytest.raises(TypeError):
        libcollate.write([{"x": object()}], tmp_path)
    output = terminal.output()
    assert drawn(output) and screen(output) == ""


def test_the_work_outlives_its_terminal(terminal, tmp_path):
    def records():
        hung_up, terminal.reader = terminal.reader, os.open(os.devnull, os.O_RDONLY)
        os.close(hung_up)
        yield from RECORDS

    with contextlib.redirect_stderr(terminal.stream):
        libcollate.write(records(), tmp_path)
    assert len(libcollate.Dataset(tmp_path)) == 4


@pytest.mark.parametrize("progress", [False, lambda now: None], ids=["False", "a function"])
def test_a_terminal_can_be_left_alone(terminal, tmp_path, progress):
    with contextlib.redirect_stderr(terminal.stream):
        libcollate.write(RECORDS, tmp_path / "a", progress=progress)
        libcollate.convert(CLIP, tmp_path / "b", progress=progress)
    assert terminal.output() == ""


def test_a_pipe_and_a_file_get_nothing(tmp_path):
    reader, writer = os.pipe()
    with open(writer, "w") as pipe, open(tmp_path / "log", "w") as file:
        closed = io.StringIO()
        closed.close()
        for stream in (pipe, file, closed, None):
            with contextlib.redirect_stderr(stream):
                libcollate.write(Sized(RECORDS, pytest.fail), tmp_path / "a", overwrite=True)
                libcollate.convert(CLIP, tmp_path / "b", overwrite=True, progress=True)
    with open(reader) as pipe:
        assert pipe.read() == (tmp_path / "log").read_text() == ""


def test_write_tells_a_function_what_convert_would(slow_clock, tmp_path):
    seen = []
    libcollate.write(Sized(slow_clock(), lambda: 5), tmp_path, progress=seen.append)
    counts = [(now.event, now.written, now.records) for now in seen]
    assert counts == [*(("writing", i, 5) for i in range(5)), ("finishing", 4, 4), ("done", 4, 4)]
    assert {now.text for now in seen} == {str(tmp_path)}


@pytest.mark.parametrize("event", ["writing", "finishing", "done"])
def test_an_exception_cancels_write_until_it_is_done(tmp_path, event):
    def cancel(now):
        if now.event == event:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        libcollate.write(RECORDS, tmp_path / "out", progress=cancel)
    assert (tmp_path / "out").exists() == (event == "done")


def test_another_kind_of_progress_is_refused(tmp_path):
    with pytest.raises(TypeError, match="progress: expected a function, True or False"):
        libcollate.write(RECORDS, tmp_path, progress="bar")


@pytest.mark.slow
def test_a_notebook_shows_the_line_and_the_objects_and_completes_options(tmp_path, monkeypatch):
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import KernelManager

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    manager = KernelManager(transport="ipc", ip="kernel", connection_file="kernel.json")
    manager.start_kernel()
    client, messages = manager.client(), []
    try:
        client.start_channels()
        client.wait_for_ready(120)
        cell = f"""
            from libcollate import Loader, convert, write
            write({RECORDS}, "a")
            convert("{CLIP}", "b")
            next(iter(Loader("a", framework="numpy")))
        """
        client.execute_interactive(textwrap.dedent(cell), output_hook=messages.append, timeout=120)
        matches = client.complete('Loader("a", batch_s', reply=True, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    contents = [message["content"] for message in messages]
    output = "".join(each["text"] for each in contents if each.get("name") == "stderr")
    assert "Writing: 0%, 0 of 4 records" in drawn(output)
    assert re.fullmatch("Wrote 4 records in .*\nWrote 1 record in .*\n", screen(output))
    (result,) = (each["data"]["text/plain"] for each in contents if "data" in each)
    assert result.startswith("Batch of 1 row on cpu:")
    assert {"batch_size=", "batch_seconds="} <= set(matches["content"]["matches"])
