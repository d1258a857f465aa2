"""collate-inspect and collate-bench report what is so. Nothing here is timed."""

import json
import os
import subprocess
import sys

import pytest
from support import BUILD, EMULATED_PLUGIN, ROOT, dump, run


def test_info_describes_the_fields(sample):
    lengths = dump(sample, "--batch-size=1000", "--fields=audio")[0]["audio_lengths"]
    info = json.loads(run("inspect", "info", sample, "--json").stdout)
    assert (info["records"], info["shards"]) == (240, len(list(sample.glob("shard-*"))))
    assert info["bytes"] == sum(path.stat().st_size for path in sample.iterdir())
    audio = info["fields"]["audio"]
    assert (audio["dtype"], audio["longest"]) == ("int16", lengths.max())
    assert audio["seconds"] == pytest.approx(lengths.sum() / 8000)
    assert "of audio at 8000 Hz" in run("inspect", "info", sample).stdout


@pytest.mark.parametrize("command", ["convert", "inspect", "bench"])
def test_help_and_wrong_usage(command):
    assert "--config" in run(command, "--help").stdout
    assert "--help" in run(command, "one", "two", "three", status=2).stderr


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_benchmark_counts_every_batch(sample, device):
    if device == "cuda" and not EMULATED_PLUGIN.exists():
        pytest.skip("built without the CUDA toolkit")
    flags = ["--epochs=2", "--batch-size=240", "--step-ms=1", f"--device={device}", "--json"]
    env = {"COLLATE_CUDA_PLUGIN": str(EMULATED_PLUGIN)}
    report = json.loads(run("bench", sample, *flags, env=env).stdout)
    lengths = dump(sample, "--batch-size=240", "--fields=audio")[0]["audio_lengths"]
    assert (report["records"], report["batches"]) == (480, 2)
    assert report["padding_share"] == pytest.approx(1 - lengths.mean() / lengths.max(), abs=1e-5)
    per_record = report["audio_seconds_per_second"] / report["records_per_second"]
    assert per_record == pytest.approx(lengths.mean() / 8000, rel=1e-4)
    assert report["limit_records_per_second"] > 0 and report["hardware"]["cores"] > 0
    assert report["options"]["batch_size"] == "240" and report["device"].startswith(device)


def test_memory_stays_within_the_ring_and_is_flat(tmp_path):
    flags = ["--workload=short", "--records=3000", "--epochs=20", "--device=cpu", "--json"]
    report = json.loads(run("bench", *flags, env={"TMPDIR": str(tmp_path)}).stdout)
    assert 0 < report["peak_private_bytes"] <= report["ring_bytes"] + 64e6
    assert report["end_private_bytes"] <= report["warm_private_bytes"] + 1e6
    assert not list(tmp_path.iterdir())


def test_the_kernel_benchmark_runs_on_the_emulator():
    if not EMULATED_PLUGIN.exists():
        pytest.skip("built without the CUDA toolkit")
    output = subprocess.check_output([BUILD / "tests" / "pad-bench-emulated", "--tiny"], text=True)
    assert len([json.loads(line)["share_of_copy"] for line in output.splitlines()]) == 8


def test_the_decoding_benchmark_runs_on_the_emulator():
    if not EMULATED_PLUGIN.exists():
        pytest.skip("built without the CUDA toolkit")
    flags = [f"--emulator={EMULATED_PLUGIN}", "--records=4", "--seconds=0", "--rounds=1"]
    command = [sys.executable, ROOT / "bench" / "gpu_decode.py", *flags]
    env = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    rows = [
        line.split("|") for line in subprocess.check_output(command, env=env, text=True).split("\n")
    ]
    off, on = (int(row[4].replace(",", "")) for row in rows if "whole clips" in "".join(row))
    assert on < 0.65 * off and 32000 <= off < 32100


def test_what_is_made_from_the_tables_is_current():
    command = [sys.executable, ROOT / "tools" / "from-tables", "--check"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
