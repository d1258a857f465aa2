"""collate-convert on several ranks gives the dataset that one process does."""

import json
import shutil
import sys

import pytest
from launchers import mpirun, torchrun, wait_until
from support import BUILD, ROOT, run

CONVERT = BUILD / "bin" / "collate-convert"
FLAGS = ["--shard-bytes=60K", "--skip-bad", "--codec=flac"]


def described(folder):
    info = json.loads(run("inspect", "info", "--json", folder).stdout)
    run("inspect", "verify", folder)
    assert {path.suffix for path in folder.iterdir()} == {".h5"}
    return info["fields"], run("inspect", "dump", folder, "--shuffle=false", "--device=cpu").stdout


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """The sample with a bad record, and what one process makes of it."""
    folder = tmp_path_factory.mktemp("corpus")
    shutil.copytree(ROOT / "data", folder / "data")
    table = folder / "data" / "sample.tsv"
    lines = table.read_text().splitlines()
    header, cells = lines[0].split("\t"), lines[100].split("\t")
    (folder / "data" / "bad.flac").write_bytes(b"fLaC and no more")
    cells[next(i for i, cell in enumerate(cells) if cell.endswith(".flac"))] = "bad.flac"
    assert len(cells) == len(header)
    table.write_text("\n".join([*lines[:100], "\t".join(cells), *lines[101:]]))
    run("convert", table, "-o", folder / "alone", *FLAGS)
    return table, described(folder / "alone")


def check(text, folder, corpus):
    assert text.count("240 input records: 239 written, 0 filtered, 1 skipped") == 1, text
    assert text.count("skipped: ") == 1 and "has not come" not in text
    assert described(folder) == corpus[1]


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["mpirun", "torchrun"])
def test_under_a_launcher(host, corpus, tmp_path, launcher):
    start = mpirun(3) if launcher == "mpirun" else torchrun(2, "--no-python")
    check(host.run(*start, CONVERT, corpus[0], "-o", tmp_path, *FLAGS).text, tmp_path, corpus)


@pytest.mark.slow
def test_on_three_nodes_of_slurm(slurm, corpus, tmp_path):
    job = slurm.run("srun", "-N3", "-n5", CONVERT, corpus[0], "-o", tmp_path, *FLAGS)
    check(job.text, tmp_path, corpus)


def start(host, ranks, size, *arguments):
    return host.start_ranks(ranks, size, CONVERT, *arguments)


def finish(jobs, well=True):
    return "".join(job.ends(well).text for job in jobs)


def in_finished_parts(output, pattern):
    """Stays out of the drafts, which can be renamed under a glob."""
    stamp = "[0-9a-f]" * 16
    return list(output.glob(f".*/ranks/{stamp}-*/{pattern}"))


def test_a_second_run_keeps_the_finished_shards(host, corpus, tmp_path):
    arguments = [corpus[0], "-o", tmp_path, *FLAGS]
    (waiting,) = start(host, [0], 2, *arguments)

    def finished():
        return {path.stat().st_ino: path for path in in_finished_parts(tmp_path, "shard-*.h5")}

    wait_until(lambda: len(finished()) >= 4)
    waiting.process.kill()
    waiting.process.wait()
    kept = finished()
    for number, path in enumerate(kept.values()):
        (tmp_path.parent / f"{tmp_path.name}-{number}").hardlink_to(path)  # so no inode is reused
    text = finish(start(host, [0, 1], 2, *arguments))
    check(text, tmp_path, corpus)
    assert "earlier run" in text
    assert kept.keys() <= {path.stat().st_ino for path in tmp_path.iterdir()}


def test_rank_0_does_the_share_of_a_rank_that_never_comes(host, corpus, tmp_path):
    text = finish(start(host, [0], 3, corpus[0], "-o", tmp_path, *FLAGS, "--timeout=0.2"))
    assert "rank 0 does its share" in text and described(tmp_path) == corpus[1]


def test_another_rank_converts_alone_if_rank_0_never_comes(host, corpus, tmp_path):
    text = finish(start(host, [1], 2, corpus[0], "-o", tmp_path, *FLAGS, "--timeout=0.2"))
    assert "converts alone" in text and described(tmp_path) == corpus[1]


def test_a_bad_record_on_one_rank_stops_all(host, corpus, tmp_path):
    for job in start(host, range(3), 3, corpus[0], "-o", tmp_path):
        assert "bad.flac" in job.ends(well=False).text
    assert not (tmp_path / "index.h5").exists()


def test_ranks_with_other_options_are_refused(host, corpus, tmp_path):
    jobs = start(host, [0], 2, corpus[0], "-o", tmp_path, *FLAGS)
    jobs += start(host, [1], 2, corpus[0], "-o", tmp_path, *FLAGS, "--sample-rate=4000")
    assert finish(jobs, well=False).count("rank 1 has other inputs or options") == 2


def test_ranks_append_in_the_datasets_codec_and_skip_its_keys(host, corpus, tmp_path):
    lines = corpus[0].read_text().splitlines()
    for name, part in [("head.tsv", lines[1:200]), ("tail.tsv", lines[190:])]:
        corpus[0].with_name(name).write_text("\n".join([lines[0], *part]))
    for folder in ("ranks", "alone"):
        run("convert", corpus[0].with_name("head.tsv"), "-o", tmp_path / folder, *FLAGS)
    tail = [corpus[0].with_name("tail.tsv"), "--append", "--skip-bad", "--shard-bytes=60K", "-o"]
    run("convert", *tail, tmp_path / "alone")
    text = finish(start(host, range(2), 2, *tail, tmp_path / "ranks"))
    assert text.count("has a record with this key already") == 10
    assert described(tmp_path / "ranks") == described(tmp_path / "alone")
    assert not any(
        b"values" in path.read_bytes()[:4096] for path in (tmp_path / "ranks").glob("shard*")
    )


def test_a_second_run_notices_changed_audio_and_not_its_output_among_the_input(host, tmp_path):
    clips = sorted((ROOT / "data").rglob("*.flac"))[:17]
    for clip in clips[:16]:
        shutil.copy(clip, tmp_path)
    arguments = [tmp_path, "-o", tmp_path / "out", "--codec=flac"]
    (waiting,) = start(host, [0], 2, *arguments)
    wait_until(lambda: len(in_finished_parts(tmp_path / "out", "index.h5")) == 4)
    waiting.process.kill()
    waiting.process.wait()
    (tmp_path / "out").touch()  # as a scratch file does
    shutil.copyfile(clips[16], tmp_path / clips[0].name)
    assert "earlier run" in finish(start(host, [0, 1], 2, *arguments))
    found = described(tmp_path / "out")
    shutil.rmtree(tmp_path / "out")
    run("convert", *arguments)
    assert found == described(tmp_path / "out")


def test_ranks_append_one_list_after_another_from_python(host, corpus, tmp_path):
    header, *lines = corpus[0].read_text().splitlines()
    tables = [corpus[0].with_name(f"part{i}.tsv") for i in range(6)]
    for i, table in enumerate(tables):
        table.write_text("\n".join([header, *lines[8 * i :][:8]]))
    code = """if True:
        import os, sys, libcollate
        for table in sys.argv[2:]:
            rank = int(os.environ["RANK"])
            libcollate.convert(table, sys.argv[1], append=True, rank=rank, world_size=2, timeout=20)
    """
    jobs = host.start_ranks(range(2), 2, sys.executable, "-c", code, tmp_path, *tables)
    assert "has not come" not in finish(jobs)
    assert json.loads(run("inspect", "info", "--json", tmp_path).stdout)["records"] == 48
