"""Crops of several fields that run along one clock."""

import logging

import numpy as np
import pytest
import replay
from feature_support import each_row, load, write_clips

import libcollate
from libcollate import transforms as T

devices = pytest.mark.parametrize("device", ["cpu", "cuda"])
LENGTHS = [48_000, 16_321, 7040, 3333, 160_000]
RATES = {"mel": 100, "pitch": 200, "units": 50, "embedding": 0}
ON_CLOCK = {"audio_fields": ["clean"], "field_rate": RATES}
PER_SECOND = {"audio": 16000, "clean": 16000, "mel": 100, "pitch": 200, "units": 50}


def record_of(length):
    """Each value is the sample at which its row begins."""
    samples = np.arange(length, dtype="float32")
    return {
        "audio": samples,
        "clean": np.stack([samples, samples], 1),
        "mel": np.stack([samples[:-240:160]] * 3, 1),
        "pitch": samples[::80],
        "units": samples[:-80:320].astype("int32"),
        "embedding": np.ones(7, "float32"),
    }


@pytest.fixture(scope="module", params=["stored", "given"])
def corpus(request, tmp_path_factory):
    """A folder, and the options that loading it needs."""
    folder, stored = tmp_path_factory.mktemp("corpus"), request.param == "stored"
    options = ON_CLOCK if stored else {}
    libcollate.write(map(record_of, LENGTHS), folder, sample_rate=16000, **options)
    return folder, {} if stored else ON_CLOCK


def cropped(corpus, device, *transforms, **options):
    return list(each_row(load(corpus[0], device, transforms=transforms, **corpus[1], **options)))


def times(row, name):
    return row[name].reshape(len(row[name]), -1)[:, 0]


@devices
@pytest.mark.parametrize("window", [{"seconds": 0.4}, {"field": "mel", "length": 40}])
def test_all_fields_are_cut_at_a_whole_row_of_the_coarsest(corpus, device, window):
    rows = cropped(corpus, device, T.Crop(name="crop", **window))
    for row, length in zip(rows, LENGTHS, strict=True):
        start = row["crop.start"] * (160 if "field" in window else 1)
        assert start % 320 == 0 and len(row["embedding"]) == 7
        for name, rate in PER_SECOND.items():
            count = min(round(0.4 * rate), len(record_of(length)[name]))
            np.testing.assert_array_equal(times(row, name), start + np.arange(count) * 16000 / rate)
    assert rows[0]["crop.start"] > 0


@devices
def test_a_short_record_repeats_in_step(corpus, device):
    row = cropped(corpus, device, T.Crop(seconds=1, short="repeat"))[3]
    for name, rate in PER_SECOND.items():
        np.testing.assert_array_equal(times(row, name), np.arange(rate) * 16000 / rate % 3200)


@devices
def test_a_short_record_gets_zeros_before_its_features(corpus, device):
    steps = T.Crop(seconds=1, short="zeros"), T.Features(kind="kaldi_fbank")
    row = cropped(corpus, device, *steps, pad_value={"units": -1})[3]
    for name, rate in PER_SECOND.items():
        own = times(record_of(3333), name)
        np.testing.assert_array_equal(times(row, name), np.pad(own, (0, rate - len(own))))
    assert len(row["feats"]) == 98


@pytest.mark.parametrize(("start", "first"), [("first", 0), ("center", 16000)])
def test_a_window_can_have_a_fixed_place(corpus, start, first):
    row = cropped(corpus, "cpu", T.Crop(seconds=1, start=start), fields=["audio", "clean"])[0]
    assert row["audio"][0] == row["clean"][0, 0] == first


def test_two_crops_with_outputs_are_two_views(corpus):
    views = [T.Crop(length=99, output=name, name=f"{name}_crop") for name in "ab"]
    for row in cropped(corpus, "cpu", *views, fields=["a", "b", "units"]):
        assert row["a"][0] == row["a_crop.start"] != row["b_crop.start"] == row["b"][0]
        assert row["units"][0] == 0


def test_a_crop_in_one_of_with_an_output_is_a_view_too(corpus):
    view = T.OneOf(output="view", choices=[T.Crop(length=99), T.Crop(length=999)])
    for row in cropped(corpus, "cpu", view, fields=["audio", "view"]):
        assert len(row["view"]) in (99, 999)
        assert len(row["audio"]) == LENGTHS[row["record_index"]]


