"""What editors and type checkers know of the options."""

import inspect
import sys
import typing

import pytest
from python_support import run_program
from support import ROOT

import libcollate
from libcollate import _keywords

READERS = {
    "LoaderOptions": (libcollate.Loader.__init__, {"self", "path", "framework"}),
    "DatasetOptions": (libcollate.Dataset.__init__, {"self", "path", "framework"}),
    "CollatorOptions": (libcollate.Collator.__init__, {"self", "keep", "framework"}),
    "WriterOptions": (libcollate.write, {"records", "folder", "key", "classes", "progress"}),
    "ConverterOptions": (libcollate.convert, {"inputs", "folder", "progress"}),
    "GroupOptions": (libcollate.distributed.init, {"deterministic"}),
}

HEAD = """\
from pathlib import Path
import numpy as np
import torch
from libcollate import Collator, Dataset, Loader, convert, distributed, write, transforms as T
"""
# `data` is a dataset, `table` a manifest and `out` a new folder.
RIGHT = """\
Loader(data, batch_size=4, shuffle=False, tail="drop", max_seconds=2.5, framework="numpy")
Loader(data, batch_size=np.int64(4), max_seconds=np.float32(2), drop_last=np.True_, verify=0)
Loader(data, batch_size=None, fields=None, dtype=None, tail=None, transforms=None)
Loader(data, fields="label", mask=["label"], positions=(), audio_fields={"a": 1}.keys() - {"a"})
Loader(data, speed=[0.9, 1], weights=np.ones(1))
Loader(data, speed="0.9,1.1", weights=1)
Loader(data, pool_bytes="4G", resident_bytes=2**20)
Loader(data, pool_bytes=1e9, resident_bytes="all")
Loader(data, dtype={"audio": torch.bfloat16, "label": "int32"}, device=torch.device("cpu"))
Loader(data, dtype={"audio": np.float16, "label": np.dtype("int32")}, device="cpu")
Loader(data, pad_value={"label": -100}, layout={"audio": "packed"}, rename={"label": "y"})
Loader(data, pad_value="label:-100", layout=["audio:packed"], pad_to_multiple={"audio": 8})
Loader(data, transforms=[T.Crop(seconds=1), {"type": "level", "standardize": True}])
Loader(data, transforms='[{"type": "crop", "seconds": 1}]', normalize_stats=Path("stats.json"))
Loader(data, resume=Loader(data, device="cpu").state_dict())
Dataset([data, str(data)], fields=["label"], io="mmap", field_rate={"label": 0})
Collator(keep=["words"], sort="descending", features="kaldi_fbank", log=True)
write([{"x": 1}], out, overwrite=True, shard_bytes="1M", classes={"x": ["a", "b"]}, progress=False)
convert(table, out, overwrite=True, channel=0, time_axis={"audio": 0}, progress=lambda now: now)
convert(table, out, overwrite=True, channel="keep", time_axis=0, replace_path={Path("/a"): "/b"})
convert(table, out, overwrite=True, time_axis=["audio:0"], replace_path="/a=/b", classes=None)
"""
WRONG = """\
Loader(data, batch_sise=4)
Loader(data, overwrite=True)
Loader(data, batch_size=2.5)
Loader(data, shuffle="sometimes")
Loader(data, tail="pad")
Loader(data, fields=[1])
Loader(data, speed=["fast"])
Loader(data, pad_value=-100)
Loader(data, pad_value={"label": "blank"})
Loader(data, dtype={"audio": "float"})
Loader(data, dtype=torch.float16)
Loader(data, device=0)
Loader(data, transforms=T.Crop(seconds=1))
Dataset(data, batch_size=4)
Collator(sort="ascending")
write([], out, shard_bytes=[1])
write([], out, progress="bar")
convert(table, out, skip_bad="perhaps")
distributed.init(master_port=[1])
"""


@pytest.mark.parametrize("name", READERS)
def test_the_typed_keywords_are_those_that_are_taken(name):
    function, own = READERS[name]
    assert function.__annotations__["options"] == f"Unpack[{name}]"
    taken = inspect.signature(function).parameters.keys() - own
    assert getattr(_keywords, name).__optional_keys__ == taken


@pytest.mark.parametrize("name", READERS)
def test_the_annotations_can_be_evaluated(name):
    """As the tools that make a command line from a signature do."""
    assert typing.get_type_hints(READERS[name][0])["options"] is typing.Any


def test_the_calls_that_the_types_admit_do_work(sample, tmp_path):
    table = tmp_path / "one.csv"
    table.write_text(f"path\n{ROOT}/data/sample/0_gb_0.flac\n")
    exec(HEAD + RIGHT, {"data": sample, "table": table, "out": tmp_path / "out"})
    assert len(libcollate.Dataset(tmp_path / "out")) == 1


@pytest.mark.slow
def test_mypy_passes_the_right_calls_and_refuses_each_wrong_one(tmp_path):
    # The real one has over a thousand modules for mypy to read.
    (tmp_path / "torch.pyi").write_text(
        "class dtype: ...\n"
        "class device:\n    def __init__(self, name: str) -> None: ...\n"
        "float16: dtype\nbfloat16: dtype\n"
    )
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nstrict = True\nfollow_imports = silent\nmypy_path = .:{ROOT}/lib/python\n"
        "[mypy-accelerate.*,jax.*,ml_dtypes.*,torch.distributed.*,transformers.*]\n"
        "follow_imports = skip\n"
    )
    # Under --strict, an ignore that is not needed is an error.
    refused = WRONG.replace("\n", "  # type: ignore\n")
    names = "data: Path\ntable: Path\nout: Path\n"
    start = "distributed.init(seed=0, timeout=60, device='cpu', config=Path('a.json'))\n"
    (tmp_path / "calls.py").write_text(HEAD + names + RIGHT + start + refused)
    printed = run_program(
        sys.executable, "-m", "mypy", "calls.py", cwd=tmp_path, env={"PYTHONPATH": ""}
    )
    assert "no issues" in printed
