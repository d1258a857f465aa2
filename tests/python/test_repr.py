"""What printing a loader, dataset, collator or batch shows."""

import os
import pprint
import shutil
import threading

import h5py
import numpy as np
import pytest
import torch
from python_support import run_python
from support import EMULATED_PLUGIN

import libcollate
from libcollate import Batch, Collator, Dataset, Loader, _native
from libcollate import transforms as T


def lines(value):
    return [" ".join(line.split()) for line in repr(value).splitlines()]


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = [
        {"audio": np.ones(800 * i, "int16"), "word": word, "text": f"say {word}"}
        for i, word in enumerate(["no", "yes", "no"], 1)
    ]
    libcollate.write(records, "small", sample_rate=8000, classes={"word": None})
    return "small"


STORED = [
    "3 records, stored as:",
    "audio int16 [up to 2400], audio at 8000 Hz",
    "word int64 2 classes",
    "text text",
]


def test_a_dataset_shows_its_path_records_and_fields(small):
    head, *rest = lines(Dataset(small, verify=False))
    assert head.startswith("Dataset('/") and head.endswith("/small', verify=False)")
    assert rest == STORED


def test_a_loader_shows_what_is_stored_and_then_what_it_delivers(small):
    options = {"features": "kaldi_fbank", "fields": "feats", "min_seconds": 0.15, "device": "cpu"}
    loader = Loader(small, **options)
    assert lines(loader)[-4:] == STORED
    assert "not started" in repr(loader)
    next(iter(loader))
    assert lines(loader)[-3:] == [
        "rank 0 of 1 on cpu, at step 1 of epoch 0",
        "3 records, 1 left out for their length, delivered as:",
        "feats float32 [up to 28, 80], 100 rows a second",
    ]


def test_options_are_shown_much_as_they_were_given():
    collator = Collator(
        keep="words",
        log=True,
        dither=0.5,
        fields=["a", "b"],
        dtype={"a": torch.float16},
        pad_value={"b": -100},
        pool_bytes="2G",
        seed=None,
        transforms=[T.Crop(seconds=1), {"type": "level"}],
    )
    assert " ".join(lines(collator)) == (
        "Collator(keep=['words'], log=True, dither=0.5, fields=['a', 'b'], dtype={'a': 'float16'}, "
        "pad_value={'b': -100}, pool_bytes='2G', transforms=[crop, level])"
    )
    assert repr(Collator()) == "Collator()"


def test_printing_a_loader_does_not_settle_its_rank(small, monkeypatch):
    loader = Loader(small, device="cpu")
    repr(loader)
    for name, value in {"RANK": "2", "WORLD_SIZE": "3", "LOCAL_RANK": "2"}.items():
        monkeypatch.setenv(name, value)
    assert len(loader) == 1
    assert "rank 2 of 3" in repr(loader)


def test_printing_a_loader_does_not_read_through_an_hdf5_file(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "a,[b].h5", "w") as file:
        file["clip"] = np.ones(9, "float32")
    loader = Loader(tmp_path / "a,[b].h5", device="cpu")
    opened = []
    monkeypatch.setattr(_native, "dataset_open", lambda *arguments: opened.append(arguments))
    assert lines(loader)[0].count("/a,[b].h5'") == 1
    len(loader)
    assert "delivered as:" in lines(loader)
    assert not opened


def test_a_loader_that_cannot_be_used_says_why(small):
    closed, started, waiting = (Loader(small, device="cpu") for _ in range(3))
    closed.close()
    len(started)
    shutil.rmtree(small)
    assert lines(closed)[-1] == "closed"
    assert "delivered as:" in lines(started)
    assert lines(waiting)[-1].startswith("FileNotFoundError")


