"""collate-convert when it is killed, when its disk fills, and when libhdf5 fails on an input."""

import glob
import os
import random
import resource
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from support import BUILD, ROOT, run

pytestmark = pytest.mark.slow

LONG = os.environ.get("COLLATE_LONG") == "1"
CONVERT = BUILD / "bin" / "collate-convert"
INSPECT = BUILD / "bin" / "collate-inspect"
SAMPLE = ROOT / "data" / "sample.tsv"
FOREIGN = Path(__file__).with_name("foreign.h5")
SHARDS = "--shard-bytes=100K"


def contents(folder):
    """The same records and options give the same bytes, so these tell a dataset."""
    return {path.name: path.read_bytes() for path in folder.glob("*.h5")}


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new")
    run("convert", SAMPLE, "-o", folder, SHARDS)
    return contents(folder)


def kill_while_writing(folder, seconds):
    """Gives the time that was spent writing, which is less if the converter finishes first."""
    command = [CONVERT, SAMPLE, "-o", folder, SHARDS, "--overwrite"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        # Path.glob raises if the folder goes while it looks.
        while process.poll() is None and not glob.glob(".collate-partial/*.h5", root_dir=folder):
            time.sleep(0.0005)
        start = time.monotonic()
        while process.poll() is None and time.monotonic() < start + seconds:
            time.sleep(0.0005)
        process.kill()
    return time.monotonic() - start


def test_a_kill_leaves_the_old_dataset_the_new_one_or_none(sample, new, tmp_path):
    folder, old, draw = tmp_path / "out", contents(sample), random.Random(0)
    shutil.copytree(sample, folder)
    whole = kill_while_writing(folder, 60)
    outcomes = []
    for share in [0, *(draw.uniform(0, 1.1) for _ in range(200 if LONG else 10))]:
        shutil.rmtree(folder)
        shutil.copytree(sample, folder)
        kill_while_writing(folder, share * whole)
        if (folder / "index.h5").exists():
            outcomes.append(["old", "new"][[old, new].index(contents(folder))])
            run("convert", SAMPLE, "-o", folder, SHARDS, "--overwrite")
        else:
            outcomes.append("none")
            assert "is not a dataset" in run("inspect", "info", folder, status=1).stderr
            run("convert", SAMPLE, "-o", folder, SHARDS)
        assert contents(folder) == new and len(list(folder.iterdir())) == len(new)
    print({each: outcomes.count(each) for each in set(outcomes)})


FILL = """
mount -t tmpfs -o size=$4 none "$1" && cp -r "$2" "$1/out" || exit 9
"${@:5}" -o "$1/out" 2>"$3/message"; echo $? >"$3/status"
cp -r "$1/out" "$3/left" && mount -o remount,size=16M "$1" && "${@:5}" -o "$1/out" &&
    cp -r "$1/out" "$3/again"
"""


def test_a_full_disk_leaves_the_old_dataset_and_a_second_run_works(sample, new, tmp_path):
    private = ["unshare", "--map-root-user", "--mount"]
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run([*private, "mount", "-t", "tmpfs", "none", disk]).returncode != 0:
        pytest.skip("this user cannot mount a small disk in a namespace of its own")
    old, draw = contents(sample), random.Random(0)
    used = sum(-(-len(data) // 4096) * 4096 for data in old.values())
    needed = sum(map(len, new.values()))
    spaces = [0, needed - 1, *(draw.randrange(needed) for _ in range(48 if LONG else 4))]
    for number, space in enumerate(spaces):
        results = tmp_path / str(number)
        results.mkdir()
        arguments = [disk, sample, results, str(used + space // 4096 * 4096)]
        command = [CONVERT, SAMPLE, SHARDS, "--overwrite"]
        subprocess.run([*private, "bash", "-c", FILL, "-", *arguments, *command], check=True)
        assert (results / "status").read_text() == "1\n"
        assert "No space left on device" in (results / "message").read_text()
        assert contents(results / "left") == old
        assert len(list((results / "left").iterdir())) == len(old)
        assert contents(results / "again") == new


def limit_time():
    """The converter's own limit on an endless loop is 30 s."""
    resource.setrlimit(resource.RLIMIT_CPU, (2, 10))


def convert_damaged(folder, group, changes):
    data = bytearray(FOREIGN.read_bytes())
    for position, value in changes:
        data[position] = value
    (folder / "damaged.h5").write_bytes(data)
    shutil.rmtree(folder / "out", ignore_errors=True)
    result = subprocess.run(
        [CONVERT, folder / "damaged.h5", "-o", folder / "out", f"--hdf5-group={group}"],
        capture_output=True,
        errors="replace",
        timeout=300,
        preexec_fn=limit_time,
    )
    assert result.returncode in (0, 1, 2), (changes, result.stderr)
    if result.returncode != 0:
        assert "damaged.h5" in result.stderr, (changes, result.stderr)
        assert not (folder / "out").exists()
    return result


def test_a_damaged_hdf5_file_converts_or_is_named(tmp_path):
    data, draw = FOREIGN.read_bytes(), random.Random(0)
    used = [at for at in range(len(data)) if any(data[max(at - 6, 0) : at + 1])]
    messages = []
    for number in range(2000 if LONG else 60):
        changes = [(draw.choice(used), draw.choice([0, 255, draw.randrange(256)])) for _ in "123"]
        result = convert_damaged(tmp_path, ["columns", "records"][number % 2], changes)
        messages += [result.stderr] * (result.returncode != 0)
    assert messages
    print(len(messages), {w: sum(w in m for m in messages) for w in ("crashed", "to an end")})


@pytest.mark.parametrize(
    ("group", "changes", "words"),
    [
        ("columns", [(2120, 157)], "crashed"),
        ("records", [(8665, 255), (11455, 196), (9537, 203)], "crashed"),  # at a record's read
        ("columns", [(2312, 43)], "did not come to an end"),
    ],
)
def test_it_survives_a_file_that_libhdf5_does_not(tmp_path, group, changes, words):
    result = convert_damaged(tmp_path, group, changes)
    # The loader reads in place with no guard, so it shows what this libhdf5 does.
    command = [INSPECT, "verify", tmp_path / "damaged.h5", f"--hdf5-group={group}"]
    unguarded = subprocess.run(command, capture_output=True, preexec_fn=limit_time)
    if unguarded.returncode >= 0:
        pytest.skip("this libhdf5 copes with the damage; 1.10.8 does not")
    assert result.returncode == 1 and "with libhdf5" in result.stderr and words in result.stderr
