"""Against MinIO, with uploads by boto3."""

import pytest
from remote_support import dataset_of, epochs, loader_of
from s3_server import KEY, SECRET, temporary_keys, upload
from support import run

pytestmark = pytest.mark.slow
PREFIXES = ["plain", "lang=fr/été 2024/a+b&c", "100%/%41/~it's (1);x:@$!/what?#[*]/日本語"]


def test_a_real_server_accepts_our_signatures_and_only_those(s3, site, tmp_path, monkeypatch):
    endpoint, client = s3
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    for prefix in PREFIXES:
        upload(client, site / "small", "private", prefix)
    upload(client, site / "small", "public", PREFIXES[1])
    upload(client, site / "long", "private", "in,parts")  # large enough for a multipart upload
    local = epochs(site / "small")

    assert epochs(f"s3://public/{PREFIXES[1]}") == local
    assert epochs(f"{endpoint}/public/{PREFIXES[1].replace('+', '%2B')}") == local
    with pytest.raises(OSError, match=r"forbidden.*No credentials"):
        dataset_of("s3://private/plain")

    profile = f"[default]\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}\n"
    (tmp_path / "credentials").write_text(profile)
    for prefix in PREFIXES:
        assert epochs(f"s3://private/{prefix}") == local
    assert epochs(["s3://private/in,parts"], crop_seconds=2) == epochs(
        site / "long", crop_seconds=2
    )
    assert "no damage" in run("inspect", "verify", r"s3://private/in\,parts").stdout
    for missing in "s3://private/nothing", "s3://nothing/plain":
        with pytest.raises(FileNotFoundError, match="missing"):
            dataset_of(missing)

    with loader_of("s3://private/plain", remote_bytes=1) as loader:
        batches = iter(loader)
        next(batches)
        upload(client, site / "other", "private", "plain")
        with pytest.raises(OSError, match="was replaced"):
            list(batches)

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(OSError, match=r"forbidden.*SignatureDoesNotMatch"):
        dataset_of("s3://private/plain")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    assert epochs("s3://private/plain") == epochs(site / "other")
    for name, value in temporary_keys(endpoint).items():
        monkeypatch.setenv(name, value)
    assert epochs(f"s3://private/{PREFIXES[1]}") == local
