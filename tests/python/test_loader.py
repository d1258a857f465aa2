"""What a Loader yields, in each framework, and how long it stays valid."""

import copy
import gc
import inspect
import json
import logging
import pickle
import shutil

import h5py
import jax
import ml_dtypes
import numpy as np
import pytest
import torch
from python_support import assert_holds_its_clips, indices, run_python

import libcollate
from libcollate import Loader, _native


def first(train, **options):
    return next(iter(Loader(train, **{"batch_size": 4, "device": "cpu"} | options)))


@pytest.mark.parametrize(
    ("framework", "kind"),
    [(None, torch.Tensor), ("torch", torch.Tensor), ("numpy", np.ndarray), ("jax", jax.Array)],
)
def test_each_framework_gets_its_own_arrays(train, clips, framework, kind):
    batch = first(train, framework=framework)
    assert isinstance(batch["audio.array"], kind)
    assert batch["text"] == [clips[i]["text"] for i in batch["record_index"].tolist()]
    assert_holds_its_clips(batch, clips)


def test_the_default_is_numpy_without_torch(train):
    script = """
        import sys
        sys.modules["torch"] = None
        import libcollate
        print(type(next(iter(libcollate.Loader(sys.argv[1])))["label"]).__name__)
    """
    assert run_python(script, train) == "ndarray\n"


def test_no_framework_copies(train):
    tensor = first(train, framework="dlpack")["audio.array"]
    arrays = {
        name: libcollate._frameworks.find_framework(name).adopt(tensor)
        for name in ("torch", "numpy", "jax")
    }
    assert arrays["torch"].data_ptr() == arrays["numpy"].ctypes.data
    assert arrays["jax"].unsafe_buffer_pointer() == arrays["numpy"].ctypes.data


@pytest.mark.parametrize("framework", ["numpy", "jax"])
def test_bfloat16_reaches_frameworks_other_than_torch(train, framework):
    got = first(train, framework=framework, dtype={"audio.array": ml_dtypes.bfloat16})
    wanted = first(train, framework="numpy")["audio.array"].astype(ml_dtypes.bfloat16)
    np.testing.assert_array_equal(np.asarray(got["audio.array"]), wanted, strict=True)


def test_dlpack_offers_both_capsules_and_copies_on_request(train):
    tensor = first(train, framework="dlpack")["label"]
    assert (tensor.dtype, tensor.device, tensor.shape[0]) == ("int64", "cpu", 4)
    assert '"dltensor"' in repr(tensor.__dlpack__())
    assert '"dltensor_versioned"' in repr(tensor.__dlpack__(max_version=(1, 3)))
    shared, copied = np.from_dlpack(tensor), np.from_dlpack(tensor, copy=True)
    np.testing.assert_array_equal(shared, copied)
    assert not np.shares_memory(shared, copied)
    with pytest.raises(BufferError, match="own device"):
        tensor.__dlpack__(dl_device=(2, 0))


def test_nested_restores_the_records_shape(train):
    batch = first(train)
    nested = batch.nested()
    assert nested["audio"]["array"] is batch["audio.array"]
    assert nested["audio"]["fft_mag_lengths"] is batch["audio.fft_mag_lengths"]
    assert nested["audio"]["features"]["rms"] is batch["audio.features.rms"]
    assert nested["label"] is batch["label"]


def test_nested_keeps_names_under_a_field_dotted():
    batch = libcollate.Batch({"a.b.c": 1, "a.b": 2, "a.d": 3})
    assert batch.nested() == {"a": {"b.c": 1, "b": 2, "d": 3}}


def test_host_has_numbers_and_lengths_for_packed_rnns(train):
    batch = first(train, sort="descending", layout={"label": "packed"})
    packed = torch.nn.utils.rnn.pack_padded_sequence(
        batch["audio.fft_mag"], batch.host["audio.fft_mag_lengths"], batch_first=True
    )
    assert len(packed.data) == batch["audio.fft_mag_lengths"].sum()
    assert {"audio.features.rms", "label_offsets", "record_valid"} <= set(batch.host)
    for name in ("audio.array", "label"):
        with pytest.raises(KeyError, match="no host copy"):
            batch.host[name]


def test_a_batch_can_be_moved_copied_and_pickled(train, clips):
    batch = first(train)
    assert batch.to("cpu")["label"] is batch["label"]
    assert batch.to("meta")["label"].is_meta
    for other in (copy.copy(batch), copy.deepcopy(batch), pickle.loads(pickle.dumps(batch))):
        assert isinstance(other, libcollate.Batch)
        assert_holds_its_clips(other, clips)


def test_kept_batches_outlive_later_epochs_and_the_loader(train, clips):
    with Loader(train, batch_size=2, prefetch=1, device="cpu") as loader:
        batches = list(loader) + list(loader)
    with pytest.raises(ValueError, match="closed"):
        iter(loader)
    del loader
    gc.collect()
    assert sorted(indices(batches)) == sorted(2 * list(range(len(clips))))
    for batch in batches:
        assert_holds_its_clips(batch, clips)


def test_a_view_keeps_its_memory_without_the_batch(train, clips):
    loader = Loader(train, shuffle=False, prefetch=1, device="cpu")
    views = [batch["audio.array"][0, 1:] for batch in loader]
    for view, clip in zip(views, clips, strict=True):
        np.testing.assert_array_equal(view, clip["audio"]["array"][1:])


def test_dropped_batches_and_capsules_return_their_memory(train):
    loader = Loader(train, framework="dlpack", pool_bytes=0, device="cpu")
    for batch in loader:
        batch["audio.array"].__dlpack__()
        batch["audio.array"].__dlpack__(max_version=(1, 0))
        torch.from_dlpack(batch["audio.fft_mag"])
    assert loader.stats()["batches"] == len(loader)


