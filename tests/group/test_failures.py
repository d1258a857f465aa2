"""Ranks that are missing, dead, stuck or at odds. Nothing here ends a rank for the library."""

import signal
import sys

import pytest
from launchers import RANK, gpus, mpirun, wait_until

pytestmark = pytest.mark.slow


def impatient(seconds):
    """Opens a group with a short timeout, once all ranks are there."""
    return ["open", "finish", f"timeout={seconds}", "open"]


def all_say(jobs, words):
    for job in jobs:
        assert words in job.error()


def test_every_rank_that_came_learns_which_did_not(host):
    jobs = host.start_ranks([0, 2], 6, RANK, "timeout=1", "open", env=gpus(8))
    all_say(jobs, "ranks 1, 3-5 of 6 never came")


def test_a_missing_rank_0_is_named(host):
    jobs = host.start_ranks([1], 2, RANK, "timeout=0.3", "open", env=gpus())
    all_say(jobs, "rank 0 never came to 127.0.0.1 port")


def test_mpi_names_a_rank_that_never_came(host):
    job = host.start(*mpirun(3), RANK, "timeout=2", "1:sleep=100", "open").ends(well=False)
    assert any("rank 1 of 3 never came" in each for each in job.said("error").values()), job.text


def test_nccls_own_start_up_times_out(host):
    jobs = host.start_ranks([0], 2, RANK, "timeout=0.3", "open-with-ghosts", env=gpus())
    all_say(jobs, "NCCL's start-up: timed out after 0.3 s")


@pytest.mark.parametrize("call", ["barrier", "queue", "finish", "once=sleep=0"])
def test_killing_a_rank_ends_the_others(host, call):
    jobs = host.start_ranks(range(3), 3, RANK, "open", "barrier", "1:kill", call, env=gpus())
    all_say(jobs[::2], "NCCL: remote process exited")


@pytest.mark.parametrize("call", ["barrier", "queue", "finish"])
def test_a_rank_that_hangs_is_given_up(host, call):
    steps = [*impatient(1), "1:sleep=100", f"try={call}", "barrier"]
    first, _ = host.start_ranks(range(2), 2, RANK, *steps, env=gpus())
    assert "the group has failed before" in first.error()
    assert "timed out after 1 s" in first.said("caught")[0]


def test_mpi_gives_up_a_rank_that_hangs(host):
    job = host.start(*mpirun(2), RANK, *impatient(1), "1:sleep=100", "barrier")
    assert "barrier: timed out after 1 s" in job.error()


def test_mpis_shutdown_does_not_wait_for_ever(host):
    job = host.start(*mpirun(2), RANK, *impatient(1), "finish", "1:sleep=100", "say=late")
    assert list(job.ends(well=False).said("said")) == [0]


def test_killing_a_rank_under_mpirun_ends_the_others(host):
    job = host.start(
        *mpirun(3), RANK, "open", "0:say=open", "barrier", "1:kill", "barrier", "say=late"
    )
    assert job.ends(well=False).said("said") == {0: "open"}


def test_plain_srun_leaves_it_to_the_library_to_end_the_others(slurm):
    job = slurm.start(
        "srun", "-N1", "-n3", RANK, "open", "barrier", "2:kill", "barrier", env=gpus()
    )
    assert sorted(job.ends(well=False).said("error")) == [0, 1]


def test_run_once_outlasts_the_timeout_and_runs_on_rank_0_alone(host):
    steps = [*impatient(1), "once=sleep=2", "once=say=here", "finish"]
    jobs = host.start_ranks(range(2), 2, RANK, *steps, env=gpus())
    assert [job.ends().said("said") for job in jobs] == [{0: "here"}, {}]


def test_run_onces_failure_reaches_every_rank_and_leaves_the_group_usable(host):
    jobs = host.start_ranks(
        range(2), 2, RANK, "open", "try=once=fail=no file", "finish", env=gpus()
    )
    caught = [job.ends().said("caught") for job in jobs]
    assert caught == [{0: "no file"}, {1: "rank 0 failed: no file"}]


