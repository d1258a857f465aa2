"""What messages say, and that users' text stays text in them."""

import json
import re

import numpy as np
import pytest
from support import run

import libcollate

NASTY = "a\x1b[2J\x07\r\n\x7f\x9b-é"
CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]|\n(\\x7f|\x7f)")


def assert_shown(text):
    assert re.search(r"a\\(x1b|u001B)\[2J", text) and "-é" in text, text
    assert not CONTROL.search(text), text


@pytest.fixture
def nasty(tmp_path):
    """Its path, a key, a field and a class all hold control characters."""
    folder = tmp_path / NASTY
    record = {"record_key": NASTY, NASTY: np.arange(5000, dtype="float32"), "label": NASTY}
    libcollate.write([record], folder, classes={"label": None})
    return folder


def test_the_commands_print_no_control_character(nasty, tmp_path):
    plain = tmp_path / "plain"
    plain.symlink_to(nasty)
    for arguments in [
        ["info", nasty],
        ["info", nasty, "--json"],
        ["verify", nasty],
        ["plan", f"{plain},{plain}"],
        ["dump", nasty, "--values"],
        ["draw", nasty, "-o", tmp_path / "batch.png"],
    ]:
        assert_shown(run("inspect", *arguments).stdout)
    assert_shown(run("inspect", NASTY, nasty, status=2).stderr)
    assert_shown(run("inspect", "info", nasty, f"--{NASTY}", status=2).stderr)
    assert_shown(run("convert", plain, "-o", tmp_path / f"out{NASTY}").stdout)
    assert_shown(run("convert", nasty / "none", "-o", tmp_path / "no", status=1).stderr)
    dumped = json.loads(run("inspect", "dump", nasty, "--values").stdout)
    assert dumped["fields"]["record_key"]["values"] == [NASTY]


def test_errors_and_logs_hold_no_control_character(nasty, tmp_path, caplog):
    for call in [
        lambda: libcollate.Loader(nasty, fields=["none"]),
        lambda: libcollate.Loader(nasty, **{NASTY: 1}),
        lambda: libcollate.Collator()([{NASTY: object()}]),
        lambda: libcollate.Collator()([{NASTY: 2**70}]),
        lambda: libcollate.write([{NASTY: b"no audio"}], tmp_path / "out"),
        lambda: libcollate.write([{NASTY: 2**70}], tmp_path / "out"),
    ]:
        with pytest.raises((TypeError, ValueError)) as caught:
            call()
        assert_shown(str(caught.value))
    libcollate.write([{"key": NASTY, "audio": [np.nan]}], tmp_path / "out")
    assert_shown(caplog.messages[0])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
@pytest.mark.parametrize("options", [{}, {"features": "mel", "fields": ["feats"]}])
def test_a_nan_in_the_audio_is_named_when_it_is_stored_and_by_stats(
    tmp_path, caplog, dtype, value, options
):
    clips = np.full((3, 4000), 0.1, dtype)
    clips[1, 3210] = value
    records = ({"key": f"clip-{i}", "audio": clip} for i, clip in enumerate(clips))
    libcollate.write(records, tmp_path, sample_rate=16000, **options)
    assert caplog.messages == ['record "clip-1", field "audio": sample 3210 is NaN or infinite']
    flags = [] if options else ["--features=mel"]
    assert 'record "clip-1": frame' in run("inspect", "stats", tmp_path, *flags, status=1).stderr


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("max_duration", "batch_seconds"),
        ("num_buckets", "buckets"),
        ("max_cuts", "batch_size"),
        ("prefetch_factor", "prefetch"),
        ("shuffel", "shuffle"),
        ("Seed", "seed"),
        ("crop", "crop_seconds"),
        ("filter", None),
        ("pin_memory", None),
        ("transform", "transforms"),
        ("augment", None),
    ],
)
def test_only_what_is_near_or_known_is_suggested(train, tmp_path, name, meant):
    config = tmp_path / "config.json"
    config.write_text(json.dumps({name: 1}))
    with pytest.raises(TypeError) as keyword:
        libcollate.Loader(train, **{name: 1})
    with pytest.raises(ValueError) as member:
        libcollate.Loader(train, config=config)
    flag = run("inspect", "plan", train, f"--{name}=1", status=2).stderr.replace("-", "_")
    for message in (str(keyword.value), str(member.value), flag):
        assert re.findall(r'Did you mean ["_]+(\w+)', message) == [meant] * bool(meant)


def test_a_keyword_that_is_no_option_is_suggested_too(train):
    with pytest.raises(TypeError, match='Did you mean "framework"'):
        libcollate.Loader(train, framwork="numpy")


def test_a_field_that_nothing_is_near_gets_the_list(train):
    with pytest.raises(ValueError, match=r'The fields are "audio.array", .* "text"$'):
        libcollate.Loader(train, fields=["speaker"])
