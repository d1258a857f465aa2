"""The C library under the real launchers. mpirun and `srun --mpi=pmix` use real MPI; the others use
the NCCL engine under the emulator."""

import re
import shlex
import sys

import pytest
from launchers import RANK, TORCHRUN, gpus, mpirun, need_mpi, restart_on_two_nodes, torchrun
from support import BUILD

pytestmark = pytest.mark.slow

EXAMPLE = BUILD / "tests" / "train-digits"
RECORDS = 240


def work(sample, *before):
    """Every collective, and a pass over the dataset."""
    steps = [*before, "open", "place", "summary", "exercise", f"check={sample}"]
    return [RANK, *steps, "batch_size=16", f"records={sample}", "finish"]


def check_work(job, count, launcher, engine):
    places = job.said("place")
    assert sorted(places) == list(range(count)), job.text
    assert {(p["world_size"], p["launcher"], p["engine"]) for p in places.values()} == {
        (count, launcher, engine)
    }
    assert len({place["job"] for place in places.values()}) == 1
    assert len({place["seed"] for place in places.values()}) == count
    assert job.said("exercise") == dict.fromkeys(places, "passed")
    assert job.said("loader_device") == {rank: place["device"] for rank, place in places.items()}
    records = " ".join(job.said("records").values()).split()
    assert sorted(map(int, records)) == list(range(RECORDS))
    return places


def check_example(job, count):
    weights = dict(re.findall(r"rank (\d+) has the weights (\w+)", job.text))
    assert len(weights) == count and len(set(weights.values())) == 1, job.text
    epochs = re.findall(r"epoch \d+: (\d+) clips, loss \S+ training accuracy (\S+)", job.text)
    assert [int(clips) for clips, _ in epochs] == [RECORDS] * 20
    assert float(epochs[-1][1]) > 0.9


def both(sample):
    """The two programs in one launch, where the launcher is slow to start."""
    first, second = (shlex.join(map(str, each)) for each in (work(sample), [EXAMPLE, sample]))
    return ["sh", "-c", f"{first} && {second}"]


def devices(places):
    return [places[rank]["device"] for rank in sorted(places)]


@pytest.mark.parametrize("engine", ["none", "nccl"])
def test_no_launcher(host, sample, engine):
    job = host.run(*both(sample), env=gpus() if engine == "nccl" else {})
    check_work(job, 1, "none", engine)
    check_example(job, 1)


@pytest.mark.parametrize("count", [1, 4])
def test_torchrun(host, sample, count):
    job = host.run(*torchrun(count, "--no-python"), *both(sample), env=gpus())
    assert devices(check_work(job, count, "torchrun", "nccl")) == list(range(count))
    check_example(job, count)
    if count == 4:
        assert job.said("summary")[3].endswith(
            ": ranks 0-3 on cuda:0, cuda:1, cuda:2, cuda:3 (emulated GPU)"
        )


def test_torchrun_restarts_after_a_rank_is_killed(host, sample):
    first = f"{RANK} open place barrier 1:kill barrier"
    script = f'[ $TORCHELASTIC_RESTART_COUNT = 1 ] || exec {first}; exec "$@"'
    launcher = torchrun(2, "--no-python", "--max-restarts=1")
    job = host.run(*launcher, "sh", "-c", script, "sh", *both(sample), env=gpus())
    check_work(job, 2, "torchrun", "nccl")
    check_example(job, 2)
    assert len(set(re.findall(r'"job": "(\w+)"', job.text))) == 2


def test_two_torchrun_nodes_meet_though_one_has_counted_a_restart(host, sample):
    first = f"{RANK} open place barrier 1:kill sleep=100"
    jobs = restart_on_two_nodes(host, first, both(sample), env=gpus(1))
    merged = host.run("echo", "".join(job.text for job in jobs))
    check_work(merged, 2, "torchrun", "nccl")
    assert len(set(re.findall(r'"job": "(\w+)"', merged.text))) == 2


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_mpirun(host, sample, count):
    job = host.run(*mpirun(count), *work(sample, "engine=mpi"))
    check_work(job, count, "openmpi", "mpi")
    check_example(host.run(*mpirun(count), EXAMPLE, sample), count)


def test_mpirun_carries_nccls_id(host, sample):
    # The TCP rendezvous could not use this address: it is not this host's.
    host.need_own_network()
    job = host.run(*mpirun(3), *work(sample, "master_addr=192.0.2.1"), env=gpus())
    assert devices(check_work(job, 3, "openmpi", "nccl")) == [0, 1, 2]


def test_a_program_may_start_mpi_itself(host):
    assert host.run(*mpirun(2), BUILD / "tests" / "own-mpi").text.count("sums 2 2\n") == 2


def test_a_second_group_can_follow_the_first(host):
    host.run(*mpirun(2), RANK, "open", "finish", "open", "barrier", "open", "finish")


@pytest.mark.parametrize("count", [1, 2, 4])
def test_srun(slurm, sample, count):
    job = slurm.run("srun", "-N1", "-n", count, *both(sample), env=gpus())
    assert devices(check_work(job, count, "slurm", "nccl")) == list(range(count))
    check_example(job, count)


