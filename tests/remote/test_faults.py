"""What a server can do wrong, and what the user is told."""

import shutil
import signal
import socket
import ssl
import subprocess
import time

import pytest
from python_support import python_command, run_program
from range_server import PASSING_FAULTS, Answer, RangeServer, s3_error
from remote_support import dataset_of, digest, epochs, flip_byte, loader_of
from support import run

import libcollate

SKIP = {"on_bad_record": "skip", "max_bad_share": 1}


def for_shards(fault):
    return lambda request: fault if request.is_for_a_shard else None


@pytest.fixture
def own_copy(server, site, tmp_path):
    """Served as /set."""
    server.folder = tmp_path
    return shutil.copytree(site / "small", tmp_path / "set")


@pytest.mark.parametrize("every", [12, 3])
def test_passing_faults_change_no_batch(server, site, every):
    server.fail_every(every, [*PASSING_FAULTS, Answer(502), Answer(408)])
    options = SKIP | {"remote_bytes": "1M"}
    assert epochs(f"{server.url}/small", 2, **options) == epochs(site / "small", 2, **options)
    assert len(server.requests) > 110 + 110 / every


@pytest.mark.parametrize("fault", ["silent", "garbled"])
@pytest.mark.parametrize("position", [2, 20])
def test_one_lost_or_wrong_answer_is_asked_for_again(server, site, fault, position):
    server.fault = lambda request: fault if len(server.requests) == position else None
    assert epochs(f"{server.url}/small", retry_seconds=4) == epochs(site / "small")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (s3_error(503, "SlowDown"), r"answered 503 SlowDown. Gave up after \d+ tries.*retry_sec"),
        ("reset", "the connection was lost"),
        (s3_error(403, "AccessDenied"), "forbidden: the server answered 403 AccessDenied"),
        ("whole", "the server ignores ranges"),
    ],
)
def test_an_outage_is_an_error_and_no_bad_record(server, site, fault, words):
    server.fault = for_shards(fault)
    with loader_of(f"{server.url}/small", retry_seconds=0.3, **SKIP) as loader:
        with pytest.raises(OSError, match=words) as raised:
            next(iter(loader))
        assert f"{server.url}/small/shard-0" in str(raised.value)
        assert not isinstance(raised.value, libcollate.DataError)
        assert loader.stats()["skipped"] == 0
        server.fault = lambda request: None
        loader.set_epoch(0)
        assert [digest(batch) for batch in loader] == epochs(site / "small", **SKIP)


def test_an_outage_that_ends_before_the_records_are_needed_is_not_noticed(server, site):
    server.fault = lambda request: Answer(503) if len(server.requests) > 100 else None
    with loader_of(f"{server.url}/many", retry_seconds=0, batch_size=2) as loader:
        batches = iter(loader)
        seen = [digest(next(batches))]
        while len(server.requests) < 300:
            time.sleep(0.01)
        server.fault = lambda request: None
        time.sleep(0.3)
        seen += map(digest, batches)
    assert seen == epochs(site / "many", batch_size=2)


def test_a_range_that_is_the_whole_file_may_be_answered_with_200(server):
    server.fault = lambda request: "whole" if request.last > 511 else None
    assert len(dataset_of(f"{server.url}/small")) == 60


def test_pauses_between_tries_grow(server):
    server.fault = lambda request: Answer(500)
    with pytest.raises(OSError, match=r"small/index\.h5: the server answered 500"):
        dataset_of(f"{server.url}/small", retry_seconds=1)
    assert 2 <= len(server.requests) <= 8


def test_a_missing_dataset_and_a_closed_port(server):
    with pytest.raises(FileNotFoundError, match=r"nothing/index\.h5: missing"):
        dataset_of(f"{server.url}/nothing")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(OSError, match="cannot reach the server"):
            dataset_of(f"http://127.0.0.1:{unheard.getsockname()[1]}/x", retry_seconds=0)
    with pytest.raises(ValueError, match="only s3://, https:// and http://"):
        dataset_of(f"ftp://127.0.0.1:{server.port}/small")


def test_damage_and_a_missing_shard_are_bad_records_as_on_a_disk(server, own_copy):
    flip_byte(own_copy / "shard-00001.h5", 500_000)
    with pytest.raises(libcollate.DataError, match=r"shard-00001\.h5: record .* checksum mismatch"):
        epochs(f"{server.url}/set", verify=False)
    (own_copy / "shard-00000.h5").unlink()
    with pytest.raises(FileNotFoundError, match=r"shard-00000\.h5: record .* missing"):
        epochs(f"{server.url}/set", shuffle=False)
    assert epochs(f"{server.url}/set", **SKIP) == epochs(own_copy, **SKIP)


