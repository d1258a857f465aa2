import pickle

import numpy as np
import pytest
import soundfile
import support
from convert import samples
from convert.samples import clip, kaldi_plain, matrix, scaled, write_audio
from numpy.testing import assert_allclose, assert_array_equal

FEATS = {"a": matrix(0, 8), "b": matrix(1, 5), "c": matrix(2, 4)}
LABELS = {"a": [1, 2, 3], "b": [4, 4, 5, 6], "c": [7, 7, 8, 9]}


@pytest.fixture
def locations(write):
    data, offsets = samples.ark_bytes({key: kaldi_plain(each) for key, each in FEATS.items()})
    write("data/feats.ark", data)
    return {key: f"feats.ark:{offset}" for key, offset in offsets.items()}


def lines(values):
    return "".join(f"{key} {value}\n" for key, value in values.items())


@pytest.fixture
def scp(write, locations):
    return write("data/feats.scp", lines(locations))


@pytest.fixture
def labels(write):
    return write("labels", lines({k: " ".join(map(str, ids)) for k, ids in LABELS.items()}))


def test_one_ark_mixes_every_coding(convert, write):
    coded = {token: samples.kaldi_compressed(token, 0, 60) for token in ("CM", "CM2", "CM3")}
    coded["text"] = samples.kaldi_text(FEATS["a"]), FEATS["a"]
    coded["float"] = kaldi_plain(FEATS["b"]), FEATS["b"]
    coded["double"] = kaldi_plain(np.full((2, 5), 0.1)), np.full((2, 5), 0.1)
    data, offsets = samples.ark_bytes({key: encoded for key, (encoded, _) in coded.items()})
    scp = write("x.scp", lines({key: f"x.ark:{offset}" for key, offset in offsets.items()}))
    for dataset in convert(write("x.ark", data)), convert(scp):
        assert dataset.keys == list(coded)
        for got, (_, wanted) in zip(dataset.values("feats"), coded.values(), strict=True):
            assert_allclose(got, wanted, atol=2e-6)
        assert dataset.values("feats")[-1][0, 0] == 0.1


def test_vectors(convert, write):
    floats = {"a": kaldi_plain(np.float32([1, 2])), "b": b" [ 3 4.5 6 ]\n"}
    dataset = convert(write("v.ark", samples.ark_bytes(floats)[0]))
    assert dataset.column("feats") == [[1, 2], [3, 4.5, 6]]
    integers = {key: samples.kaldi_integers(ids) for key, ids in LABELS.items()}
    dataset = convert(write("i.ark", samples.ark_bytes(integers)[0]))
    assert dataset.column("label") == list(LABELS.values())


@pytest.mark.parametrize(
    ("text", "index"),
    [
        ("[2:4]", np.s_[2:5]),
        ("[0:0,1:3]", np.s_[:1, 1:4]),
        ("[:,4:4]", np.s_[:, 4:]),
        ("[,0:1]", np.s_[:, :2]),
        ("[6:9]", np.s_[6:]),
    ],
)
def test_ranges_include_both_ends(convert, write, locations, text, index):
    dataset = convert(write("data/r.scp", f"a {locations['a']}{text}"))
    assert_array_equal(dataset.values("feats")[0], FEATS["a"][index])


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("feats.ark:2[0:50]", "outside"),
        ("feats.ark:2[0:1,3:5]", "outside"),
        ("feats.ark:2[3:1]", "the range is not"),
        ("feats.ark:3", "no Kaldi matrix"),
        ("feats.ark:99999", "cut off"),
        ("gone.ark:2", "--replace-path"),
    ],
)
def test_a_wrong_location_is_named_by_line(refuse, write, locations, location, cause):
    message = refuse(write("data/r.scp", f"a {locations['a']}\nb {location}\n"))
    assert 'r.scp: line 2: record "b"' in message and cause in message


def test_an_ark_that_is_cut_off_is_refused(refuse, write):
    for encoded in kaldi_plain(FEATS["a"]), samples.kaldi_text(FEATS["a"]):
        assert 'record "a": the ark is cut off' in refuse(write("x.ark", b"a " + encoded[:-9]))


def test_the_current_folder_goes_before_the_lists(convert, write, scp):
    other = write("other/feats.ark", samples.ark_bytes({"a": kaldi_plain(-FEATS["a"])})[0])
    one = write("data/one.scp", "a feats.ark:2")
    assert_array_equal(convert(one, cwd=other.parent).values("feats")[0], -FEATS["a"])
    assert_array_equal(convert(one).values("feats")[0], FEATS["a"])


def test_the_ctc_filter_counts_repeats_and_lists_what_it_drops(convert, write, scp, labels):
    weights = write("weights", "c -3\nb -2.5\na -1.0\nd 0\n")
    dataset = convert(scp, "--labels", labels, "--weights", weights, "--ctc-filter")
    assert dataset.keys == ["a", "b"]
    assert dataset.column("label") == [LABELS["a"], LABELS["b"]]
    assert dataset.column("weight") == [-1, -2.5]
    assert 'record "c": it has 4 frames, and CTC needs 5' in dataset.notes
    assert 'such as "d"' in dataset.notes
    assert "3 input records: 2 written, 1 filtered, 0 skipped" in dataset.summary
    assert convert(scp, "--labels", labels, "--ctc-filter", "--subsampling=2").keys == ["a"]


