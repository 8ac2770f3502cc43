"""Runs on a real S3 server on loopback."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import uuid

import pytest
from pyarrow import fs

import a3c
from a3c.runs import bucket, lease
from a3c.runs.directory import RunDirectory
from a3c.runs.store import StoreError, open_store
from tests.helpers import lines, newest, wait_for


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def moto(port, _folder):
    return [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]


def seaweedfs(port, folder):
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS")
    parts = [
        f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    ports = zip([*parts, "s3.port.grpc"], free_ports(7), strict=True)
    options = [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-volume.max=100",
        "-s3.port.iceberg=0",
    ]
    options += ["-master.volumeSizeLimitMB=50", *(f"-{name}={number}" for name, number in ports)]
    return ["weed", "server", "-s3", f"-s3.port={port}", f"-dir={folder}", *options]


@pytest.fixture(scope="module", params=[moto, pytest.param(seaweedfs, marks=pytest.mark.slow)])
def server(request, tmp_path_factory):
    (port,), folder = free_ports(1), tmp_path_factory.mktemp("s3")
    command = request.param(port, folder)
    with pytest.MonkeyPatch.context() as patch, (folder / "log").open("w") as log:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_REGION", "us-east-1")
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
        try:
            wait_for(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
            options = {"endpoint_override": f"http://127.0.0.1:{port}", "region": "us-east-1"}
            fs.S3FileSystem(allow_bucket_creation=True, **options).create_dir("runs")
            yield process
        finally:
            process.kill()
            process.wait()


@pytest.fixture
def out(server, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRES_SECONDS", 3)
    return f"s3://runs/{uuid.uuid4().hex}"


def test_a_run_trains_resumes_prunes_and_loads(train, out, monkeypatch):
    monkeypatch.setattr(bucket, "SEGMENT_BYTES", 1000)
    timing = {"metrics_seconds": 0.01, "checkpoint_seconds": 0.01, "keep_checkpoints": 1}
    seen = []
    first = train(env="CartPole-v1", out=out, steps=8000, callback=seen.append, **timing)
    assert len(open_store(out).segments("metrics.jsonl")) > 1
    with pytest.raises(a3c.UsageError, match="holds a run"):
        train(env="CartPole-v1", out=out)
    second = train(out=out, resume=True, steps=10_000, callback=seen.append)
    assert second.summary["resumed_from_step"] == first.summary["steps"]
    assert lines(out) == seen
    assert len(RunDirectory(out).checkpoints()) <= 3  # the newest, the best, and the one it beat
    assert a3c.load(f"{out}/{second.summary['last_checkpoint']}").steps == second.summary["steps"]
    assert a3c.evaluate(out, episodes=2).episodes == 2
    assert train(env="CartPole-v1", init_from=out).summary["status"] == "finished"


@pytest.mark.slow
def test_a_live_learner_keeps_the_run_and_a_frozen_one_loses_it(command, train, out):
    words = "env=CartPole-v1", "steps=null", "workers=0", "checkpoint_seconds=0.2"
    first = command("train", *words, "evaluation.episodes=0", "--out", out)
    first.until(lambda: len(RunDirectory(out).checkpoints()) > 1)
    with pytest.raises(a3c.UsageError, match="Another learner is writing"):
        train(out=out, resume=True)

    os.kill(first.pid, signal.SIGSTOP)
    train(out=out, resume=True, steps=None, max_seconds=2)
    kept = RunDirectory(out).checkpoints()
    os.kill(first.pid, signal.SIGCONT)
    assert first.wait() == 1
    assert "Another learner has taken over" in first.stderr
    assert set(kept) <= set(RunDirectory(out).checkpoints())
    assert RunDirectory(out).summary()["status"] == "finished"


@pytest.mark.slow
def test_a_store_that_is_down_ends_the_run_and_is_never_taken_for_empty(
    server, train, out, monkeypatch
):
    monkeypatch.setattr(bucket, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(bucket, "SILENCE_SECONDS", 1)

    def freeze(line):
        if len(RunDirectory(out).checkpoints()) > 1:
            server.send_signal(signal.SIGSTOP)

    try:
        with pytest.raises(StoreError, match=out):
            train(env="CartPole-v1", steps=None, out=out, checkpoint_seconds=0.5, callback=freeze)
        with pytest.raises(StoreError, match=f"Cannot read {out}"):
            train(env="CartPole-v1", out=out, resume=True)
    finally:
        server.send_signal(signal.SIGCONT)
    time.sleep(1)
    assert newest(out).snapshot.counters.steps > 0


def test_a_short_outage_is_waited_out(train, out, monkeypatch):
    calls, path = itertools.count(), bucket.Bucket._path

    def flaky(store, name):
        if store._lease and next(calls) % 3 == 0 and name != "":
            store._files = Once(store._files, store)
        return path(store, name)

    class Once:
        """Fails the next call, whichever it is."""

        def __init__(self, files, store):
            self.files, self.store = files, store

        def __getattr__(self, _):
            self.store._files = self.files
            raise OSError("connection refused")

    monkeypatch.setattr(bucket.Bucket, "_path", flaky)
    monkeypatch.setattr(bucket.time, "sleep", lambda _: None)
    assert train(env="CartPole-v1", out=out).summary["status"] == "finished"


@pytest.mark.parametrize("uri", ["ftp://host/run", "s3:/bucket/run", "s3://key:secret@bucket/run"])
def test_another_kind_of_uri_is_refused_and_makes_no_folder(train, tmp_path, monkeypatch, uri):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(a3c.UsageError, match="s3://BUCKET") as error:
        train(env="CartPole-v1", out=uri)
    assert "secret" not in str(error.value)
    assert not list(tmp_path.iterdir())
