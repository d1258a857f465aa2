"""Transcripts and classes of clips in folders and tar files, and tables without a header."""

import json

import pytest
from convert.samples import audio_bytes, clip, scaled, tar_bytes

SENTENCES = ["the sun rose early", '"Well," she said; no']


@pytest.fixture
def tree(write, tmp_path):
    """Makes a folder of {name: text}, where None stands for a clip."""

    def run(files):
        for i, (name, text) in enumerate(files.items()):
            write(f"corpus/{name}", audio_bytes(clip(i)) if text is None else text)
        return tmp_path / "corpus"

    return run


def keyed(separator, keys=("a", "b")):
    return "".join(f"{k}{separator}{text}\n" for k, text in zip(keys, SENTENCES, strict=True))


def singles(*names):
    return {name: f"{text}\r\n" for name, text in zip(names, SENTENCES, strict=True)}


def clips(*names):
    return dict.fromkeys(names)


@pytest.mark.parametrize(
    "files",
    [
        clips("a.wav", "b.wav") | singles("a.txt", "b.lab"),
        clips("a.wav", "b.wav") | singles("a.wav.txt", "b.wav.txt"),
        clips("a.wav", "b.wav") | singles("a.normalized.txt", "b.normalized.txt"),
        clips("wav/1/a.wav", "wav/2/a.wav") | singles("txt/1/a.txt", "txt/2/a.txt"),
        clips("wav/a_mic1.wav", "wav/b_mic2.wav") | singles("txt/a.txt", "txt/b.txt"),
        clips("x/A.WAV", "y/A.WAV")
        | {"x/A.TXT": f"0 400 {SENTENCES[0]}", "y/A.TXT": f"0 437 {SENTENCES[1]}"},
        clips("x/a.wav", "y/b.wav")
        | {"transcripts.txt": keyed("\t"), "segments.txt": "a\thttp://x\t1\t2\n"},
        clips("x/a.wav", "y/b.wav") | {"doc/line_index.tsv": keyed("\t", ("a.wav", "b.wav"))},
        clips("a.wav", "b.wav") | {"text": "other words\n" * 30 + keyed(" ")},
        clips("a.wav", "b.wav") | {"transcript_utf8.txt": keyed(":").encode("utf-16")},
    ],
)
def test_transcripts_are_found_in_a_folder_and_in_its_tar_file(convert, tree, write, files):
    folder = tree(files)
    dataset = convert(folder)
    assert dataset.column("text") == SENTENCES
    assert dataset.column("audio") == [scaled(clip(i)).tolist() for i in range(2)]
    if not {"a.txt", "a.wav.txt", "a.normalized.txt"} & set(files):  # which are WebDataset's
        packed = write("corpus.tar", tar_bytes((n, (folder / n).read_bytes()) for n in files))
        assert convert(packed).column("text") == SENTENCES


def test_transcripts_outside_the_folder_are_found_under_root(convert, tree):
    folder = tree(clips("wav/a.wav", "wav/b.wav") | {"transcript/all.trans": keyed(" ")})
    assert convert(folder / "wav", "--root", folder).column("text") == SENTENCES


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (clips("a.wav", "b.wav") | {"a.txt": "one"}, "transcript is missing"),
        (clips("a_mic1.wav", "a_mic2.wav", "b_mic1.wav") | {"a.txt": "one"}, '"b_mic1": its tr'),
        (clips("w/1/a.wav", "w/2/a.wav") | {"t/1/a.txt": "one"}, "another clip of this name"),
        (clips("w/a.wav") | {"t/a.txt": "one", "u/a.txt": "two"}, "could be"),
        (clips("a.wav") | {"text": "a one\na two\n"}, "could be line 1"),
        (clips("a.wav") | {"a.txt": b"caf\xe9"}, "--encoding"),
    ],
)
def test_a_transcript_is_never_guessed(refuse, tree, files, cause):
    assert cause in refuse(tree(files))


