"""A dataset at a URL gives what its local copy does, in few requests that are sent early."""

import json
import multiprocessing
import re
import shutil
import time

import numpy as np
import pytest
import soundfile
from range_server import Answer
from remote_support import bytes_in, dataset_of, digest, epochs, flip_byte, loader_of
from support import EMULATED_PLUGIN, ROOT, run

import libcollate


def settle(server):
    """Waits until the look-ahead has sent what it will."""
    count = -1
    while count != len(server.requests):
        count = len(server.requests)
        time.sleep(0.3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"workers": 1, "prefetch": 1, "remote_bytes": 1, "verify": False, "io": "mmap"},
        {"batch_size": None, "batch_seconds": 12, "buckets": 3, "global_counts": True},
        {"rank": 1, "world_size": 3, "crop_seconds": 0.7, "speed": [0.9, 1.1], "features": "mel"},
        {"shuffle": False, "resident_bytes": "2M", "cache_bytes": "1M"},
    ],
)
def test_batches_are_those_of_the_local_copy(server, site, options):
    assert epochs(f"{server.url}/small/", 3, **options) == epochs(site / "small", 3, **options)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """FLAC files, one of them too long to be read at once."""
    folder, random = tmp_path_factory.mktemp("recordings"), np.random.default_rng(0)
    for length in 3000, 70_000, 200_000, 1_400_000:
        soundfile.write(folder / f"{length}.flac", random.uniform(-1, 1, length), 16000)
    return folder


@pytest.mark.parametrize("codec", ["flac", "keep"])
def test_encoded_datasets_and_their_crops(server, recordings, tmp_path, codec):
    run("convert", recordings, "-o", tmp_path / "set", f"--codec={codec}")
    server.folder, url = tmp_path, f"{server.url}/set"
    for options in {}, {"crop_seconds": 1}, {"crop_seconds": 1, "cache_bytes": "1G"}:
        assert epochs(url, 2, **options) == epochs(tmp_path / "set", 2, **options)
    server.fault = lambda request: Answer(503) if request.last > 2_000_000 else None
    with pytest.raises(OSError, match="503"):
        epochs(url, retry_seconds=0, on_bad_record="skip")


@pytest.mark.parametrize("resident", ["0", "all"])
def test_remote_frames_are_decoded_on_the_emulated_gpu(server, recordings, tmp_path, resident):
    if not EMULATED_PLUGIN.exists():
        pytest.skip("built without the CUDA toolkit")
    run("convert", recordings, "-o", tmp_path / "set", "--codec=flac")
    server.folder, env = tmp_path, {"COLLATE_CUDA_PLUGIN": str(EMULATED_PLUGIN)}
    flags = ["--values", "--crop-seconds=0.1", f"--resident-bytes={resident}"]
    found = run(
        "inspect", "dump", f"{server.url}/set", *flags, "--device=cuda", "--gpu-decode", env=env
    )
    assert found.stdout == run("inspect", "dump", tmp_path / "set", *flags, "--device=cpu").stdout


def test_a_dataset_of_links_is_refused(server, recordings, tmp_path):
    run("convert", recordings, "-o", tmp_path / "set", "--codec=link")
    server.folder = tmp_path
    with pytest.raises(ValueError, match="only links to audio files"):
        dataset_of(f"{server.url}/set")


def test_the_labels_to_balance_are_fetched_in_long_runs(server, tmp_path):
    hot = np.random.default_rng(0).random((700, 600)) < 0.01
    libcollate.write(({"tags": each.astype("float32")} for each in hot), tmp_path / "set")
    server.folder, options = tmp_path, {"balance": "tags", "batch_size": 700}
    run("inspect", "plan", f"{server.url}/set", "--balance=tags")
    assert 0 < len(server.shard_requests) < 30
    assert epochs(f"{server.url}/set", **options) == epochs(tmp_path / "set", **options)


def test_lists_and_side_datasets_mix_urls_and_folders(server, site):
    def batches(first, noise):
        mix = {"type": "mix", "dataset": noise, "snr": [0, 10]}
        return epochs([first, site / "other"], transforms=[mix])

    local = batches(site / "small", site / "long")
    assert batches(f"{server.url}/small", f"{server.url}/long") == local
    assert batches(site / "small", f"{server.url}/long") == local


def test_a_local_state_resumes_remotely_without_reading_what_came_before(server, site):
    with loader_of(site / "many", batch_size=10) as local:
        batches = iter(local)
        for _ in range(108):
            next(batches)
        state = local.state_dict()
        rest = [digest(batch) for batch in batches]
    assert epochs(f"{server.url}/many", batch_size=10, resume=state, remote_bytes=1) == rest
    assert len(server.shard_requests) <= 120 + 30  # and the three batches that are prepared ahead
    with loader_of(f"{server.url}/many", batch_size=10) as remote:
        next(iter(remote))
        remote.load_state_dict(state)
        assert remote.state_dict() == state
        assert [digest(batch) for batch in remote] == rest


