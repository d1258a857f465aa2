""".npy, .npz and safetensors files, and MATLAB's."""

import numpy as np
import pytest
import safetensors.numpy
import scipy.io
from convert.samples import clip, matrix, npy_bytes, scaled
from numpy.testing import assert_array_equal

CLIPS = np.stack([clip(i, 3000) for i in range(3)])


def save_safetensors(path, **arrays):
    safetensors.numpy.save_file(arrays, path)


SAVERS = {
    "npz": ("npz", np.savez),
    "packed npz": ("npz", np.savez_compressed),
    "safetensors": ("safetensors", save_safetensors),
}


@pytest.fixture(params=SAVERS)
def save(request, tmp_path):
    extension, saver = SAVERS[request.param]

    def run(stem, **arrays):
        path = tmp_path / f"{stem}.{extension}"
        path.parent.mkdir(exist_ok=True)
        saver(path, **arrays)
        return path

    return run


def test_columns_give_a_record_for_each_row(convert, save):
    path = save("d/all", audio=CLIPS, label=np.array([2, 0, 1]), sample_rate=np.array(8000))
    for dataset in convert(path), convert(path.parent):
        assert dataset.column("label") == [2, 0, 1]
        assert_array_equal(dataset.values("audio"), scaled(CLIPS))
        assert "1.1 s of audio" in dataset.summary


def test_an_array_for_each_key(convert, save):
    dataset = convert(save("all", u1=clip(1), u2=clip(2)), "--sample-rate=8000")
    assert dataset.keys == ["u1", "u2"]
    assert_array_equal(dataset.values("audio")[1], scaled(clip(2)))


@pytest.mark.parametrize("names", [("feats", "label"), ("mel", "pitch")])
def test_a_file_for_each_record(convert, save, names):
    for i in range(2):
        path = save(f"d/u{i}", **{names[0]: matrix(i, 5 + i), names[1]: np.arange(5 + i)})
    dataset = convert(path.parent)
    assert dataset.keys == ["u0", "u1"]
    assert_array_equal(dataset.values(names[0])[1], matrix(1, 6))
    assert dataset.column(names[1])[1] == list(range(6))


def test_files_with_one_array_of_any_name(convert, save):
    paths = [save(f"d/u{i}", mel=matrix(i, 5 + i)) for i in range(2)]
    dataset = convert(*paths)
    assert dataset.keys == ["u0", "u1"]
    assert_array_equal(dataset.values("mel")[1], matrix(1, 6))


def test_arrays_that_are_no_records_are_refused_by_format(refuse, save):
    for arrays in {"audio": CLIPS}, {"audio": CLIPS, "label": np.arange(2)}:
        path = save("all", **arrays)
        assert f"of this {path.suffix[1:]} file" in refuse(path)


def test_a_file_that_is_cut_off_is_refused(refuse, save):
    path = save("all", u1=clip(1), u2=clip(2))
    path.write_bytes(path.read_bytes()[:-300])
    assert "cut off" in refuse(path)


def test_safetensors_metadata_gives_the_rate(convert, tmp_path):
    safetensors.numpy.save_file({"a": CLIPS[0]}, tmp_path / "s", {"sampling_rate": "1000"})
    assert "3.0 s of audio" in convert(tmp_path / "s").summary


def test_arrays_of_objects(convert, write, tmp_path):
    clips = np.array([clip(0), clip(1)], object)
    np.savez(tmp_path / "ragged.npz", audio=clips, label=["dog", "cat"])
    records = np.array([{"audio": clip(i), "label": 1 - i} for i in range(2)])
    for path in tmp_path / "ragged.npz", write("records.npy", npy_bytes(records)):
        dataset = convert(path)
        assert dataset.column("label") == [1, 0]
        assert_array_equal(dataset.values("audio")[1], scaled(clip(1)))


def test_npy_files_are_clips_in_a_folder(convert, refuse, write, tmp_path):
    wanted = [matrix(0, 5), matrix(1, 6), matrix(2, 7)]
    write("d/cat/a.npy", npy_bytes(wanted[0]))
    write("d/dog/b.npy", npy_bytes(np.asfortranarray(wanted[1])))
    last = write("d/dog/c.npy", npy_bytes(wanted[2].astype(">f4")))
    dataset = convert(tmp_path / "d")
    assert dataset.keys == ["a", "b", "c"] and dataset.column("label") == [0, 1, 1]
    assert dataset.column("feats") == [each.tolist() for each in wanted]
    assert convert(*sorted(last.parent.iterdir())).keys == ["b", "c"]
    assert "one .npy file" in refuse(last)
    for stem in "bc":
        write(f"d/dog/{stem}.txt", f"this is {stem}")
    assert convert(last.parent).column("text") == ["this is b", "this is c"]
    last.write_bytes(last.read_bytes()[:-1])
    assert 'record "c"' in refuse(last.parent)


def test_a_matlab_file_is_named(refuse, tmp_path):
    scipy.io.savemat(tmp_path / "clips.mat", {"audio": CLIPS})
    for path in tmp_path / "clips.mat", tmp_path:
        assert "it is a MATLAB file" in refuse(path)


@pytest.mark.parametrize("name", ["a", "b"])
def test_a_changed_value_in_an_npz_file_is_found(refuse, tmp_path, name):
    arrays = {"a": clip(0), "b": clip(1)}
    path = tmp_path / "clips.npz"
    np.savez(path, **arrays)
    path.write_bytes(path.read_bytes().replace(arrays[name][:8].tobytes(), bytes(16)))
    assert "CRC" in refuse(path, "--sample-rate=8000")


def test_npz_files_in_class_folders_get_their_classes(convert, tmp_path):
    for i, name in enumerate(["cat", "dog"]):
        (tmp_path / name).mkdir()
        np.savez(tmp_path / name / f"{i}.npz", mel=matrix(i, 9 + i))
    assert convert(tmp_path).column("label") == [0, 1]
