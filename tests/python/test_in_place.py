"""Loading a folder, a manifest or tar files with no conversion."""

import os
import resource
import subprocess
import sys
import tarfile

import numpy as np
import pytest
import soundfile
from encoded_clips import by_key, speech, write_wavs
from support import run

import libcollate
from libcollate import Dataset, Loader
from libcollate import transforms as T


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    return folder / "libcollate" / "indexes"


def load(path, **options):
    options |= {"device": "cpu", "framework": "numpy", "dtype": {"audio": "int16"}}
    with Loader(path, **options) as loader:
        return {batch["record_key"][0]: batch["audio"][0] for batch in loader}


def assert_clips(found, wanted):
    assert found.keys() == wanted.keys()
    for key, samples in wanted.items():
        np.testing.assert_array_equal(found[key], samples)


def made_at(cache):
    (index,) = cache.glob("*/index.h5")
    return index.stat().st_ino, index.stat().st_mtime_ns


def test_a_folder_is_indexed_once_and_again_when_it_changes(tmp_path, cache):
    clips = write_wavs(tmp_path / "dog", 2) | write_wavs(tmp_path / "cat", 2, start=2)
    before = sorted(tmp_path.rglob("*"))
    assert_clips(load(tmp_path), clips)
    first = made_at(cache)
    assert Dataset(tmp_path).fields["label"].classes == ("cat", "dog")
    assert made_at(cache) == first and sorted(tmp_path.rglob("*")) == before
    assert not list(cache.glob("*/shard*"))
    clips |= write_wavs(tmp_path / "cat", 1, start=9)
    assert_clips(load(tmp_path), clips)


def test_a_changed_list_is_read_anew(tmp_path):
    write_wavs(tmp_path, 2)
    for text in ("uno", "dos"):
        lines = f"path,text\nclip0.wav,{text} é\nclip1.wav,no more\n"
        (tmp_path / "list.csv").write_text(lines, encoding="cp1252")
        dataset = Dataset(tmp_path / "list.csv", encoding="cp1252")
        assert dataset["clip0"]["text"] == f"{text} é"
    with pytest.raises(libcollate.DataError, match=r"cannot be indexed.*--encoding"):
        Dataset(tmp_path / "list.csv")


def test_a_kaldi_folder_with_paths_from_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "wav.scp").write_text("u wavs/clip.wav\n")
    for seed in (1, 2):
        (tmp_path / str(seed) / "wavs").mkdir(parents=True)
        soundfile.write(tmp_path / str(seed) / "wavs" / "clip.wav", speech(1, seed=seed), 16000)
    for seed in (1, 2):
        monkeypatch.chdir(tmp_path / str(seed))
        assert_clips(load(tmp_path / "data"), {"u": speech(1, seed=seed)})


def test_tar_files_share_one_index(tmp_path, cache):
    clips = write_wavs(tmp_path / "in", 4)
    for number in range(2):
        with tarfile.open(tmp_path / f"part{number}.tar", "w") as archive:
            for key in list(clips)[2 * number :][:2]:
                archive.add(tmp_path / "in" / f"{key}.wav", f"{key}.wav")
    assert_clips(load(str(tmp_path / "part*.tar")), clips)
    assert len(list(cache.iterdir())) == 1


@pytest.mark.parametrize("change", ["a sample", "its size", "gone"])
def test_a_changed_audio_file_is_an_error(tmp_path, change):
    write_wavs(tmp_path / "in", 2)
    (tmp_path / "list.csv").write_text("path\nin/clip0.wav\nin/clip1.wav\n")
    load(tmp_path / "list.csv")
    path = tmp_path / "in" / "clip1.wav"
    data, about = path.read_bytes(), path.stat()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]) if change == "a sample" else data[:-2])
    os.utime(path, ns=(about.st_atime_ns, about.st_mtime_ns))
    if change == "gone":
        path.unlink()
    with pytest.raises(OSError, match=r"clip1.wav.*(has changed|No such file).*/indexes/"):
        load(tmp_path / "list.csv", verify=False)
    result = run("inspect", "verify", tmp_path / "list.csv", status=1)
    assert "clip1.wav" in result.stdout + result.stderr and "clip0" not in result.stdout


