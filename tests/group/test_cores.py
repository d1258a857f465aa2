"""Each rank gets its share of the cores, whether or not its launcher has bound it."""

import os
import re
from pathlib import Path

import pytest
from launchers import RANK, mpirun, torchrun
from support import BUILD

pytestmark = pytest.mark.slow

CORES = sorted(os.sched_getaffinity(0))[:2]
ON_TWO_CORES = ["taskset", "-c", ",".join(map(str, CORES))]


@pytest.fixture
def rank(sample):
    """A rank on a node of 24 cores, behind a wrapper as job scripts have."""
    if len(CORES) < 2:
        pytest.skip("needs two cores")
    for name in ("cpu.max", "cpu/cpu.cfs_quota_us"):
        quota = Path("/sys/fs/cgroup", name)
        if quota.exists() and re.match(r"\d", quota.read_text()):
            pytest.skip("this container has a quota, which would set the number of workers")
    preload = f"LD_PRELOAD={BUILD / 'tests' / 'libmany-cores.so'}"
    return ["sh", "-c", '"$@"; exit', "sh", "env", preload, RANK, f"records={sample}"]


@pytest.mark.parametrize("binding", ["hwthread", "none"])
def test_mpirun(host, rank, binding):
    job = host.run(*ON_TWO_CORES, *mpirun(2), "--use-hwthread-cpus", "--bind-to", binding, *rank)
    assert job.said("workers") == {0: 12, 1: 12}


def test_torchrun_inside_a_narrower_mask(host, rank):
    job = host.run("taskset", "-c", CORES[0], *torchrun(2, "--no-python"), *rank)
    assert job.said("workers") == {0: 6, 1: 6}


@pytest.mark.parametrize(("cores", "is_bound"), [(12, True), (3, False)])
def test_srun_with_cpus_per_task(slurm, rank, cores, is_bound):
    """The cluster has fewer cores than it claims, so the tasks bind themselves."""
    bind = ["sh", "-c", f'exec taskset -c {CORES[0]} "$@"', "sh"] * is_bound
    job = slurm.run("srun", "-N1", "-n2", f"--cpus-per-task={cores}", *bind, *rank)
    assert job.said("workers") == {0: cores, 1: cores}
