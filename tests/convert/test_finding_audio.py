"""Audio that a list names by a bare name or an id, within a tar file or an ark, or by a command."""

import gzip
import io
import shutil
import subprocess
import tarfile

import pytest
import soundfile
from convert.samples import (
    RATE,
    ark_bytes,
    audio_bytes,
    clip,
    json_lines,
    scaled,
    tar_bytes,
    write_audio,
)
from numpy.testing import assert_array_equal

BOTH = [scaled(clip(0)).tolist(), scaled(clip(1)).tolist()]


@pytest.mark.parametrize(
    "text",
    [
        "filename,fold\na.1.wav,1\nb.flac,2\n",
        "filename,fold\nx/a.1.wav,1\ny/b.flac,2\n",
        "fname,fold\na.1,1\nb,2\n",
        "ID;fold\na.1;1\nb;2\n",
        "wav,fold\n{data_root}/x/a.1.wav,1\n$root/y/b.flac,2\n",
        '{"id": "a.1"}\n{"id": "b"}\n',
        "a.1.wav\nb.flac\n",
    ],
)
def test_names_and_ids_are_found_under_the_parent(convert, write, tmp_path, text):
    write_audio(tmp_path / "audio/x/a.1.wav", clip(0))
    write_audio(tmp_path / "audio/y/b.flac", clip(1))
    dataset = convert(write("meta/list", text))
    assert dataset.keys == ["a.1", "b"] and dataset.column("audio") == BOTH


def test_two_matches_are_an_error_that_root_settles(convert, refuse, write, tmp_path):
    write_audio(tmp_path / "noisy/a.wav", clip(1))
    write_audio(tmp_path / "clean/a.wav", clip(0))
    table = write("list.csv", "path\na.wav\n")
    message = refuse(table)
    assert "clean/a.wav or" in message and "noisy/a.wav" in message and "--root" in message
    assert convert(table, "--root", tmp_path / "clean").column("audio") == BOTH[:1]
    assert "does not exist" in refuse(table, "--root", tmp_path / "gone", status=2)


def test_a_missing_file_is_not_made_up_for_by_a_stranger(convert, write, tmp_path):
    write_audio(tmp_path / "ours/a.wav", clip(0))
    write_audio(tmp_path / "ours/more/b.wav", clip(1))
    write_audio(tmp_path / "theirs/c.wav", clip(2))
    dataset = convert(write("ours/list.txt", "a.wav\nb.wav\nc.wav\n"), "--skip-bad")
    assert dataset.column("audio") == BOTH and "1 skipped" in dataset.summary


def test_further_columns_of_audio_are_searched_for_too(convert, write, tmp_path):
    write_audio(tmp_path / "n/a.wav", clip(0))
    write_audio(tmp_path / "c/b.wav", clip(1))
    dataset = convert(write("list.csv", "noisy,clean\na.wav,b.wav\n"))
    assert dataset.column("noisy") + dataset.column("clean") == BOTH


def test_the_name_of_a_clips_source_is_not_searched_for(convert, write, tmp_path):
    write_audio(tmp_path / "cut/a.wav", clip(0))
    write_audio(tmp_path / "raw/talk.wav", clip(1))
    dataset = convert(write("cut/list.csv", "path,source\na.wav,talk.wav\n"))
    assert dataset.column("audio") == BOTH[:1] and dataset.column("source") == ["talk.wav"]


def test_a_short_list_does_not_search_a_large_tree(convert, refuse, write, tmp_path):
    path = write_audio(tmp_path / "far/a.wav", clip(0))
    for i in range(21_000):
        (tmp_path / f"far/{i}").hardlink_to(path)
    table = write("meta/list.csv", "path\na.wav\n")
    assert "is searched only with --root" in refuse(table)
    assert convert(table, "--root", tmp_path).column("audio") == BOTH[:1]


def test_tar_files_that_are_not_searched_are_named_only_in_the_error(refuse, write):
    write("other.tar.gz", gzip.compress(tar_bytes([("a.wav", audio_bytes(clip(0)))])))
    message = refuse(write("meta/list.csv", "path\na.wav\n"))
    assert "other.tar.gz is packed" in message and "note:" not in message


def test_paths_into_a_tar_file(convert, refuse, write):
    members = [("./d/a.wav", audio_bytes(clip(0))), ("b.flac", audio_bytes(clip(1), "FLAC"))]
    path = write("s.tar", tar_bytes(members))
    write("s.tar.gz", gzip.compress(path.read_bytes()))
    with tarfile.open(path) as archive:
        b = archive.getmember("b.flac")
    for a, other in (
        ("s.tar/d/a.wav", "s.tar.gz:b.flac"),
        ("s.tar::d/a.wav", f"s.tar:{b.offset_data}:{b.size}"),
        ("a.wav", "b"),
    ):
        assert convert(write("l.csv", f"id,path\na,{a}\nb,{other}\n")).column("audio") == BOTH
    assert 'no audio file "c.wav"' in refuse(write("l.csv", "path\ns.tar/c.wav\n"))


def test_a_tarred_set_is_read_through_its_manifest(convert, write, tmp_path):
    rows = [
        {"audio_filepath": "_a.wav", "text": "one", "shard_id": 0},
        {"audio_filepath": "_b.wav", "text": "two", "shard_id": 1},
        {"audio_filepath": "_b-sub1.wav", "text": "end", "offset": 0.025, "duration": 0.01},
    ]
    for i, name in enumerate(["_a.wav", "_b.wav"]):
        write(f"set/audio_{i}.tar", tar_bytes([(name, audio_bytes(clip(i)))]))
        part = write(f"set/sharded_manifests/manifest_{i}.json", json_lines(rows[i : i + 1]))
    write("set/tarred_audio_manifest.json", json_lines(rows))
    dataset = convert(tmp_path / "set")
    assert dataset.column("text") == ["one", "two", "end"]
    assert dataset.column("audio") == [*BOTH, BOTH[1][200:280]]
    assert convert(part).column("audio") == BOTH[1:]


