"""Tables and JSON manifests, and the ways that people save text."""

import gzip
import json

import numpy as np
import pytest
from convert.samples import clip, json_lines, lhotse_cut, scaled, write_audio
from numpy.testing import assert_array_equal

LONG = clip(0, 8000)
CLEAN = 'path,label,gain,text\nà b.wav,3,0.5,"oui, ""é"""\nc.wav,4,1200.25,non\n'
SAVED_AS = {
    "clean": CLEAN,
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "header case": CLEAN.replace("path,label", " Path , LABEL"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "title": "Audio,,,\nMade on Monday, by us\n\n" + CLEAN,
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "repeated header": CLEAN.replace("c.wav", "path,label,gain,text\nc.wav"),
    "semicolons": 'sep=;\npath;label;gain;text\nà b.wav;3;0,5;oui, "é"\nc.wav;4;1.200,25;non\n',
    "tabs": 'path\tlabel\tgain\ttext\nà b.wav\t3.0\t0,5\toui, "é"\nc.wav\t4.0\t1200,25\tnon\n',
    "all quoted": '"path","label","gain","text"\n"à b.wav","3",".5","oui, ""é"""\n'
    '"c.wav","4","1,200.25","non"\n',
    "backslashes": CLEAN.replace("c.wav", ".\\c.wav"),
    "another name for paths": CLEAN.replace("path", "Recording"),
}


@pytest.fixture(autouse=True)
def clips(tmp_path):
    write_audio(tmp_path / "à b.wav", clip(1))
    write_audio(tmp_path / "c.wav", clip(2))
    write_audio(tmp_path / "long.flac", LONG)


@pytest.mark.parametrize("form", SAVED_AS)
def test_each_way_to_save_a_table_gives_the_clean_result(convert, write, form):
    dataset = convert(write("list.txt", SAVED_AS[form]))
    assert dataset.fields == {"audio", "label", "gain", "text"}
    assert dataset.keys == ["à b", "c"]
    assert dataset.column("label") == [3, 4]
    assert dataset.values("label")[0].dtype == np.int64
    assert dataset.column("gain") == [0.5, 1200.25]
    assert dataset.column("text") == ['oui, "é"', "non"]
    assert_array_equal(dataset.values("audio")[0], scaled(clip(1)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label\nc.wav,1\ngone.wav,2\n", 'line 3: record "gone": gone.wav: no such file'),
        ("path,label\nc.wav,\nlong.flac,2\n", 'line 2: record "c": field "label" is missing'),
        ("path,label\nc.wav,1\nlong.flac,N/A\n", 'line 3: record "long": field "label" is missing'),
        ("path,label\nc.wav,1\nc.wav,2\n", 'line 3: record "c": the key is repeated: line 2'),
        ("path,text\nc.wav,yes, sir\n", "more cells than the header"),
        ('path,text\nc.wav,"yes\nlong.flac,no\n', "line 2: a quote is not closed"),
        (
            "path\tlabel\nc.wav\t1,200\n",
            "may mark decimals or thousands, or stand between class ids",
        ),
        ("path,a,A\nc.wav,1,2\n", 'two columns are called "a"'),
        ("path,label\n", "no rows"),
        ("c.wav,1\nlong.flac,2\n", "needs a header"),
        ("\n", "empty"),
        ("path,text\nc.wav,é\n".encode() + b"long.flac,\xe9\n", "line 3 is not UTF-8"),
        ('{"audio_filepath": "c.wav"}\n{"audio_filepath": \n', "line 2: not valid JSON"),
        ('{"text": "a"}\n', "names no audio file"),
    ],
)
def test_a_fault_is_named_with_its_line(refuse, write, text, cause):
    assert cause in refuse(write("list.csv", text))


def test_types_follow_from_whole_columns(convert, write):
    text = "id,file,text,zip,age,ids,tag\nx,c.wav,1,007,30,1 2,5\ny,c.wav,2,010,,[3],b\n"
    dataset = convert(write("list.csv", text))
    assert dataset.keys == ["x", "y"]
    assert dataset.column("text") == ["1", "2"]
    assert dataset.column("zip") == ["007", "010"]
    assert dataset.column("ids") == [[1, 2], [3]]
    assert dataset.column("tag") == ["5", "b"]
    assert_array_equal(dataset.column("age"), [30, np.nan])


def test_common_voice_has_bare_quotes_and_a_clips_folder(convert, write, tmp_path):
    sentences = ['"Well, he said', 'and so on"', '"Yes," she said.']
    rows = ["client_id\tpath\tsentence\tage"]
    for i, sentence in enumerate(sentences):
        write_audio(tmp_path / "cv" / "clips" / f"{i}.mp3", clip(i, 4000))
        rows.append(f"f00\t{i}.mp3\t{sentence}\t{'teens' * (i == 1)}")
    for count in 2, 3:
        dataset = convert(write("cv/train.tsv", "\n".join(rows[: count + 1])))
        assert dataset.column("sentence") == sentences[:count]
        assert dataset.column("age") == ["", "teens", ""][:count]


def test_a_hugging_face_folder(convert, write, tmp_path):
    write("metadata.csv", 'file_name,transcription\nc.wav,"two\nlines"\n')
    assert convert(tmp_path).column("transcription") == ["two\nlines"]


def test_offsets_in_nemo_and_in_tables(convert, write):
    times = [(0, 0.25), (0.5, 0.125)]
    rows = [
        {"audio_filepath": "long.flac", "offset": a, "duration": b, "text": ""} for a, b in times
    ]
    table = "path;offset;duration\nlong.flac;0;0,25\nlong.flac;0,5;0,125\n"
    for text in json_lines(rows), json.dumps(rows, indent=1), table:
        dataset = convert(write("list", text))
        assert dataset.keys == ["long-0000000-0000250", "long-0000500-0000625"]
        assert dataset.column("audio") == [
            scaled(LONG[:2000]).tolist(),
            scaled(LONG[4000:5000]).tolist(),
        ]


def test_a_rounded_duration_does_not_cut_its_file(convert, write):
    rows = [{"id": d, "audio_filepath": "long.flac", "duration": d / 100} for d in (96, 104, 50)]
    assert convert(write("list.json", json_lines(rows))).column("audio_lengths") == [
        8000,
        8000,
        4000,
    ]


def test_json_values(convert, write):
    more = {"label": [1, 2], "meta": {"ok": True, "words": [{"w": "a"}]}}
    rows = [{"audio_filepath": "c.wav", "lang": "fr", **more}, {"path": "long.flac", **more}]
    dataset = convert(write("list.jsonl", json_lines(rows)))
    assert dataset.column("label") == [[1, 2]] * 2
    assert dataset.column("meta.ok") == [True] * 2
    assert dataset.column("lang") == ["fr", ""]
    assert '"meta.words"' in dataset.notes


def test_numbers_as_other_programs_export_them(convert, write):
    rows = [
        {"path": "c.wav", "label": 3.0, "snr": float("nan"), "text": 'a "NaN"'},
        {"path": "long.flac", "label": "10", "snr": 2, "text": ""},
    ]
    dataset = convert(write("list.jsonl", json_lines(rows)))
    assert dataset.column("label") == [3, 10]
    assert dataset.values("label")[0].dtype == np.int64
    assert dataset.column("text") == ['a "NaN"', ""]
    assert_array_equal(dataset.column("snr"), [np.nan, 2])


def test_a_word_among_numbers_is_pointed_out(convert, write):
    dataset = convert(write("list.csv", "id,path,snr\na,c.wav,1\nb,c.wav,#DIV/0!\nc,c.wav,2\n"))
    assert 'line 3: "#DIV/0!" is not a number' in dataset.notes


def test_digits_are_ids_unless_they_are_among_the_class_names(convert, write):
    table = write("list.csv", "path,label\nc.wav,1\nlong.flac,0\n")
    assert convert(table, "--classes", write("names", "no\nyes\n")).column("label") == [1, 0]
    assert convert(table, "--classes", write("names", "1\nx\n0\n")).column("label") == [0, 2]
    assert convert(table, "--classes", convert(table).folder).column("label") == [1, 0]


def test_lhotse_cuts(convert, write, tmp_path):
    stereo = clip(3, 8000, channels=2)
    path = write_audio(tmp_path / "stereo.wav", stereo)
    cuts = [
        lhotse_cut("one", "long.flac", 0.5, 0.25, text="a", speaker="s"),
        lhotse_cut("two", path, 0, 0.5, channel=5, channels=(4, 5), text="b", speaker="t"),
    ]
    cuts[1]["supervisions"].append({"text": "c"})
    dataset = convert(write("cuts.jsonl.gz", gzip.compress(json_lines(cuts).encode())))
    assert dataset.keys == ["one", "two"]
    assert dataset.column("text") == ["a", "b c"]
    assert dataset.column("speaker") == ["s", "t"]
    assert_array_equal(dataset.values("audio")[0], scaled(LONG[4000:6000]))
    assert_array_equal(dataset.values("audio")[1], scaled(stereo[:4000, 1]))


def test_cuts_that_only_lhotse_can_make_are_refused(refuse, write):
    mixed, faster, piped = (lhotse_cut("a", "long.flac", 0, 1) for _ in range(3))
    mixed["type"] = "MixedCut"
    faster["recording"]["transforms"] = [{"name": "Speed", "kwargs": {"factor": 1.1}}]
    piped["recording"]["sources"][0]["type"] = "command"
    for cut, cause in (mixed, "MixedCut"), (faster, "transforms"), (piped, '"command"'):
        assert cause in refuse(write("cuts.jsonl", json_lines([cut])))
