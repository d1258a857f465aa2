"""MinIO on 127.0.0.1: a real S3 server, which checks signatures."""

import contextlib
import json
import os
import socket
import subprocess
import time

KEY, SECRET = "test-key", "test/secret+0123456789"
QUIET = {"MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off", "MINIO_BROWSER": "off"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def client_of(endpoint):
    import boto3
    import botocore.config

    config = botocore.config.Config(proxies={}, retries={"max_attempts": 0})
    session = boto3.Session(KEY, SECRET, region_name="us-east-1")
    return session.client("s3", endpoint_url=endpoint, config=config)


def await_start(client, process):
    import botocore.exceptions as errors

    deadline = time.monotonic() + 120
    while True:
        try:
            return client.list_buckets()
        except (errors.BotoCoreError, errors.ClientError):
            if process.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


@contextlib.contextmanager
def running(program, folder):
    """Gives its endpoint and a client. Anybody may read the bucket `public`, but not `private`."""
    address = f"127.0.0.1:{free_port()}"
    command = [program, "server", "--quiet", "--address", address, folder / "data"]
    env = QUIET | {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET}
    env |= {"PATH": os.environ["PATH"], "HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true"}
    env["MINIO_CI_CD"] = "on"  # or it sets a gigabyte of memory aside
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
    try:
        client = client_of(f"http://{address}")
        await_start(client, process)
        for bucket in "private", "public":
            client.create_bucket(Bucket=bucket)
        rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
        rule["Resource"] = "arn:aws:s3:::public/*"
        policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
        client.put_bucket_policy(Bucket="public", Policy=policy)
        yield f"http://{address}", client
    finally:
        process.kill()
        process.wait()


def temporary_keys(endpoint):
    """The AWS variables for a session of the server's own token service."""
    import boto3
    import botocore.config

    session = boto3.Session(KEY, SECRET, region_name="us-east-1")
    tokens = session.client("sts", endpoint_url=endpoint, config=botocore.config.Config(proxies={}))
    keys = tokens.assume_role(RoleArn="arn:minio:iam:::role/test", RoleSessionName="test")
    return {
        "AWS_ACCESS_KEY_ID": keys["Credentials"]["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["Credentials"]["SecretAccessKey"],
        "AWS_SESSION_TOKEN": keys["Credentials"]["SessionToken"],
    }


def upload(client, folder, bucket, prefix):
    for file in folder.glob("*.h5"):
        client.upload_file(str(file), bucket, f"{prefix}/{file.name}")
