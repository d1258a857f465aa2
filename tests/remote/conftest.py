"""Servers on 127.0.0.1, and an environment in which nothing can be sent anywhere else."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import s3_server
from range_server import RangeServer
from support import ROOT


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch, tmp_path, server):
    for name in list(os.environ):
        if name.startswith(("AWS_", "SSL_CERT", "CURL_CA")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))


def write_noise(folder, lengths, seed, **options):
    import libcollate

    random = np.random.default_rng(seed)
    records = (
        {"audio": random.integers(-9000, 9000, length, "int16"), "label": position % 7}
        for position, length in enumerate(lengths)
    )
    libcollate.write(records, folder, sample_rate=16000, **options)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """`small` and `other` have 60 records of the same lengths, `many` 1,200, `long` 6 of 4 MB."""
    folder = tmp_path_factory.mktemp("site")
    lengths = np.random.default_rng(0).integers(1, 90_000, 60)
    write_noise(folder / "small", lengths, 1, shard_bytes="1M")
    write_noise(folder / "other", lengths, 2, shard_bytes="1M")
    write_noise(folder / "many", [4096] * 1200, 3, shard_bytes="4M")
    write_noise(folder / "long", [2_000_000] * 6, 4)
    return folder


@pytest.fixture
def server(site):
    with RangeServer(site) as running:
        yield running


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The endpoint of a real S3 server, and a client of it."""
    found = subprocess.run([ROOT / "tools" / "s3-server"], capture_output=True, text=True)
    if found.returncode != 0:
        pytest.skip(f"MinIO cannot be installed: {found.stderr.strip()[-200:]}")
    pytest.importorskip("boto3")
    folder = tmp_path_factory.mktemp("s3")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(folder / "none"))
        patch.setenv("AWS_CONFIG_FILE", str(folder / "none"))
        with s3_server.running(Path(found.stdout.strip()), folder) as running:
            yield running