@pytest.mark.parametrize("count", [2, 4])
def test_srun_with_pmix(slurm, sample, count):
    need_mpi()
    srun = ["srun", "--mpi=pmix", "-N1", "-n", count]
    check_work(slurm.run(*srun, *work(sample)), count, "slurm", "mpi")
    check_example(slurm.run(*srun, EXAMPLE, sample), count)


def test_srun_with_pmi2_is_not_taken_for_mpich(slurm):
    job = slurm.run("srun", "--mpi=pmi2", "-N1", "-n2", RANK, "open", "place", env=gpus())
    assert [place["launcher"] for place in job.said("place").values()] == ["slurm"] * 2


IN_A_TERMINAL = """
import os, pty, sys
child, terminal = pty.fork()
if child == 0:
    os.execvp(sys.argv[2], sys.argv[2:])
typed = sys.argv[1].encode()
try:
    while output := os.read(terminal, 1000):
        if b"bash-" in output:  # srun drops what is typed before the prompt
            typed = typed[os.write(terminal, typed) :]
except OSError:
    sys.exit(os.waitpid(child, 0)[1] != 0)
"""


@pytest.mark.parametrize("mpi", ["none", "pmi2"])
def test_the_shell_of_srun_pty_is_one_process_but_its_steps_are_not(slurm, sample, tmp_path, mpi):
    def srun(typed, *command):
        flags = ["-N1", "-n4", f"--mpi={mpi}", "--pty"]
        slurm.run(
            sys.executable, "-c", IN_A_TERMINAL, typed, "srun", *flags, *command, cwd=tmp_path
        )

    def count_records(name):
        said = slurm.run("cat", *tmp_path.glob(name)).said("records")
        return {rank: len(records.split()) for rank, records in said.items()}

    rank = f"{RANK} batch_size=16 records={sample}"
    lines = [
        f"{rank} >alone",
        f"setsid -w {rank} >detached",
        f"srun --overlap -n2 {rank} >step </dev/null",
    ]
    srun("\n".join([*lines, "exit\n"]), "bash", "--norc")
    assert count_records("alone") == count_records("detached") == {0: RECORDS}
    assert count_records("step") == dict.fromkeys(range(2), RECORDS // 2)
    srun("", "sh", "-c", f"{rank} >task$SLURM_PROCID; sleep 1")
    assert count_records("task*") == dict.fromkeys(range(4), RECORDS // 4)


def test_sbatch(slurm, sample, tmp_path):
    """The script is one process. Its step leaves out the job's first node, and has uneven nodes."""
    step = shlex.join(map(str, both(sample)))
    # All nodes share this machine's emulated GPUs, so each task is shown its own.
    script = f"""#!/bin/sh
        {RANK} open place finish > {tmp_path}/alone
        export WORLD_SIZE=3
        srun --relative=1 -N2 -n3 sh -c 'CUDA_VISIBLE_DEVICES=$SLURM_PROCID exec "$@"' sh {step}
    """
    job = slurm.sbatch(script, tmp_path, "-N3", "--exclusive", env=gpus(1))
    alone = slurm.run("cat", tmp_path / "alone").said("place")
    assert (alone[0]["world_size"], alone[0]["launcher"]) == (1, "none")

    places = check_work(job, 3, "slurm", "nccl")
    check_example(job, 3)
    assert {place["master_addr"] for place in places.values()} == {"127.0.0.12"}
    names = ("node", "node_count", "local_rank", "local_size", "device")
    assert [tuple(places[rank][name] for name in names) for rank in range(3)] == [
        (0, 2, 0, 2, 0),
        (0, 2, 1, 2, 0),
        (1, 2, 0, 1, 0),
    ]


def test_torchrun_inside_srun(slurm, sample):
    """Two nodes with two workers each, which all inherit their node's SLURM_PROCID."""
    flags = "--nnodes=2 --nproc-per-node=2 --node-rank=$SLURM_NODEID --master-addr=127.0.0.11"
    script = f"CUDA_VISIBLE_DEVICES=$((2 * SLURM_NODEID)) exec {shlex.join(TORCHRUN)} {flags} "
    srun = ["srun", "-N2", "--ntasks-per-node=1", "sh", "-c", script + '--no-python "$@"', "sh"]
    job = slurm.run(*srun, *both(sample), env=gpus(2))
    places = check_work(job, 4, "torchrun", "nccl")
    check_example(job, 4)
    assert devices(places) == [0, 1, 0, 1]
    assert [places[rank]["node"] for rank in range(4)] == [0, 0, 1, 1]


def test_a_rank_exported_before_srun_is_refused(slurm):
    job = slurm.start("srun", "-N1", "-n2", RANK, env={"RANK": 0, "WORLD_SIZE": 2})
    assert "SLURM_PROCID (1) and RANK (0) differ" in job.error()


def test_two_network_namespaces(two_hosts, sample):
    env = gpus() | {"MASTER_ADDR": "192.0.2.1"}
    jobs = two_hosts[1].start_ranks([1, 2], 3, *both(sample), env=env)
    jobs += two_hosts[0].start_ranks([0], 3, *both(sample), env=env)
    merged = two_hosts[0].run("echo", "".join(job.ends().text for job in jobs))
    check_work(merged, 3, "torchrun", "nccl")
    check_example(merged, 3)
