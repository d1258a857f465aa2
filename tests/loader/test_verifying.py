"""Every byte of a block is under its checksum, also while it is stored a KiB at a time."""

import json
import shutil

import h5py
import numpy as np
import pytest
import soundfile
from support import EMULATED_PLUGIN, dump, run

SAMPLES, BLOCK = 100_000, 32768  # of int16
CROP = json.dumps([{"type": "crop", "length": 40_000, "start": "center"}])  # in blocks 0 to 2


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    samples = np.random.default_rng(0).integers(-9999, 9999, SAMPLES).astype("int16")
    soundfile.write(folder / "clip.wav", samples, 16000)
    run("convert", folder / "clip.wav", "-o", folder / "data")
    return folder / "data", samples


@pytest.mark.parametrize("flag", ["--io=pread", "--io=mmap", "--device=cuda:0"])
def test_a_crop_fails_for_any_byte_of_its_blocks_and_no_other(clip, tmp_path, flag):
    if "cuda" in flag and not EMULATED_PLUGIN.exists():
        pytest.skip("built without the CUDA toolkit")
    env = {"COLLATE_CUDA_PLUGIN": str(EMULATED_PLUGIN)}
    shard = shutil.copytree(clip[0], tmp_path / "data") / "shard-00000.h5"
    with h5py.File(shard) as file:
        start = file["audio/values"].id.get_offset()
    sound, flags = shard.read_bytes(), [f"--transforms={CROP}", flag]
    for sample in [0, 29_999, 30_000, 2 * BLOCK, 70_000, 3 * BLOCK - 1, 3 * BLOCK]:
        at = start + 2 * sample
        shard.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        if sample < 3 * BLOCK:
            result = run("inspect", "dump", shard.parent, "--device=cpu", *flags, status=1, env=env)
            assert "checksum mismatch" in result.stderr
        else:
            (batch,) = dump(shard.parent, *flags, env=env)
            np.testing.assert_array_equal(batch["audio"][0] * 32768, clip[1][30_000:70_000])
