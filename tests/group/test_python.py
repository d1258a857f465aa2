"""libcollate.distributed under the real launchers, with gloo. python_rank.py has the checks."""

import re
import shlex
import socket
import sys
from pathlib import Path

import pytest
from launchers import RANK, gpus, mpirun, restart_on_two_nodes, torchrun
from support import BUILD, ROOT

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
PYTHON_RANK = [sys.executable, HERE / "python_rank.py"]


def check_work(job, count, launcher):
    assert job.said("place") == {
        rank: [count, rank, count, 0, 1, launcher, "gloo"] for rank in range(count)
    }
    assert sorted(i for each in job.said("records").values() for i in each) == list(range(240))
    assert len({draw for each in job.said("draws").values() for draw in each}) == 3 * count
    ranks = "rank 0" if count == 1 else f"ranks 0-{count - 1}"
    assert job.said("summary")[0].endswith(f": {ranks} on the CPU")


def test_exiting_right_after_a_collective_does_not_abort(host):
    assert host.run(*PYTHON_RANK, "exit_ahead_of_gloo").said("let go") == {0: True}


def test_no_launcher_and_spawn(host, sample, tmp_path):
    alone = host.start(*PYTHON_RANK, f"work,{sample}", "seeds", "close_ahead_of_gloo")
    check_work(host.run(*PYTHON_RANK, f"spawn,{sample},{tmp_path / 'store'}"), 2, "options")
    check_work(alone.ends(), 1, "none")


def test_torchrun_with_a_restart_and_then_a_rank_that_hangs(host, sample):
    steps = ["die_in_the_first_attempt", f"work,{sample}", "stop_rank_0"]
    job = host.start(*torchrun(2, "--max-restarts=1"), PYTHON_RANK[1], *steps).ends(well=False)
    assert job.said("killed") and job.said("gave up") == {1: True}, job.text
    check_work(job, 2, "torchrun")


def test_two_torchrun_nodes_meet_though_one_has_counted_a_restart(host, sample):
    first = shlex.join(map(str, [*PYTHON_RANK, "lose_rank_1"]))
    jobs = restart_on_two_nodes(host, first, [*PYTHON_RANK, f"work,{sample}"])
    shares = [indices for job in jobs for indices in job.said("records").values()]
    assert sorted(index for share in shares for index in share) == list(range(240))


UNDER_JAX = """
import json, sys, jax, libcollate
jax.distributed.initialize("127.0.0.1:20002", 2, int(sys.argv[2]))
loader = libcollate.Loader(sys.argv[1], batch_size=16, framework="jax", fields=["label"])
records = [index for batch in loader for index in batch["record_index"].tolist()]
print(json.dumps({"rank": libcollate.distributed.detect().rank, "records": records}))
"""


def test_jax_is_asked_for_the_rank(host, sample):
    host.need_own_network()
    jobs = [host.start(sys.executable, "-c", UNDER_JAX, sample, rank) for rank in range(2)]
    first, second = (job.ends().said("records")[rank] for rank, job in enumerate(jobs))
    assert sorted(first + second) == list(range(240))


@pytest.mark.parametrize("strategy", ["ddp", "ddp_notebook"])
def test_a_loader_may_be_made_and_measured_before_lightnings_fit(host, sample, strategy):
    job = host.run(sys.executable, HERE / "lightning_rank.py", sample, strategy)
    assert set(job.said("before").values()) == {15}
    assert sorted(i for each in job.said("records").values() for i in each) == list(range(240))
    assert "A length that was taken before is too large" in job.text


def test_batches_before_lightning_has_ranks_come_with_a_warning(host, sample):
    script = "import sys, libcollate; sys.modules['lightning'] = sys; "
    script += "print(len(list(libcollate.Loader(sys.argv[1], framework='numpy'))))"
    env = {"WORLD_SIZE": 4, "NODE_RANK": 0, "LOCAL_RANK": 1}
    job = host.run(sys.executable, "-c", script, sample, env=env)
    assert "every process gets all of the data" in job.text and "240" in job.text


def test_mpirun(host, sample):
    job = host.run(*mpirun(2), *PYTHON_RANK, f"work,{sample}", "log")
    check_work(job, 2, "openmpi")
    assert sorted(line for line in job.text.splitlines() if line.startswith("log ")) == [
        "log 0 rank 0: loss is NaN",
        "log 0 step 1",
        "log 1 rank 1: loss is NaN",
    ]


def test_the_docs_script_for_srun(slurm, sample, tmp_path):
    page = (ROOT / "docs" / "distributed.md").read_text()
    script = re.search(r"### srun\n.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    script = re.sub(r" --gpus-per-node=\d+", "", script)
    command = shlex.join(map(str, [*PYTHON_RANK, f"work,{sample}"]))
    script = script.replace("python train.py", command)
    check_work(slurm.sbatch(script, tmp_path, "--nodes=1", "--ntasks-per-node=3"), 3, "slurm")


def test_two_network_namespaces_with_missing_slow_and_killed_ranks(two_hosts):
    steps = ["gather_everyone", "outlast_the_timeout", "miss_a_rank", "kill_rank_0"]
    env = {"MASTER_ADDR": "192.0.2.1", "GLOO_SOCKET_IFNAME": "wire"}
    first, second = (
        host.start_ranks([rank], 2, *PYTHON_RANK, *steps, env=env)[0]
        for rank, host in enumerate(two_hosts)
    )
    second.ends()
    assert first.process.wait(60) == -9, first.text


def test_the_gpu_bundles_script_works_under_the_emulator(host, sample, tmp_path):
    for program in (RANK, BUILD / "tests" / "train-digits", BUILD / "bin" / "collate-bench"):
        (tmp_path / program.name).symlink_to(program)
    job = host.run(sys.executable, HERE / "on_gpus.py", tmp_path, sample, env=gpus(2))
    assert "slowest" in job.text and "engine gloo" in job.text


WITHOUT_TORCH = """
import sys, libcollate
member = libcollate.distributed.detect()
assert (member.rank, member.local_rank, member.is_main) == (1, None, False), member
assert "torch" not in sys.modules
"""


def test_detect_needs_no_torch(host):
    host.run(sys.executable, "-c", WITHOUT_TORCH, env={"RANK": 1, "WORLD_SIZE": 2})


@pytest.fixture
def init(monkeypatch):
    monkeypatch.syspath_prepend(BUILD / "python")
    from libcollate import distributed

    for name in ("MASTER_ADDR", "MASTER_PORT"):
        monkeypatch.delenv(name, raising=False)
    return lambda **options: distributed.init(device="cpu", world_size=2, **options)


def test_a_start_that_cannot_work_says_why(init, monkeypatch):
    with pytest.raises(ValueError, match="Set MASTER_ADDR"):
        init(rank=1)
    with pytest.raises(ValueError, match="engine is for C"):
        init(rank=1, engine="mpi")
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        place = {"master_addr": "127.0.0.1", "master_port": taken.getsockname()[1]}
        with pytest.raises(RuntimeError, match=r"rank 0 never came to 127\.0\.0\.1"):
            init(rank=1, timeout=0.1, **place)
        with pytest.raises(RuntimeError, match=r"cannot listen on 127\.0\.0\.1"):
            init(rank=0, **place)
    monkeypatch.setenv("MASTER_PORT", "http")
    with pytest.raises(ValueError, match='MASTER_PORT is "http"'):
        init(rank=1, master_addr="127.0.0.1")
