"""collate-bench under a launcher."""

import json
import re

import pytest
from launchers import gpus, mpirun
from support import BUILD

pytestmark = pytest.mark.slow

BENCH = BUILD / "bin" / "collate-bench"
WORKLOAD = ["--workload=short", "--records=600", "--epochs=1"]


def test_mpirun_gives_one_report_with_every_rank(host, sample):
    report = json.loads(
        host.run(*mpirun(3), BENCH, sample, "--epochs=2", "--device=cpu", "--json").text
    )
    rates = [rank["records_per_second"] for rank in report["ranks"]]
    assert [(each["rank"], each["records"]) for each in report["ranks"]] == [
        (rank, 160) for rank in range(3)
    ]
    assert report["records_per_second"] == pytest.approx(sum(rates), rel=1e-4)
    assert rates[report["slowest_rank"]] == min(rates)


def test_it_names_each_device_and_the_slowest_rank(host, sample):
    jobs = [
        host.start_ranks([rank], 2, BENCH, sample, "--epochs=1", f"--step-ms={ms}", env=gpus())[0]
        for rank, ms in enumerate([0, 250])
    ]
    first, second = (job.ends().text for job in jobs)
    assert re.findall(r"^ +(\d) +(\S+)", first, re.M) == [("0", "cuda:0"), ("1", "cuda:1")]
    assert "slowest  rank 1" in first and "total" in first and not second


def test_a_workload_is_made_once_and_removed(host, tmp_path):
    jobs = host.start_ranks(
        range(2), 2, BENCH, *WORKLOAD, "--json", env=gpus() | {"TMPDIR": tmp_path}
    )
    assert [each["records"] for each in json.loads(jobs[0].ends().text)["ranks"]] == [300, 300]
    assert not jobs[1].ends().text and not list(tmp_path.iterdir())


def test_a_kept_workload_is_made_once_under_mpirun(host, tmp_path):
    host.run(*mpirun(2), BENCH, *WORKLOAD, f"--keep={tmp_path / 'kept'}")
    assert (tmp_path / "kept" / "index.h5").exists()


def test_one_ranks_failure_reaches_the_others(host, sample):
    paths = [sample, sample / "missing"]
    jobs = [
        host.start_ranks([r], 2, BENCH, paths[r], "--epochs=1", env=gpus())[0] for r in range(2)
    ]
    for job in jobs:
        assert re.search("rank 1: .*missing", job.ends(well=False).text)


def test_without_an_engine_it_says_so_but_one_share_can_be_measured(host, sample):
    (job,) = host.start_ranks([0], 2, BENCH, sample)
    assert "need NCCL or MPI" in job.ends(well=False).text
    share = host.run(BENCH, sample, "--rank=1", "--world-size=2", "--epochs=1", "--device=cpu")
    assert share.text.startswith("120 records")
