import socket

import grpc
import numpy as np
import psutil
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from gymnasium import spaces

import a3c
from a3c.serving.access import read_token
from tests.serving.rigs import call, certificate, channel_to, make_run, refused

TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    cert, key = certificate(folder)
    (folder / "token").write_text(f"{TOKEN}\n")
    return {"tls_cert": cert, "tls_key": key, "token_file": folder / "token"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("run"), action_space=spaces.Discrete(9))


def does_not_start(cause, run, **options):
    with pytest.raises(a3c.UsageError, match=cause), a3c.serve(run, **options):
        pass


def test_it_listens_on_loopback_alone_and_reflects_its_services(run):
    with a3c.serve(run) as server, channel_to(server.address) as channel:
        port = int(server.address.rpartition(":")[2])
        sockets = [c for c in psutil.Process().net_connections() if c.status == "LISTEN"]
        ips = {c.laddr.ip.removeprefix("::ffff:") for c in sockets if c.laddr.port == port}
        assert ips == {"127.0.0.1"}
        reflected = ProtoReflectionDescriptorDatabase(channel)
        files = {reflected.FindFileContainingSymbol(x).name for x in reflected.get_services()}
        assert len(files) == 3 and "a3c/serving/policy.proto" in files


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "[::]", "0"])
@pytest.mark.parametrize("given", [[], ["token_file"], ["tls_cert", "tls_key"]])
def test_another_address_needs_both_tls_and_a_token(secrets, tmp_path, host, given):
    # With no run there, a guard that failed would still open no port.
    options = {name: secrets[name] for name in given}
    does_not_start("needs TLS and a token", tmp_path, host=host, **options)


def test_only_a_caller_with_tls_and_the_token_is_answered(run, secrets, tmp_path):
    cert, row = secrets["tls_cert"], np.zeros(4)
    with a3c.serve(run, **secrets) as server:
        client = a3c.Client(server.address, tls=cert, token_file=secrets["token_file"])
        with client, client.episode() as episode:
            assert client.act(row) == episode.act(row) == a3c.load(run).act(row)
        for token in (None, TOKEN[:-1], TOKEN + "0"):
            with refused("UNAUTHENTICATED", "token"):
                a3c.Client(server.address, tls=cert, token=token)
        for tls in (False, certificate(tmp_path, "stranger")[0]):
            with refused("UNAVAILABLE", ""):
                a3c.Client(server.address, tls=tls, token=TOKEN)


def test_the_token_guards_all_but_the_health_check(run, secrets):
    serving = a3c.serve(run, token_file=secrets["token_file"])
    with serving as server, channel_to(server.address) as channel:
        assert HealthStub(channel).Check(HealthCheckRequest()).status == 1
        with refused("UNAUTHENTICATED", "token"):
            ProtoReflectionDescriptorDatabase(channel).get_services()
        for method in ("Act", "ActBatch", "Play", "Describe"):
            with refused("UNAUTHENTICATED", "token"):
                call(server.address, method, {"observation": [0] * 4})


def test_the_client_sends_no_token_in_the_clear(monkeypatch):
    monkeypatch.delattr(grpc, "insecure_channel")  # so that a guard that failed calls nobody
    with pytest.raises(a3c.UsageError, match="unencrypted"):
        a3c.Client("policy.invalid:50051", token=TOKEN)


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["", "\n", "\r\n", " \n\n"])
def test_a_token_file_is_read_as_editors_save_it(tmp_path, encoding, ending):
    (tmp_path / "token").write_bytes((TOKEN + ending).encode(encoding))
    assert read_token(tmp_path / "token") == TOKEN


def test_files_that_will_not_do_are_named(run, secrets, tmp_path):
    for content in ("", "\n", "two\nlines", "naïve"):
        (tmp_path / "token").write_text(content)
        does_not_start("must be one line", run, token_file=tmp_path / "token")
    does_not_start("Cannot read the token file", run, token_file=tmp_path / "absent")
    does_not_start("Cannot read the token file", run, token_file="")  # as from an unset variable
    does_not_start("both --tls-cert and --tls-key", run, tls_cert=secrets["tls_cert"])
    for key in (certificate(tmp_path)[1], secrets["tls_cert"]):
        does_not_start("not a PEM certificate and its", run, **secrets | {"tls_key": key})
    does_not_start("no run or checkpoint", tmp_path)
    does_not_start("--port", run, port=70_000)


def test_a_port_in_use_is_never_shared(run):
    with a3c.serve(run) as server:
        port = int(server.address.rpartition(":")[2])
        for host in ("127.0.0.1", "localhost"):
            does_not_start("already in use", run, host=host, port=port)
        with pytest.raises(OSError, match="in use"):
            socket.create_server(("127.0.0.1", port), reuse_port=True)
    with a3c.serve(run, port=port):
        pass