def test_computed_features_are_cut_with_the_stored_fields(corpus):
    steps = T.Features(kind="stft", hop_length=160), T.Crop(seconds=0.2, name="crop")
    whole = cropped(corpus, "cpu", steps[0])
    for row, other in zip(cropped(corpus, "cpu", *steps), whole, strict=True):
        assert row["units"][0] == row["audio"][0] == row["crop.start"]
        np.testing.assert_array_equal(row["feats"], other["feats"][row["units"][0] // 160 :][:20])


@devices
def test_speed_and_resample_take_all_audio_along(corpus, device):
    steps = T.Resample(rate=8000), T.Speed(factors=[0.9, 1.1]), T.Crop(length=1000)
    for row in cropped(corpus, device, *steps, fields=["audio", "clean"]):
        np.testing.assert_allclose(row["audio"], row["clean"][:, 1], rtol=1e-6)


def test_the_option_crop_seconds_cuts_them_too(corpus):
    for row in cropped(corpus, "cpu", crop_seconds=0.2):
        assert row["audio"][0] == row["clean"][0, 0] == row["units"][0] and len(row["units"]) == 10


def test_only_the_blocks_of_the_window_are_read(tmp_path):
    libcollate.write([record_of(4_000_000)], tmp_path, sample_rate=16000, **ON_CLOCK)
    steps = [T.Resample(rate=24000), T.Crop(seconds=0.2)]
    with libcollate.Loader(tmp_path, transforms=steps, device="cpu") as loader:
        assert len(list(loader)) == 1
        assert 0 < loader.stats()["read_bytes"] <= 6 * 2 * 65536


def test_a_speed_refuses_what_it_cannot_take_along(corpus):
    with pytest.raises(ValueError, match=r'transforms\[0\] \(speed\).*"mel".*out of step.*fields'):
        cropped(corpus, "cpu", T.Speed(factors=[0.9]))


def test_a_warp_and_mixup_refuse_frame_labels(corpus):
    with pytest.raises(ValueError, match=r'\(warp\) changes field "mel", so "units" would be out'):
        cropped(corpus, "cpu", T.Warp(field="mel"), fields=["mel", "units"])
    with pytest.raises(ValueError, match='"pitch" runs along time'):
        cropped(corpus, "cpu", T.Mix(beta=1, labels="pitch"))
    assert len(cropped(corpus, "cpu", T.Warp(field="mel"), fields=["mel", "audio"])) == 5


def test_undeclared_fields_are_seen_among_several_rates(tmp_path):
    for rate in 8000, 16000:
        records = [
            record_of(length) | {"audio": np.ones(length * rate // 16000)} for length in LENGTHS
        ]
        libcollate.write(records, tmp_path / str(rate), sample_rate=rate)
    steps = [T.Resample(rate=12000), T.Speed(factors=[0.5])]
    with pytest.raises(ValueError, match='"units" would be out of step'):
        load(f"{tmp_path}/*", "cpu", transforms=steps, fields=["audio", "units"])
    with pytest.raises(ValueError, match='"clean" is as long as "audio", and would keep its old'):
        load(tmp_path / "16000", "cpu", transforms=steps[:1])


def test_one_faulty_alignment_does_not_hide_the_rest(tmp_path, caplog):
    records = [record_of(length) for length in range(8000, 40_000, 2000)]
    records[5]["units"] = records[5]["units"][:-9]
    libcollate.write(records, tmp_path, sample_rate=16000)
    load(tmp_path, "cpu", transforms=[T.Speed(factors=[0.5])], fields=["audio", "units"])
    assert '"units" stays whole' in caplog.text


def test_a_wrong_rate_is_refused_with_the_record(corpus):
    options = {"field_rate": RATES | {"units": 100}, "audio_fields": "clean"}
    with pytest.raises(ValueError, match=r'record "0".*3\.000 s.*"units" lasts 1\.500 s'):
        load(corpus[0], "cpu", transforms=[T.Crop(seconds=1)], **options)


@pytest.mark.parametrize("field", ["clean", "mel", "pitch", "units"])
def test_a_field_without_a_rate_is_never_left_out_of_step(tmp_path, field):
    libcollate.write(map(record_of, LENGTHS), tmp_path, sample_rate=16000)
    with pytest.raises(ValueError, match=f'"{field}" would be out of step.*field_rate'):
        load(tmp_path, "cpu", transforms=[T.Crop(seconds=1)], fields=["audio", field])


def test_a_transcript_that_stays_whole_is_reported_unless_its_rate_is_0(tmp_path, caplog):
    records = ({"audio": replay.noise(n, n), "label": np.arange(n % 7)} for n in LENGTHS)
    libcollate.write(records, tmp_path, sample_rate=16000)
    with caplog.at_level(logging.WARNING, "libcollate"):
        load(tmp_path, "cpu", transforms=[T.Crop(seconds=1)], field_rate={"label": 0})
        assert not caplog.messages
        load(tmp_path, "cpu", transforms=[T.Crop(seconds=1)])
    assert '"label" stays whole' in caplog.text


@devices
def test_shortest_leaves_no_padding_for_a_statistic(tmp_path, device):
    clips = [replay.noise(length, length) for length in (900, 700, 1500, 5000)]
    steps = [T.Crop(shortest=True, length=1200, name="c"), T.Level(measure="peak")]
    batches = load(write_clips(tmp_path, clips), device, transforms=steps, batch_size=2)
    assert [batch["audio"].shape for batch in batches] == [(2, 700), (2, 1200)]
    for row, clip in zip(each_row(batches), clips, strict=True):
        window = clip[row["c.start"] :][: len(row["audio"])]
        np.testing.assert_allclose(row["audio"], window / np.abs(window).max(), atol=1e-6)


def test_the_writer_stores_the_rate_of_a_field_that_it_computes(tmp_path):
    clip = replay.noise(22050, 0)
    options = {"features": "hifigan", "field_rate": {"feats": 22050 / 256}}
    libcollate.write([{"audio": clip}], tmp_path, sample_rate=22050, **options)
    (row,) = each_row(load(tmp_path, "cpu", transforms=[T.Crop(length=8192, name="c")]))
    frame, rest = divmod(row["c.start"], 256)
    assert frame > 0 and rest == 0
    np.testing.assert_array_equal(row["audio"], clip[row["c.start"] :][:8192])
    np.testing.assert_allclose(row["feats"], replay.hifigan_mel(clip)[frame:][:32], atol=1e-4)


def test_the_collator_cuts_in_step():
    collate = libcollate.Collator(
        transforms=[T.Crop(seconds=0.2)], sample_rate=16000, framework="numpy", **ON_CLOCK
    )
    for row in each_row([collate(map(record_of, LENGTHS))]):
        assert len({times(row, name)[0] for name in PER_SECOND}) == 1
        assert len(row["audio"]) == 3200 and len(row["units"]) == 10
