"""Small runs to serve, and ways to call a server that the client does not offer."""

import contextlib
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from google.protobuf import json_format
from gymnasium import spaces
from torch import nn

import a3c
from a3c.runs.directory import RunDirectory
from a3c.serving.client import ServerError
from a3c.serving.protocol import SERVICE, ActReply, ActRequest
from tests.helpers import newest
from tests.toys import AnySpaces

FOUR = spaces.Box(-5, 5, (4,))
REALS = spaces.Box(-100, 100, (2,))  # any change of weights or memory shows in the action


def make_run(out, observation_space=FOUR, action_space=REALS, **model):
    """Return a run whose only checkpoint is of step 100."""
    shape = {"envs_per_worker": 2, "rollout": 4, "steps": 16, "evaluation.episodes": 1}
    env = lambda: AnySpaces(observation_space, action_space)  # noqa: E731
    a3c.train(env=env, workers=0, isolate_envs=False, out=out, model=model, **shape)
    RunDirectory(out).store.delete("checkpoints/best.json")
    publish(out, 100)
    return out


def publish(out, step):
    """Save other weights and prune the rest, as a live run does. Return the new folder."""
    stored, run = newest(out), RunDirectory(out)
    weights = stored.snapshot.weights
    stored.snapshot.weights = np.random.default_rng(step).normal(0, 0.05, weights.shape)
    stored.snapshot.weights = stored.snapshot.weights.astype(weights.dtype)
    stored.snapshot.counters.steps = step
    folder = run.save(stored)
    run.prune(1, [])
    return out / folder


@contextlib.contextmanager
def connected(run, **options):
    with a3c.serve(run, **options) as server, a3c.Client(server.address) as client:
        client.address = server.address
        yield client


def call(address, method, request, **options):
    """Send bytes, or fields as grpcurl takes them. Return the reply as grpcurl prints it."""
    if not isinstance(request, bytes):
        request = json_format.ParseDict(request, ActRequest()).SerializeToString()
    with channel_to(address) as channel:
        reply = channel.unary_unary(f"/{SERVICE}/{method}")(request, timeout=60, **options)
    return json_format.MessageToDict(ActReply.FromString(reply))


def channel_to(address):
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


@contextlib.contextmanager
def refused(status, cause):
    with pytest.raises((ServerError, grpc.RpcError)) as caught:
        yield
    error = caught.value
    ours = isinstance(error, ServerError)
    code, text = (error.code, str(error)) if ours else (error.code(), error.details())
    assert code.name == status and re.search(cause, text), (code, text)


def certificate(folder, name="server"):
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    words = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a3c"
    names = "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"
    files = "-out", cert, "-keyout", key
    subprocess.run([*words.split(), *names, *files], check=True, capture_output=True)
    return cert, key


class Gated(nn.Module):
    """An encoder that a test can hold in mid-request."""

    entered, opened = threading.Event(), threading.Event()
    opened.set()

    def __init__(self, space):
        super().__init__()

    def forward(self, observations):
        self.entered.set()
        assert self.opened.wait(60)
        return observations

    @classmethod
    @contextlib.contextmanager
    def holding(cls, client):
        """Yield a pool of threads, and the call that keeps the policy busy."""
        with ThreadPoolExecutor(32) as pool:
            cls.entered.clear()
            cls.opened.clear()
            try:
                held = pool.submit(client.act_batch, [np.zeros(client.observation_space.shape)])
                assert cls.entered.wait(60)
                yield pool, held
            finally:
                cls.opened.set()
