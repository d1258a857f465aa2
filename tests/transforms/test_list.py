"""The list as a whole: how it is given, what is refused, and what holds for any list."""

import json
import logging
import pickle
import shutil

import numpy as np
import pytest
import replay
import torch
from feature_support import as_flags, each_row, load, spell, voiced, write_clips
from support import dump, run

import libcollate
from libcollate import transforms as T

devices = pytest.mark.parametrize("device", ["cpu", "cuda"])
CLIPS = [voiced(length, length) for length in range(1000, 13_000, 500)]
FBANK = T.Features(kind="kaldi_fbank", n_mels=12, dither=1)
EVERYTHING = [
    T.Resample(rate=12000),
    T.Speed(factors=[0.8, 1, 1.25], p=0.8, name="speed"),
    T.Crop(seconds=0.3, p=0.5, name="crop"),
    T.OneOf(choices=[T.Reverb(dataset="rooms"), T.Mix(dataset="noise", snr=(0, 9), fill="next")]),
    T.Mix(beta=1, different="speaker", p=0.5, name="mixup"),
    T.Level(measure="rms", db=(-30, -20)),
    FBANK,
    T.Warp(width=3),
    T.Normalize(by="mean"),
    T.Mask(count=2, width=5, value="mean"),
    T.Substitute(width=4),
    T.Stack(frames=3, stride=2),
]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    records = [{"audio": clip, "speaker": i % 3, "text": "a"} for i, clip in enumerate(CLIPS)]
    libcollate.write(records, folder / "train", sample_rate=16000)
    libcollate.write(records, folder / "no-rate")
    write_clips(folder / "stereo", [np.ones((900, 2), "float32")] * 2)
    write_clips(folder / "noise", [replay.noise(n, n) for n in (800, 3000, 9000)], 8000)
    write_clips(folder / "rooms", [replay.response(n, n) for n in (300, 2000)])
    return folder


@pytest.fixture(autouse=True)
def in_the_corpus(corpus, monkeypatch):
    monkeypatch.chdir(corpus)


def assert_same(batches, others):
    assert len(batches) == len(others) > 0
    for batch, other in zip(batches, others, strict=True):
        assert batch.keys() == other.keys()
        for name, values in batch.items():
            np.testing.assert_array_equal(values, other[name], err_msg=name)


def open_loader(transforms=EVERYTHING, path="train", **options):
    options = {"device": "cpu", "framework": "numpy", "batch_size": 4} | options
    return libcollate.Loader(path, transforms=transforms, **options)


# ---- How it is given


def test_classes_dicts_text_a_config_and_a_flag_mean_the_same(tmp_path):
    text = json.dumps(EVERYTHING, default=spell)
    (tmp_path / "config.json").write_text(f'{{"transforms": {text}}}')
    wanted = load("train", "cpu", transforms=EVERYTHING)
    assert_same(load("train", "cpu", transforms=json.loads(text)), wanted)
    assert_same(load("train", "cpu", transforms=text), wanted)
    assert_same(load("train", "cpu", config=tmp_path / "config.json"), wanted)
    flags = as_flags({"transforms": EVERYTHING, "shuffle": False, "batch_size": 64})
    assert_same(dump("train", *flags), wanted)


def test_a_side_dataset_can_be_one_that_is_open():
    wanted = list(open_loader([T.Reverb(dataset="rooms")]))
    assert_same(list(open_loader([T.Reverb(dataset=libcollate.Dataset("rooms"))])), wanted)


def test_numpy_values_and_paths_survive_pickling_and_a_change_of_directory(
    tmp_path, corpus, monkeypatch
):
    odd = shutil.copytree("noise", tmp_path / "a,b [1]")
    steps = [T.Speed(factors=np.float32([0.9, 1.1])), T.Mix(dataset=["rooms", odd], snr=np.int8(3))]
    plain = [T.Speed(factors=[0.9, 1.1]), T.Mix(dataset="rooms,noise", snr=3)]
    wanted = list(open_loader(plain))
    loader = pickle.loads(pickle.dumps(open_loader(pickle.loads(pickle.dumps(steps)))))
    monkeypatch.chdir(tmp_path)
    assert_same(list(loader), wanted)


