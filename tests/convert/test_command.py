"""What holds for every input: usage, accounting, and what a failed run leaves."""

import os
import pickle
import pty
import random
import signal
import subprocess

import h5py
import numpy as np
import pytest
import support
from convert import samples
from convert.samples import audio_bytes, clip

COMMAND = support.BUILD / "bin" / "collate-convert"


@pytest.fixture
def good(write):
    return write("good.wav", audio_bytes(clip(0)))


@pytest.mark.parametrize(
    "flag", ["--channel=left", "--replace-path=x", "--subsampling=2", "--time-axis=x", "--skipbad"]
)
def test_wrong_usage(refuse, good, flag):
    assert flag.split("=")[0] in refuse(good, flag, status=2)


def test_input_and_output_are_needed(good):
    assert "-o FOLDER" in support.run("convert", good, status=2).stderr
    assert "no input" in support.run("convert", "-o", good.parent, status=2).stderr


def test_inputs_that_hold_nothing_are_named(refuse, write, tmp_path):
    assert "No such file" in refuse(tmp_path / "gone")
    assert "no audio files" in refuse(write("folder/notes.md", "x").parent)
    assert "no records" in refuse(write("empty.pkl", pickle.dumps([])))
    assert "Parquet" in refuse(write("table", b"PAR1\0\0"))
    assert "An input is" in refuse(write("picture", b"\x89PNG\0\0\0\0\1\2\3\4"))
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in refuse(tmp_path / "pipe")


def test_skip_bad_lists_each_and_the_summary_adds_up(convert, refuse, write, good):
    table = "path,label\ngood.wav,1\njunk.wav,2\ngone.wav,3\ngood.wav,4\nempty.wav,5\n"
    write("junk.wav", "not audio")
    write("empty.wav", "")
    dataset = convert(write("list.csv", table), "--skip-bad")
    assert dataset.keys == ["good"]
    assert "5 input records: 1 written, 0 filtered, 4 skipped" in dataset.summary
    skipped = [line for line in dataset.notes.splitlines() if ": skipped: " in line]
    assert [line.split("line ")[1][0] for line in skipped] == list("3456")
    assert "no record is left" in refuse(good.with_name("junk.wav"), "--skip-bad")


def test_overwrite_keeps_the_old_dataset_until_the_new_one_is_whole(convert, write, good):
    folder = convert(good).folder
    other, junk = write("other.wav", audio_bytes(clip(1))), write("junk.wav", "RIFF")

    def keys_after(*arguments, status):
        support.run("convert", *arguments, "-o", folder, status=status)
        return [record["record_key"] for record in support.records(folder)]

    assert keys_after(other, status=1) == ["good"]
    assert keys_after(other, junk, "--overwrite", status=1) == ["good"]
    assert keys_after(other, "--overwrite", status=0) == ["other"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_nothing(write, good, tmp_path, number):
    # The list of skipped records is longer than a pipe holds, so the run cannot end unread.
    table = write("list.csv", "path\ngood.wav\n" + "".join(f"{i}.wav\n" for i in range(5000)))
    with subprocess.Popen(
        [COMMAND, table, "--skip-bad", "-o", tmp_path / "out"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        assert b"skipped" in process.stderr.readline()
        process.send_signal(number)
        assert b"interrupted" in process.stderr.read()
    assert process.returncode == -number
    assert not (tmp_path / "out").exists()


def test_progress_shows_only_on_a_terminal(convert, good, tmp_path):
    assert convert(good).notes == ""
    reader, terminal = pty.openpty()
    subprocess.run([COMMAND, good, "-o", tmp_path / "out"], stderr=terminal, check=True)
    shown = os.read(reader, 4096).decode()
    os.close(reader)
    os.close(terminal)
    assert "1 of 1 records" in shown and " left" in shown


def test_hdf5_keeps_its_types_and_takes_labels(convert, write, tmp_path):
    clips = {key: np.full(3 + i, 0.1) for i, key in enumerate("ab")}
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.update(clips)
    dataset = convert(tmp_path / "in.h5", "--labels", write("labels", "b owl\na yak\n"))
    assert dataset.column("label") == [1, 0]
    stored = support.records(dataset.folder, "--dtype=audio:float64")
    assert [record["audio"].tolist() for record in stored] == [c.tolist() for c in clips.values()]


def test_the_summary_counts_bad_records_of_hdf5_files(convert, tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        for key in "abc":
            file[key] = np.ones(3)
        file["b"].attrs["label"] = file["c"].attrs["label"] = 1
    dataset = convert(tmp_path / "in.h5", "--skip-bad")
    assert "3 input records: 2 written, 0 filtered, 1 skipped" in dataset.summary
    assert dataset.notes.count('record "a" is skipped: ') == 1


@pytest.mark.parametrize("kind", samples.SEEDS)
def test_changed_bytes_give_a_dataset_or_a_message(write, tmp_path, kind):
    choose = random.Random(1)
    seeds = samples.SEEDS[kind]()
    for _ in range(40):
        data = bytearray(choose.choice(seeds))
        data[choose.randrange(len(data))] = choose.randrange(256)
        arguments = [COMMAND, write("input", data), "--overwrite", "-o", tmp_path / "out"]
        result = subprocess.run(arguments, capture_output=True, cwd=tmp_path, timeout=60)
        assert result.returncode == 0 or result.stderr.startswith(b"collate-convert: ")
        assert result.returncode in (0, 1) and b"Sanitizer" not in result.stderr
