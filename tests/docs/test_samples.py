"""Runs the manual's Python, C and collate-* samples. The migration page and the job scripts need
several processes, and are run by tests/python/test_examples.py and tests/group. The Hugging Face
page needs models, and is run by tests/huggingface, and that on URLs needs the servers of
tests/remote."""

import csv
import json
import os
import pickle
import re
import shlex
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pyarrow.parquet
import pytest
import torch
from support import BUILD, ROOT, run

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
ELSEWHERE = {"huggingface.md", "migrating.md", "remote.md"}
FIRST_PAGES = [ROOT / "README.md", ROOT / "docs" / "getting-started.md"]
COMMAND = re.compile(r"^collate-(?!.*(?:FOLDER|DATASET)).*", re.M)  # with no placeholder


def samples(language, keep=lambda text: True):
    return [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in PAGES
        if page.name not in ELSEWHERE and page not in FIRST_PAGES
        for number, text in enumerate(
            re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)
        )
        if keep(text)
    ]


def write_kaldi(folder, rows):
    lines = {
        "data/train/wav.scp": [f"{row['key']} {row['audio']}" for row in rows],
        "labels.txt": [f"{row['key']} {row['word']}" for row in rows],
        "text_number": [f"{row['key']} 1 2" for row in rows],
        "weight": [f"{row['key']} -1.5" for row in rows],
        "feats.scp": [f"{row['key']} feats.ark:2" for row in rows],
        "feats.ark": ["a [", *["1 2"] * 9, "]"],
    }
    for name, text in lines.items():
        (folder / name).write_text("\n".join(text) + "\n")
    records = [[row["key"], "/home/old/exp/feats.ark:2", np.array([1, 2]), -1.5] for row in rows]
    (folder / "tr.pickle").write_bytes(pickle.dumps(records))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The files that the samples name."""
    sys.path.insert(0, str(BUILD / "python"))
    import libcollate

    folder = tmp_path_factory.mktemp("inputs")
    (folder / "data" / "train").mkdir(parents=True)
    for name in ("sample", "sample.tsv"):
        (folder / "data" / name).symlink_to(ROOT / "data" / name)
    with (ROOT / "data" / "sample.tsv").open() as file:
        rows = [
            row | {"audio": ROOT / "data" / row["file"], "key": row["file"][7:-5]}
            for row in csv.DictReader(file, delimiter="\t")
        ]
    records = [{"audio": row["audio"], "label": list(row["word"].encode())} for row in rows]
    for name in ("train", "read", "calls"):
        libcollate.write(records, folder / name)
    for name in ("rirs", "musan", "musan-noise", "musan-speech", "musan-music"):
        libcollate.write(records[:3], folder / name)
    speakers = ({"audio": np.ones(20_000, "int16"), "speaker": i} for i in range(128))
    libcollate.write(speakers, folder / "voxceleb", sample_rate=16000)
    (folder / "examples").symlink_to(ROOT / "examples")
    run("convert", ROOT / "data" / "sample.tsv", "-o", folder / "digits")

    rows = rows[::24]
    (folder / "clips").mkdir()
    for row in rows:
        shutil.copy(row["audio"], folder / "clips")
    for name in ("train.csv", "dev.csv"):
        (folder / name).write_text(
            "path,label\n" + "".join(f"{r['audio']},{r['word']}\n" for r in rows)
        )
    (folder / "tags.csv").write_text(f'path,labels\n{rows[0]["audio"]},"dog,cat"\n')
    lines = [json.dumps({"audio_filepath": str(r["audio"]), "text": r["word"]}) for r in rows]
    (folder / "train.jsonl").write_text("\n".join(lines))
    (folder / "tokens.txt").write_text("\n".join("_abcdefghijklmnopqrstuvwxyz"))
    write_kaldi(folder, rows)
    with (
        h5py.File(folder / "train.h5", "w") as plain,
        h5py.File(folder / "corpus.h5", "w") as split,
    ):
        plain["a"] = split["train/a"] = np.ones(9, "float32")
    pyarrow.parquet.write_table(pyarrow.table({"audio": [[0.5, 0.25]]}), folder / "train.parquet")
    return folder


@pytest.fixture
def workspace(inputs, tmp_path, monkeypatch):
    shutil.copytree(inputs, tmp_path / "work", symlinks=True)
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("PATH", str(BUILD / "bin"), prepend=os.pathsep)


@pytest.mark.parametrize("text", samples("sh", COMMAND.search))
def test_commands(workspace, text):
    for line in COMMAND.findall(text):
        words = shlex.split(line, comments=True)
        if words[0] == "collate-convert":
            shutil.rmtree(words[words.index("-o") + 1], ignore_errors=True)
        subprocess.run(line, shell=True, check=True, timeout=120)


@pytest.mark.parametrize("page", FIRST_PAGES, ids=lambda page: page.stem)
def test_a_first_page_needs_only_a_checkout(page, tmp_path, monkeypatch):
    """Its samples run in their order, with no file but data/ and no name given."""
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(BUILD / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(BUILD / "python")
    for language, text in re.findall("```(sh|python)\n(.*?)```", page.read_text(), re.S):
        if language == "python":
            exec(compile(text, "sample", "exec"), {})
        for line in COMMAND.findall(text):
            subprocess.run(line, shell=True, check=True, timeout=120)
    assert (tmp_path / "digits" / "index.h5").exists()


class Model(torch.nn.Linear):
    def __init__(self):
        super().__init__(1, 1)

    def forward(self, *tensors):
        return sum(tensor.sum() for tensor in tensors)


@pytest.mark.parametrize("text", samples("python"))
def test_python(workspace, text):
    """The names are those of the reader's own script."""
    import libcollate

    with libcollate.Loader("read", batch_size=8, global_counts=True) as loader:
        names = {
            "libcollate": libcollate,
            "torch": torch,
            "DistributedDataParallel": torch.nn.parallel.DistributedDataParallel,
            "Model": Model,
            "model": Model(),
            "records": [{"audio": np.ones(5, "float32"), "label": 1}],
            "dataset": libcollate.Dataset("read"),
            "convert_if_missing": os.path.exists,
            "loader": loader,
            "batch": next(iter(loader)),
            "loss_of_each_row": torch.ones(8, requires_grad=True),
            "world_size": 1,
            "epochs": 2,
        }
        if "libcollate.write(" in text:
            shutil.rmtree("train")
        exec(compile(text, "sample", "exec"), names)


C_PROGRAM = """
#include <collate.h>
#include <stdio.h>

int main(void) {
    collate_error error = {0};
    collate_options *options = NULL;
    collate_stream stream = NULL;
    float gradients[] = {1, 2};
    int64_t count = 2;
    {
%s
        printf("status %%d", error.status);
    }
}
"""


@pytest.mark.parametrize("text", samples("c"))
def test_c(workspace, text):
    flags = [f"-I{ROOT}/lib/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lcollate"]
    is_whole = "int main(" in text
    source = text if is_whole else C_PROGRAM % text
    strict = ["-Werror", "-Wno-unused-result"]
    subprocess.run(["cc", *strict, "-xc", "-", *flags], input=source, text=True, check=True)
    printed = subprocess.check_output("./a.out", text=True)
    assert re.fullmatch(r"(\d+ clips of \d+ samples\n){8}" if is_whole else "status 0", printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
