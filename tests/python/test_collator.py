"""Collator and Dataset, alone and inside PyTorch's DataLoader."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from python_support import assert_holds_its_clips
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from libcollate import Collator, Dataset, Field, Loader


def test_the_records_nesting_is_kept(clips):
    batch = Collator(mask=["audio.array"])(clips[:6])
    audio = [torch.from_numpy(clip["audio"]["array"]) for clip in clips[:6]]
    assert torch.equal(batch["audio"]["array"], pad_sequence(audio, batch_first=True))
    assert batch["audio"]["array_lengths"].tolist() == [len(clip) for clip in audio]
    assert torch.equal(batch["audio"]["array_mask"].sum(1), batch.host["audio.array_lengths"])
    assert batch["audio"]["features"]["rms"].dtype == torch.float32
    assert batch["text"] == [clip["text"] for clip in clips[:6]]


def test_dotted_and_numeric_names_stay_as_they_were():
    batch = Collator()([{"a.b": [1], 7: {"c": 2}}])
    assert (batch["a.b"].tolist(), batch["a.b_lengths"].tolist()) == ([[1]], [1])
    assert batch[7]["c"].tolist() == [2]


def test_kept_fields_pass_through_in_the_order_of_the_rows():
    things = [object() for _ in range(3)]
    records = [
        {"x": np.ones(length), "meta": {"thing": thing}, "words": {"any": None}}
        for length, thing in zip([1, 3, 2], things, strict=True)
    ]
    batch = Collator(keep=["meta.thing", "words"], sort="descending")(records)
    assert batch["meta"]["thing"] == [things[1], things[2], things[0]]
    assert batch["words"] == [{"any": None}] * 3


def test_python_numbers_get_default_collates_types():
    records = [{"i": 1, "f": 0.1, "b": True}, {"i": -(2**63), "f": 2.0, "b": False}]
    batch = Collator()(records)
    for name, wanted in torch.utils.data.default_collate(records).items():
        torch.testing.assert_close(batch[name], wanted, rtol=0, atol=0)


def test_strided_swapped_and_tracked_arrays_are_taken():
    matrix = np.arange(12, dtype="float32").reshape(3, 4)
    frozen = np.frombuffer(matrix.tobytes(), "float32").reshape(3, 4)
    forms = [
        np.asfortranarray(matrix),
        matrix.astype(">f4"),
        matrix[::-1].copy()[::-1],
        frozen,
        Collator(framework="dlpack")([{"x": row} for row in matrix])["x"],
        torch.from_numpy(matrix.T.copy()).T,
        torch.tensor(matrix, requires_grad=True),
        torch.arange(-4.0, 12.0).view(4, 4)[1:],
    ]
    batch = Collator(framework="numpy")([{"x": form} for form in forms])
    np.testing.assert_array_equal(batch["x"], np.stack([matrix] * len(forms)), strict=True)


@pytest.mark.parametrize(
    ("records", "kind", "message"),
    [
        ([], ValueError, "record"),
        ({"x": 1}, TypeError, "list of records"),
        ([(np.ones(2), 1)], TypeError, "must be a dict"),
        ([{"x": None}], TypeError, r'keep=\["x"\]'),
        ([{"x": ["a", "b"]}], TypeError, r'keep=\["x"\]'),
        ([{"x": np.ones(2, complex)}], TypeError, "complex128"),
        ([{"x": torch.ones(2, dtype=torch.cfloat)}], TypeError, 'field "x"'),
        ([{"x": np.ones(2, np.longdouble)}], TypeError, 'field "x"'),
        ([{"x": [[1], [1, 2]]}], ValueError, "rectangular"),
        ([{"x": np.ones([1] * 9)}], ValueError, "at most 7"),
        ([{"x": torch.ones([1] * 9)}], ValueError, "at most 7"),
        ([{"x": 2**63}], ValueError, "does not fit"),
        ([{"x": "a\0b"}], ValueError, "zero character"),
        ([{"a": {"b": 1}, "a.b": 2}], ValueError, "twice"),
        ([{"x": 1}, {"y": 1}], ValueError, '"y"'),
        ([{"x": np.ones((2, 3))}, {"x": np.ones((2, 4))}], ValueError, "only the first axis"),
    ],
)
def test_a_refused_batch_names_its_cause_and_does_no_harm(records, kind, message):
    collator = Collator()
    with pytest.raises(kind, match=message):
        collator(records)
    assert collator([{"z": [1, 2]}])["z"].tolist() == [[1, 2]]


def test_a_kept_field_must_exist():
    with pytest.raises(ValueError, match='record 1 has no field "y"'):
        Collator(keep="y")([{"x": 1, "y": 1}, {"x": 2}])


def test_threads_can_share_a_collator():
    collator = Collator()
    with ThreadPoolExecutor(4) as pool:
        batches = list(pool.map(lambda i: collator([{"x": np.full(50_000, i)}]), range(64)))
    assert [batch["x"].unique().tolist() for batch in batches] == [[i] for i in range(64)]


def test_a_dataset_gives_any_record(train, clips):
    dataset = Dataset(train)
    assert len(dataset) == len(clips) == len(list(dataset))
    for index in (0, 1, np.int64(7), -1):
        record, clip = dataset[index], clips[index]
        assert torch.equal(record["audio.array"], torch.from_numpy(clip["audio"]["array"]))
        assert record["audio.features.rms"] == clip["audio"]["features"]["rms"]
        assert (record["text"], record["record_key"]) == (clip["text"], str(index % len(clips)))
    for index in (len(clips), -len(clips) - 1):
        with pytest.raises(IndexError, match="has 23"):
            dataset[index]


def test_a_dataset_describes_and_selects_its_fields(train, clips):
    dataset = Dataset(train, framework="numpy", fields=["label"], dtype={"label": "uint8"})
    longest = max(len(clip["audio"]["array"]) for clip in clips)
    assert dataset.fields["audio.array"] == Field("float32", (longest,), True, 16000, ())
    assert list(dataset[3]) == ["label", "record_key"]
    np.testing.assert_array_equal(dataset[3]["label"], clips[3]["label"].astype("u1"), strict=True)


def test_pickles_keep_their_options_and_their_folder(train, monkeypatch):
    monkeypatch.chdir(train.parent)
    dataset = Dataset(train.name, fields=["label"], framework="numpy")
    collator = Collator(pad_value={"label": -1}, framework="numpy")
    collator([dataset[0]])
    monkeypatch.chdir("/")
    dataset, collator = pickle.loads(pickle.dumps((dataset, collator)))
    assert collator([dataset[0], dataset[1]])["label"][0, 1] == -1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("start", "workers"), [(None, 0), ("fork", 2), ("spawn", 1)])
def test_a_dataloader_over_both_gives_the_loaders_batches(train, clips, start, workers):
    dataset, collator = Dataset(train), Collator()
    assert_holds_its_clips(collator([dataset[0], dataset[1]]), clips)  # opened before the fork
    batches = DataLoader(
        dataset, 5, collate_fn=collator, num_workers=workers, multiprocessing_context=start
    )
    loader = Loader(train, batch_size=5, shuffle=False, device="cpu")
    for got, wanted in zip(list(batches), loader, strict=True):
        assert got.keys() == wanted.keys()
        for name in got.keys() - {"record_index"}:
            np.testing.assert_array_equal(got[name], wanted[name], strict=True)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_worker_cannot_deliver_to_the_gpu():
    def refusal(records):  # a DataLoader whose worker has raised takes seconds to shut down
        with pytest.raises(RuntimeError) as caught:
            Collator(device="cuda")(records)
        return str(caught.value)

    [message] = DataLoader(
        [{"x": 1}], collate_fn=refusal, num_workers=1, multiprocessing_context="fork"
    )
    assert "only in the main process" in message