@pytest.mark.parametrize(
    ("number", "words"), [(signal.SIGKILL, "remote process"), (signal.SIGSTOP, "timed out")]
)
def test_run_once_ends_with_rank_0(host, number, words):
    steps = [*impatient(1), "once=say=begun", "once=sleep=100"]
    first, second = host.start_ranks(range(2), 2, RANK, *steps, env=gpus())
    wait_until(lambda: first.said("said"))
    first.process.send_signal(number)
    assert "while rank 0 ran its task" in second.error() and words in second.error()
    first.process.kill()


def test_more_ranks_than_gpus(host):
    env = gpus(2) | {"LOCAL_WORLD_SIZE": 3}
    all_say(
        host.start_ranks(range(3), 3, RANK, "open", env=env), "3 ranks, but only 2 visible GPUs"
    )


def test_ranks_that_share_the_one_visible_gpu(host):
    all_say(host.start_ranks(range(2), 2, RANK, "open", env=gpus(1)), "ranks 0 and 1 share one GPU")


def test_with_neither_engine_only_a_collective_fails(host, sample):
    (job,) = host.start_ranks([1], 2, RANK, "open", f"records={sample}", "barrier")
    assert "need NCCL or MPI" in job.error() and len(job.said("records")[1].split()) == 120


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("2:seed=1", "the dataset or the plan of rank 2 differs"),
        ("0:batch_size=2", "the dataset or the plan of ranks 1-2 differs"),
        ("1:epoch=3", "the position of rank 1 differs"),
    ],
)
def test_another_plan_is_noticed(host, sample, step, words):
    all_say(host.start_ranks(range(3), 3, RANK, "open", step, f"check={sample}", env=gpus()), words)


def test_only_errors_are_logged_by_every_rank(host):
    first, second = (job.ends() for job in host.start_ranks(range(2), 2, RANK, "log"))
    assert first.said("logged") == {0: "step 1"} and not second.said("logged")
    assert second.said("logged_error") == {1: "rank 1: loss is NaN"}


STRAYS = """
import socket, sys
strays = [socket.create_connection(("127.0.0.1", int(sys.argv[1]))) for _ in range(100)]
for stray, words in zip(strays[::-1], [b"GET / HTTP/1.1\\r\\n\\r\\n", b"coll", b"collate2" * 99]):
    stray.sendall(words)
print("connected", flush=True)
__import__("time").sleep(100)
"""


def test_rank_0_listens_in_one_place_for_its_own_ranks_until_they_have_come(host):
    host.need_own_network()
    env = gpus() | {
        "MASTER_PORT": 29500,
        "TORCHELASTIC_RUN_ID": "a",
        "TORCHELASTIC_RESTART_COUNT": 1,
    }
    (first,) = host.start_ranks([0], 2, RANK, "open", "say=open", "sleep=100", env=env)
    (listener,) = wait_until(host.listeners)
    address, port = listener.split(":")
    assert address == "127.0.0.1" and port != "29500"

    strays = host.start(sys.executable, "-c", STRAYS, port)
    wait_until(lambda: "connected" in strays.text)
    for other in ({"TORCHELASTIC_RUN_ID": "b"}, {"TORCHELASTIC_RESTART_COUNT": 0}):
        steps = [f"master_port={port}", "timeout=0.3", "open"]
        all_say(host.start_ranks([1], 2, RANK, *steps, env=env | other), "another job or attempt")

    host.start_ranks([1], 2, RANK, "open", "sleep=100", env=env)
    wait_until(lambda: first.said("said"))
    assert not host.listeners()


def test_two_processes_with_one_rank(host):
    jobs = host.start_ranks([0, 1, 1], 3, RANK, "open", env=gpus())
    all_say(jobs, "two processes are rank 1")


def test_ranks_with_different_world_sizes(host):
    jobs = [host.start_ranks([r], 2 + r, RANK, "open", env=gpus())[0] for r in range(2)]
    all_say(jobs, "has the world size 3, but rank 0 has 2")


def test_a_master_address_of_another_host(two_hosts):
    env = gpus() | {"MASTER_ADDR": "192.0.2.2"}
    all_say(two_hosts[0].start_ranks([0], 2, RANK, "open", env=env), "cannot listen on 192.0.2.2")
