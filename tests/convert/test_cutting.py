"""Segments of long recordings have the samples of the whole, in whatever order they come."""

import json
import os
import shutil

import numpy as np
import pytest
from convert.recordings import encode, voice
from numpy.testing import assert_allclose, assert_array_equal

RATE, SECONDS = 8000, 20
RECIPES = {
    "a.mp3": "-q:a 4 -write_xing 0",
    "a.ogg": "",
    "a.opus": "",
    "a.flac": "",
    "a.wav": "-c:a gsm_ms",
    "a.m4a": "-movflags faststart",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return encode(tmp_path_factory.mktemp("long"), voice(SECONDS, RATE), RATE, RECIPES)


def manifest(cuts):
    """NeMo's lines, from paths with the first and the number of samples."""
    lines = [
        {"id": f"cut{i}", "audio_filepath": str(path), "offset": a / RATE, "duration": n / RATE}
        for i, (path, a, n) in enumerate(cuts)
    ]
    return "\n".join(map(json.dumps, lines))


@pytest.mark.parametrize("name", RECIPES)
def test_shuffled_segments_that_overlap(files, convert, write, name):
    [whole] = convert(files[name]).values("audio")
    paths = [files[name], write(f"copy_{name}", files[name].read_bytes())]
    random = np.random.default_rng(0)
    starts = [0, 1, len(whole) - 5, *random.integers(0, len(whole), 60).tolist()]
    cuts = [(paths[i % 2], start, int(random.integers(1, 3000))) for i, start in enumerate(starts)]
    cuts += [(paths[0], 1000, 140_000), (write(f"alone_{name}", paths[0].read_bytes()), 99_000, 50)]
    segments = convert(write("m.jsonl", manifest(cuts))).values("audio")
    for (_, start, length), samples in zip(cuts, segments, strict=True):
        wanted = whole[start : start + length]
        assert_allclose(samples, wanted, rtol=0, atol=1e-3 if name == "a.opus" else 0)


def test_ffmpeg_decodes_a_recording_once(files, convert, write, tmp_path, monkeypatch):
    script = f'#!/bin/sh\necho >> "{tmp_path}/runs"\nexec "{shutil.which("ffmpeg")}" "$@"\n'
    write("bin/ffmpeg", script).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    paths = [files["a.m4a"], write("b.m4a", files["a.m4a"].read_bytes())]
    cuts = [(path, start, 100) for start in range(150_000, 0, -5000) for path in paths]
    assert len(convert(write("m.jsonl", manifest(cuts))).keys) == len(cuts)
    assert (tmp_path / "runs").read_text() == "\n\n"


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg", "a.flac", "a.m4a"])
def test_a_cut_off_recording_loses_only_the_segments_that_are_gone(files, convert, write, name):
    data = files[name].read_bytes()
    cuts = [(files[name], start * RATE, 800) for start in (15, 2, 19, 5)]
    wanted = convert(write("whole.jsonl", manifest(cuts))).values("audio")
    cuts = [(write(name, data[: len(data) // 2 + 1]), *cut[1:]) for cut in cuts]
    dataset = convert(write("m.jsonl", manifest(cuts)), "--skip-bad")
    assert dataset.keys == ["cut1", "cut3"]
    assert_array_equal(dataset.values("audio"), wanted[1::2])
    assert dataset.notes.count("cut off") == 2


@pytest.mark.parametrize("name", ["a.mp3", "a.ogg", "a.flac", "a.m4a"])
def test_segments_past_the_end_are_bad(files, convert, write, name):
    cuts = [(files[name], start * RATE, n * RATE) for start, n in [(1, 1), (30, 1), (19, 3)]]
    dataset = convert(write("m.jsonl", manifest(cuts)), "--skip-bad")
    assert dataset.keys == ["cut0"]
    assert "starts at 30.000 s, past the end" in dataset.notes
    assert "ends at 22.000 s, past the end" in dataset.notes


def test_flac_is_read_on_both_sides_of_a_hole(files, convert, write):
    data = bytearray(files["a.flac"].read_bytes())
    data[len(data) // 2 : len(data) // 2 + 100] = bytes(100)
    [whole] = convert(files["a.flac"]).values("audio")
    cuts = [(write("a.flac", data), start * RATE, 4 * RATE) for start in (1, 8, 15)]
    dataset = convert(write("m.jsonl", manifest(cuts)), "--skip-bad")
    assert_array_equal(dataset.values("audio"), [whole[RATE : 5 * RATE], whole[15 * RATE : -RATE]])
