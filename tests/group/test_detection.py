"""Variables that the real launchers of test_launchers.py do not set, and ones that are at odds."""

import pytest
from launchers import RANK, gpus
from support import BUILD

STEP = "SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=8 SLURM_LOCALID=1 SLURM_NODEID=1 SLURM_STEP_NUM_NODES=2"
ONE_TASK = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1"
NAMES = ("world_size", "local_rank", "local_size", "node", "node_count", "launcher")


def variables(text):
    return dict(pair.split("=") for pair in text.split())


@pytest.mark.parametrize(
    ("text", "rank", "place"),
    [
        ("RANK=5 WORLD_SIZE=8 N_GPU_NODE=4 N_NODES=2 NODE_RANK=1", 5, (8, 1, 4, 1, 2, "torchrun")),
        ("RANK=5 WORLD_SIZE=8", 5, (8, -1, -1, -1, -1, "torchrun")),
        ("PMI_RANK=1 PMI_SIZE=2 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2", 1, (2, 1, 2, 0, 1, "mpich")),
        (f"{STEP} SLURM_STEP_TASKS_PER_NODE=4(x2) WORLD_SIZE=8", 5, (8, 1, 4, 1, 2, "slurm")),
        (f"{STEP} RANK=5 WORLD_SIZE=8", 5, (8, 1, -1, 1, 2, "torchrun")),
        ("SLURM_PROCID=0 SLURM_NTASKS=4", 0, (1, 0, 1, 0, 1, "none")),
        ("PMI_RANK=5 PMI_SIZE=8", 5, (8, -1, -1, -1, -1, "pmi")),
        ("PMI_RANK=5 PMI_SIZE=8 PMI_LOCAL_RANK=1 PMI_LOCAL_SIZE=4", 5, (8, 1, 4, -1, -1, "pmi")),
        (f"PMI_RANK=5 PMI_SIZE=8 {ONE_TASK}", 5, (8, -1, -1, -1, -1, "pmi")),
        (f"PMI_RANK=0 PMI_SIZE=1 {STEP}", 5, (8, 1, -1, 1, 2, "slurm")),
        ("FLUX_TASK_RANK=0 FLUX_JOB_SIZE=1", 0, (1, 0, 1, 0, 1, "none")),
        ("PMIX_RANK=3 RANK=3 WORLD_SIZE=4", 3, (4, -1, -1, -1, -1, "torchrun")),
        ("PMIX_RANK=3 RANK=0 WORLD_SIZE=1", 0, (1, 0, 1, 0, 1, "torchrun")),
    ],
)
def test_the_place_follows_from_the_variables(host, text, rank, place):
    found = host.run(RANK, "place", env=variables(text)).said("place")[rank]
    assert tuple(found[name] for name in NAMES) == place


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{STEP} WORLD_SIZE=4", "WORLD_SIZE (4) and SLURM_STEP_NUM_TASKS (8) differ"),
        (f"{STEP} LOCAL_RANK=0", "LOCAL_RANK (0) and SLURM_LOCALID (1) differ"),
        (f"{STEP} SLURM_STEP_NODELIST=n[1", "SLURM_STEP_NODELIST"),
        ("RANK=5 WORLD_SIZE=8 N_GPU_NODE=4 N_NODES=3", "N_GPU_NODE (2) and N_NODES (3) differ"),
        ("RANK=5 WORLD_SIZE=8 N_GPU_NODE=4 NODE_RANK=0", "N_GPU_NODE (1) and NODE_RANK (0) differ"),
        ("RANK=5 WORLD_SIZE=8 N_GPU_NODE=3", "WORLD_SIZE (8) must be a multiple of N_GPU_NODE"),
        ("RANK=1 WORLD_SIZE=2 LOCAL_RANK=2 LOCAL_WORLD_SIZE=2", "LOCAL_RANK (2) must be below"),
        ("OMPI_COMM_WORLD_RANK=0", "OMPI_COMM_WORLD_SIZE is not"),
        ("PMI_RANK=1", "PMI_SIZE is not"),
        (f"PMI_RANK=1 PMI_SIZE=2 {STEP}", "PMI_SIZE (2) and SLURM_STEP_NUM_TASKS (8) are from"),
        ("PMIX_RANK=3", "PMIX_RANK is from a launcher that is not known"),
        (f"PALS_RANKID=1 {ONE_TASK}", "PALS_RANKID is from a launcher"),
        ("FLUX_TASK_RANK=0 FLUX_JOB_SIZE=2", "FLUX_TASK_RANK is from a launcher"),
        (
            "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1 SLURM_TASK_PID=0",
            "may be the shell of `srun --pty`",
        ),
        ("RANK=one WORLD_SIZE=2", "RANK is 'one', not a count"),
    ],
)
def test_variables_at_odds_are_named(host, text, words):
    assert words in host.start(RANK, env=variables(text)).error()


def test_a_loader_takes_its_gpu_without_a_group_or_a_local_rank(host, sample):
    job = host.run(RANK, f"records={sample}", env=gpus() | {"RANK": 6, "WORLD_SIZE": 8})
    assert job.said("loader_device") == {6: 2}


def test_ranks_on_several_nodes_need_a_master(host):
    job = host.start(RANK, "open", env=gpus() | {"RANK": 1, "WORLD_SIZE": 2})
    assert "Set MASTER_ADDR" in job.error()


def test_torchruns_own_port_is_refused(host):
    env = gpus() | {"TORCHELASTIC_RUN_ID": "a", "MASTER_PORT": 29500}
    (job,) = host.start_ranks([0], 2, RANK, "master_port=29500", "open", env=env)
    assert "which torchrun's store holds" in job.error()


SHELL = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("PMIX_RANK=0", "the variable PMIX_RANK is from a launcher that is not known"),
        (SHELL, "this process is in the shell of `srun -n 4 --pty`"),
        (f"{SHELL} RANK=0 WORLD_SIZE=4", "RANK makes this rank 0 of 4"),
        (f"{SHELL} PMI_RANK=0 PMI_SIZE=4 PMI_LOCAL_RANK=0", "PMI_RANK makes this rank 0 of 4"),
    ],
)
def test_a_place_that_may_be_wrong_is_warned_of(host, sample, text, words):
    job = host.run(BUILD / "bin" / "collate-inspect", "dump", sample, env=variables(text))
    assert f"warning: {words}" in job.text


def test_the_memory_check_counts_the_ranks_of_the_node(host, sample):
    ranks = {"RANK": 0, "WORLD_SIZE": 10**6, "LOCAL_WORLD_SIZE": 10**6}
    job = host.start(RANK, "prefetch=1000", f"records={sample}", env=ranks)
    assert "of memory for the 1000000 ranks of this node" in job.error()