def test_a_loader_that_was_inherited_through_fork_says_so(small):
    script = """
        import os, sys, libcollate
        loader = libcollate.Loader(sys.argv[1], framework="numpy")
        next(iter(loader))
        if os.fork() == 0:
            print(loader, flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(script, small).endswith("\n  inherited through fork\n")


def test_a_loader_that_another_thread_holds_is_still_shown(small):
    loader, shown = Loader(small, device="cpu"), []
    len(loader)
    with loader._exclusive():
        thread = threading.Thread(target=lambda: shown.append(repr(loader)))
        thread.start()
        thread.join(60)
        assert "rank 0 of 1" in shown[0]


@pytest.mark.parametrize("kind", [Loader, Dataset, Collator])
def test_an_object_whose_constructor_failed_is_shown_as_any_object(kind):
    assert repr(kind.__new__(kind)).startswith(f"<libcollate.{kind.__name__} object")


def test_many_fields_and_long_values_are_cut(tmp_path):
    names = [f"{'long.' * 40}{i}" for i in range(40)]
    libcollate.write([dict.fromkeys(names, "word " * 1000)] * 2, tmp_path)
    loader = Loader([tmp_path] * 8, fields=names, batch_size=100, device="cpu")
    for value in (loader, next(iter(loader)), Dataset(tmp_path), Collator(keep=names)):
        shown = repr(value).splitlines()
        assert len(shown) < 30 and max(map(len, shown)) <= 120
        assert " more" in shown[-1]


def test_users_text_is_printable(tmp_path):
    folder = tmp_path / os.fsdecode(b"a\x1b[2J\xff")
    libcollate.write([{"na\x07me": "№\n\u202e"}], folder)
    loader = Loader(folder, fields=["na\x07me"], device="cpu")
    batch = next(iter(loader))
    for value in (loader, batch, Dataset(folder)):
        assert repr(value).replace("\n", "").isprintable()
        assert r"na\x07me" in repr(value)
    assert r"a\x1b[2J\udcff" in repr(loader)
    assert r"'№\x0a\u202e'" in repr(batch)


@pytest.mark.parametrize("framework", ["torch", "numpy", "dlpack"])
def test_a_batch_shows_its_types_and_shapes(small, framework):
    loader = Loader(small, batch_size=2, shuffle=False, device="cpu", framework=framework)
    batch = next(iter(loader))
    assert lines(batch)[0] == "Batch of 2 rows on cpu:"
    wanted = {"audio float32 [2, 1600]", "text text ['say no', 'say yes']", "record_valid bool [2]"}
    assert wanted <= set(lines(batch))
    assert str(batch) == pprint.pformat(batch) == repr(batch)


def test_a_batch_shows_whatever_was_put_into_it_but_prints_no_object():
    class Unprintable:
        def __repr__(self):
            raise AssertionError

    batch = Batch(a={"b": torch.ones(2, device="meta")}, c=np.ones(()), d=[Unprintable()], e=0.5)
    batch[7] = Unprintable()
    assert lines(batch) == [
        "Batch:",
        "a.b float32 [2] on meta",
        "c float64 [] on cpu",
        "d list 1 item",
        "e float 0.5",
        "7 Unprintable",
    ]
    assert repr(Batch()) == "Batch with no fields"
    batch["a"]["loop"] = batch
    assert repr(batch).startswith("<libcollate.Batch object")


def test_a_batch_on_a_gpu_is_shown_without_reading_it(small, monkeypatch):
    """The emulator's device memory is closed to the host."""
    if not EMULATED_PLUGIN.exists():
        pytest.skip("the CUDA emulator was not built; it needs the CUDA toolkit")
    monkeypatch.setenv("COLLATE_CUDA_PLUGIN", str(EMULATED_PLUGIN))
    with Loader(small, batch_size=3, device="cuda", framework="dlpack") as loader:
        shown = lines(next(iter(loader)))
        assert "rank 0 of 1 on cuda:0" in repr(loader)
    assert shown[0] == "Batch of 3 rows on cuda:0:"
    assert "audio float32 [3, 2400]" in shown
