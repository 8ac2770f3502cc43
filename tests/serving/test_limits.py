"""Refusals past each limit, while the policy is busy, and draining."""

import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from gymnasium import spaces

import a3c
from a3c.serving import service
from a3c.serving.client import ServerError
from a3c.serving.limits import Limits
from a3c.serving.protocol import SERVICE
from tests.helpers import wait_for
from tests.serving.rigs import Gated, call, channel_to, connected, make_run, refused

WIDTH = 100
ROW = np.zeros(WIDTH)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("run"), spaces.Box(-1, 1, (WIDTH,)), encoder=Gated)


def health(address, name=""):
    with channel_to(address) as channel:
        reply = HealthStub(channel).Check(HealthCheckRequest(service=name), timeout=30)
    return HealthCheckResponse.ServingStatus.Name(reply.status)


def works(action):
    try:
        return action() is not None
    except ServerError:
        return False


def test_256_atari_observations_fit(tmp_path):
    frames = spaces.Box(0, 255, (4, 84, 84), np.uint8)
    policy = a3c.load(make_run(tmp_path, frames, spaces.Discrete(6)))
    batch = np.random.default_rng(0).integers(0, 256, (256, *frames.shape), np.uint8)
    with connected(tmp_path) as client:
        assert client.act_batch(batch) == [policy.act(row) for row in batch]
        with refused("RESOURCE_EXHAUSTED", "16777216.*--max-message-mib"):
            client.act_batch([*batch] * 3)
        with refused("INVALID_ARGUMENT", "float64; its space has uint8"):
            client.act(batch[0] / 255)


def test_rows_and_json_have_limits_too(run):
    with connected(run, encoder=Gated) as client:
        assert len(client.act_batch(np.zeros((4096, WIDTH), bool))) == 4096
        with refused("RESOURCE_EXHAUSTED", "4,097 rows; the limit is 4,096"):
            client.act_batch(np.zeros((4097, WIDTH), bool))
        with refused("RESOURCE_EXHAUSTED", "Use tensors"):
            call(client.address, "ActBatch", {"observation": [ROW.tolist()] * 1000})


def test_a_wide_one_hot_input_lowers_the_rows(tmp_path):
    with connected(make_run(tmp_path, spaces.Discrete(30_000), hidden=[2])) as client:
        assert client.describe().max_batch == 1118


@pytest.mark.parametrize(
    ("limits", "rows", "fit", "cause"),
    [
        (Limits(queue=4), 1, 3, "4 calls .--max-queue"),
        (Limits(message_mib=1), 1300, 8, "8 MiB"),
    ],
)
def test_a_full_queue_refuses_while_the_policy_is_busy(run, limits, rows, fit, cause):
    with connected(run, encoder=Gated, limits=limits) as client:
        for _ in range(2):  # every place is given back
            with Gated.holding(client) as (pool, _held):
                asked = [pool.submit(client.act_batch, [ROW] * rows) for _ in range(fit + 5)]
                ended = as_completed(asked, 60)
                for _ in range(5):
                    with refused("RESOURCE_EXHAUSTED", cause):
                        next(ended).result()
                assert health(client.address) == "SERVING"
            assert [len(each.result()) for each in ended] == [rows] * fit


def test_callers_that_give_up_or_stay_silent_free_their_places(run, monkeypatch):
    with connected(run, encoder=Gated, limits=Limits(queue=2)) as client:
        with Gated.holding(client), a3c.Client(client.address) as hasty:
            hasty._timeout = 0.05
            for _ in range(3):
                wait_for(lambda: status_of(lambda: hasty.act(ROW)) == "DEADLINE_EXCEEDED")
        monkeypatch.setattr(service, "ARRIVAL_SECONDS", 0.05)
        never = threading.Event()
        with channel_to(client.address) as channel, refused("DEADLINE_EXCEEDED", "No message"):
            silent = channel.stream_unary(f"/{SERVICE}/Act").future(iter(never.wait, True))
            silent.result(60)
        never.set()
        monkeypatch.undo()
        client.act(ROW)


def status_of(action):
    with pytest.raises(ServerError) as caught:
        action()
    return caught.value.code.name


def test_streams_are_limited_and_a_closed_one_is_given_back(run):
    def another():
        with client.episode() as episode:
            return episode.act(ROW)

    with connected(run, encoder=Gated, limits=Limits(streams=1)) as client:
        with client.episode() as episode:
            episode.act(ROW)
            with refused("RESOURCE_EXHAUSTED", "--max-streams"):
                another()
            client.act(ROW)
        wait_for(lambda: works(another))


def test_a_policy_that_raises_costs_only_that_call(run, monkeypatch, caplog):
    with connected(run, encoder=Gated) as client:
        with monkeypatch.context() as patch, refused("INTERNAL", "server's log"):
            patch.setattr(Gated, "forward", lambda *_: 1 / 0)
            client.act(ROW)
        client.act(ROW)
    assert "ZeroDivisionError" in caplog.text


def test_draining_finishes_what_is_open_and_refuses_the_rest(run):
    serving = a3c.serve(run, encoder=Gated, limits=Limits(drain_seconds=600))
    address = serving.__enter__().address
    with a3c.Client(address) as client, client.episode() as episode, ThreadPoolExecutor() as other:
        episode.act(ROW)
        with Gated.holding(client) as (_, held):
            stopped = other.submit(serving.__exit__, None, None, None)
            wait_for(lambda: health(address, SERVICE) == "NOT_SERVING")
            with refused("UNAVAILABLE", "stopping"):
                client.act(ROW)
            with refused("UNAVAILABLE", "stopping"):
                client.describe()
        assert len(held.result()) == 1
        episode.act(ROW)
        assert not stopped.done()
        episode.reset()
        with refused("UNAVAILABLE", "stopping"):
            episode.act(ROW)
        stopped.result(60)


def test_an_idle_stream_does_not_outlast_the_drain(run):
    with a3c.serve(run, encoder=Gated, limits=Limits(drain_seconds=0)) as server:
        client = a3c.Client(server.address)
        episode = client.episode()
        episode.act(ROW)
    with client, episode, refused("UNAVAILABLE", ""):
        episode.act(ROW)