def test_ranks_that_start_together_make_it_once(tmp_path):
    write_wavs(tmp_path, 12)
    code = "import logging, sys, libcollate; logging.basicConfig(level='INFO'); input(); "
    code += "print(len(libcollate.Dataset(sys.argv[1], framework='numpy')))"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    ranks = [subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) for _ in range(3)]
    for rank in ranks:
        rank.stdin.write(b"\n")
        rank.stdin.flush()
    outputs, logs = zip(*(rank.communicate() for rank in ranks), strict=True)
    assert outputs == (b"12\n",) * 3
    assert b"".join(logs).count(b"making an index") == 1


def test_a_bad_file_stops_it_unless_it_may_be_skipped(tmp_path):
    clips = write_wavs(tmp_path, 2)
    (tmp_path / "bad.wav").write_bytes(b"RIFF and no more")
    with pytest.raises(libcollate.DataError, match=r"bad.wav"):
        load(tmp_path)
    assert_clips(load(tmp_path, on_bad_record="skip"), clips)


def test_a_side_dataset_can_be_a_folder_and_a_state_outlasts_the_cache(tmp_path):
    write_wavs(tmp_path / "speech", 4)
    write_wavs(tmp_path / "noise", 2, start=7)
    options = {"transforms": [T.Mix(dataset=tmp_path / "noise", snr=3)], "device": "cpu"}
    with Loader(tmp_path / "speech", cache_dir=tmp_path / "one", **options) as loader:
        running = iter(loader)
        next(running)
        state, rest = loader.state_dict(), by_first_key(running)
    assert len(list((tmp_path / "one" / "indexes").iterdir())) == 2
    with Loader(tmp_path / "speech", cache_dir=tmp_path / "two", **options) as loader:
        loader.load_state_dict(state)
        assert_clips(by_first_key(loader), rest)


def by_first_key(batches):
    return {batch["record_key"][0]: np.asarray(batch["audio"]) for batch in batches}


def test_a_dataset_that_has_lost_its_index_is_not_taken_for_a_corpus(tmp_path):
    write_wavs(tmp_path, 1)
    (tmp_path / "shard-00000.h5").touch()
    with pytest.raises(FileNotFoundError, match=r"no index.h5"):
        by_key(Dataset(tmp_path))


def test_files_that_are_no_part_of_the_corpus_leave_the_index_alone(tmp_path):
    write_wavs(tmp_path / "wavs", 2)
    (tmp_path / "list.csv").write_text("path\nclip0.wav\nclip1.wav\n")  # to be searched for
    for path, cache in [(tmp_path / "list.csv", "one"), (tmp_path / "wavs", "wavs/two")]:
        load(path, cache_dir=tmp_path / cache)
        first = made_at(tmp_path / cache / "indexes")
        (tmp_path / f"{path.name}.log").touch()
        load(path, cache_dir=tmp_path / cache)
        assert made_at(tmp_path / cache / "indexes") == first


def test_a_file_that_was_copied_or_left_out_is_read_anew_when_it_changes(tmp_path):
    (tmp_path / "clip.m4a").write_bytes(b"not all there yet")
    clips = write_wavs(tmp_path, 1)
    assert_clips(load(tmp_path, on_bad_record="skip"), clips)
    for seed in (1, 2):
        command = ["ffmpeg", "-v", "error", "-y", "-f", "s16le", "-ar", "16000", "-i", "-"]
        clips["clip"] = speech(0.3, seed=seed)
        command += ["-c:a", "alac", tmp_path / "clip.m4a"]
        subprocess.run(command, input=clips["clip"].tobytes(), check=True)
        assert_clips(load(tmp_path, on_bad_record="skip"), clips)


def test_an_array_that_is_written_over_is_read_anew(tmp_path):
    for value in (1, 2):
        np.save(tmp_path / "one.npy", np.full((30, 80), value, "float32"))
        (record,) = Dataset(tmp_path, framework="numpy")
        assert [each.max() for name, each in record.items() if name != "record_key"] == [value]


def test_scratch_files_that_do_not_fit_are_not_called_a_lack_of_memory(tmp_path):
    write_wavs(tmp_path, 1)
    (tmp_path / "list.csv").write_text("path,text\n" + f"clip0.wav,{'word ' * 400}\n" * 10_000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match=r"cannot write in .*File too large"):
            load(tmp_path / "list.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
