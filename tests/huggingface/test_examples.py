"""The examples, the manual's samples, and what is imported when."""

import csv
import json
import math
import re
import runpy
import sys

import numpy as np
import pyarrow.parquet
import pytest
import torch
import transformers
from huggingface.parts import open_loader, reset_accelerate, wav2vec2, whisper
from python_support import run_python
from support import ROOT

import libcollate

pytestmark = pytest.mark.slow


def download(model):
    import huggingface_hub

    try:
        huggingface_hub.snapshot_download(model, allow_patterns=["*.json", "model.safetensors"])
    except Exception as error:  # each client of HTTP has its own
        pytest.skip(f"{model} cannot be downloaded: {error!r}")


@pytest.mark.parametrize(
    ("example", "model"),
    [("whisper", "openai/whisper-tiny"), ("wav2vec2", "facebook/wav2vec2-base-960h")],
)
def test_an_example_lowers_the_loss(tmp_path, monkeypatch, example, model):
    download(model)
    with (ROOT / "data" / "sample.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))[:1]  # so that each step has the same
    clips = [{"bytes": (ROOT / "data" / r["file"]).read_bytes(), "path": r["file"]} for r in rows]
    table = pyarrow.table({"audio": clips, "text": [row["word"] for row in rows]})
    pyarrow.parquet.write_table(table, tmp_path / "speech.parquet")

    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "speech.parquet"), str(tmp_path)])
    runpy.run_path(str(ROOT / "examples" / "python" / f"finetune_{example}.py"))
    (tmp_path / "checkpoint-3" / "model.safetensors").unlink()  # hundreds of megabytes
    state = json.loads((tmp_path / "checkpoint-3" / "trainer_state.json").read_text())
    first, _, last = (entry["loss"] for entry in state["log_history"])
    assert 0 < last < first


def test_the_manuals_samples(speech, tmp_path, monkeypatch):
    from accelerate import Accelerator

    page = (ROOT / "docs" / "huggingface.md").read_text()
    trainer, collator, loop = re.findall(r"```python\n(.*?)```", page, re.S)
    monkeypatch.chdir(tmp_path)
    records = [{"audio": np.ones(400 + n, "float32"), "label": [1 + n]} for n in range(9)]
    for name in ("train", "dev"):
        libcollate.write(records, name, sample_rate=16000)
    args = transformers.TrainingArguments("run", max_steps=2, report_to="none")
    names = {"libcollate": libcollate, "model": wav2vec2(), "args": args}

    exec(trainer, names)
    assert math.isfinite(names["metrics"]["eval_loss"])

    exec(collator, names)
    batch = names["collate"](next(iter(open_loader(speech, features="whisper"))))
    assert whisper(frames=3000)(batch["input_features"], labels=batch["labels"]).loss > 0

    reset_accelerate()
    names["train"].set_epoch(0)
    optimizer = torch.optim.SGD(names["model"].parameters())
    names |= {"accelerator": Accelerator(), "optimizer": optimizer}
    exec(loop, names)
    assert sorted(names["keys"]) == list("012345678")
    assert names["train"].state_dict()["epoch"] == 2


def test_the_package_imports_neither_and_prepare_needs_no_transformers(speech):
    script = """
        import sys, libcollate.huggingface
        print(sorted({"accelerate", "torch", "transformers"} & sys.modules.keys()))
        sys.modules["transformers"] = None
        import accelerate
        loader = libcollate.Loader(sys.argv[1], batch_size=5)
        print(len(list(libcollate.huggingface.prepare(accelerate.Accelerator(), loader))))
    """
    assert run_python(script, speech).split() == ["[]", "3"]
