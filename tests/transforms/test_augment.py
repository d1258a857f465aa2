"""Crops, speed and SpecAugment: single cases, the spread of the draws, and replay."""

import json

import numpy as np
import pytest
import torch
from feature_support import as_flags, as_float, assert_uniform, load, rows, voiced, write_clips
from support import dump

import libcollate

devices = pytest.mark.parametrize("device", ["cpu", "cuda"])
EVERYTHING = {
    "features": "kaldi_fbank",
    "n_mels": 20,
    "fields": "feats",
    "crop_seconds": 0.5,
    "speed": [0.9, 1.0, 1.1],
    "time_masks": 2,
    "freq_masks": 2,
    "freq_mask_width": 5,
    "time_warp": 4,
    "dither": 1,
}


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    clips = [voiced(length, length) for length in range(3000, 23000, 500)]
    return write_clips(tmp_path_factory.mktemp("speech"), clips), clips


def ramp(length):
    """Each sample tells where it lies."""
    return np.arange(length, dtype="float32")


def write_frames(folder, lengths, bins=1):
    records = ({"feats": np.repeat(ramp(n)[:, None] + 1, bins, axis=1)} for n in lengths)
    libcollate.write(records, folder)
    return folder


@devices
@pytest.mark.parametrize(
    "options", [{}, {"io": "mmap"}, {"verify": False}, {"layout": {"audio": "time_major"}}]
)
def test_a_crop_without_shuffling_is_the_centre(tmp_path, device, options):
    lengths = [0, 100, 40_000, 40_001, 123_457]
    write_clips(tmp_path, map(ramp, lengths))
    (batch,) = load(tmp_path, device, crop_seconds=2.5, **options)
    batch["audio"] = batch["audio"].T if "layout" in options else batch["audio"]
    for got, length in zip(rows([batch], "audio"), lengths, strict=True):
        first = max(length - 40_000, 0) // 2
        np.testing.assert_array_equal(got, ramp(length)[first : first + 40_000])


def test_crops_start_anywhere_and_move_with_the_epoch(tmp_path):
    write_frames(tmp_path, [69] * 2000)
    starts = []
    for epoch in (0, 1):
        (batch,) = load(
            tmp_path, "cpu", crop_seconds=0.5, shuffle=True, epoch=epoch, batch_size=2000
        )
        assert (np.diff(batch["feats"], axis=1) == 1).all() and batch["feats"].shape[1] == 50
        starts.append(batch["feats"][np.argsort(batch["record_index"]), 0, 0] - 1)
    assert_uniform(starts[0], 20)
    assert_uniform((starts[1] - starts[0]) % 20, 20)


def test_a_crop_reads_and_verifies_only_its_blocks(tmp_path):
    write_clips(tmp_path, [ramp(1_000_000)])
    shard = tmp_path / "shard-00000.h5"
    data = bytearray(shard.read_bytes())
    data[data.index(np.float32(400_000).tobytes())] ^= 1
    shard.write_bytes(data)
    with libcollate.Loader(tmp_path, device="cpu", crop_seconds=1, shuffle=False) as loader:
        assert [batch["audio"][0, 0] for batch in loader] == [492_000]
        assert loader.stats()["read_bytes"] == 2 * 65536
    # This window starts after the changed sample, but within its block.
    with pytest.raises(libcollate.DataError, match="checksum mismatch"):
        load(tmp_path, "cpu", crop_seconds=12.4)


@devices
@pytest.mark.parametrize("factor", [0.9, 1.0, 1.1, 0.5, 0.937, 2])
def test_speed_is_torchaudios(speech, device, factor):
    torchaudio = pytest.importorskip("torchaudio")
    folder, clips = speech
    got = rows(load(folder, device, speed=factor, max_seconds=0.4), "audio")
    for values, clip in zip(got, clips[:7], strict=True):
        wanted, _ = torchaudio.functional.speed(as_float(clip).double(), 16000, factor)
        np.testing.assert_allclose(values, wanted, atol=1e-6)


