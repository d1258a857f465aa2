"""Element types, promotion, layouts, masks and padding, against NumPy and PyTorch.

Each case runs through both the loader and the collator.
"""

import itertools

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

import libcollate

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]
LENGTHS = [67, 0, 1, 1031, 8]  # odd ones misalign the rows, and long ones reach the vector code


@pytest.fixture(params=["loader", "collator"])
def batch_of(request, tmp_path):
    def make(records, shard_bytes="1G", **options):
        if request.param == "collator":
            return libcollate.Collator(**options)(records)
        libcollate.write(records, tmp_path, overwrite=True, shard_bytes=shard_bytes)
        size = len(records)
        [batch] = libcollate.Loader(
            tmp_path, batch_size=size, shuffle=False, device="cpu", **options
        )
        return batch

    return make


def any_bits(dtype, length):
    """Random bit patterns, which include infinities, NaNs and subnormals."""
    size = getattr(torch, dtype).itemsize
    generator = torch.Generator().manual_seed(length)
    top = 2 if dtype == "bool" else 256
    data = torch.randint(top, (length * size + 8,), dtype=torch.uint8, generator=generator)
    return data.view(getattr(torch, dtype))[:length]


def convertible(source, target, length):
    if source == "bool" or target not in INTEGERS:
        return any_bits(source, length)
    if source in INTEGERS:  # one that does not fit is refused
        low = max(np.iinfo(source).min, np.iinfo(target).min)
        high = min(np.iinfo(source).max, np.iinfo(target).max)
        values = np.random.default_rng(length).integers(low, high, length, source, endpoint=True)
        values[:2] = [low, high][:length]
        return torch.from_numpy(values)
    # PyTorch leaves floats outside the integer's range undefined.
    low = 0 if target.startswith("u") else -120
    return torch.linspace(low, 120, length).to(getattr(torch, source))


def as_numpy(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()


def assert_same(got, wanted, what=""):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), what
    if got.is_floating_point():
        got, wanted = got.double(), wanted.double()
        numbers = ~wanted.isnan()
        assert torch.equal(got.signbit()[numbers], wanted.signbit()[numbers]), what
    np.testing.assert_array_equal(got.numpy(), wanted.numpy(), err_msg=what)


@pytest.mark.parametrize("source", DTYPES)
def test_every_conversion_is_pytorchs(batch_of, source):
    records = [
        {target: convertible(source, target, length) for target in DTYPES}
        | {f"one_{target}": convertible(source, target, length + 2)[1] for target in DTYPES}
        for length in LENGTHS
    ]
    dtypes = {name: name.removeprefix("one_") for name in records[0]}
    batch = batch_of(records, dtype=dtypes)
    for name, target in dtypes.items():
        rows = [record[name].to(getattr(torch, target)) for record in records]
        wanted = pad_sequence(rows, batch_first=True) if rows[0].ndim else torch.stack(rows)
        assert_same(batch[name], wanted, f"{source} to {name}")


@pytest.mark.parametrize("framework", ["torch", "numpy"])
def test_every_type_keeps_its_bits(batch_of, framework):
    records = [{dtype: as_numpy(any_bits(dtype, n)) for dtype in DTYPES} for n in LENGTHS]
    batch = batch_of(records, framework=framework, layout=dict.fromkeys(DTYPES, "packed"))
    for dtype in DTYPES:
        got = as_numpy(batch[dtype]) if framework == "torch" else batch[dtype]
        assert got.dtype.name == dtype
        assert got.tobytes() == b"".join(record[dtype].tobytes() for record in records)


@pytest.mark.parametrize(("value", "dtype"), [(256, "uint8"), ([1, -1], "uint64")])
def test_an_integer_that_would_wrap_is_refused(batch_of, value, dtype):
    with pytest.raises(ValueError, match=f"does not fit into {dtype}"):
        batch_of([{"label": value}], dtype={"label": dtype})


def test_floats_saturate_as_integers_and_nan_is_zero(batch_of):
    values = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, -0.9, 2.9], "float32")
    batch = batch_of([dict.fromkeys(INTEGERS, values)], dtype={name: name for name in INTEGERS})
    for name in INTEGERS:
        top, bottom = np.iinfo(name).max, np.iinfo(name).min
        assert batch[name][0].tolist() == [0, top, bottom, top, bottom, 0, 2]