def test_numbers_that_are_spoken_stay_and_other_lists_are_pointed_out(convert, tree):
    folder = tree(clips("a.wav") | {"ids.txt": "a dog\n"})
    assert "ids.txt has lines for the clips" in convert(folder).notes
    assert convert(tree({"a.txt": "1 2 3 go"})).column("text") == ["1 2 3 go"]


def test_class_folders_keep_their_label_beside_transcripts(convert, tree):
    dataset = convert(tree(clips("glad/a.wav", "sad/b.wav") | singles("glad/a.txt", "sad/b.txt")))
    assert dataset.column("label") == [0, 1] and dataset.column("text") == SENTENCES


@pytest.mark.parametrize(
    "rows", ["0.0\t0.5\tdog\n", "0 100 sil\n100 900 ah\n", "Name :\tann\n\nX\tY\n368\t173\n"]
)
def test_rows_of_numbers_are_no_transcripts(convert, tree, rows):
    dataset = convert(tree(clips("a.wav", "b.wav") | {"a.txt": rows, "b.txt": rows}))
    assert dataset.fields == {"audio"} and "no transcripts" in dataset.notes


def test_the_transcripts_of_a_few_clips_are_kept(convert, tree):
    dataset = convert(tree(clips("a.wav", "b.wav", "c.wav") | {"b.txt": "one"}))
    assert dataset.column("partial_text") == ["", "one", ""]


def test_json_beside_each_clip_is_read_if_it_has_text(convert, refuse, tree):
    folder = tree(clips("a.wav", "b.wav") | {"a.json": '{"gain": 1}', "b.json": "{"})
    assert convert(folder).fields == {"audio"}
    rows = [json.dumps({"text": text, "score": i}) for i, text in enumerate(SENTENCES)]
    dataset = convert(tree({"a.json": rows[0], "b.json": rows[1]}))
    assert dataset.column("text") == SENTENCES and dataset.column("score") == [0, 1]
    assert "JSON file is missing" in refuse(tree(clips("c.wav")))


@pytest.mark.parametrize(
    "names",
    [
        ["cv", "de", "tr"],
        ["dog", "train_horn", "train_whistle"],
        ["a", "b", "c", "d", "e", "test", "train"],
        ["Pop", "Pop,Rock", "Rock"],
        ["one of two long names", "the other long name"],
        ["_silence_", "no", "yes"],
    ],
)
def test_folders_that_only_look_like_something_else_are_classes(convert, tree, names):
    dataset = convert(tree(clips(*(f"{name}/{i}.wav" for i, name in enumerate(names)))))
    assert dataset.column("label") == list(range(len(names)))
    assert convert(dataset.folder).column("label") == list(range(len(names)))


def test_listed_classes_are_no_splits(convert, tree, write):
    folder = tree(clips("test/a.wav", "train/b.wav"))
    assert convert(folder, "--classes", write("names", "train\ntest\n")).column("label") == [1, 0]


def test_a_video_or_a_picture_gives_way_to_the_audio(convert, tree, write):
    video, picture = b"\0\0\0\x18ftypisom" + bytes(12), b"\0\0\0\x18ftypheic" + bytes(12)
    files = {"a.wav": audio_bytes(clip(0)), "a.mp4": video, "a.heic": picture}
    for path in (
        tree(files),
        write("s.tar", tar_bytes(sorted(files.items()))),
        write("corpus/l.csv", "video,sound\na.mp4,a.wav\n"),
        write("corpus/l.jsonl", '{"video": "a.mp4", "sound": "a.wav"}'),
    ):
        assert convert(path).column("audio") == [scaled(clip(0)).tolist()]


def test_comments_above_a_table_are_passed_over(convert, refuse, tree):
    rows = '# made today\n# video, labels\na, "x,y"\nb, "y"\n'
    table = tree(clips("a.wav", "b.wav") | {"l.csv": rows}) / "l.csv"
    assert "--columns=key,column_2." in refuse(table)
    dataset = convert(table, "--columns=key,labels", "--multi-label=labels")
    assert dataset.column("labels") == [[0, 1], [1]]


