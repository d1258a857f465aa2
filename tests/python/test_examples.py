"""The examples and the migration page, each in two real processes."""

import re
import sys

import h5py
import numpy as np
import pytest
import torch
from python_support import run_program
from support import ROOT

import libcollate

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples" / "python"
SAMPLE = ROOT / "data" / "sample.tsv"
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def accuracy(folder, *command):
    """Also checks that the two ranks together saw each held-out clip once."""
    output = run_program(*command, folder, cwd=folder, env=ONE_THREAD)
    right, clips = map(int, re.search(r"held-out accuracy: (\d+) of (\d+)", output).groups())
    assert clips == len(libcollate.Dataset(folder / "test"))
    return right / clips


def test_ddp_learns_the_sample(tmp_path):
    assert accuracy(tmp_path, *TORCHRUN, EXAMPLES / "train_ddp.py", SAMPLE) > 0.8


def test_ddp_learns_real_speech(tmp_path, fixtures):
    manifest = fixtures / "speech" / "fsdd.tsv"
    assert accuracy(tmp_path, *TORCHRUN, EXAMPLES / "train_ddp.py", manifest) > 0.8


def test_lightning_learns_the_sample_with_its_own_launcher(tmp_path):
    assert accuracy(tmp_path, sys.executable, EXAMPLES / "train_lightning.py", SAMPLE) > 0.5


MIGRATION = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
device, seen = "cpu", []
train_step = lambda batch: seen.append({{
    name: value.cpu() for name, value in batch.items() if not name.startswith("record_")
}})
exec({before!r})
if dist.get_rank() == 0:
    exec({convert!r})
dist.barrier()
old, seen = seen, []
exec({after!r})
torch.save((old, seen), f"rank-{{dist.get_rank()}}.pt")
dist.destroy_process_group()
"""


def test_the_migration_pages_scripts_give_the_same_batches(tmp_path, clips):
    with h5py.File(tmp_path / "train.h5", "w") as file:
        for i, clip in enumerate(clips):
            file[f"{i}/audio"] = clip["audio"]["array"]
            file[f"{i}/fft_mag"] = clip["audio"]["fft_mag"]
            file[f"{i}/label"] = np.asarray(clip["label"])
    page = (ROOT / "docs" / "migrating.md").read_text()
    before, convert, after = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    script = tmp_path / "both.py"
    script.write_text(MIGRATION.format(before=before, convert=convert, after=after))
    run_program(*TORCHRUN, script, cwd=tmp_path, env=ONE_THREAD)
    for rank in range(2):
        old, new = torch.load(tmp_path / f"rank-{rank}.pt")
        assert len(old) == 9
        torch.testing.assert_close(new, old, rtol=0, atol=0)


def test_ctc_loss_falls_and_a_resumed_run_is_the_same(tmp_path):
    def losses(folder, steps):
        command = [sys.executable, EXAMPLES / "train_ctc.py", SAMPLE, folder, f"--steps={steps}"]
        return re.findall(
            r"loss (\S+)", run_program(*command, env=ONE_THREAD | {"CUDA_VISIBLE_DEVICES": ""})
        )

    whole = losses(tmp_path / "whole", 200)
    assert float(whole[-1]) < float(whole[0]) / 4
    assert losses(tmp_path / "parts", 75) + losses(tmp_path / "parts", 200) == whole


def train_on_cpu(script, folder, *flags):
    """The loss of each epoch, and all that is printed."""
    command = [sys.executable, EXAMPLES / script, SAMPLE, folder, *flags]
    output = run_program(*command, env=ONE_THREAD | {"CUDA_VISIBLE_DEVICES": ""})
    return [float(loss) for loss in re.findall(r"loss (\S+)", output)], output


def test_the_speaker_model_learns_both_speakers_and_speeds(tmp_path):
    losses, _ = train_on_cpu("train_speaker.py", tmp_path)
    # A model that knew each speaker, but guessed among the three speeds, would stay at log 3.
    assert losses[-1] < np.log(3) * 0.7 < losses[0]


def test_the_denoiser_beats_passing_the_noisy_audio_through(tmp_path):
    losses, output = train_on_cpu("train_denoiser.py", tmp_path)
    noisy, denoised = map(float, re.search(r"(\S+) dB noisy, (\S+) dB denoised", output).groups())
    assert losses[-1] < losses[0] - 2
    assert noisy == pytest.approx(2.5, abs=1.5)  # the middle of the example's range
    assert denoised > noisy + 4


def test_the_denoiser_takes_the_noise_that_it_is_given(tmp_path):
    """A whistle is far easier to take out than the synthetic noise."""
    whistle = np.sin(2 * np.pi * 3900 / 44100 * np.arange(44100))
    libcollate.write([{"audio": whistle}], tmp_path / "noises", sample_rate=44100)
    flags = ["--epochs=5", "--noises", tmp_path / "noises"]
    losses, _ = train_on_cpu("train_denoiser.py", tmp_path, *flags)
    assert losses[-1] < -15