@pytest.mark.parametrize("shard_bytes", [1, "1G"], ids=["between shards", "within a shard"])
def test_mixed_types_are_promoted_as_in_numpy(batch_of, shard_bytes):
    pairs = list(itertools.product([name for name in DTYPES if name != "bfloat16"], repeat=2))
    records = [
        {f"{a} {b}": as_numpy(any_bits((a, b)[row], 2100)) for a, b in pairs}
        | {f"one {a} {b}": as_numpy(any_bits((a, b)[row], 1))[0] for a, b in pairs}
        for row in range(2)
    ]
    batch = batch_of(records, shard_bytes, framework="numpy")
    for name in records[0]:
        with np.errstate(invalid="ignore"):
            wanted = np.stack([record[name] for record in records])
        np.testing.assert_array_equal(batch[name], wanted, strict=True, err_msg=name)


def test_an_empty_list_has_no_say_in_type_or_shape(batch_of):
    records = [{"label": [], "feats": []}, {"label": [3, 4], "feats": np.ones((1, 2), "float32")}]
    batch = batch_of(records)
    assert_same(batch["label"], torch.tensor([[0, 0], [3, 4]]))
    assert_same(batch["feats"], torch.tensor([[[0.0, 0.0]], [[1.0, 1.0]]]))


@pytest.mark.parametrize("target", ["int16", *FLOATS])
@pytest.mark.parametrize("shard_bytes", [1, "1G"], ids=["between shards", "within a shard"])
def test_audio_has_full_scale_one_however_it_was_given(batch_of, target, shard_bytes):
    pcm = any_bits("int16", 1031)
    between_steps = torch.linspace(-0.9, 0.9, 77)
    given = [pcm, pcm / 32768, pcm.double() / 32768, between_steps]
    batch = batch_of([{"audio": clip} for clip in given], shard_bytes, dtype={"audio": target})
    wanted = pad_sequence([pcm / 32768] * 3 + [between_steps], batch_first=True)
    wanted = (wanted * 32768).round() if target == "int16" else wanted
    assert_same(batch["audio"], wanted.to(getattr(torch, target)))


@pytest.mark.parametrize("layout", ["padded", "time_major"])
@pytest.mark.parametrize("multiple", [1, 24])
@pytest.mark.parametrize(
    ("dtype", "trailing", "padding"),
    [
        ("float32", (), -11.5),
        ("float32", (80,), float("-inf")),
        ("float64", (3, 2), float("nan")),
        ("float16", (5,), 0.1),
        ("bfloat16", (), -0.0),
        ("int64", (), -100),
        ("uint8", (3,), 255),
        ("bool", (), True),
    ],
)
def test_padding_is_pad_sequences(batch_of, layout, multiple, dtype, trailing, padding):
    width = int(np.prod(trailing))
    rows = [any_bits(dtype, length * width).view(length, *trailing) for length in LENGTHS]
    batch = batch_of(
        [{"x": row} for row in rows],
        layout={"x": layout},
        pad_value={"x": padding},
        pad_to_multiple={"x": multiple},
        mask=["x"],
    )
    longest = -(-max(LENGTHS) // multiple) * multiple

    def padded(rows, padding):
        stretcher = rows[0].new_zeros(longest, *rows[0].shape[1:])
        result = pad_sequence([*rows, stretcher], batch_first=True, padding_value=padding)[:-1]
        return result if layout == "padded" else result.transpose(0, 1)

    assert_same(batch["x"], padded(rows, padding))
    assert_same(batch["x_mask"], padded([torch.ones(n, dtype=torch.bool) for n in LENGTHS], 0))
    assert_same(batch["x_lengths"], torch.tensor(LENGTHS))


def test_packed_is_the_concatenation_in_sorted_order(batch_of):
    rows = [torch.randn(length, 3) for length in [*LENGTHS, 8]]
    batch = batch_of([{"x": row} for row in rows], layout={"x": "packed"}, sort="descending")
    rows.sort(key=len, reverse=True)
    assert_same(batch["x"], torch.cat(rows))
    offsets = torch.tensor([0, *map(len, rows)]).cumsum(0)
    assert_same(batch["x_offsets"], offsets.int())


def test_a_batch_of_empty_arrays_has_no_columns(batch_of):
    batch = batch_of([{"x": torch.zeros(0, 3)}] * 2, mask=["x"])
    assert (batch["x"].shape, batch["x_mask"].shape) == ((2, 0, 3), (2, 0))


@pytest.mark.parametrize(("dtype", "padding"), [("uint8", -1), ("int32", 0.5), ("int8", 128)])
def test_a_pad_value_that_the_type_cannot_hold_is_refused(batch_of, dtype, padding):
    with pytest.raises(ValueError, match="pad_value"):
        batch_of([{"x": np.ones(2, dtype)}], pad_value={"x": padding})
