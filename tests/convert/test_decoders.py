"""Each format against FFmpeg, since soundfile shares the faults of libsndfile."""

import json
import os
import subprocess

import numpy as np
import pytest
import support
from convert.recordings import decode, encode, ffmpeg, shorten_sphere, voice, write_flac
from convert.samples import audio_bytes, scaled, tar_bytes, write_audio
from numpy.testing import assert_allclose, assert_array_equal

EXACT = {
    "plain.wav": "",
    "deep.wav": "-c:a pcm_s24le",
    "float.wav": "-c:a pcm_f32le",
    "mulaw.wav": "-c:a pcm_mulaw",
    "ms.wav": "-c:a adpcm_ms",
    "gsm.wav": "-c:a gsm_ms -ar 8000 -ac 1",
    "bare.gsm": "-ar 8000 -ac 1",
    "long.wav": "-rf64 always",
    "plain.w64": "",
    "plain.aiff": "",
    "plain.au": "",
    "plain.caf": "",
    "plain.flac": "",
    "deep.flac": "-sample_fmt s32 -af volume=0.7",
}
LOSSY = {
    "constant.mp3": "",
    "variable.mp3": "-q:a 4 -ar 44100",
    "no_xing.mp3": "-q:a 4 -write_xing 0",
    "narrow.mp3": "-ar 8000 -ac 1 -b:a 8k",
    "layer2.mp2": "",
    "mp3.wav": "-c:a mp3",
    "vorbis.ogg": "",
    "wide.opus": "-ar 48000",
}
BY_PROGRAM = {
    "aac.m4a": "",
    "alac.m4a": "-c:a alac",
    "tagged.aac": "-write_id3v2 1",
    "opus.webm": "",
    "wma.wma": "",
    "flac.oga": "-c:a flac",
    "g722.wav": "-c:a g722 -ac 1",
    "mp3.mka": "-c:a mp3",
    "mp2.ts": "",
}
OTHERS = {"speech.opus": "-ac 1 -b:a 12k -application voip"}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    return encode(folder, voice(4, channels=2), 16000, EXACT | LOSSY | BY_PROGRAM | OTHERS)


@pytest.fixture(scope="module")
def wanted(files):
    opus = decode([files["wide.opus"]], "-c:a", "libopus", "-request_sample_fmt", "flt")
    return decode(list(files.values())) | opus


@pytest.fixture
def try_seeks(tmp_path):
    """What the decoder says of a file, and its samples."""

    def run(path):
        with path.open("rb") as file:
            command = [support.BUILD / "tests" / "try-seeks", tmp_path / "samples"]
            result = subprocess.run(command, stdin=file, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, ""), result.stdout
        said = json.loads(result.stdout)
        samples = np.fromfile(tmp_path / "samples", "i2" if said["is_int16"] else "f4")
        samples = scaled(samples) if said["is_int16"] else samples
        return said, samples.reshape(-1, said["channels"])

    return run


@pytest.mark.parametrize("name", EXACT | LOSSY)
def test_samples_are_those_of_ffmpeg_and_seeks_are_exact(files, wanted, try_seeks, name):
    said, samples = try_seeks(files[name])
    assert samples.shape == wanted[name].shape
    assert_allclose(samples, wanted[name], rtol=0, atol=0 if name in EXACT else 2e-4)
    assert said["difference"] <= (1e-4 if name.endswith("opus") else 0)
    assert (said["marks"] > 0) == (name in LOSSY)


def test_plain_samples_are_pointed_to_and_depths_are_told(files, try_seeks):
    said, samples = try_seeks(files["plain.wav"])
    in_place = np.fromfile(files["plain.wav"], "i2", samples.size, offset=said["plain_offset"])
    assert_array_equal(scaled(in_place), samples.ravel())
    for name, bits in {"deep.wav": 24, "plain.aiff": 16, "deep.flac": 24, "vorbis.ogg": 0}.items():
        said, _ = try_seeks(files[name])
        assert (said["bits"], said["plain_offset"]) == (bits, -1)


def test_opus_keeps_the_rate_that_it_was_made_from(files, wanted, try_seeks):
    said, samples = try_seeks(files["speech.opus"])
    assert (said["rate"], len(samples) * 3) == (16000, len(wanted["speech.opus"]))
    assert np.corrcoef(samples[:, 0], wanted["speech.opus"][::3, 0])[0, 1] > 0.95
    assert said["difference"] < 1e-3


@pytest.mark.parametrize("bits", [8, 12, 20])
def test_flac_of_any_depth(tmp_path, try_seeks, bits):
    values = np.random.default_rng(0).integers(-(2 ** (bits - 1)), 2 ** (bits - 1), 9000)
    said, samples = try_seeks(write_flac(tmp_path / "a.flac", values, bits))
    assert said["bits"] == bits
    assert_array_equal(samples[:, 0] * 2 ** (bits - 1), values)


@pytest.mark.parametrize("name", ["vorbis.ogg", "wide.opus"])
def test_every_link_of_a_chained_ogg_file_is_read(files, wanted, write, try_seeks, name):
    said, samples = try_seeks(write("chain", files[name].read_bytes() * 3))
    assert_allclose(samples, np.tile(wanted[name], (3, 1)), rtol=0, atol=2e-4)
    assert said["difference"] < 1e-4


def test_joined_mp3_files_are_read_to_the_end(files, wanted, write, try_seeks):
    said, samples = try_seeks(write("a.mp3", files["constant.mp3"].read_bytes() * 2))
    one = wanted["constant.mp3"]
    assert_allclose(samples[: len(one)], one, rtol=0, atol=2e-4)
    assert 0 <= len(samples) - 2 * len(one) < 5 * 576
    assert said["difference"] == 0


