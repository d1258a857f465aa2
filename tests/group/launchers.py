"""Starting ranks: by hand, and by the real launchers, in networks of the tests' own."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid

import pytest
from support import BUILD, EMULATED_PLUGIN

RANK = BUILD / "tests" / "group-rank"
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--monitor-interval=0.05"]
ONE_NODE = ["--standalone", "--local-addr=127.0.0.1"]
# The tests may themselves run in a job.
_LAUNCHERS = ("SLURM", "PMI", "OMPI_", "MPI_", "TORCHELASTIC", "MASTER_", "LOCAL_", "GROUP_")
# mpirun and Slurm want more than loopback, so there is also a wire that ends where it starts.
_SET_UP_NETWORK = """
    set -e
    ip link add name loop type veth peer name back
    ip addr add 198.51.100.1/32 dev loop
    for link in lo loop back; do ip link set $link up; done
    echo up
    read line
"""


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed; `tools/setup all` installs it")


def need_mpi():
    need("mpirun")
    if not (BUILD / "lib" / "libcollate-mpi.so").exists():
        pytest.skip("built without MPI")


def gpus(count=4):
    """The variables that give a rank emulated GPUs, and NCCL's stand-in."""
    if not EMULATED_PLUGIN.exists() or b"ncclAllReduce" not in _emulator():
        pytest.skip("built without the CUDA toolkit, or without nccl.h")
    return {"COLLATE_CUDA_PLUGIN": EMULATED_PLUGIN, "COLLATE_EMULATOR_DEVICES": count}


def _emulator():
    return (BUILD / "tests" / "libcuda-emulator.so").read_bytes()


def mpirun(count):
    need_mpi()
    return ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", count]


def torchrun(count, *flags):
    return [*TORCHRUN, *ONE_NODE, f"--nproc-per-node={count}", *flags]


def restart_on_two_nodes(host, first, second, env=None):
    """Runs a shell command in which one worker dies, and after the restart the other command.

    Gives both nodes' jobs, once they have ended well with different counts of restarts.
    """
    host.need_own_network()
    flags = ["--nnodes=2", "--nproc-per-node=1", "--max-restarts=1", "--local-addr=127.0.0.1"]
    flags += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:29400", "--rdzv-id=test"]
    script = f"""
        if mkdir "$MARK" 2>/dev/null; then exec {first}; fi
        echo restarts $TORCHELASTIC_RESTART_COUNT
        exec "$@"
    """
    with tempfile.TemporaryDirectory() as marks:
        jobs = [
            host.start(
                *(*TORCHRUN, *flags, f"--rdzv-conf=is_host={int(node == 0)}", "--no-python"),
                *("sh", "-c", script, "sh", *second),
                env={"MARK": f"{marks}/{node}", "CUDA_VISIBLE_DEVICES": node} | (env or {}),
            )
            for node in range(2)
        ]
        counts = [re.search(r"restarts (\d)", job.ends().text)[1] for job in jobs]
    assert sorted(counts) == ["0", "1"]
    return jobs


def wait_until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
    return result


class Job:
    """A running command. Its ranks print lines of JSON, as group-rank does."""

    def __init__(self, command, env, cwd):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(_LAUNCHERS)}
        self._output = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, command)),
            env=inherited | {name: str(value) for name, value in env.items()},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    @property
    def text(self):
        return os.pread(self._output.fileno(), 1 << 24, 0).decode(errors="replace")

    def said(self, name):
        """What each rank last gave under that name."""
        lines = [json.loads(line) for line in self.text.split("\n") if line.startswith('{"rank"')]
        return {line["rank"]: line[name] for line in lines if name in line}

    def ends(self, well=True):
        assert (self.process.wait(120) == 0) == well, self.text
        assert "Sanitizer" not in self.text, self.text
        return self

    def error(self):
        (message,) = self.ends(well=False).said("error").values()
        return message

    def stop(self):
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self.process.poll() is None:
                os.killpg(self.process.pid, number)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(10)
        self._output.close()


class Host:
    """Where commands run: a network namespace that reaches nothing else, if we may make one."""

    def __init__(self):
        self._jobs, self._enter = [], []
        self.env = {
            "COLLATE_JOB": uuid.uuid4(),
            "CUDA_VISIBLE_DEVICES": "",
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": 1,
            "OMPI_MCA_btl": "self,vader",  # probing for other networks takes seconds
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_osc": "sm",
            "PYTHONPATH": BUILD / "python",
        }
        self._holder = subprocess.Popen(
            ["sh", "-c", f"exec unshare --net sh -c '{_SET_UP_NETWORK}'"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        if self._holder.stdout.readline():
            self._enter = ["nsenter", f"--net=/proc/{self._holder.pid}/ns/net"]

    def need_own_network(self):
        if not self._enter:
            pytest.skip("making a network namespace needs root, unshare and ip")

    def start(self, *command, env=None, cwd=None):
        self._jobs.append(Job([*self._enter, *command], self.env | (env or {}), cwd))
        return self._jobs[-1]

    def run(self, *command, env=None, cwd=None):
        return self.start(*command, env=env, cwd=cwd).ends()

    def start_ranks(self, ranks, size, *command, env=None):
        """As a script would that sets torchrun's variables, and ends no rank."""
        shared = {"WORLD_SIZE": size, "MASTER_ADDR": "127.0.0.1"} | (env or {})
        return [self.start(*command, env={"RANK": r, "LOCAL_RANK": r} | shared) for r in ranks]

    def sbatch(self, script, folder, *flags, env=None):
        """Returns the job's output. `sbatch --wait` would look only after 2, 10 and 42 seconds."""
        (folder / "job").write_text(script)
        submitted = self.run(
            "sbatch", "--parsable", "-o", "out", *flags, "job", env=env, cwd=folder
        )
        query = ["squeue", "-h", "-t", "all", "-o", "%T", "-j", submitted.text.strip()]

        def final_state():
            time.sleep(0.2)
            state = self.run(*query).text.strip()
            return not state.endswith("ING") and state

        assert wait_until(final_state, 120) == "COMPLETED", (folder / "out").read_text()
        return self.run("cat", folder / "out")

    def listeners(self):
        return [line.split()[3] for line in self.run("ss", "-Hltn").text.splitlines()]

    def connect(self, other, own_address, other_address):
        peer = ["peer", "name", "wire", "netns", other._holder.pid]
        self.run("ip", "link", "add", "name", "wire", "type", "veth", *peer)
        for host, address in ((self, own_address), (other, other_address)):
            host.run("ip", "addr", "add", f"{address}/24", "dev", "wire")
            host.run("ip", "link", "set", "wire", "up")

    def close(self):
        for job in reversed(self._jobs):
            job.stop()
        self._holder.communicate()