def test_the_ctc_filter_does_not_take_samples_for_frames(convert, refuse, write, tmp_path):
    for key, length in (("a", 3 * 640), ("b", 3 * 640 - 1)):
        soundfile.write(tmp_path / f"{key}.wav", np.zeros(length), 16000)
    inputs = [tmp_path / "a.wav", tmp_path / "b.wav", "--ctc-filter"]
    inputs += ["--labels", write("labels", "a 1 2 3\nb 1 2 3\n")]
    assert "--subsampling=160" in refuse(*inputs, "--skip-bad", status=2)
    assert "--subsampling=640" in refuse(*inputs, "--subsampling=4", status=2)
    assert convert(*inputs, "--subsampling=640").keys == ["a"]


def test_the_ctc_filter_needs_labels(refuse, scp):
    assert "--labels" in refuse(scp, "--ctc-filter", status=2)


def test_missing_repeated_and_wrong_labels_are_bad(refuse, write, scp):
    def message(text):
        return refuse(scp, "--labels", write("labels", text))

    assert 'record "a": its label is missing' in message("b 1 2\nc 1 2\n")
    assert "line 1 and line 4" in message("a 1 2\nb 1\nc 1\na 3\n")
    assert 'its label is "1 x"' in message("a 1 2\nb 1 x\nc 1 2\n")


def test_cats_pickles_from_another_machine(convert, refuse, write, locations, tmp_path):
    far = {key: f"/far/away/{location}" for key, location in locations.items()}
    rows = [[key, far[key], np.array(LABELS[key]), np.array([-0.5])] for key in FEATS]
    columns = {
        "key": np.array(list(FEATS)),
        "arkname": np.array(list(far.values())),
        "linfo": np.array([len(each) for each in FEATS.values()]),
        "label": np.array([[*ids, *[-1] * (4 - len(ids)), len(ids)] for ids in LABELS.values()]),
    }
    for layout in columns, rows:
        path = write("tr.pickle", pickle.dumps(layout, 2))
        assert "/far/away/feats.ark" in refuse(path)
        dataset = convert(path, f"--replace-path=/far/away={tmp_path}/data")
        assert dataset.keys == list(FEATS)
        assert dataset.column("label") == list(LABELS.values())
        assert dataset.column("feats") == [each.tolist() for each in FEATS.values()]
    [batch] = support.dump(dataset.folder, "--batch-size=3")
    assert batch["weight"].tolist() == [-0.5] * 3


def test_a_data_folder_of_features(convert, write, scp):
    write("data/text", "a one two\nb\nc 3\n")
    write("data/utt2spk", "a 01\nb 01\nc 02\n")
    dataset = convert(scp.parent)
    assert dataset.column("text") == ["one two", "", "3"]
    assert dataset.column("speaker") == ["01", "01", "02"]


def test_segments_of_files_and_of_plain_commands(convert, write, tmp_path):
    mono, stereo = clip(0, 8000), clip(1, 8000, channels=2)
    write_audio(tmp_path / "a b.wav", mono)
    write_audio(tmp_path / "c.flac", mono)
    write_audio(tmp_path / "d.sph", stereo, format="NIST")
    recordings = {
        "r1": tmp_path / "a b.wav",
        "r2": f"flac -c -d -s {tmp_path}/c.flac |",
        "r3": f"/tools/sph2pipe -f wav -p -c 2 {tmp_path}/d.sph|",
    }
    scp = write("data/wav.scp", lines(recordings))
    assert convert(scp.parent).keys == list(recordings)
    write("data/segments", "u1 r1 0.25 0.5\nu2 r2 0.5 -1\nu3 r3 0.9 1.1\n")
    wanted = [mono[2000:4000], mono[4000:], stereo[7200:, 1]]
    for path in scp, scp.parent:
        assert convert(path).column("audio") == [scaled(each).tolist() for each in wanted]


@pytest.mark.parametrize(
    ("segment", "cause"),
    [
        ("r 2 3", "starts at"),
        ("r 0 3", "ends at"),
        ("r 1 0.5", "after its start"),
        ("x 0 1", '"x"'),
    ],
)
def test_a_wrong_segment_is_bad(refuse, write, tmp_path, segment, cause):
    scp = write("wav.scp", f"r {write_audio(tmp_path / 'r.wav', clip(0, 8000))}")
    write("segments", f"u {segment}")
    message = refuse(scp)
    assert "segments: line 1" in message and cause in message


@pytest.mark.parametrize(
    "command",
    ["touch {}/made |", "flac -cd a.flac | sox - -t wav - |", "flac -cd --skip=9 a.flac |"],
)
def test_other_commands_are_refused_by_line(refuse, write, tmp_path, command):
    write_audio(tmp_path / "a.flac", clip(0))
    message = refuse(write("wav.scp", f"a a.flac\nb {command.format(tmp_path)}\n"))
    assert "wav.scp: line 2" in message and "never run" in message
    assert not (tmp_path / "made").exists()
