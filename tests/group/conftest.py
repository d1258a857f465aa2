import contextlib
import socket
import tempfile
from pathlib import Path

import pytest
from launchers import Host, need, wait_until

# Three daemons on one machine. Their names are addresses, so that ranks can reach a node by name.
NODES = ["127.0.0.11", "127.0.0.12", "127.0.0.13"]


@pytest.fixture
def host():
    with contextlib.closing(Host()) as made:
        yield made


@pytest.fixture
def two_hosts(host):
    """At 192.0.2.1 and 192.0.2.2, on a wire that leads nowhere else."""
    host.need_own_network()
    with contextlib.closing(Host()) as other:
        other.env = host.env
        host.connect(other, "192.0.2.1", "192.0.2.2")
        yield host, other


def slurm_settings(folder):
    settings = {
        "ClusterName": "libcollate",
        "SlurmctldHost": f"{socket.gethostname().split('.')[0]}(127.0.0.1)",
        "SlurmUser": "root",
        "AuthType": "auth/none",
        "CredType": "cred/none",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "SelectType": "select/cons_tres",
        "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=0",
        "SlurmdParameters": "config_overrides",
        "StateSaveLocation": folder,
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdSpoolDir": folder / "%n",
        "SlurmdPidFile": folder / "%n.pid",
        "TmpFS": folder / "%n",
    }
    lines = [f"{name}={value}" for name, value in settings.items()]
    lines += [f"NodeName={node} Port={7000 + i} CPUs=24" for i, node in enumerate(NODES)]
    return "\n".join([*lines, "PartitionName=all Nodes=ALL Default=YES State=UP\n"])


@pytest.fixture(scope="session")
def slurm():
    """A real cluster of three nodes. It has no authentication, so nothing else may reach it."""
    need("slurmctld", "slurmd", "srun")
    # pytest's own folders are too long for the names of Slurm's sockets.
    with tempfile.TemporaryDirectory() as name, contextlib.closing(Host()) as cluster:
        cluster.need_own_network()
        folder = Path(name)
        (folder / "slurm.conf").write_text(slurm_settings(folder))
        cluster.env["SLURM_CONF"] = folder / "slurm.conf"
        del cluster.env["COLLATE_JOB"]
        daemons = [cluster.start("slurmctld", "-D")]
        wait_until(lambda: cluster.listeners() or daemons[0].process.poll() is not None)
        for node in NODES:
            (folder / node).mkdir()
            daemons.append(cluster.start("slurmd", "-D", "-N", node))

        def is_up():
            for daemon in daemons:
                assert daemon.process.poll() is None, daemon.text
            return cluster.run("sinfo", "-hNo", "%t").text.split() == ["idle"] * len(NODES)

        wait_until(is_up)
        yield cluster