def test_features_are_those_of_the_audio_as_it_is_delivered(speech):
    options = {"features": "kaldi_fbank", "fft_mag": True}
    (batch,) = load(speech[0], "cpu", speed=[0.9, 1.0, 1.1], crop_seconds=0.7, **options)
    assert batch["audio_lengths"].max() == 11_200
    collator = libcollate.Collator(sample_rate=16000, **options)
    wanted = collator([{"audio": row} for row in rows([batch], "audio")])
    for name in ("feats", "fft_mag"):
        np.testing.assert_array_equal(batch[name], wanted[name])


def test_speeds_are_drawn_evenly(tmp_path):
    write_clips(tmp_path, [np.ones(99, "int16")] * 1500)
    (batch,) = load(tmp_path, "cpu", speed=[0.9, 1.0, 1.1], batch_size=1500)
    assert_uniform([[110, 99, 90].index(length) for length in batch["audio_lengths"]], 3)


@pytest.mark.parametrize("static", [False, True])
def test_budgets_hold_at_every_speed(speech, static):
    options = {"speed": [0.6, 1.0, 1.7], "batch_seconds": 4, "buckets": 4, "static_shapes": static}
    for epoch in range(4):
        ranks = [
            load(speech[0], "cpu", rank=rank, world_size=3, shuffle=True, epoch=epoch, **options)
            for rank in range(3)
        ]
        batches = [batch for step in zip(*ranks, strict=True) for batch in step]
        assert max(batch["audio"].size for batch in batches) <= 4 * 16000
        valid = [i for batch in batches for i in batch["record_index"][batch["record_valid"]]]
        assert sorted(valid) == list(range(40))


@pytest.mark.parametrize(("width", "widest"), [(7, 7), (0.1, 4)])
def test_time_masks_take_any_width_and_place_inside_the_record(tmp_path, width, widest):
    write_frames(tmp_path, [200] + [40] * 6000, bins=2)
    options = {"time_masks": 1, "time_mask_width": width, "pad_value": {"feats": -1}}
    (batch,) = load(tmp_path, "cpu", batch_size=6001, **options)
    assert (batch["feats"][1:, 40:] == -1).all()
    masked = (batch["feats"][1:, :40] == 0).all(axis=2)
    assert_uniform(masked.sum(axis=1), widest + 1)
    assert_uniform(masked[masked.sum(axis=1) == widest].argmax(axis=1), 40 - widest + 1)
    assert (np.abs(np.diff(masked.astype(int), axis=1)).sum(axis=1) <= 2).all()


def test_frequency_masks_cover_all_of_a_record_and_none_of_its_padding(tmp_path):
    write_frames(tmp_path, [9] + [3] * 4000, bins=12)
    options = {"freq_masks": 1, "freq_mask_width": 5, "masked_value": -7}
    (batch,) = load(tmp_path, "cpu", batch_size=4001, **options)
    masked = batch["feats"][1:] == -7
    assert not masked[:, 3:].any() and (masked[:, :3] == masked[:, :1]).all()
    widths = masked[:, 0].sum(axis=1)
    assert_uniform(widths, 6)
    assert_uniform(masked[widths == 5, 0].argmax(axis=1), 8)


def test_a_warp_is_torchs_interpolation_of_both_sides(tmp_path):
    write_frames(tmp_path, [7] + [16] * 3000)
    short, *warped = rows(load(tmp_path, "cpu", time_warp=3, batch_size=3001))
    frames = torch.arange(1.0, 17)[None, None]

    def stretch(part, size):
        return torch.nn.functional.interpolate(part, size, mode="linear")[0, 0]

    moves = [(at, shift) for at in range(4, 13) for shift in range(-3, 4)]
    warps = np.stack(
        [
            torch.cat([stretch(frames[..., :at], at + by), stretch(frames[..., at:], 16 - at - by)])
            for at, by in moves
        ]
    )
    errors = np.abs(np.stack(warped)[:, None, :, 0] - warps).max(axis=2)
    assert errors.min(axis=1).max() < 1e-5
    found = [moves[i] for i in errors.argmin(axis=1)]
    assert_uniform([shift + 3 for _, shift in found], 7)
    assert_uniform([at - 4 for at, shift in found if shift], 9)
    assert short[:, 0].tolist() == list(range(1, 8))