def test_arks_of_audio(convert, refuse, write):
    flac = audio_bytes(clip(1), "FLAC")
    values = {"a": audio_bytes(clip(0)), "b": b"AUDIO\2" + len(flac).to_bytes(2, "little") + flac}
    data, offsets = ark_bytes(values)
    ark = write("data/wav.ark", data)
    lines = "".join(f"{key} {ark}:{offset}\n" for key, offset in offsets.items())
    for path in ark, write("data/wav.scp", lines), write("other.scp", lines):
        dataset = convert(path)
        assert dataset.keys == ["a", "b"] and dataset.column("audio") == BOTH
    write("data/segments", "u b 0.01 0.02\n")
    assert convert(ark.parent).column("audio") == [BOTH[1][80:160]]
    assert "no audio starts there" in refuse(write("wav.scp", f"a {ark}:5\n"))
    assert "cut off" in refuse(write("cut.ark", data[:-9]))


@pytest.mark.parametrize(
    "command",
    [
        "sox {} -t wav - remix 2",
        "sox -q -t flac '{}' -r 8k -b 16 -e signed-integer -c 2 -t wav -",
        "ffmpeg -nostdin -v error -i {} -ar 8000 -acodec pcm_s16le -f wav pipe:1",
        "cat {}",
    ],
)
def test_a_plain_pipe_gives_what_running_it_would(convert, write, tmp_path, command):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"{command.split()[0]} is not installed")
    command = command.format(write_audio(tmp_path / "a.flac", clip(0, channels=2)))
    output = subprocess.run(command, shell=True, capture_output=True, check=True).stdout
    expected, _ = soundfile.read(io.BytesIO(output), dtype="float32")
    dataset = convert(write("wav.scp", f"a {command} |\n"), "--channel=keep")
    assert_array_equal(dataset.values("audio")[0].squeeze(), expected)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("sox {} -t wav - speed 0.9", "never run"),
        ("sox -v 2 {} -t wav -", "never run"),
        ("sox -r 16000 {} -t wav -", "never run"),
        ("sox {0} {0} -t wav -", "never run"),
        ("sox {} -t wav -e u-law -", "never run"),
        ("ffmpeg -ss 1 -i {} -f wav -", "never run"),
        ("ffmpeg -i {} -af volume=2 -f wav -", "never run"),
        ("sox {} -r 16000 -t wav -", "--sample-rate=16000"),
        ("ffmpeg -i {} -ac 2 -f wav -", "would make 2"),
    ],
)
def test_a_pipe_that_changes_the_audio_is_refused(refuse, write, tmp_path, command, cause):
    command = command.format(write_audio(tmp_path / "a.wav", clip(0)))
    assert cause in refuse(write("wav.scp", f"a {command} |\n"))


def test_a_pipe_may_resample_if_the_converter_does(convert, write, tmp_path):
    path = write_audio(tmp_path / "a.wav", clip(0, channels=2))
    scp = write("wav.scp", f"a sox {path} -r 16000 -c 1 -t wav - |\n")
    assert convert(scp, "--sample-rate=16000").column("audio_lengths") == [800]


def test_what_lhotse_writes_gives_what_lhotse_loads(convert, refuse, tmp_path):
    lhotse = pytest.importorskip("lhotse")
    recordings = lhotse.RecordingSet.from_recordings(
        lhotse.Recording.from_file(write_audio(tmp_path / f"{name}.wav", samples))
        for name, samples in [("call", clip(0, RATE, 2)), ("talk", clip(1, RATE)), ("no", clip(2))]
    )
    times = [("call", 0.125, 0), ("call", 0.25, 1), ("talk", 0.5, 0)]
    supervisions = lhotse.SupervisionSet.from_segments(
        lhotse.SupervisionSegment(f"d/s.{i}", name, start, 0.25, channel, f"t{i}", speaker="ann")
        for i, (name, start, channel) in enumerate(times)
    )
    (tmp_path / "lists").mkdir()
    pair = [tmp_path / "lists/supervisions.jsonl.gz", tmp_path / "lists/recordings.json"]
    supervisions.to_file(pair[0])
    recordings.to_file(pair[1])
    cuts = lhotse.CutSet.from_manifests(recordings, supervisions)
    cuts = cuts.trim_to_supervisions(keep_overlapping=False).to_eager()
    (tmp_path / "shar").mkdir()
    cuts.to_shar(tmp_path / "shar", fields={"recording": "flac"}, shard_size=2)
    joined = convert(*pair)
    for dataset in joined, convert(tmp_path / "shar"), convert(tmp_path / "lists"):
        assert dataset.keys == [cut.id for cut in cuts]
        assert dataset.column("text") == ["t0", "t1", "t2"]
        assert dataset.column("speaker") == ["ann"] * 3
        assert dataset.column("audio") == [cut.load_audio()[0].tolist() for cut in cuts]
    assert "4 input records: 3 written, 1 filtered" in joined.summary
    assert convert(pair[1]).keys == ["call", "talk", "no"]
    assert "no manifest of recordings" in refuse(pair[0])
    shutil.copy(pair[0], tmp_path / "lists/supervisions_test.jsonl.gz")
    assert "Give the lists that you want" in refuse(tmp_path / "lists")
