"""The `serve` profile, started by its container's own script and called from another host."""

import signal

import numpy as np
import pytest

import a3c
from tests.cluster.hosts import NEEDS_NAMESPACES, Hosts, stop

pytestmark = [pytest.mark.slow, NEEDS_NAMESPACES]
ASK = """
import sys, a3c
with a3c.Client("serve:50051", tls=sys.argv[1], token=sys.argv[2]) as client:
    print(client.act([0, 0, 0.1, 0]), client.step)
"""


@pytest.fixture
def hosts(tmp_path):
    hosts = Hosts(tmp_path)
    yield hosts
    hosts.close()


def test_it_waits_for_the_run_asks_for_its_own_token_and_keeps_its_keys(hosts, train):
    server, keys = hosts.up("serve"), hosts.folder / "serve/serving"
    server.until(lambda: "Waiting" in server.stderr)
    assert not hosts.healthy("serve")
    policy = a3c.load(train("cartpole", out=hosts.folder / "serve/runs/default"))
    server.until(lambda: f"step {policy.steps:,}" in server.stdout + server.stderr)
    server.until(lambda: hosts.healthy("serve"))
    assert {(keys / name).stat().st_mode & 0o777 for name in ("token", "key.pem")} == {0o600}
    assert not hosts.token.exists()
    token, copy = (keys / "token").read_text(), hosts.folder / "laptop/cert.pem"
    copy.write_bytes((keys / "cert.pem").read_bytes())
    stranger = hosts.run("laptop", "python", "-c", ASK, copy, "wrong")
    assert (stranger.wait(), "UNAUTHENTICATED" in stranger.stderr) == (1, True)
    assert stop(server) == 0
    assert signal.SIGTERM.name in server.stderr

    server = hosts.up("serve", A3C_SERVE="--no-follow")
    server.until(lambda: "Serving" in server.stdout)
    caller = hosts.run("laptop", "python", "-c", ASK, copy, token)
    assert caller.wait() == 0, caller.stderr
    assert caller.stdout == f"{policy.act(np.array([0, 0, 0.1, 0]))} {policy.steps}\n"
