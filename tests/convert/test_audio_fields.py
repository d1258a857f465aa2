"""Inputs with more than one audio field, and fields that have a rate."""

import io
import json
import pickle
import tarfile

import numpy as np
import pytest
from convert.samples import RATE, audio_bytes, clip, scaled, write_audio

import libcollate

ROWS = [{"noisy": f"n{i}.wav", "clean": f"c{i}.flac", "text": "yes"} for i in range(3)]


@pytest.fixture
def table(tmp_path, write):
    """Writes rows as a manifest, beside the files that ROWS names."""
    for i, row in enumerate(ROWS):
        write_audio(tmp_path / row["noisy"], clip(i, 800))
        write_audio(tmp_path / row["clean"], clip(10 + i, 800))

    def run(rows=ROWS, name="pairs.tsv"):
        if name.endswith(".jsonl"):
            return write(name, "\n".join(map(json.dumps, rows)))
        lines = [rows[0], *(map(str, row.values()) for row in rows)]
        return write(name, "\n".join(map(("\t" if name.endswith("tsv") else ",").join, lines)))

    return run


def describe(converted):
    """The main audio field, and each audio field's rate."""
    dataset = libcollate.Dataset(converted.folder)
    fields = dataset.fields.items()
    return dataset.audio_field, {name: f.sample_rate for name, f in fields if f.is_audio}


def assert_clips(converted, name, first_seed, cut=slice(None)):
    for i, values in enumerate(converted.values(name)):
        np.testing.assert_array_equal(values, scaled(clip(first_seed + i, 800))[cut], strict=True)


every_manifest = pytest.mark.parametrize("name", ["pairs.tsv", "pairs.csv", "pairs.jsonl"])


@every_manifest
def test_two_columns_of_files_are_two_audio_fields(convert, table, name):
    done = convert(table(name=name))
    assert describe(done) == ("noisy", {"noisy": RATE, "clean": RATE})
    assert '"noisy" is the main one' in done.notes
    assert (done.keys, done.fields) == (["n0", "n1", "n2"], {"noisy", "clean", "text"})
    assert_clips(done, "noisy", 0)
    assert_clips(done, "clean", 10)


@every_manifest
def test_audio_field_chooses_the_main_column(convert, refuse, table, name):
    done = convert(table(name=name), "--audio-field=clean")
    assert (describe(done)[0], done.keys) == ("clean", ["c0", "c1", "c2"])
    assert_clips(done, "noisy", 0)
    assert_clips(done, "clean", 10)
    message = refuse(table(name=name), "--audio-field=wave", status=2)
    assert '"wave" is not among its columns of audio, "noisy", "clean"' in message


@every_manifest
def test_a_column_with_a_usual_name_is_the_main_one(convert, table, name):
    done = convert(table([{"clean": row["clean"], "path": row["noisy"]} for row in ROWS], name))
    assert describe(done) == ("path", {"path": RATE, "clean": RATE})


def test_tables_with_their_columns_in_another_order_merge(convert, table):
    swapped = [dict(reversed(row.items())) for row in ROWS[1:]]
    done = convert(table(ROWS[:1]), table(swapped, "more.tsv"))
    assert (describe(done)[0], done.keys) == ("noisy", ["n0", "n1", "n2"])
    assert_clips(done, "clean", 10)


def test_all_columns_are_resampled_and_lose_their_channels_alike(convert, table, tmp_path):
    for i, row in enumerate(ROWS):
        write_audio(tmp_path / row["noisy"], clip(i, 800, 2))
        write_audio(tmp_path / row["clean"], clip(i, 800, 2))
    for flags, shape in [
        ([], (1600,)),
        (["--channel=1"], (1600,)),
        (["--channel=keep"], (1600, 2)),
    ]:
        done = convert(table(), "--sample-rate=16000", *flags)
        assert describe(done)[1] == {"noisy": 16000, "clean": 16000}
        assert done.values("clean")[0].shape == shape
        assert done.column("clean") == done.column("noisy")
        assert "stays as it is" not in done.notes


def test_each_column_has_one_rate(convert, refuse, table, tmp_path):
    write_audio(tmp_path / "c0.flac", clip(0, 1600), 16000)
    assert 'field "clean": the sample rates differ' in refuse(table(), "--skip-bad")
    assert describe(convert(table(ROWS[:1])))[1] == {"noisy": RATE, "clean": 16000}
    assert set(map(len, convert(table(), "--sample-rate=8000").values("clean"))) == {800}
    assert "is at 16000 Hz, not 8000" in refuse(table(), "--field-rate=clean:8000", status=2)


@every_manifest
def test_a_segment_cuts_each_column_that_runs_along_time(convert, table, name):
    path = table([row | {"offset": 0.01, "duration": 0.05} for row in ROWS], name)
    assert_clips(convert(path), "clean", 10, slice(80, 480))
    done = convert(path, "--field-rate=clean:0")
    assert_clips(done, "clean", 10)
    assert_clips(done, "noisy", 0, slice(80, 480))


@every_manifest
@pytest.mark.parametrize(
    ("cell", "words"), [("", "names no audio file"), ("x.wav", "no such file")]
)
def test_a_row_without_its_second_file_is_bad(convert, refuse, table, name, cell, words):
    path = table([ROWS[0] | {"clean": cell}, *ROWS[1:]], name)
    assert words in refuse(path)
    assert convert(path, "--skip-bad").keys == ["n1", "n2"]