@devices
def test_a_record_gets_the_same_draws_on_any_rank_batch_and_device(speech, device):
    def by_record(batches):
        indices = [index for batch in batches for index in batch["record_index"]]
        return dict(zip(indices, rows(batches), strict=True))

    options = EVERYTHING | {"shuffle": True, "seed": 5, "epoch": 3}
    wanted = by_record(load(speech[0], "cpu", **options))
    place = {"rank": 1, "world_size": 4, "batch_size": 3, "resident_bytes": "300K"}
    for index, values in by_record(load(speech[0], device, **options, **place)).items():
        np.testing.assert_allclose(values, wanted[index], atol=0 if device == "cpu" else 2e-3)
    other = by_record(load(speech[0], "cpu", **options | {"seed": 6, "epoch": 2}))
    assert not any(np.array_equal(other[index], wanted[index]) for index in wanted)


def test_a_step_can_be_replayed_and_resumed(speech):
    options = EVERYTHING | {"batch_seconds": 2, "buckets": 3, "epoch": 2, "device": "cpu"}
    with libcollate.Loader(speech[0], **options) as loader:
        steps = iter(loader)
        for _ in range(4):
            next(steps)
        state = json.loads(json.dumps(loader.state_dict()))
        rest = [batch["feats"].clone() for batch in steps]
    (replayed,) = dump(speech[0], "--step=4", "--steps=1", *as_flags(options))
    np.testing.assert_array_equal(replayed["feats"], rest[0])
    with libcollate.Loader(speech[0], **options) as loader:
        loader.load_state_dict(state)
        assert all(torch.equal(b["feats"], feats) for b, feats in zip(loader, rest, strict=True))
    with pytest.raises(ValueError, match="speed"):
        libcollate.Loader(speech[0], **options | {"speed": 1.1}).load_state_dict(state)


@pytest.mark.parametrize("option", [{"crop_seconds": 0.2}, {"speed": 1.1}])
@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("fft_mag", lambda n: np.ones(129, "float32"), "compute it with fft_mag=true"),
        ("feats", lambda n: np.ones((n // 160, 4), "float32"), "compute it with features"),
        ("pitch", lambda n: np.ones(n // 4000, "float32"), "Leave that out"),
        ("label", lambda n: np.ones((n - 240) // 160, "int32"), "Leave that out"),
        ("label", lambda n: np.ones(n // 1100, "int32"), None),
        ("speaker_vector", lambda n: np.ones(192, "float32"), None),
    ],
)
def test_a_stored_field_that_would_be_out_of_step_is_refused(tmp_path, option, name, make, words):
    records = [{"audio": voiced(n, n), name: make(n)} for n in (4000, 9000, 20000)]
    libcollate.write(records, tmp_path, sample_rate=16000)
    if words:
        with pytest.raises(ValueError, match=f'"{name}" would be out of step.*{words}'):
            load(tmp_path, "cpu", **option)
    (batch,) = load(tmp_path, "cpu", fields="audio" if words else ["audio", name], **option)
    assert batch["audio"].shape[1] < 20000


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"speed": 3}, "from 0.5 to 2"),
        ({"speed": 0.9999}, "three decimals"),
        ({"crop_seconds": 0}, "hold nothing"),
        ({"time_masks": 1}, "option time_masks works on feats"),
    ],
)
def test_impossible_options_are_named(speech, options, words):
    with pytest.raises(ValueError, match=words):
        load(speech[0], "cpu", **options)


def test_a_budget_in_seconds_cannot_follow_a_crop_of_stored_features(tmp_path):
    record = {"audio": np.zeros(16000, "int16"), "feats": np.zeros((100, 2), "float32")}
    libcollate.write([record] * 10, tmp_path, sample_rate=16000)
    options = {"fields": "feats", "crop_seconds": 0.2}
    with pytest.raises(ValueError, match="give batch_length"):
        load(tmp_path, "cpu", batch_seconds=1, **options)
    batches = load(tmp_path, "cpu", batch_length=100, length_field="feats", **options)
    assert [batch["feats"].shape for batch in batches] == [(5, 20, 2)] * 2