def test_the_released_options_are_shorthand_for_a_list():
    options = {"speed": [0.9, 1.1], "features": "kaldi_fbank", "dither": 1, "time_warp": 3}
    options |= {"normalize": "utterance", "time_masks": 2, "freq_masks": 1}
    steps = [
        T.Speed(factors=[0.9, 1.1]),
        T.Features(kind="kaldi_fbank", dither=1),
        T.Warp(width=3),
        T.Normalize(),
        T.Mask(count=2),
        T.Mask(axis="freq"),
    ]
    wanted = load("train", "cpu", **options)
    assert_same(load("train", "cpu", transforms=steps), wanted)
    assert_same(load("train", "cpu", transforms=steps[:1], **options | {"speed": None}), wanted)


@pytest.mark.parametrize(
    ("kind", "n_mels", "bins"), [("mel", None, 80), ("vocos", None, 100), ("vocos", 80, 80)]
)
def test_each_kind_has_its_own_number_of_filters_unless_one_is_given(kind, n_mels, bins):
    assert open_loader(None, features=kind, n_mels=n_mels).fields["feats"].shape[1] == bins


def test_a_transform_that_is_added_leaves_the_draws_of_other_types():
    (few,) = load("train", "cpu", transforms=EVERYTHING[4:5])
    (all_of_them,) = load("train", "cpu", transforms=EVERYTHING[:3] + EVERYTHING[4:])
    np.testing.assert_array_equal(few["mixup.weight"], all_of_them["mixup.weight"])


def test_draws_come_whatever_fields_are_asked_for():
    (batch,) = load("train", "cpu", transforms=EVERYTHING, fields=["feats", "speed.index"])
    assert "audio" not in batch and {"speed.index", "crop.start"} <= batch.keys()


# ---- What is refused


def nested(depth):
    return T.OneOf(choices=[nested(depth - 1)]) if depth else T.Crop(seconds=1)