@pytest.mark.parametrize(
    ("stand_in", "words"), [("other", "was replaced"), ("many", "was replaced"), (None, "Nor can")]
)
def test_a_dataset_that_changes_in_mid_epoch_is_not_skipped(
    server, site, own_copy, stand_in, words
):
    with loader_of(f"{server.url}/set", remote_bytes=1, verify=False, **SKIP) as loader:
        batches = iter(loader)
        next(batches)
        own_copy.rename(own_copy.with_name("before"))
        if stand_in:
            own_copy.symlink_to(site / stand_in)
        with pytest.raises(OSError, match=words):
            list(batches)
        assert loader.stats()["skipped"] == 0


def test_verify_does_not_call_an_outage_damage(server):
    server.fault = for_shards(Answer(503))
    told = run("inspect", "verify", f"{server.url}/small", "--retry-seconds=0", status=1).stderr
    assert "503" in told
    assert "damaged" not in told


def test_close_does_not_wait_for_a_silent_server(server, caplog):
    server.fault = for_shards("silent")
    loader = loader_of(f"{server.url}/small", resident_bytes="all")
    len(loader)
    while not server.shard_requests:
        time.sleep(0.01)
    loader.close()
    assert "stalled" not in caplog.text  # which is said of a read that takes a second to end


@pytest.mark.parametrize(
    ("silent", "call"),
    [
        ("index", "libcollate.Dataset(url, framework='numpy')"),
        ("shard", "libcollate.Dataset(url, framework='numpy')[5]"),
        ("shard", "list(libcollate.Loader(url, device='cpu', framework='numpy'))"),
    ],
)
def test_ctrl_c_ends_a_wait(server, silent, call):
    server.fault = lambda request: "silent" if silent in request.path else None
    script = f"""
        import signal, sys, libcollate
        signal.signal(signal.SIGINT, signal.default_int_handler)
        url = sys.argv[1]
        {call}
    """
    command = python_command(script, f"{server.url}/small")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        while not any(silent in each.path for each in server.requests) and child.poll() is None:
            time.sleep(0.01)
        child.send_signal(signal.SIGINT)
        try:
            assert child.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
        finally:
            child.kill()


# ---- TLS


def tls_for(name, folder):
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    flags = ["-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    flags += ["-subj", "/CN=test", "-addext", f"subjectAltName={name}"]
    run_program("openssl", "req", *flags, "-keyout", key, "-out", certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context, str(certificate)


def test_certificates_are_checked(server, site, tmp_path, monkeypatch):
    context, certificate = tls_for("IP:127.0.0.1", tmp_path)
    with RangeServer(site, context) as secure:
        with pytest.raises(OSError, match="certificate is not trusted"):
            dataset_of(f"{secure.url}/small")
        assert not secure.requests
        monkeypatch.setenv("AWS_ENDPOINT_URL", secure.url)
        monkeypatch.setenv("AWS_CA_BUNDLE", certificate)
        assert len(dataset_of("s3://small")) == 60
        monkeypatch.setenv("SSL_CERT_FILE", certificate)
        assert epochs(f"{secure.url}/small") == epochs(site / "small")
        secure.fault = lambda request: Answer(302, "", (f"Location: {server.url}{request.path}",))
        with pytest.raises(OSError, match="from https to http"):
            dataset_of(f"{secure.url}/small")
        assert not server.requests


def test_a_trusted_certificate_of_another_host_is_refused(site, tmp_path, monkeypatch):
    context, certificate = tls_for("DNS:elsewhere.invalid", tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    with RangeServer(site, context) as secure, pytest.raises(OSError, match="not trusted"):
        dataset_of(f"{secure.url}/small")


def test_a_server_that_answers_with_other_files_gives_no_bad_records(server, own_copy):
    with loader_of(f"{server.url}/set", remote_bytes="1K", prefetch=1, **SKIP) as loader:
        batches = iter(loader)
        next(batches)
        for path in own_copy.iterdir():
            path.write_text("<html>Back soon</html>" * 100)
        with pytest.raises(OSError, match=r"Nor can index.h5 be read") as raised:
            list(batches)
        assert not isinstance(raised.value, libcollate.DataError)


def test_one_passing_404_is_no_bad_record(server, site):
    server.fault = lambda request: Answer(404) if len(server.requests) == 20 else None
    assert epochs(f"{server.url}/small", **SKIP) == epochs(site / "small", **SKIP)


def test_the_proxy_variables_apply(server, site, monkeypatch):
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{nobody.getsockname()[1]}")
        with pytest.raises(OSError):
            dataset_of(f"{server.url}/small", retry_seconds=0)
        assert not server.requests
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert epochs(f"{server.url}/small") == epochs(site / "small")
