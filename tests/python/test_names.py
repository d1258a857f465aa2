"""The options rename and positions."""

import numpy as np
import pytest
from support import EMULATED_PLUGIN, dump

import libcollate


def first_batch(path, **options):
    options = {"batch_size": 5, "shuffle": False, "framework": "numpy", "device": "cpu"} | options
    return next(iter(libcollate.Loader(path, **options)))


def test_companions_follow_a_renamed_field_unless_they_have_a_name(train):
    options = {"fields": ["label", "text"], "mask": "label", "global_counts": True}
    old = first_batch(train, **options)
    names = {"label": "text", "text": "label", "label_mask": "attention_mask"}
    new = first_batch(train, rename=names, **options)
    names |= {"label_lengths": "text_lengths", "label_global_length": "text_global_length"}
    assert list(new) == [names.get(name, name) for name in old]
    for name, values in old.items():
        np.testing.assert_array_equal(new[names.get(name, name)], values)
    assert libcollate.Loader(train, rename=names, **options).fields["label"].dtype == "text"


def test_the_collator_renames_a_nested_field(clips):
    batch = libcollate.Collator(rename={"audio.array": "input_values"})(clips[2:4])
    assert batch["input_values"].shape[1] == batch["input_values_lengths"].max()
    assert "array" not in batch["audio"]
    for options in {"rename": {"label": "audio"}}, {"rename": {"label": "text"}, "keep": "text"}:
        with pytest.raises(ValueError, match="twice"):
            libcollate.Collator(**options)(clips[2:4])


@pytest.mark.parametrize(
    ("rename", "message"),
    [
        ({"lable": "labels"}, 'no "lable". Did you mean "label"'),
        ({"label": "text"}, '"text" twice'),
        ({"text": "label_lengths"}, '"label_lengths" twice'),
        ({"record_valid": "valid"}, "every batch has"),
        ({"label": ""}, "empty"),
        ({"label": None}, "expected text"),
    ],
)
def test_a_name_that_cannot_be_given_is_refused(train, rename, message):
    with pytest.raises((ValueError, TypeError), match=f"option rename: .*{message}"):
        first_batch(train, rename=rename)


def test_positions_are_those_of_the_flattening_collator(train, clips):
    from transformers import DataCollatorWithFlattening

    flatten = DataCollatorWithFlattening(return_flash_attn_kwargs=True, return_tensors="np")
    theirs = flatten([{"input_ids": clip["label"].tolist()} for clip in clips[:5]])
    batch = first_batch(train, layout={"label": "packed"}, positions="label")
    np.testing.assert_array_equal(batch["label"], theirs["input_ids"][0])
    np.testing.assert_array_equal(batch["label_positions"], theirs["position_ids"][0], strict=True)
    np.testing.assert_array_equal(batch["label_offsets"], theirs["cu_seq_lens_q"], strict=True)
    assert batch["label_max_length"] == theirs["max_length_q"]
    with pytest.raises(ValueError, match="not packed"):
        first_batch(train, positions="label")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_positions_count_the_rows_of_any_field(train, device):
    if device == "cuda" and not EMULATED_PLUGIN.exists():
        pytest.skip("the emulator needs the CUDA toolkit")
    flags = ["--fields=audio.array,feats", "--positions=audio.array,feats", "--features=whisper"]
    flags += ["--layout=audio.array:packed", "--layout=feats:packed", "--n-mels=2", "--steps=1"]
    flags += ["--batch-size=4", "--shuffle=false", f"--device={device}"]
    (batch,) = dump(train, *flags, env={"COLLATE_CUDA_PLUGIN": str(EMULATED_PLUGIN)})
    for name in "audio.array", "feats":
        lengths = batch[f"{name}_lengths"]
        assert batch[f"{name}_positions"].tolist() == [i for n in lengths for i in range(n)]
        assert batch[f"{name}_max_length"] == lengths.max() > 0
