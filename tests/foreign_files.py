"""Writing HDF5 files with h5py, and comparing what the loader makes of them."""

from contextlib import contextmanager

import h5py
import numpy as np
from support import records, run

BOOKKEEPING = ("record_key", "record_index", "record_valid")


def noise(*shape, dtype="float32"):
    """The same values for the same shape, none of them zero."""
    values = np.random.default_rng(shape).integers(1, 100, shape)
    return np.asarray(values / 4 if np.dtype(dtype).kind == "f" else values).astype(dtype)


def write(folder, contents, name="data.h5", options=None, **storage):
    """`contents` maps paths to values, and "path@name" to attributes. Arrays get `storage`."""
    with h5py.File(folder / name, "w", **(options or {})) as file:
        for path, value in contents.items():
            owner, is_attribute, attribute = path.partition("@")
            if is_attribute:
                target = file[owner or "/"] if (owner or "/") in file else file.create_group(owner)
                target.attrs[attribute] = value
            elif isinstance(value, np.ndarray) and value.ndim > 0 and value.size > 0:
                file.create_dataset(path, data=value, **storage)
            else:
                file[path] = value
    return folder / name


@contextmanager
def editing(path):
    with h5py.File(path, "a") as file:
        yield file


def ragged(rows, dtype="float32"):
    column = np.empty(len(rows), dtype=h5py.vlen_dtype(np.dtype(dtype)))
    for i, row in enumerate(rows):
        column[i] = np.asarray(row, dtype=dtype)
    return column


def strings(*values):
    return np.array(values, dtype=h5py.string_dtype())


def fields_of(record):
    """A dumped record without what the loader adds, and without padding."""
    return {
        name: value[: record[f"{name}_lengths"]] if f"{name}_lengths" in record else value
        for name, value in record.items()
        if name not in BOOKKEEPING
        and not (name.endswith("_lengths") and name.removesuffix("_lengths") in record)
    }


def assert_holds(path, expected, *flags):
    """`expected` maps each key, in order, to all its fields. A list has positions for keys."""
    if isinstance(expected, list):
        expected = {str(i): record for i, record in enumerate(expected)}
    found = {record["record_key"]: fields_of(record) for record in records(path, *flags)}
    assert list(found) == list(expected)
    for key, fields in expected.items():
        assert found[key].keys() == fields.keys()
        for name, value in fields.items():
            assert np.shape(found[key][name]) == np.shape(value), (key, name)
            np.testing.assert_array_equal(found[key][name], value, err_msg=f"{key}: {name}")
            if isinstance(value, np.ndarray | np.generic):
                assert found[key][name].dtype == value.dtype.newbyteorder("="), (key, name)


def messages(path, *flags):
    return run("inspect", "dump", path, "--device=cpu", *flags).stderr


def refusal(path, *flags, status=1):
    message = run("inspect", "dump", path, "--device=cpu", *flags, status=status).stderr
    assert path.name in message
    return message
