"""The folder that a node's ranks share, for indexes and for records."""

import fcntl
import os
import shutil
import subprocess
import time

import pytest
from python_support import run_python
from remote_support import bytes_in, digest, epochs, flip_byte, loader_of
from support import BUILD, run


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def entries(cache):
    return sorted((cache / "records").glob("*/*.collate"))


def index_downloads(server):
    return sum(each.last > 511 for each in server.requests if not each.is_for_a_shard)


def run_ranks(url, count, *flags):
    command = [BUILD / "bin" / "collate-inspect", "dump", url, "--device=cpu", *flags]
    ranks = [
        subprocess.Popen(
            [*command, f"--rank={rank}", f"--world-size={count}"], stdout=subprocess.DEVNULL
        )
        for rank in range(count)
    ]
    assert [rank.wait(60) for rank in ranks] == [0] * count


def test_by_default_only_the_index_is_kept(server, site, tmp_path):
    epochs(f"{server.url}/small")
    assert bytes_in(tmp_path / "xdg") == (site / "small" / "index.h5").stat().st_size


@pytest.mark.parametrize("options", [{}, {"crop_seconds": 0.3}])
def test_later_epochs_read_nothing_remote(server, site, cache, options):
    options = options | {"cache_dir": cache, "cache_bytes": "6M"}
    assert epochs(f"{server.url}/small", 3, **options) == epochs(site / "small", 3, **options)
    assert server.sent_bytes < bytes_in(site / "small") + 1024
    server.forget()
    epochs(f"{server.url}/small", seed=9, **options)
    assert [(each.first, each.last) for each in server.requests] == [(0, 511)] * 2


def test_ranks_fetch_the_index_once_and_share_their_records(server, cache):
    server.delay = 0.2
    flags = [f"--cache-dir={cache}", "--cache-bytes=1G", "--batch-size=5"]
    run_ranks(f"{server.url}/small", 4, *flags)
    assert index_downloads(server) == 1
    server.forget()
    run_ranks(f"{server.url}/small", 4, *flags, "--epoch=1")
    assert not server.shard_requests


def test_ranks_together_stay_near_the_limit(server, cache):
    run_ranks(f"{server.url}/many", 3, f"--cache-dir={cache}", "--cache-bytes=2M", "--batch-size=9")
    assert 0.9 * 2**21 < bytes_in(cache / "records") <= 2**21 * (1 + 3 / 64)


def test_missing_and_damaged_entries_are_fetched_again(server, site, cache):
    options = {"cache_dir": cache, "cache_bytes": "1G", "on_bad_record": "skip", "verify": False}
    epochs(f"{server.url}/small", **options)
    before = {entry: entry.read_bytes() for entry in entries(cache)}
    gone, changed, cut, *_ = before
    gone.unlink()
    flip_byte(changed, -1)
    cut.write_bytes(b"")
    flip_byte(next((cache / "remote").iterdir()), -9)
    server.forget()
    assert epochs(f"{server.url}/small", **options) == epochs(site / "small", **options)
    assert len({(each.path, each.first) for each in server.shard_requests}) == 3
    assert index_downloads(server) == 1
    assert {entry: entry.read_bytes() for entry in entries(cache)} == before


def test_the_folder_can_be_deleted_under_a_loader(server, site, cache):
    with loader_of(f"{server.url}/small", cache_dir=cache, cache_bytes="1G") as loader:
        seen = list(map(digest, loader))
        shutil.rmtree(cache.rename(cache.with_name("deleted")))
        seen += [digest(batch) for _ in range(2) for batch in loader]
        server.forget()
        seen += map(digest, loader)
    assert seen == epochs(site / "small", 4)
    assert not server.requests


def test_a_full_cache_keeps_what_is_in_use_and_gives_way_to_another_dataset(server, cache):
    options = {"cache_dir": cache, "cache_bytes": "2M"}
    epochs(f"{server.url}/many", subset=range(400), **options)
    first = entries(cache)
    assert len(first) == 2**21 // 8192
    strangers = [
        cache / "notes.txt",
        cache / "remote" / "index.h5",
        first[0].with_name("mine.collate"),
        first[0].with_suffix(".collate.bak"),
    ]
    for each in strangers:
        each.write_text("not the cache's")
    for each in strangers + first:
        os.utime(each, (0, 0))
    epochs(f"{server.url}/small", **options)
    assert all(each.exists() for each in strangers)
    assert sum(each.exists() for each in first) < 40
    assert bytes_in(cache / "records") <= 2**21 + 100


def test_a_killed_fetch_leaves_nothing_in_the_way(server, site, cache):
    server.fault = lambda request: "silent" if request.last > 511 else None
    command = [BUILD / "bin" / "collate-inspect", "info", f"{server.url}/small"]
    with subprocess.Popen([*command, f"--cache-dir={cache}"]) as fetcher:
        while not index_downloads(server) and fetcher.poll() is None:
            time.sleep(0.01)
        fetcher.kill()
    (part,) = (cache / "remote").iterdir()
    with part.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    server.fault = lambda request: None
    assert epochs(f"{server.url}/small", cache_dir=cache) == epochs(site / "small")
    assert [each.suffix for each in (cache / "remote").iterdir()] == [".collate"]


def test_a_disk_that_takes_no_more_only_turns_the_cache_off(server, site, cache):
    run("inspect", "info", f"{server.url}/small", f"--cache-dir={cache}")
    script = """
        import logging, resource, sys
        sys.path.insert(0, sys.argv[3])
        from remote_support import epochs
        logging.basicConfig(stream=sys.stdout)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        print(epochs(sys.argv[1], 2, cache_dir=sys.argv[2], cache_bytes="1G"))
    """
    here, env = os.path.dirname(__file__), {"PYTHONDONTWRITEBYTECODE": "1"}
    told = run_python(script, f"{server.url}/small", cache, here, env=env)
    assert told.count("takes no more records") == 1
    assert str(epochs(site / "small", 2)) in told
    assert not list(cache.rglob("*-part*"))


def test_without_a_cache_folder_the_index_is_kept_in_memory(server, site, cache, caplog):
    cache.touch()
    assert epochs(f"{server.url}/small", cache_dir=cache) == epochs(site / "small")
    assert "keeps its own index.h5 in memory" in caplog.text
    with pytest.raises(OSError, match="cache folder"):
        epochs(f"{server.url}/small", cache_dir=cache, cache_bytes="1G")
