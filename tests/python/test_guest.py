"""Living in someone else's process: signals, threads, fork and other libraries."""

import pytest
from python_support import run_python

pytestmark = pytest.mark.slow


def test_ctrl_c_stops_a_wait_and_the_pass_goes_on(train, stalled_disk):
    """The signal comes from a Python thread, so this also hangs if the wait holds the GIL."""
    script = """
        import os, signal, sys, threading
        import libcollate
        signal.signal(signal.SIGINT, signal.default_int_handler)
        loader = libcollate.Loader(sys.argv[1], shuffle=False, batch_size=8, framework="numpy")
        batches = iter(loader)
        try:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            next(batches)
        except KeyboardInterrupt:
            os.remove(os.environ["STALL_FILE"])
            print([int(batch["record_index"][0]) for batch in batches])
    """
    assert run_python(script, train, env=stalled_disk) == "[0, 8, 16]\n"


def test_close_from_another_thread_ends_a_wait(train, stalled_disk):
    script = """
        import os, sys, threading
        import libcollate
        loader = libcollate.Loader(sys.argv[1], batch_size=8, framework="numpy")
        batches = iter(loader)
        threading.Timer(0.2, loader.close).start()
        threading.Timer(0.4, os.remove, [os.environ["STALL_FILE"]]).start()
        try:
            while True:
                list(loader)
        except ValueError as error:
            print(error)
    """
    assert run_python(script, train, env=stalled_disk) == "this Loader is closed\n"


def test_a_forked_child_gets_an_error_and_keeps_its_tensors(train):
    script = """
        import os, sys
        import libcollate
        loader = libcollate.Loader(sys.argv[1], batch_size=8, framework="numpy")
        unused, measured = (libcollate.Loader(sys.argv[1], framework="numpy") for _ in "12")
        len(measured)
        batches = iter(loader)
        batch = next(batches)
        total = batch["audio.array"].sum()
        if os.fork() == 0:
            for use, target in [(next, batches), (len, loader), (iter, loader)]:
                try:
                    use(target)
                except RuntimeError as error:
                    print("inherited through fork" in str(error))
            print(batch["audio.array"].sum() == total)
            loader.close()
            for fresh in (libcollate.Loader(sys.argv[1], framework="numpy"), unused, measured):
                print(len(list(fresh)))
            sys.exit()
        print(os.wait()[1], len(list(batches)))
    """
    assert run_python(script, train).split() == ["True"] * 4 + ["23"] * 3 + ["0", "2"]


def test_dataloaders_workers_do_not_each_repeat_an_inherited_loader(train):
    script = """
        import sys, torch, libcollate
        loader = libcollate.Loader(sys.argv[1])
        class Wrapper(torch.utils.data.IterableDataset):
            def __iter__(self):
                return iter(loader)
        try:
            list(torch.utils.data.DataLoader(Wrapper(), batch_size=None, num_workers=2))
        except RuntimeError as error:
            print("inherited through fork" in str(error))
    """
    assert run_python(script, train) == "True\n"


@pytest.mark.parametrize("order", ["libcollate, h5py, torch", "torch, h5py, libcollate"])
def test_h5py_and_torch_work_beside_it(order, tmp_path):
    script = f"""
        import sys
        import {order}
        with h5py.File(sys.argv[1] + "/own.h5", "w") as own:
            own["x"] = [1.5, 2.5]
            libcollate.write([{{"audio": own["x"]}}], sys.argv[1] + "/out")
            with h5py.File(sys.argv[1] + "/out/shard-00000.h5") as shard:
                [batch] = libcollate.Loader(sys.argv[1] + "/out")
                print(batch["audio"].tolist(), shard["audio/values"][:].tolist())
    """
    assert run_python(script, tmp_path) == "[[1.5, 2.5]] [1.5, 2.5]\n"


def test_importing_it_loads_no_framework():
    script = """
        import sys, libcollate
        print(sorted({"torch", "jax", "soundfile", "pandas"} & sys.modules.keys()))
    """
    assert run_python(script) == "[]\n"