def test_keeping_too_much_is_an_error_but_labels_are_cheap(train):
    loader = Loader(train, batch_size=2, pool_bytes="256K", device="cpu")
    assert len([batch["label"] for batch in loader]) == len(loader)
    with pytest.raises(MemoryError, match="pool_bytes"):
        list(loader)


def test_tensors_and_loaders_survive_until_the_interpreter_exits(train):
    script = """
        import atexit, sys, threading
        atexit.register(lambda: print(kept[0]["label"].sum() == total))
        import libcollate
        loader = libcollate.Loader(sys.argv[1], batch_size=3, device="cpu")
        kept = list(loader)
        kept.append(kept)
        total = kept[0]["label"].sum().item()
        other = libcollate.Loader(sys.argv[1], framework="numpy")
        def spin():
            while True:
                for _ in other:
                    pass
        threading.Thread(target=spin, daemon=True).start()
    """
    assert run_python(script, train) == "tensor(True)\n"


def test_stats_count_what_was_delivered(train, clips):
    loader = Loader(train, batch_size=4, workers=2, device="cpu")
    list(loader)
    stats = loader.stats()
    assert (stats["device"], stats["workers"], stats["records"]) == ("cpu", 2, len(clips))
    samples = sum(len(clip["audio"]["array"]) for clip in clips)
    assert stats["audio_seconds"] == pytest.approx(samples / 16000)


def test_every_option_of_the_table_is_a_documented_keyword():
    readers = {
        Loader: _native.FOR_LOADER,
        libcollate.Collator: _native.FOR_COLLATOR,
        libcollate.Dataset: _native.FOR_DATASET,
        libcollate.write: _native.FOR_WRITER,
        libcollate.convert: _native.FOR_CONVERTER,
    }
    for name, _, _, text, _, read_by in _native.option_table():
        for target, reader in readers.items():
            is_own = (target, name) == (libcollate.write, "classes")
            is_keyword = name in inspect.signature(target).parameters
            assert is_keyword == bool(read_by & reader or is_own)
            assert not read_by & reader or text in " ".join(target.__doc__.split())


def test_options_take_python_values(train, tmp_path):
    config = tmp_path / "options.json"
    config.write_text(json.dumps({"batch_size": 9, "epoch": 2, "pad_to_multiple": {"label": 8}}))
    batch = first(
        train,
        config=config,
        batch_size=np.int64(3),
        fields=("label", "audio.fft_mag"),
        dtype={"label": np.int32, "audio.fft_mag": torch.float16},
        pad_value={"label": -100},
        pool_bytes=1e9,
        seed=None,
    )
    assert (batch["label"].dtype, batch["audio.fft_mag"].dtype) == (torch.int32, torch.float16)
    assert batch["label"][:, -1].tolist() == [-100] * 3
    assert indices([batch]) == indices([first(train, batch_size=3, epoch=2)])
    assert "audio.array" not in batch


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"batchsize": 2}, TypeError, 'Did you mean "batch_size"'),
        ({"num_workers": 2}, TypeError, 'Did you mean "workers"'),
        ({"overwrite": True}, TypeError, "no effect here"),
        ({"pad_value": 0}, TypeError, "per field"),
        ({"batch_size": [2]}, TypeError, "expected integer"),
        ({"batch_size": 0}, ValueError, "at least 1"),
        ({"batch_size": True}, ValueError, "expected an integer"),
        ({"fields": ["lable"]}, ValueError, 'Did you mean "label"'),
        ({"framework": "keras"}, ValueError, "torch|numpy"),
        ({"config": "absent.json"}, FileNotFoundError, "absent.json"),
    ],
)
def test_wrong_options_fail_at_construction(train, options, kind, message):
    with pytest.raises(kind, match=message):
        Loader(train, **options)


def test_a_missing_dataset_fails_at_construction(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        Loader(tmp_path / "absent")


def test_a_rank_beyond_the_world_is_refused(train):
    with pytest.raises(ValueError, match="rank"):
        len(Loader(train, rank=2, world_size=2))


def test_cuda_without_a_gpu_is_an_error(train):
    if torch.cuda.is_available():
        pytest.skip("this machine has a GPU")
    with pytest.raises(RuntimeError, match=r"GPU|CUDA"):
        first(train, device="cuda")


def test_damage_is_a_data_error_that_names_the_shard(train, tmp_path):
    damaged = shutil.copytree(train, tmp_path / "damaged")
    shard = damaged / "shard-00001.h5"
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 1
    shard.write_bytes(content)
    with pytest.raises(libcollate.DataError, match=r"shard-00001\.h5.*checksum"):
        list(Loader(damaged, device="cpu"))


def test_the_fall_back_to_the_cpu_is_logged_once(train, caplog):
    with caplog.at_level(logging.INFO, "libcollate"):
        loader = Loader(train, framework="numpy")
        list(loader)
        list(loader)
    assert ["CPU" in message for message in caplog.messages] == [True]


def test_an_hdf5_file_is_opened_once_and_the_librarys_warning_is_logged(tmp_path, caplog):
    with h5py.File(tmp_path / "train.h5", "w") as file:
        for name in ("utt1", "utt2", "utt3"):
            file[name] = np.ones((4, 2), "float32")
        file["utt1"].attrs["label"] = file["utt2"].attrs["label"] = 5
    batch = first(tmp_path / "train.h5", on_bad_record="skip", shuffle=False)
    assert batch["record_key"] == ["utt1", "utt2"]
    [warning] = [record for record in caplog.records if "utt3" in record.message]
    assert (warning.name, warning.levelname) == ("libcollate", "WARNING")
