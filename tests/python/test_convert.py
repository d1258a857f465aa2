"""The converter as a call: libcollate.convert, which is collate_convert."""

import json
import locale
import logging
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import soundfile
import support

import libcollate


@pytest.fixture
def clips(tmp_path):
    """Three stereo clips in a manifest whose paths need mending, and a missing one."""
    lines = ["path,label"]
    for i in range(4):
        lines.append(f"/old/{i}.wav,{'ab'[i % 2]}")
        if i < 3:
            soundfile.write(tmp_path / f"{i}.wav", np.full((800, 2), [i + 1, 9], np.int16), 8000)
    (tmp_path / "list.csv").write_text("\n".join(lines))
    return tmp_path / "list.csv", {"replace_path": {"/old": str(tmp_path)}, "skip_bad": True}


def test_it_gives_the_commands_dataset(clips, tmp_path):
    manifest, options = clips
    end = libcollate.convert(manifest, tmp_path / "out", channel=0, **options)
    assert (end.event, end.records, end.written, end.skipped) == ("done", 4, 3, 1)
    assert end.audio_seconds == pytest.approx(0.3)
    flags = "--channel=0", "--skip-bad", f"--replace-path=/old={tmp_path}"
    support.run("convert", manifest, *flags, "-o", tmp_path / "made")
    made = support.records(tmp_path / "made")
    np.testing.assert_equal(support.records(tmp_path / "out"), made)
    assert [record["audio"][0] * 32768 for record in made] == [1, 2, 3]


def test_events_come_in_order_and_are_logged(clips, tmp_path, caplog):
    manifest, options = clips
    seen = []
    with caplog.at_level(logging.WARNING, "libcollate"):
        libcollate.convert([manifest], tmp_path / "out", progress=seen.append, **options)
    events = list(dict.fromkeys(each.event for each in seen))
    assert events == ["reading", "note", "writing", "skipped", "finishing", "done"]
    assert seen[0].text == str(manifest)
    assert "averaged" in caplog.text and "3.wav" in caplog.text


@pytest.mark.parametrize("event", ["reading", "writing", "note", "skipped", "finishing"])
def test_an_exception_cancels_and_leaves_nothing(clips, tmp_path, event):
    manifest, options = clips
    calls = []

    def cancel(progress):
        calls.append(progress.event)
        if progress.event == event:
            raise LookupError("enough")

    with pytest.raises(LookupError, match="enough"):
        libcollate.convert(manifest, tmp_path / "out", progress=cancel, **options)
    assert calls[-1] == event and calls.count(event) == 1
    assert not (tmp_path / "out").exists()


def test_ctrl_c_cancels(clips, tmp_path):
    manifest, options = clips

    def interrupt(progress):
        if progress.event == "writing":
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        libcollate.convert(manifest, tmp_path / "out", progress=interrupt, **options)
    assert not (tmp_path / "out").exists()


def handled_signals():
    with open("/proc/self/status") as status:
        masks = [int(line.split()[1], 16) for line in status if line[:6] in ("SigCgt", "SigIgn")]
    return [mask & (1 << 31) - 1 for mask in masks]  # glibc takes higher ones for its threads


def test_it_leaves_the_process_as_it_was(tmp_path, caplog):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        for i in range(3):
            file[f"{i}/audio"] = np.ones(4 + i, np.int16)
            if i:
                file[f"{i}/label"] = i
    before = handled_signals(), locale.nl_langinfo(locale.CODESET), os.listdir("/proc/self/fd")
    end = libcollate.convert(tmp_path / "in.h5", tmp_path / "out", skip_bad=True)
    assert (end.records, end.written, end.skipped) == (3, 2, 1)
    after = handled_signals(), locale.nl_langinfo(locale.CODESET), os.listdir("/proc/self/fd")
    assert after == before
    caplog.clear()
    libcollate.Dataset(tmp_path / "in.h5", on_bad_record="skip")
    assert "is skipped" in caplog.text


def test_calls_may_overlap(clips, tmp_path):
    manifest, options = clips

    def run(channel):
        libcollate.convert(manifest, tmp_path / str(channel), channel=channel, **options)
        return libcollate.Dataset(tmp_path / str(channel))[0]["audio"][0] * 32768

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, [0, 1])) == [1, 9]


def test_options_come_from_a_config_file_unless_they_are_set(clips, tmp_path):
    manifest, _ = clips
    config = tmp_path / "config.json"
    rules = ["/other=/x", f"/old={tmp_path}"]
    config.write_text(json.dumps({"replace_path": rules, "skip_bad": True, "channel": 1}))
    assert libcollate.convert(manifest, tmp_path / "a", config=config).written == 3
    assert libcollate.Dataset(tmp_path / "a")[0]["audio"][0] * 32768 == 9
    with pytest.raises(libcollate.DataError, match="no record is left"):
        libcollate.convert(manifest, tmp_path / "b", config=config, replace_path="/a=/b")


def test_wrong_calls_are_refused(clips, tmp_path):
    manifest, _ = clips
    with pytest.raises(ValueError, match="no input"):
        libcollate.convert([], tmp_path / "out")
    with pytest.raises(FileNotFoundError, match="absent"):
        libcollate.convert(tmp_path / "absent", tmp_path / "out")
    with pytest.raises(ValueError, match="channel"):
        libcollate.convert(manifest, tmp_path / "out", channel="left")
    with pytest.raises(TypeError, match="no effect here"):
        libcollate.convert(manifest, tmp_path / "out", batch_size=2)


SHORT_OF_MEMORY = """
import resource, sys, libcollate
def limit(progress):
    with open("/proc/self/statm") as statm:
        used = int(statm.read().split()[0]) * resource.getpagesize()
    if progress.records == 0:
        resource.setrlimit(resource.RLIMIT_AS, (used + (48 << 20), -1))
try:
    libcollate.convert(sys.argv[1], sys.argv[2], progress=limit)
except MemoryError:
    print("survived")
"""


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="ASan reserves terabytes")
def test_running_out_of_memory_is_an_exception(tmp_path):
    (tmp_path / "wav.scp").write_text("".join(f"k{i} {i}.wav\n" for i in range(400_000)))
    command = [sys.executable, "-c", SHORT_OF_MEMORY, tmp_path / "wav.scp", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "survived\n"), done.stderr


def test_the_library_itself_needs_no_decoder():
    needed = subprocess.check_output(["ldd", support.BUILD / "lib" / "libcollate.so"], text=True)
    assert "hdf5" in needed
    assert not [name for name in ("sndfile", "soxr", "archive", "csv") if f"lib{name}." in needed]
