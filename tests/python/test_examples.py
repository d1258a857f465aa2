"""The examples and the migration page, most of them in two real processes."""

import re
import sys

import h5py
import numpy as np
import pytest
import soundfile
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


def migration_scripts(origin):
    """Before, convert and after."""
    sections = (ROOT / "docs" / "migrating.md").read_text().split("\n## From ")
    (section,) = (text for text in sections if text.startswith(origin))
    return re.findall(r"```python\n(.*?)```", section, re.DOTALL)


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
    before, convert, after = migration_scripts("DataLoader")
    script = tmp_path / "both.py"
    script.write_text(MIGRATION.format(before=before, convert=convert, after=after))
    run_program(*TORCHRUN, script, cwd=tmp_path, env=ONE_THREAD)
    for rank in range(2):
        old, new = torch.load(tmp_path / f"rank-{rank}.pt")
        assert len(old) == 9
        torch.testing.assert_close(new, old, rtol=0, atol=0)


def steps_of(script, **names):
    """The arguments of each call to train_step, on the CPU."""
    steps = []

    def train_step(*arguments, **keywords):
        values = (*arguments, *keywords.values())
        steps.append([each.cpu() if torch.is_tensor(each) else each for each in values])

    exec(script, {"train_step": train_step, "device": "cpu", **names})
    return steps


def write_noises(name, seconds):
    random = np.random.default_rng(len(seconds))
    paths = [f"{name}-{i}.wav" for i in range(len(seconds))]
    for path, each in zip(paths, seconds, strict=True):
        soundfile.write(path, random.uniform(-0.5, 0.5, round(each * 16000)), 16000)
    return paths


@pytest.mark.filterwarnings("ignore:__array_wrap__")  # in Lhotse
def test_the_migration_from_lhotse_gives_the_same_features(tmp_path, monkeypatch):
    import lhotse

    monkeypatch.chdir(tmp_path)
    for name, seconds in [("cuts", [0.5, *np.linspace(1, 1.6, 25)]), ("musan", [1, 3])]:
        cuts = [lhotse.Recording.from_file(path).to_cut() for path in write_noises(name, seconds)]
        for cut in cuts if name == "cuts" else []:
            said = lhotse.SupervisionSegment(cut.id, cut.id, 0, cut.duration, text=f"a {cut.id}")
            cut.supervisions = [said]
        lhotse.CutSet.from_cuts(cuts).to_file(f"{name}.jsonl.gz")
    before, convert, after = migration_scripts("Lhotse")
    exec(convert, {})

    before = before.replace("num_workers=2", "num_workers=0")

    def rows(steps):
        """By transcript, a row for each epoch."""
        found = {}
        for feats, lengths, texts in steps:
            for row, length, text in zip(feats, lengths, texts, strict=True):
                found.setdefault(text, []).append(row[:length])
        return found

    # In a batch, Lhotse's last frame of a cut sees the padding.
    alone = before.replace("Fbank())", "Fbank(), use_batch_extract=False)")
    plain = [steps_of(re.sub(r"p=0\.\d+", "p=0", script)) for script in (alone, after)]
    old, new = map(rows, plain)
    assert sorted(old) == sorted(f"a cuts-{i}" for i in range(1, 26))
    torch.testing.assert_close(new, old, rtol=0, atol=2e-3)
    old_padding, new_padding = (min(step[0].min() for step in steps) for steps in plain)
    assert old_padding == new_padding == lhotse.utils.LOG_EPSILON
    for script in (before, after):
        augmented = rows(steps_of(script))
        assert {text: len(each) for text, each in augmented.items()} == dict.fromkeys(old, 2)
        assert any(len(row) != len(old[text][0]) for text in old for row in augmented[text])


def test_the_migration_from_hugging_face_gives_the_same_rows(tmp_path, monkeypatch):
    import datasets
    import transformers

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    paths = write_noises("clip", [0.5, 1, 2])
    audio = [{"bytes": (tmp_path / path).read_bytes(), "path": path} for path in paths]
    table = datasets.Dataset.from_dict({"audio": audio, "text": ["no", "yes", "perhaps"]})
    table.cast_column("audio", datasets.Audio()).to_parquet("train.parquet")
    tokenizer = transformers.ByT5Tokenizer()  # which needs no files

    def rows(script):
        ((features, labels),) = steps_of(script, tokenizer=tokenizer)
        order = labels[:, 0].argsort()
        return features[order], labels[order]

    before, convert, after = migration_scripts("Hugging Face")
    exec(convert, {"tokenizer": tokenizer})
    old = rows(before)
    assert old[0].shape == (3, 80, 3000) and -100 in old[1]
    torch.testing.assert_close(rows(after), old, rtol=0, atol=2e-4)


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