@pytest.mark.parametrize(
    ("transforms", "message"),
    [
        ([T.Mask(), FBANK], r"\[0\] \(mask\): it works on feats.*features before it"),
        ([FBANK, {"type": "crop", "second": 1}], r'\[1\] \(crop\): unknown key.*mean "seconds"'),
        ([{"type": "reverberate"}], r"\[0\]: unknown type.*reverb"),
        ([{"seconds": 1}], r"\[0\]: expected an object with a type"),
        ([T.OneOf(choices=[FBANK])], r"\[0\].choices\[0\] \(features\).*every record"),
        ([T.OneOf(choices=[[nested(0), T.Mix(snr=(2, 1))]])], r"choices\[0\]\[1\].*\[low, high\]"),
        ([T.OneOf(choices=[])], "needs the key choices"),
        ([T.OneOf(choices=[nested(0)], weights=[1, 1])], "a number for each choice"),
        ([T.Crop()], "one of the keys seconds and length"),
        ([T.Crop(seconds=1, p=2)], r"\(crop\): key p must be at most 1"),
        ([T.Crop(seconds=1, field="audoi")], 'Did you mean "audio"'),
        ([T.Crop(seconds=1, field="speaker")], "not an array"),
        ([T.Crop(seconds=1, name="speaker")], 'a field has the name "speaker"'),
        ([T.Crop(seconds=1, name="a"), T.Crop(length=9, name="a")], 'the name "a" too'),
        ([T.Crop(seconds=1, output="audio_lengths")], "audio_lengths"),
        ([T.Crop(seconds=1, output="record_key")], "key output: every batch has"),
        ([T.Level(db=-3)], "needs the key measure"),
        ([T.Channel(index=1)], "a channel from 0 to 0"),
        ([T.Mix()], "one of the keys snr and beta"),
        ([T.Mix(snr=1, dataset="absent")], r"\(mix\): cannot open the dataset .*absent"),
        ([T.Mix(snr=1, dataset="no-rate")], "do not state.*sample_rate"),
        ([T.Mix(snr=1, different="text")], "have the same"),
        ([T.Mix(snr=1, dataset="noise", different="speaker")], 'has no field "speaker"'),
        ([T.Mix(beta=1, labels="speaker")], "with the key classes"),
        ([T.Mix(beta=1, labels="speaker", classes=2)], 'record "2"'),
        ([{"type": "reverb"}], "needs the key dataset"),
        ([FBANK, T.Speed(factors=[0.9])], r'\[1\] \(speed\).*"feats" would be out of step'),
        ([T.FftMag(), T.Crop(seconds=0.1)], '"fft_mag" would be out of step'),
        (
            [T.OneOf(choices=[T.Mix(snr=0, partner_output="n")] * 2)],
            r'"n" is given by.*\[0\] \(mix',
        ),
        ([FBANK, T.Level(field="feats", standardize=True)], "works on audio"),
        ([FBANK, T.Mask(field="audio")], "works on frames"),
        ([FBANK, T.Normalize(by="global")], "stats"),
        ([T.Resample(rate=8000), T.Features(kind="whisper")], "16000 Hz, not 8000"),
        ([T.Features(kind="whisper"), T.Crop(seconds=1)], "Crop before it is computed"),
        ([T.Resample(rate=9_999_991)], "more factors in common"),
        ([nested(4)], "at most 3 deep"),
        ([nested(0)] * 49, "at most 48 transforms"),
        ([T.Crop(seconds=float("nan"))], "option transforms"),
        ("[" * 100_000, "expected a JSON list"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_list_that_cannot_work_is_refused_with_its_place_and_a_remedy(transforms, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        len(open_loader(transforms))


@pytest.mark.parametrize(
    ("path", "step", "message"),
    [
        ("no-rate", T.Crop(seconds=1), "sample_rate"),
        ("no-rate", T.Resample(rate=8000), "sample_rate"),
        ("no-rate", T.Reverb(dataset="rooms"), "sample_rate"),
        ("stereo", FBANK, "the transform channel"),
        ("rooms,noise", T.Crop(length=5), "resample"),
        ("rooms,noise", T.Resample(rate=8000, output="low"), "several rates"),
    ],
)
def test_rates_and_channels_are_never_guessed(path, step, message):
    with pytest.raises(ValueError, match=message):
        len(open_loader([step], path))


@pytest.mark.parametrize("transforms", [FBANK, [lambda clip: clip], [T.Crop], [{"type": {1}}]])
def test_python_objects_that_are_no_list_of_transforms_are_refused(transforms):
    with pytest.raises(TypeError, match="option transforms: expected"):
        open_loader(transforms)


@pytest.mark.parametrize("option", ["n_mels", "n_fft"])
def test_an_option_that_was_meant_as_a_key_is_refused(option):
    with pytest.raises(ValueError, match=f"option {option} has no effect.*give it as a key"):
        len(open_loader([FBANK], **{option: 512}))


def test_the_limits_themselves_are_allowed():
    (batch,) = load("train", "cpu", transforms=[nested(3)] + [T.Level(measure="none", db=1)] * 44)
    np.testing.assert_allclose(batch["audio"][0, :1000], CLIPS[0] / 32768 * 10**2.2, rtol=1e-5)


def test_a_transform_without_effect_is_reported(caplog):
    with caplog.at_level(logging.WARNING, "libcollate"):
        len(open_loader([FBANK, T.Mix(snr=0)], fields="feats"))
    assert "transforms[1] (mix) has no effect" in caplog.text


# ---- What holds for any list


@devices
def test_a_record_does_not_depend_on_its_batch_rank_or_device(device):
    def by_record(device, **options):
        batches = load("train", device, transforms=EVERYTHING, seed=5, epoch=2, **options)
        return {row["record_index"]: row for row in each_row(batches)}

    alone = by_record("cpu", batch_size=1)
    shared = by_record(device, shuffle=True, rank=1, world_size=2, pad_value={"feats": 99})
    assert len(shared) == 12
    for record, row in shared.items():
        for name in ("audio", "feats", "speed.index", "crop.start", "mixup.record"):
            bound = 0 if device == "cpu" else 2e-3
            np.testing.assert_allclose(row[name], alone[record][name], rtol=0, atol=bound)


@devices
@pytest.mark.parametrize(
    "options", [{"resident_bytes": "all"}, {"resident_bytes": "70K"}, {"io": "mmap", "workers": 1}]
)
def test_where_the_records_lie_changes_nothing(device, options):
    wanted = load("train", device, transforms=EVERYTHING, batch_size=8)
    assert_same(load("train", device, transforms=EVERYTHING, batch_size=8, **options), wanted)


@pytest.mark.parametrize(
    ("field", "budget", "most"),
    [("audio", {"batch_seconds": 3}, 3 * 12000), ("feats", {"batch_length": 120}, 120)],
)
def test_budgets_sorting_and_counts_go_by_the_final_lengths(tmp_path, field, budget, most):
    records = ({"audio": clip, "speaker": i} for i in range(10) for clip in CLIPS)
    libcollate.write(records, tmp_path, sample_rate=16000)
    options = {"batch_size": None, "buckets": 3, "sort": "descending", "global_counts": True}
    loader = open_loader(path=tmp_path, length_field=field, **budget, **options)
    sizes = []
    for _ in range(2):
        for batch in loader:
            lengths = batch[f"{field}_lengths"]
            assert (np.diff(lengths) <= 0).all()
            assert batch[f"{field}_global_length"] == lengths[batch["record_valid"]].sum()
            sizes.append(len(lengths) * lengths[0])
    assert 0.8 * most < max(sizes) <= most


@pytest.mark.parametrize("option", [{"batch_seconds": 9}, {"buckets": 2}, {"sort": "descending"}])
def test_nothing_goes_by_the_audio_if_only_a_copy_of_other_lengths_is_delivered(option):
    with pytest.raises(ValueError, match=r'only "slow" is delivered.*length_field'):
        len(open_loader([T.Speed(factors=[0.5], output="slow")], fields="slow", **option))


def test_filters_go_by_seconds_at_each_records_own_rate():
    loader = open_loader([T.Resample(rate=16000)], "rooms,noise", min_seconds=0.11, max_seconds=0.4)
    assert sorted(next(iter(loader))["audio_lengths"]) == [2000, 6000]


def test_a_resumed_run_is_exact():
    options = {"batch_size": None, "batch_seconds": 2, "buckets": 2}
    loader = open_loader(**options)
    batches = iter(loader)
    next(batches), next(batches)
    state = loader.state_dict()
    assert_same(list(open_loader(resume=state, **options)), list(batches))


@pytest.mark.parametrize(
    ("position", "step", "message"),
    [
        (0, T.Resample(rate=8000), "transforms"),
        (1, T.Speed(factors=[0.8, 1, 1.25]), "transforms"),
        (3, T.OneOf(choices=[T.Reverb(dataset="rooms"), T.Mix(dataset="train", snr=0)]), "side"),
        (2, {"type": "crop", "p": 0.5, "seconds": 0.3}, None),
        (5, T.Level(measure="peak"), None),
    ],
)
def test_a_state_needs_the_same_lengths_and_side_datasets(position, step, message):
    state = open_loader().state_dict()
    other = open_loader([*EVERYTHING[:position], step, *EVERYTHING[position + 1 :]])
    if message:
        with pytest.raises(ValueError, match=message):
            other.load_state_dict(state)
    else:
        other.load_state_dict(state)
        assert len(list(other)) == 6


def test_a_state_holds_when_a_side_dataset_moves(tmp_path):
    state = open_loader([T.Reverb(dataset="rooms")]).state_dict()
    moved = [T.Reverb(dataset=shutil.copytree("rooms", tmp_path / "moved"))]
    assert len(list(open_loader(moved, resume=state))) == 6


@pytest.mark.parametrize("resident", [0, "all"])
def test_a_damaged_noise_is_reported_like_any_record(tmp_path, caplog, resident):
    noises = [{"record_key": f"n{i}", "audio": np.full(500, i + 1, "float32")} for i in range(8)]
    libcollate.write(noises, tmp_path, sample_rate=16000)
    (shard,) = tmp_path.glob("shard-*")
    shard.write_bytes(shard.read_bytes().replace(noises[3]["audio"].tobytes(), bytes(2000)))
    steps = [T.Mix(dataset=tmp_path, snr=0, name="m")]
    with pytest.raises(libcollate.DataError, match=f'{shard}: record "n3".*verify {tmp_path}'):
        list(open_loader(steps, resident_bytes=resident))
    with caplog.at_level(logging.WARNING, "libcollate"):
        rows = list(each_row(open_loader(steps, on_bad_record="skip", resident_bytes=resident)))
    assert '"n3"' in caplog.text and not all(row["record_valid"] for row in rows)
    assert len(rows) == 24 and all(row["m.record"] != 3 for row in rows)
    run("inspect", "verify", tmp_path, status=1)


# ---- The collator


def test_the_collator_gives_what_the_loader_gives():
    collate = libcollate.Collator(transforms=EVERYTHING, sample_rate=16000, framework="numpy")
    for epoch in range(2):
        wanted = load("train", "cpu", transforms=EVERYTHING, epoch=epoch)
        assert_same([collate(libcollate.Dataset("train", framework="numpy"))], wanted)


def test_the_collator_takes_rates_as_they_come():
    collate = libcollate.Collator(transforms=[T.Resample(rate=16000)], framework="numpy")
    for rates in [8000], [44100, 8000], [16000, 48000, 44100]:
        records = [{"audio": {"array": CLIPS[0], "sampling_rate": rate}} for rate in rates]
        audio = collate(records)["audio"]
        assert audio["sampling_rate"].tolist() == [16000] * len(rates)
        for rate, values, length in zip(rates, audio["array"], audio["array_lengths"], strict=True):
            wanted = replay.resample(CLIPS[0], rate, 16000)
            np.testing.assert_allclose(values[:length], wanted, atol=1e-6)


def test_a_lone_record_has_no_partner_in_the_collator():
    collate = libcollate.Collator(transforms=[T.Mix(snr=0, name="m")], framework="numpy")
    batch = collate([{"audio": CLIPS[0]}])
    assert not batch["m.applied"][0] and (batch["audio"][0] == CLIPS[0] / 32768).all()


def test_no_two_workers_epochs_or_ranks_draw_alike():
    def starts(**options):
        collate = libcollate.Collator(transforms=[T.Crop(length=9, name="c")], **options)
        records = [{"audio": CLIPS[-1]}] * 8
        loader = torch.utils.data.DataLoader(records, 4, num_workers=2, collate_fn=collate)
        torch.manual_seed(0)
        return [tuple(batch["c.start"].tolist()) for _ in range(2) for batch in loader]

    assert starts() == starts()
    assert len({*starts(), *starts(rank=1, world_size=2), *starts(seed=1)}) == 12


def test_the_collator_does_not_take_samples_for_channels():
    collate = libcollate.Collator(transforms=[T.Channel()], audio_field="audio")
    with pytest.raises(ValueError, match=r"9000 channels of at most 2 samples.*transpose it"):
        collate([{"audio": np.ones((2, 9000), "float32")}])


def test_the_collator_judges_other_fields_by_enough_records():
    def records(*lengths):
        return [
            {"audio": np.ones(n, "float32"), "text": np.ones(n // 400, int), "f0": np.ones(n // 80)}
            for n in lengths
        ]

    options = {"transforms": [T.Speed(factors=[0.9])], "sample_rate": 16000}
    assert (
        len(libcollate.Collator(fields="audio,text", **options)(records(4000, 9000))["text"]) == 2
    )
    collate = libcollate.Collator(fields="audio,f0", **options)
    collate(records(4000))
    with pytest.raises(ValueError, match='"f0" would be out of step'):
        collate(records(4000, 9000))