def test_seeking_and_own_batches_drop_what_was_asked_for(server, site):
    def story(path):
        with loader_of(path) as loader:
            seen = [digest(next(iter(loader)))]
            loader.set_epoch(5)
            seen += map(digest, loader)
            loader.set_batches([[3, 3, 4], list(range(40)), [59]])
            seen += map(digest, loader)
            return seen + list(map(digest, loader))

    assert story(f"{server.url}/small") == story(site / "small")


def test_hundreds_of_reads_are_on_their_way_for_one_worker(server):
    server.delay = 0.3
    epochs(f"{server.url}/many", workers=1, batch_size=8)
    assert server.most_waiting >= 200


def test_remote_bytes_bounds_what_is_fetched_ahead(server):
    with loader_of(f"{server.url}/many", remote_bytes="1M") as loader:
        next(iter(loader))
        settle(server)
        asked = sum(each.last + 1 - each.first for each in server.shard_requests)
    assert 2**19 < asked <= 2**20 + 4 * 8192


def test_neighbours_come_in_one_request(server):
    epochs(f"{server.url}/many", batch_size=100, shuffle=False)
    assert len(server.shard_requests) <= 2 * (12 + 3)


def test_only_the_blocks_of_a_crop_are_read(server, site):
    options = {"crop_seconds": 1, "batch_size": 2}
    assert epochs(f"{server.url}/long", **options) == epochs(site / "long", **options)
    assert max(each.last + 1 - each.first for each in server.shard_requests) <= 2 * 65536


def test_resident_records_are_fetched_in_long_runs(server, site):
    with loader_of(f"{server.url}/many", resident_bytes="all", remote_bytes=1) as loader:
        while not loader.stats()["resident_done"]:
            time.sleep(0.01)
        batches = [digest(batch) for batch in loader]
    assert batches == epochs(site / "many")
    assert len(server.shard_requests) < 60


def test_a_long_record_is_read_in_a_few_requests(server, site):
    record = dataset_of(f"{server.url}/long")[2]
    np.testing.assert_array_equal(record["audio"], dataset_of(site / "long")[2]["audio"])
    assert len(server.shard_requests) == 4


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_dataset_works_on_both_sides_of_a_fork(server, site):
    remote, local = dataset_of(f"{server.url}/small"), dataset_of(site / "small")

    def compare():
        for index in range(0, 60, 7):
            np.testing.assert_array_equal(remote[index]["audio"], local[index]["audio"])

    compare()
    child = multiprocessing.get_context("fork").Process(target=compare, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    compare()


def test_a_repr_sends_nothing(server):
    with loader_of(f"{server.url}/small", cache_bytes="1G") as loader:
        server.forget()
        assert f"{server.url}/small" in repr(loader)
        assert not server.requests
        next(iter(loader))
        server.forget()
        assert "delivered as" in repr(loader)
        assert server.requests == server.shard_requests


def test_the_commands_take_urls(server, site):
    url = f"{server.url}/small"
    for command in ["info", "--json"], ["dump", "--device=cpu"], ["plan"], ["verify"]:
        remote, local = (run("inspect", *command, path).stdout for path in (url, site / "small"))
        assert remote.replace(url, str(site / "small")) == local
    report = json.loads(run("bench", url, "--json", "--device=cpu", "--seconds=0.1").stdout)
    assert report["dataset"] == url
    assert server.sent_bytes > bytes_in(site / "small")


def test_writing_to_a_url_is_refused(server, site, tmp_path):
    told = run("convert", site / "small", "-o", "s3://speech/train", status=2, cwd=tmp_path).stderr
    assert "cannot be written to a URL" in told
    assert not list(tmp_path.glob("s3*"))


def test_verify_lists_remote_damage(server, site, tmp_path):
    server.folder = shutil.copytree(site / "small", tmp_path / "site" / "set").parent
    flip_byte(server.folder / "set" / "shard-00001.h5", 500_000)
    (server.folder / "set" / "shard-00002.h5").unlink()
    result = run("inspect", "verify", f"{server.url}/set", status=1)
    told = result.stdout + result.stderr
    assert "set/shard-00001.h5: record" in told
    assert "set/shard-00002.h5: missing" in told
    assert "2 of" in told


def test_the_samples_of_the_manual(server, site, tmp_path):
    server.folder = shutil.copytree(site / "small", tmp_path / "speech" / "train").parents[1]
    page = (ROOT / "docs" / "remote.md").read_text()
    (command,) = re.findall(r"^collate-inspect (.*)", page, re.M)
    assert "60 records" in run("inspect", *command.split()).stdout
    (code,) = re.findall(r"```python\n(.*?)```", page, re.S)
    names = {"libcollate": libcollate}
    exec(code.replace(")", ", device='cpu', framework='numpy')"), names)
    with names["loader"] as loader:
        assert sum(len(batch["record_index"]) for batch in loader) == 60
