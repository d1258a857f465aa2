"""Storage that fails for a moment, fails for good, or never answers."""

import os
import signal
import subprocess
import textwrap
import time

import h5py
import numpy as np
import pytest
from python_support import python_command, run_python
from support import BUILD

import libcollate

pytestmark = pytest.mark.slow

RECORDS, SAMPLES = 24, 3000
PREAMBLE = """
import ctypes, fcntl, glob, os, sys
import libcollate
def knob(name):
    return ctypes.c_int.in_dll(ctypes.CDLL(None), name)
def make_stale():
    for link in glob.glob("/proc/self/fd/*"):
        if os.path.realpath(link).endswith(".h5"):
            fcntl.fcntl(int(os.path.basename(link)), fcntl.F_SETFL, os.O_APPEND)
def count_right(loader):
    rows = (row for b in loader for row in zip(b["audio"], b["record_index"], b["record_valid"]))
    return sum(valid and (audio == index / 64).all() for audio, index, valid in rows)
options = dict(batch_size=4, on_bad_record="skip", framework="numpy", workers=2)
os.chdir(os.path.dirname(sys.argv[1]))
path = os.path.basename(sys.argv[1])
"""


def run_script(script, path, env):
    return run_python(PREAMBLE + textwrap.dedent(script), path, env=env).strip()


@pytest.fixture(params=["shards", "plain HDF5", "chunked HDF5"])
def data(request, tmp_path):
    audio = np.repeat(np.arange(RECORDS, dtype="float32")[:, None] / 64, SAMPLES, axis=1)
    if request.param == "shards":
        libcollate.write(({"audio": row} for row in audio), tmp_path / "data", shard_bytes="20K")
        return tmp_path / "data"
    with h5py.File(tmp_path / "data.h5", "w") as file:
        for index, row in enumerate(audio):
            compression = "gzip" if request.param == "chunked HDF5" else None
            file.create_dataset(f"{index:02}/audio", data=row, compression=compression)
    return tmp_path / "data.h5"


def test_stale_handles_are_opened_again(data, failing_disk):
    script = """
        loader = libcollate.Loader(path, **options)
        count_right(loader)
        os.chdir("/")
        make_stale()
        knob("stale_folders").value = 1
        print(count_right(loader), count_right(loader), loader.stats()["skipped"])
    """
    assert run_script(script, data, failing_disk) == "24 24 0"


def test_a_passing_error_drops_no_record(data, failing_disk):
    script = """
        knob("failing_reads").value = 3
        print(count_right(libcollate.Loader(path, **options)), knob("failing_reads").value <= 0)
    """
    assert run_script(script, data, failing_disk) == "24 True"


def test_a_lasting_error_is_no_bad_record_and_a_new_pass_recovers(data, failing_disk):
    script = """
        knob("failing_reads").value = 10**6
        loader = libcollate.Loader(path, **options)
        try:
            next(iter(loader))
        except OSError as error:
            print(type(error).__name__, "Input/output error" in str(error), "5 tries" in str(error))
        knob("failing_reads").value = 0
        print(count_right(loader), loader.stats()["skipped"])
    """
    assert run_script(script, data, failing_disk) == "OSError True True\n24 0"


def test_a_file_that_was_replaced_is_not_read_in_place_of_a_stale_one(tmp_path, failing_disk):
    for name, value in (("data.h5", 1), ("other.h5", 2)):
        with h5py.File(tmp_path / name, "w") as file:
            file["audio"] = np.full((RECORDS, SAMPLES), value, "float32")
    os.utime(tmp_path / "other.h5", (0, 0))
    script = """
        dataset = libcollate.Dataset(path, framework="numpy")
        make_stale()
        os.replace("other.h5", path)
        try:
            dataset[0]
        except libcollate.DataError as error:
            print(error)
    """
    assert "it has changed since" in run_script(script, tmp_path / "data.h5", failing_disk)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stalled_read_does_not_keep_the_process_from_exiting(data, stalled_disk, number):
    script = f"""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
        idle = libcollate.Dataset(path, framework="numpy")  # closing it must not wait either
        loader = libcollate.Loader(path, resident_bytes="all", **options)
        len(loader)
        threading.Timer(0.2, loader.set_epoch, [5]).start()  # a seek must not wait either
        threading.Timer(0.5, os.kill, (os.getpid(), {int(number)})).start()
        list(loader)
    """
    command = python_command(PREAMBLE + textwrap.dedent(script), data)
    result = subprocess.run(command, env=os.environ | stalled_disk, capture_output=True, timeout=60)
    assert result.returncode == (7 if number == signal.SIGTERM else -number), result.stderr


def test_a_loader_that_was_closed_in_a_stall_is_freed_when_the_read_returns(data, stalled_disk):
    script = """
        import time
        def count_workers():
            names = map(open, glob.glob("/proc/self/task/*/comm"))
            return sum(name.read() == "collate\\n" for name in names)
        loader = libcollate.Loader(path, **options)
        len(loader)
        time.sleep(0.2)
        loader.close()
        print(count_workers() > 0)
        os.remove(os.environ["STALL_FILE"])
        while len(os.listdir("/proc/self/task")) > threads:
            time.sleep(0.01)
        print(any(os.path.realpath(link).endswith(".h5") for link in glob.glob("/proc/self/fd/*")))
    """
    script = 'threads = len(os.listdir("/proc/self/task"))' + textwrap.dedent(script)
    assert run_script(script, data, stalled_disk) == "True\nFalse"


def test_the_converter_ends_at_one_signal_though_a_read_has_stalled(train, stalled_disk, tmp_path):
    command = [BUILD / "bin" / "collate-convert", train, "-o", tmp_path / "out"]
    with subprocess.Popen(command, env=os.environ | stalled_disk) as process:
        try:
            while process.poll() is None and len(os.listdir(f"/proc/{process.pid}/task")) == 1:
                time.sleep(0.01)
            process.terminate()
            assert process.wait(60) == -signal.SIGTERM
        finally:
            process.kill()
    assert not (tmp_path / "out" / "index.h5").exists()
