"""The DLPack hand-over on the CUDA emulator, whose streams run only when they are waited for."""

import ctypes
import sys
import threading
import types
from ctypes import byref, c_int, c_size_t, c_void_p

import numpy as np
import pytest
import torch
from python_support import run_python
from support import BUILD, EMULATED_PLUGIN

from libcollate import Collator, Loader, _frameworks, _loader

DEVICE_TO_HOST, NON_BLOCKING, LEGACY, PER_THREAD = 2, 1, 1, 2
USED = b"used_dltensor_versioned"  # a capsule keeps the pointer


class Managed(ctypes.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", c_void_p),
        ("deleter", ctypes.CFUNCTYPE(None, c_void_p)),
        ("flags", ctypes.c_uint64),
        ("data", c_void_p),
        ("device", c_int * 2),
    )


class Consumer:
    """Acts as a framework does: takes a capsule, queues work on it, and drops it at once."""

    def __init__(self):
        self.cuda = ctypes.CDLL(BUILD / "tests" / "libcuda-emulator.so")
        self.pinned = []

    def call(self, name, *arguments):
        assert getattr(self.cuda, name)(*arguments) == 0, name

    def new_stream(self):
        stream = c_void_p()
        self.call("cudaStreamCreateWithFlags", byref(stream), NON_BLOCKING)
        return stream.value

    def take(self, tensor, announced):
        capsule = ctypes.py_object(tensor.__dlpack__(stream=announced, max_version=(1, 0)))
        pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )(capsule, b"dltensor_versioned")
        assert ctypes.pythonapi.PyCapsule_SetName(capsule, USED) == 0
        return Managed.from_address(pointer)

    def queue_copy(self, managed, tensor, stream):
        """Returns an array that holds the values once `stream` has run."""
        size = int(np.prod(tensor.shape)) * np.dtype(tensor.dtype).itemsize
        host = c_void_p()
        self.call("cudaHostAlloc", byref(host), c_size_t(size), 0)
        self.pinned.append(host)
        source = c_void_p(managed.data)
        self.call("cudaMemcpyAsync", host, source, c_size_t(size), DEVICE_TO_HOST, c_void_p(stream))
        memory = (ctypes.c_char * size).from_address(host.value)
        return np.frombuffer(memory, tensor.dtype).reshape(tensor.shape)

    def read_late(self, tensor, stream, announced):
        managed = self.take(tensor, announced)
        values = self.queue_copy(managed, tensor, stream)
        drop(managed)
        return values

    def wait(self, stream):
        self.call("cudaStreamSynchronize", c_void_p(stream))


def drop(managed):
    managed.deleter(ctypes.addressof(managed))  # ctypes releases the GIL around it


@pytest.fixture
def consumer(monkeypatch):
    if not EMULATED_PLUGIN.exists():
        pytest.skip("the CUDA emulator was not built; it needs the CUDA toolkit")
    monkeypatch.setenv("COLLATE_CUDA_PLUGIN", str(EMULATED_PLUGIN))
    consumer = Consumer()
    yield consumer
    for host in consumer.pinned:
        consumer.call("cudaFreeHost", host)


OPTIONS = {"batch_size": 3, "prefetch": 1, "fields": ["label", "audio.features"]}


@pytest.fixture
def loader(consumer, train):
    with Loader(train, framework="dlpack", **OPTIONS) as loader:
        yield loader


@pytest.fixture
def wanted(train):
    return list(Loader(train, framework="numpy", **OPTIONS))


def matches(got, wanted, name="label"):
    return [np.array_equal(a, batch[name]) for a, batch in zip(got, wanted, strict=True)]


@pytest.mark.parametrize("name", ["label", "label_lengths"])
@pytest.mark.parametrize("announced", ["own", None, LEGACY, PER_THREAD])
def test_late_work_reads_the_batch_that_it_was_given(consumer, loader, wanted, announced, name):
    announced = consumer.new_stream() if announced == "own" else announced
    stream = announced or LEGACY
    got = [consumer.read_late(batch[name], stream, announced) for batch in loader]
    consumer.wait(stream)
    assert all(matches(got, wanted, name))


def test_late_work_on_a_stream_that_was_not_announced_goes_wrong(consumer, loader, wanted):
    """Shows that the other tests can fail, and that stream=-1 adds no wait."""
    stream = consumer.new_stream()
    got = [consumer.read_late(batch["label"], stream, -1) for batch in loader]
    consumer.wait(stream)
    assert not all(matches(got, wanted))


