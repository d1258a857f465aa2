"""bench/compare and bench/chart report what is so. Nothing here is timed."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
import soundfile
from encoded_clips import speech
from support import BUILD, ROOT

import libcollate

pytestmark = pytest.mark.slow
SYNTHETIC = ["wave", "feats", "short", "logmel", "fbank", "rfft", "augmented"]
SYNTHETIC += ["speaker", "noisy", "vocoder"]


def compare(report, *flags):
    flags += ("--records=16", "--seconds=0.02", "--rounds=1", "--peer-workers=0")
    command = [sys.executable, ROOT / "bench" / "compare", "--bin", BUILD / "bin", "--json", report]
    env = os.environ | {"OMP_NUM_THREADS": "1"}  # they would spin while other tests run
    return subprocess.run([*command, *flags], capture_output=True, text=True, env=env)


def test_the_comparison_runs_in_pieces_and_its_peers_give_our_batches(tmp_path):
    path = tmp_path / "out.json"
    first = compare(path, "--baseline", BUILD / "bin")
    assert first.returncode == 0, first.stderr
    assert "`mp3` was skipped" in first.stdout and "in pieces" not in first.stdout
    assert list(json.loads(path.read_text())["workloads"]) == SYNTHETIC

    soundfile.write(tmp_path / "speech.wav", speech(5), 16000)
    more = ["--append", "--speech", tmp_path, "--workloads", "flac", "mp3"]
    second = compare(path, *more, "--baseline", BUILD / "bin")
    assert second.returncode == 0, second.stderr
    assert "in pieces" in second.stdout and "`mp3` was skipped" not in second.stdout
    report = json.loads(path.read_text())
    assert [piece["workloads"] for piece in report["pieces"]] == [SYNTHETIC, ["flac", "mp3"]]
    assert "differs in baseline" in compare(path, *more).stderr

    for name, result in report["workloads"].items():
        rates = result["records_per_second"]
        assert min(rates.values()) > 0 and {"defaults", "mmap", "baseline"} <= rates.keys()
        for peer in ["lhotse", "dali", "spdl"]:
            note = report["peers"][peer]
            assert (peer in rates) != ("skipped" in note or name in note["cannot"])
    mp3 = report["workloads"]["mp3"]["bytes"]
    assert mp3["files"] / mp3["raw"] == pytest.approx(64 / 512, rel=0.03)  # kbit/s; raw is float32

    subprocess.run([sys.executable, ROOT / "bench" / "chart", path], check=True)
    words = [each.text for each in ElementTree.parse(path.with_suffix(".svg")).iter() if each.text]
    titles = [at for at, text in enumerate(words) if text.endswith("the fastest peer")]
    assert [words[at + 1] for at in titles] == ["libcollate, defaults"] * 12


@pytest.mark.parametrize("version", [1, 2])
def test_the_peers_read_both_versions_of_our_shards(tmp_path, monkeypatch, version):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from peers import FlatArrays

    random = np.random.default_rng(0)
    records = [{"feats": random.random((300 + n, 80), np.float32), "label": n} for n in range(20)]
    options = {"field_rate": {"feats": 100}} if version == 2 else {}
    libcollate.write(records, tmp_path / "set", shard_bytes="300K", **options)
    with h5py.File(tmp_path / "set" / "index.h5") as index:
        assert ("places" in index["fields/feats"]) == (version == 2)
    source = FlatArrays(tmp_path / "set")
    assert len(source) == 20 and len(source.firsts) > 3
    for index, record in enumerate(records):
        np.testing.assert_equal({name: it.numpy() for name, it in source[index].items()}, record)