@every_manifest
def test_names_of_files_that_are_no_second_recording_stay_text(convert, refuse, table, name):
    rows = [{"path": r["noisy"], "file": "./" + r["noisy"], "source": "old.mp3"} for r in ROWS]
    done = convert(table(rows, name))
    assert describe(done) == ("audio", {"audio": RATE})
    assert (done.column("file")[0], done.column("source")[0]) == ("./n0.wav", "old.mp3")
    assert 'none of the files that "source" names was found' in done.notes
    assert "old.mp3: no such file" in refuse(table(rows, name), "--audio-fields=source")
    assert convert(table(name=name), "--audio-fields=").column("clean")[0] == "c0.flac"


def pairs():
    return [
        {"noisy": clip(i, 800), "clean": clip(i, 800)[None], "f0": np.ones(10), "sample_rate": RATE}
        for i in range(3)
    ]


def test_arrays_that_audio_fields_names_are_audio(convert, write):
    path = write("in.pkl", pickle.dumps(pairs()))
    done = convert(path, "--audio-fields=noisy,clean")
    assert describe(done) == ("noisy", {"noisy": RATE, "clean": RATE})
    assert_clips(done, "clean", 0)

    done = convert(path, "--audio-fields=noisy,clean", "--sample-rate=16000", "--field-rate=f0:100")
    assert done.column("clean") == done.column("noisy")
    assert (len(done.values("clean")[0]), done.column("sample_rate")[0]) == (1600, 16000)
    assert libcollate.Dataset(done.folder).fields["f0"].rate == 100
    assert "stays as it is" not in done.notes


def test_field_rate_states_the_rate_of_an_array_before_it_is_resampled(convert, write):
    path = write("in.pkl", pickle.dumps([{"audio": clip(0, 800), "clean": clip(1, 1600)}]))
    done = convert(path, "--audio-fields=clean", "--field-rate=clean:16000", "--sample-rate=8000")
    assert describe(done)[1] == {"audio": 8000, "clean": 8000}
    assert len(done.values("clean")[0]) == 800


@pytest.mark.parametrize("value", [np.ones((50, 80), "float32"), [1, 2], "a.wav"])
def test_what_is_no_audio_is_refused(refuse, write, value):
    path = write("in.pkl", pickle.dumps([{"audio": clip(0), "x": value}]))
    assert '"x" is not audio' in refuse(path, "--audio-fields=x", status=2)


def test_files_in_pickles_and_tar_files_keep_the_names_in_audio_fields(convert, write, tmp_path):
    files = [[audio_bytes(clip(seed + i, 800)) for seed in (0, 10)] for i in range(3)]
    rows = [{"b": {"bytes": b}, "audio": a, "c": b} for a, b in files]
    with tarfile.open(tmp_path / "in.tar", "w") as tar:
        for i, (a, b) in enumerate(files):
            array = io.BytesIO()
            np.save(array, clip(10 + i, 800))
            for suffix, data in {"b.wav": b, "wav": a, "c.npy": array.getvalue()}.items():
                member = tarfile.TarInfo(f"{i}.{suffix}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
    for path in [write("in.pkl", pickle.dumps(rows)), tmp_path / "in.tar"]:
        done = convert(path, "--audio-fields=b,c")
        assert describe(done) == ("audio", {"audio": RATE, "b": RATE, "c": RATE})
        for name, seed in [("audio", 0), ("b", 10), ("c", 10)]:
            assert_clips(done, name, seed)


@pytest.mark.parametrize(
    ("other", "words", "flag"),
    [
        ({"field_rate": {"f0": 50}}, "has 50 rows a second, but 100", "--field-rate=f0:100"),
        ({"field_rate": None}, '"f0" has no rate, but 100', "--field-rate=f0:100"),
        ({"audio_fields": None}, '"clean" is not marked as audio', "--audio-fields=clean"),
        ({"audio_field": "clean"}, 'its main audio field is "clean"', "--audio-field=noisy"),
    ],
)
def test_datasets_that_disagree_merge_only_with_a_flag(
    convert, refuse, tmp_path, other, words, flag
):
    roles = {"audio_field": "noisy", "audio_fields": "noisy,clean", "field_rate": {"f0": 100}}
    for name, options in [("a", roles), ("b", roles | other)]:
        rows = [row | {"key": f"{name}{i}", "clean": row["noisy"]} for i, row in enumerate(pairs())]
        libcollate.write(rows, tmp_path / name, **options)
    assert words in refuse(tmp_path / "a", tmp_path / "b", "--skip-bad")
    done = convert(tmp_path / "a", tmp_path / "b", flag)
    assert describe(done) == ("noisy", {"noisy": RATE, "clean": RATE})
    assert done.column("clean") == done.column("noisy")


def test_a_field_that_is_replaced_loses_its_rate(convert, write, tmp_path):
    rows = [{"audio": clip(0, 800), "feats": np.ones((5, 3)), "label": [1] * 5}]
    libcollate.write(rows, tmp_path / "in", sample_rate=RATE, field_rate={"feats": 50, "label": 50})
    done = convert(tmp_path / "in", "--features=mel", "--labels", write("labels", "0 1 2"))
    assert {field.rate for field in libcollate.Dataset(done.folder).fields.values()} == {None}


def test_a_dataset_keeps_an_audio_field_of_any_name(convert, tmp_path):
    libcollate.write([{"mic": clip(0)}], tmp_path / "in", audio_fields="mic", sample_rate=RATE)
    assert describe(convert(tmp_path / "in")) == ("mic", {"mic": RATE})