def test_parts_that_differ_in_rate_are_refused(files, write, refuse):
    for first, second in ("constant.mp3", "variable.mp3"), ("vorbis.ogg", "wide.opus"):
        joined = write("joined", files[first].read_bytes() + files[second].read_bytes())
        assert "change in mid-file" in refuse(joined)


@pytest.mark.parametrize("name", ["constant.mp3", "plain.flac", "vorbis.ogg", "plain.wav"])
def test_tags_around_the_audio_change_nothing(files, write, try_seeks, name):
    before, after = b"ID3\3\0\0\0\0\1\0" + bytes(128), b"TAG" + b"\xff" * 125
    _, samples = try_seeks(write("tagged", before + files[name].read_bytes() + after))
    assert_array_equal(samples, try_seeks(files[name])[1])


def test_a_wav_file_whose_sizes_were_never_filled_in(write, try_seeks):
    data = bytearray(audio_bytes(voice(1)))
    data[4:8] = data[40:44] = bytes(4)
    assert_array_equal(try_seeks(write("a.wav", data))[1], scaled(voice(1)))


def reasons(convert, write, damaged):
    """Why each file is skipped. Every line of the terminal must be the converter's own."""
    good = write("in/good.wav", audio_bytes(voice(0.1)))
    found = {}
    for name, data in damaged.items():
        dataset = convert(good, write(f"in/bad_{name}", data), "--skip-bad", "--sample-rate=8000")
        assert dataset.keys == ["good"], name
        lines = dataset.notes.splitlines()
        assert all(line.startswith("collate-convert: ") for line in lines)
        [found[name]] = [line for line in lines if f"bad_{name}" in line]
    return found


def test_files_that_are_cut_off_are_bad(files, convert, write):
    names = "plain.wav ms.wav plain.w64 plain.aiff plain.caf plain.flac constant.mp3 no_xing.mp3"
    names += " vorbis.ogg wide.opus flac.oga aac.m4a opus.webm tagged.aac"
    whole = {name: files[name].read_bytes() for name in names.split()}
    whole["plain.sph"] = audio_bytes(voice(1), "NIST")
    whole["shorten.sph"] = shorten_sphere(voice(0.6))
    cut = {name: data[: len(data) * 2 // 3] for name, data in whole.items()}
    ogg = whole["vorbis.ogg"]
    cut["at_page.ogg"] = ogg[: ogg.rindex(b"OggS")]
    for name, reason in reasons(convert, write, cut).items():
        assert "cut off" in reason, name


def test_files_with_a_hole_are_bad(files, convert, write):
    damaged = {}
    for name in "plain.flac", "constant.mp3", "no_xing.mp3", "vorbis.ogg", "wide.opus":
        data = files[name].read_bytes()
        middle = len(data) // 2
        damaged[name] = data[:middle] + bytes(1500) + data[middle + 1500 :]
    for name, reason in reasons(convert, write, damaged).items():
        assert "damaged" in reason, name


@pytest.mark.parametrize("name", BY_PROGRAM)
def test_other_formats_go_through_the_ffmpeg_program(files, wanted, convert, write, name):
    path = write("-i $(odd) concat:name.bin", files[name].read_bytes())
    dataset = convert(path, "--channel=keep")
    [samples] = dataset.values("audio")
    assert_array_equal(samples.reshape(len(samples), -1), wanted[name])
    assert dataset.notes == ""


def test_m4a_in_a_tar_file(files, wanted, convert, write):
    shard = write("a.tar", tar_bytes([("a.m4a", files["aac.m4a"].read_bytes())]))
    assert_array_equal(convert(shard, "--channel=keep").values("audio")[0], wanted["aac.m4a"])


def test_sphere_with_shorten(convert, write):
    [samples] = convert(write("a.wv1", shorten_sphere(voice(0.6)))).values("audio")
    assert_array_equal(samples, scaled(voice(0.6)[:, 0]))


def test_a_video_needs_exactly_one_audio_track(convert, refuse, tmp_path):
    sound = write_audio(tmp_path / "sound.wav", voice(0.5))
    (tmp_path / "in").mkdir()
    one, none, two = tmp_path / "in/one.mkv", tmp_path / "none.mp4", tmp_path / "two.mp4"
    inputs = "-f", "lavfi", "-i", "color=size=16x16:rate=5:duration=1", "-i", sound
    ffmpeg(*inputs, "-c:a", "flac", one, "-an", none, "-map", 0, "-map", 1, "-map", 1, two)
    assert_array_equal(convert(one.parent).values("audio")[0], scaled(voice(0.5)[:, 0]))
    assert "no audio track" in refuse(none)
    assert "several audio tracks" in refuse(two)


def test_without_ffmpeg_the_error_names_the_format(files, refuse, convert, write, monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    shorten = write("a.sph", shorten_sphere(voice(0.064)))
    for path, name in (files["aac.m4a"], "m4a"), (files["opus.webm"], "WebM"), (shorten, "shorten"):
        message = refuse(path).replace(str(path), "")
        assert name in message and "Install FFmpeg" in message
    assert convert(files["narrow.mp3"]).keys == ["narrow"]


def test_a_playlist_is_not_followed(files, refuse, write):
    playlist = f"ffconcat version 1.0\nfile {files['aac.m4a'].name}\n"
    assert "not audio" in refuse(write(files["aac.m4a"].with_name("list.m4a"), playlist))