def test_record_stream_announces_a_further_stream(consumer, loader, wanted):
    main, side, got = consumer.new_stream(), consumer.new_stream(), []
    for batch in loader:
        batch.record_stream(side)
        got.append(consumer.read_late(batch["label"], side, main))
    consumer.wait(side)
    assert all(matches(got, wanted))


class Xla:
    """Stands in for the module jax, and treats streams as XLA does.

    It names a side stream, computes on another that waits for it, and calls the deleter as soon as
    nothing refers to an array, whatever is still queued.
    """

    def __init__(self, consumer):
        self.consumer, self.side, self.compute = consumer, *(consumer.new_stream() for _ in "12")
        self.dlpack = self.numpy = self
        self.jit = lambda function: function
        self.devices = lambda: [types.SimpleNamespace(platform="gpu")]

    class Shared:
        def __init__(self, managed, tensor):
            self.managed = managed
            self.kind = types.SimpleNamespace(shape=tensor.shape, dtype=tensor.dtype)

        def __del__(self):
            drop(self.managed)

    def mark(self, stream):
        event = c_void_p()
        self.consumer.call("cudaEventCreateWithFlags", byref(event), 0)
        self.consumer.call("cudaEventRecord", event, c_void_p(stream))
        return event

    def from_dlpack(self, tensor):
        array = self.Shared(self.consumer.take(tensor, self.side), tensor)
        self.consumer.call("cudaStreamWaitEvent", c_void_p(self.compute), self.mark(self.side), 0)
        return array

    def copy(self, array):
        return self.consumer.queue_copy(array.managed, array.kind, self.compute)

    def zeros(self, shape):
        event = self.mark(self.compute)
        return types.SimpleNamespace(
            block_until_ready=lambda: self.consumer.call("cudaEventSynchronize", event)
        )


def test_xla_would_read_shared_memory_too_late(consumer, loader, wanted):
    """Shows that the next test can fail."""
    xla = Xla(consumer)
    got = [xla.copy(xla.from_dlpack(batch["label"])) for batch in loader]
    consumer.wait(xla.compute)
    assert not all(matches(got, wanted))


def test_jax_gets_its_batches_whatever_is_queued(consumer, train, wanted, monkeypatch):
    xla = Xla(consumer)
    for name in ("jax", "jax.dlpack"):
        monkeypatch.setitem(sys.modules, name, xla)
    monkeypatch.setattr(_loader, "find_framework", lambda name: _frameworks._Jax())
    with Loader(train, framework="jax", pool_bytes=0, **OPTIONS) as loader:
        got = [batch["label"] for batch in loader]
        loader.set_epoch(0)
        lengths = next(iter(loader)).host["label_lengths"]
    consumer.wait(xla.compute)
    assert all(matches(got, wanted))
    np.testing.assert_array_equal(lengths, wanted[0]["label_lengths"])


class Wrapping(_frameworks.Framework):
    """Gives torch tensors of junk, since torch cannot run on the emulator."""

    def __init__(self):
        self.behind = {}

    def adopt(self, tensor):
        wrapped = torch.full(tensor.shape, -1)
        self.behind[id(wrapped)] = tensor
        return wrapped


def rebuild_as_ddp(batch):
    (rebuilt,) = torch.distributed.utils._recursive_to(batch, torch.device("cpu"), False)
    return rebuilt


def rebuild_as_trainer(batch):
    from transformers import Trainer

    trainer = object.__new__(Trainer)
    trainer.args, trainer.is_deepspeed_enabled = types.SimpleNamespace(device="cpu"), False
    return trainer._prepare_input(batch)


@pytest.mark.parametrize("rebuild", [rebuild_as_ddp, rebuild_as_trainer])
@pytest.mark.parametrize("sliced", [False, True])
def test_a_rebuilt_batch_keeps_its_streams_and_host_copies(
    consumer, train, wanted, monkeypatch, rebuild, sliced
):
    framework, side, got = Wrapping(), consumer.new_stream(), []
    monkeypatch.setattr(_loader, "find_framework", lambda name: framework)
    for batch, plain in zip(map(rebuild, Loader(train, **OPTIONS)), wanted, strict=True):
        np.testing.assert_array_equal(batch.host["label_lengths"], plain["label_lengths"])
        assert "label" not in batch.host
        label = framework.behind[id(batch["label"])]
        framework.behind.clear()
        if sliced:
            batch["label"] = batch["label"][:1]
        batch.record_stream(side)
        got.append(consumer.read_late(label, side, -1))
    consumer.wait(side)
    assert all(matches(got, wanted))


