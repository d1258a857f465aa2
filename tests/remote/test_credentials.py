"""Where keys come from, and where they must not go. The server here checks no signature."""

import json

import pytest
from range_server import Answer, RangeServer, s3_error
from remote_support import dataset_of, digest, epochs, loader_of
from support import run

SECRET, TOKEN = "very-secret-key", "very-secret-token"


@pytest.fixture
def keys(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "from-variables")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_SESSION_TOKEN", TOKEN)


def signer(request):
    """The key's id and the region."""
    scope = request.headers["authorization"].split("Credential=")[1].split("/")
    return scope[0], scope[2]


def write_keys(folder, key, profile="default"):
    text = f"[{profile}]\naws_access_key_id = {key}\naws_secret_access_key = {SECRET}\n"
    (folder / "new").write_text(text)
    (folder / "new").rename(folder / "credentials")


def test_variables_win_over_a_profile_whose_region_still_counts(server, tmp_path, monkeypatch):
    write_keys(tmp_path, "from-file", "work")
    (tmp_path / "config").write_text(
        "[default]\nregion=a-1\n[profile work] # x\r\nregion = b-2\r\n"
    )
    monkeypatch.setenv("AWS_PROFILE", "work")
    dataset_of("s3://small")
    assert signer(server.requests[-1]) == ("from-file", "b-2")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "from-variables")
    with pytest.raises(ValueError, match="AWS_SECRET_ACCESS_KEY is not"):
        dataset_of("s3://small")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    dataset_of("s3://small")
    assert signer(server.requests[-1]) == ("from-variables", "b-2")
    monkeypatch.setenv("AWS_PROFILE", "typo")
    with pytest.raises(ValueError, match='profile "typo" is in neither'):
        dataset_of("s3://small")


def test_without_keys_nothing_is_signed_and_nobody_else_is_asked(server):
    assert len(dataset_of("s3://small")) == 60
    assert {each.path for each in server.requests} == {"/small/index.h5"}
    assert not any("authorization" in each.headers for each in server.requests)
    server.fault = lambda request: s3_error(403, "AccessDenied")
    with pytest.raises(OSError, match=r"forbidden.*No credentials were found"):
        dataset_of("s3://small")


def test_expired_keys_are_read_again_even_if_the_new_ones_come_late(server, site, tmp_path):
    def refuse_old_keys(request):
        if signer(request)[0] == "new":
            return None
        if len(server.requests) == 20:
            write_keys(tmp_path, "new")
        return s3_error(400, "ExpiredToken")

    write_keys(tmp_path, "old")
    with loader_of("s3://small", remote_bytes=1) as loader:
        batches = iter(loader)
        seen = [digest(next(batches))]
        server.forget()
        server.fault = refuse_old_keys
        seen += map(digest, batches)
    assert seen == epochs(site / "small")
    assert signer(server.requests[-1])[0] == "new"


def test_the_region_of_the_bucket_is_learnt(server, keys):
    moved = s3_error(301, "PermanentRedirect", "x-amz-bucket-region: eu-north-1")
    server.fault = lambda request: None if signer(request)[1] == "eu-north-1" else moved
    assert len(dataset_of("s3://small")) == 60
    assert len(server.requests) == 3


def test_a_redirect_gets_no_credentials(server, site, keys):
    with RangeServer(site) as other:
        server.fault = lambda request: Answer(307, "", (f"Location: {other.url}{request.path}?a",))
        assert epochs("s3://small") == epochs(site / "small")
        assert server.requests[0].headers["x-amz-security-token"] == TOKEN
        sent = {name for each in other.requests for name in each.headers}
        assert sent == {"host", "range", "user-agent", "accept"}
    server.fault = lambda request: Answer(302, "", (f"Location: {request.path}",))
    with pytest.raises(OSError, match="too many redirects"):
        dataset_of("s3://small")


def test_an_http_url_gets_no_credentials(server, keys):
    dataset_of(f"{server.url}/small")
    assert "authorization" not in server.requests[0].headers


def test_no_secret_is_shown(server, site, keys):
    with loader_of("s3://small") as loader:
        next(iter(loader))
        shown = repr(loader) + json.dumps(loader.state_dict())
    shown += run("bench", "s3://small", "--json", "--device=cpu", "--seconds=0").stdout
    server.fault = lambda request: Answer(403, f"<Code>Bad</Code>{request.headers}")
    shown += run("inspect", "info", "s3://small", status=1).stderr
    assert "403 Bad" in shown
    host = f"127.0.0.1:{server.port}"
    for url in f"http://me:very-secret@{host}/small", f"http://{host}/small?sig=very-secret":
        shown += run("inspect", "info", f"{site}/small,,{url}", status=2).stderr
        with pytest.raises(ValueError, match="password or a query") as raised:
            loader_of(site / "small", transforms=[{"type": "mix", "dataset": url, "snr": 1}])
        shown += str(raised.value)
    assert "very-secret" not in shown


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:very/secret@bucket/set",
        "http://me:very/secret@127.0.0.1:1/set",
        "http://me:very,secret@127.0.0.1:1/set",
        "http://127.0.0.1:1/a,b?sig=very-secret",
    ],
)
def test_a_secret_with_a_slash_or_a_comma_is_refused_unseen(url):
    with pytest.raises(ValueError, match="password or a query") as raised:
        loader_of(url)
    message = run("inspect", "info", url, status=2).stderr
    assert "password or a query" in message and "secret" not in message + str(raised.value)
