"""Batches of real and synthetic speech, against libsndfile's samples and pad_sequence."""

import csv
import json

import numpy as np
import pytest
import soundfile
import torch
from support import EMULATED_PLUGIN, ROOT, crc32_f32, dump, run
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DistributedSampler


@pytest.fixture(params=["plain", "vector", "emulated cuda"])
def load(request):
    if request.param == "emulated cuda" and not EMULATED_PLUGIN.exists():
        pytest.skip("built without the CUDA toolkit")
    env = {"COLLATE_CPU": request.param, "COLLATE_CUDA_PLUGIN": str(EMULATED_PLUGIN)}
    device = "cuda" if request.param == "emulated cuda" else "cpu"
    return lambda *flags: dump(*flags, f"--device={device}", env=env)


@pytest.fixture(scope="module")
def clips():
    with open(ROOT / "data" / "sample.tsv") as manifest:
        rows = list(csv.DictReader(manifest, delimiter="\t"))
    paths = [ROOT / "data" / row["file"] for row in rows]
    return [torch.from_numpy(soundfile.read(path, dtype="float32")[0]) for path in paths]


def test_recorded_digits_have_their_expected_values_in_pytorchs_order(fixtures, load, tmp_path):
    expected = list(json.loads((fixtures / "speech" / "expected.json").read_text()).values())
    by_key = {entry["key"]: entry for entry in expected if "key" in entry}
    run("convert", fixtures / "speech" / "fsdd.tsv", "-o", tmp_path / "fsdd")
    indices = []
    for batch in load(tmp_path / "fsdd", "--batch-size=32"):
        indices += batch["record_index"].tolist()
        for row, key in enumerate(batch["record_key"]):
            entry, length = by_key[key], batch["audio_lengths"][row]
            assert [length, 1] == entry["samples"]["shape"]
            assert crc32_f32(batch["audio"][row, :length]) == entry["samples"]["crc32_f32"]
            assert not batch["audio"][row, length:].any()
            assert (batch["label"][row], batch["speaker"][row]) == (
                entry["label"],
                entry["speaker"],
            )
    assert indices == list(DistributedSampler(range(320), num_replicas=1, rank=0))


@pytest.mark.parametrize("layout", ["padded", "time_major", "packed"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
def test_layouts_and_types_equal_pytorchs(sample, clips, load, layout, dtype):
    flags = [f"--layout=audio:{layout}", f"--dtype=audio:{dtype}", "--pad-value=audio:-0.3"]
    flags += [] if layout == "packed" else ["--mask=audio"]
    (batch,) = load(sample, "--batch-size=7", "--steps=1", *flags)
    rows = [clips[index].to(getattr(torch, dtype)) for index in batch["record_index"]]
    if layout == "packed":
        wanted = torch.cat(rows)
        assert batch["audio_offsets"].tolist() == [0, *np.cumsum([len(row) for row in rows])]
    else:
        wanted = pad_sequence(rows, batch_first=layout == "padded", padding_value=-0.3)
        mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=layout == "padded")
        assert np.array_equal(batch["audio_mask"], mask.bool().numpy())
    assert np.array_equal(batch["audio"], wanted.double().numpy())


def test_int16_is_the_stored_samples_and_lengths_round_up(sample, clips, load):
    flags = ["--dtype=audio:int16", "--pad-to-multiple=audio:1000", "--fields=audio"]
    (batch,) = load(sample, "--batch-size=3", "--steps=1", *flags)
    wanted = pad_sequence([clips[index] * 32768 for index in batch["record_index"]], True)
    wanted = np.pad(wanted.numpy(), [(0, 0), (0, -wanted.shape[1] % 1000)])
    assert batch["audio"].dtype == np.int16 and np.array_equal(batch["audio"], wanted)
    assert set(batch) == {"audio", "audio_lengths", "record_key", "record_index", "record_valid"}


def test_clips_of_length_0_and_1_work(load, tmp_path):
    (tmp_path / "in").mkdir()
    soundfile.write(tmp_path / "in" / "a.wav", np.zeros(0, np.int16), 8000)
    soundfile.write(tmp_path / "in" / "b.wav", np.array([16384], np.int16), 8000)
    run("convert", tmp_path / "in", "-o", tmp_path / "out")
    alone = load(tmp_path / "out", "--shuffle=false")
    assert [batch["audio"].tolist() for batch in alone] == [[[]], [[0.5]]]
    (both,) = load(tmp_path / "out", "--shuffle=false", "--batch-size=5")
    assert both["audio"].tolist() == [[0], [0.5]]