def test_a_tensor_can_be_dropped_on_another_thread(consumer, loader, wanted):
    got = []
    for batch in loader:
        managed = consumer.take(batch["label"], PER_THREAD)
        got.append(consumer.queue_copy(managed, batch["label"], PER_THREAD))
        del batch
        thread = threading.Thread(target=drop, args=[managed])
        thread.start()
        thread.join()
    consumer.wait(PER_THREAD)
    assert all(matches(got, wanted))


def test_kept_tensors_outlive_the_loader(loader, wanted):
    kept = [batch["label"] for batch in loader]
    list(loader)
    loader.close()
    assert all(matches([np.from_dlpack(tensor, device="cpu") for tensor in kept], wanted))


def test_host_copies_are_there_without_a_wait(consumer, loader, wanted):
    batch = next(iter(loader))
    assert (batch["label_lengths"].device, batch["label"].__dlpack_device__()) == ("cuda:0", (2, 0))
    for name in ("label_lengths", "audio.features.rms", "record_index"):
        np.testing.assert_array_equal(batch.host[name], wanted[0][name], strict=True)
    assert "label" not in batch.host

    batch.host["label_lengths"][:] = -1  # must not reach the device, where the copy is still queued
    on_device = np.from_dlpack(batch["label_lengths"], device="cpu")
    np.testing.assert_array_equal(on_device, wanted[0]["label_lengths"])


def test_a_collator_delivers_to_the_gpu(consumer, clips):
    stream = consumer.new_stream()
    records = [{"a": {"x": clip["label"]}, "text": clip["text"]} for clip in clips]
    groups = [records[first : first + 4] for first in range(0, 20, 4)]
    options = {"keep": ["text"], "sort": "descending"}
    on_gpu = Collator(device="cuda", framework="dlpack", **options)
    got, texts = [], []
    for batch in map(on_gpu, groups):
        got.append(consumer.read_late(batch["a"]["x"], stream, stream))
        texts.append(batch["text"])
        assert batch.host["a.x_lengths"][0] == got[-1].shape[1]
    consumer.wait(stream)
    on_cpu = list(map(Collator(framework="numpy", **options), groups))
    assert all(matches(got, [batch["a"] for batch in on_cpu], "x"))
    assert texts == [batch["text"] for batch in on_cpu]


def test_a_framework_without_cuda_gets_the_cpu_unless_cuda_was_asked_for(consumer, train):
    assert Loader(train, framework="numpy").stats()["device"] == "cpu"
    with pytest.raises(RuntimeError, match="numpy cannot use a GPU"):
        iter(Loader(train, framework="numpy", device="cuda"))


def test_the_device_is_settled_at_first_use(consumer, train, monkeypatch):
    """Torch cannot run on the emulator, so its current device is played here."""
    early = [Loader(train, framework="dlpack", **OPTIONS) for _ in range(2)]
    named = Loader(train, framework="dlpack", device="cuda:3", **OPTIONS)
    monkeypatch.setenv("LOCAL_RANK", "1")
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
        assert early[0].stats()["device"] == "cuda:1"
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 2)
        assert (early[1].stats()["device"], named.stats()["device"]) == ("cuda:2", "cuda:3")
    finally:
        torch.distributed.destroy_process_group()


def test_a_forked_child_cannot_use_cuda_and_both_exit_cleanly(consumer, train):
    script = """
        import os, sys
        import libcollate
        collator = libcollate.Collator(device="cuda", framework="dlpack")
        batch = collator([{"x": [1]}])
        loader = libcollate.Loader(sys.argv[1], framework="dlpack", fields=["label"])
        capsule = next(iter(loader))["label"].__dlpack__()
        if os.fork() == 0:
            for use in [
                lambda: collator([{"x": [1]}]),
                lambda: batch["x"].__dlpack__(),
                lambda: iter(libcollate.Loader(sys.argv[1], framework="dlpack")),
            ]:
                try:
                    use()
                except RuntimeError as error:
                    print("fork" in str(error))
            sys.exit()
        print(os.wait()[1])
    """
    assert run_python(script, train).split() == ["True"] * 3 + ["0"]