def test_splits_are_no_classes(convert, tree):
    folder = tree(clips("dev-clean/cat/a.wav", "train/cat/b.wav", "train/dog/c.wav"))
    dataset = convert(folder)
    assert dataset.column("split") == ["dev-clean", "train", "train"]
    assert dataset.column("label") == [0, 0, 1]
    assert convert(folder / "train").fields == {"audio", "label"}


def test_a_train_among_vehicles_is_a_class(convert, tree):
    assert convert(tree(clips("car/a.wav", "train/b.wav"))).column("label") == [0, 1]


def test_each_split_is_read_through_its_metadata(convert, tree):
    tables = {
        f"{name}/metadata.csv": f"file_name,text\na.wav,{name}\n" for name in ("test", "train")
    }
    dataset = convert(tree(clips("test/a.wav", "train/a.wav") | tables))
    assert dataset.column("text") == dataset.column("split") == ["test", "train"]


def test_a_folder_with_an_underscore_is_filtered_unless_it_is_listed(convert, tree, write):
    names = ["_noise_/a.wav", "no/b.wav", "yes/c.wav"]
    folder = tree(clips(*names) | {"README.md": "words"})
    packed = write("t.tar", tar_bytes((f"./{n}", (folder / n).read_bytes()) for n in names))
    for path in folder, packed:
        dataset = convert(path)
        assert dataset.column("label") == [0, 1] and "2 written, 1 filtered" in dataset.summary
    listed = convert(folder, "--classes", write("names", "no\nyes\n_noise_\n"))
    assert listed.column("label") == [2, 0, 1]


@pytest.mark.parametrize(
    "keys", [("__a", "__b__c"), ("t_0.00_1.5", "t_0.50_2.0"), ("mr.smith", "dr.who")]
)
def test_webdataset_keys_may_have_underscores_and_dots(convert, write, keys):
    members = [("__meta__/notes.txt", b"of the shard")]
    for i, key in enumerate(keys):
        members += [(f"{key}.wav", audio_bytes(clip(i))), (f"{key}.txt", SENTENCES[i].encode())]
    dataset = convert(write("s.tar", tar_bytes(members)))
    assert dataset.keys == list(keys) and dataset.column("text") == SENTENCES


def test_a_name_between_the_key_and_the_extension_is_no_part_of_the_key(convert, write):
    members = [(f"{key}.mic.wav", audio_bytes(clip(0))) for key in "ab"]
    assert convert(write("s.tar", tar_bytes(members))).keys == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (keyed("|"), "key,text"),
        (keyed(" "), "key,text"),
        (keyed("\t", ("7\ta.wav", "8\tb.wav")), "number,path,text"),
        ("Name|Words\n" + keyed("|"), "key,text"),
        ("Clip\tWords\n" + keyed("\t", ("a.wav", "b.wav")), "path,text"),
        ("wavs\n" + keyed("\t", ("a.wav", "b.wav")), "path,text"),
    ],
)
def test_columns_names_a_table(convert, tree, text, columns):
    folder = tree(clips("wavs/a.wav", "wavs/b.wav") | {"list": text})
    dataset = convert(folder / "list", f"--columns={columns}")
    assert dataset.keys == ["a", "b"] and dataset.column("text") == SENTENCES


def test_a_table_without_a_header_is_refused_with_the_flag(refuse, tree):
    folder = tree(clips("a.wav") | {"ids": "a|one|two\n", "paths": "7\ta.wav\tone\n"})
    assert "--columns=key,column_2,column_3" in refuse(folder / "ids")
    assert "--columns=column_1,path,column_3" in refuse(folder / "paths")
    assert "2 names, but the first row has 3" in refuse(folder / "ids", "--columns=key,text")
    assert "no file is named after" in refuse(folder / "ids", "--columns=text,x,key")


def test_a_plain_list_may_have_spaces_in_its_paths(convert, tree):
    folder = tree(clips("my clip, 1.wav", "x/b.wav") | {"list.txt": "my clip, 1.wav\n\nx/b.wav\n"})
    assert convert(folder / "list.txt").keys == ["my clip, 1", "b"]
