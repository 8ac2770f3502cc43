import itertools

import numpy as np
import pytest
import torch

from a3c import Config
from a3c.models.layout import Layout
from a3c.models.moments import Moments
from a3c.runs.snapshot import Snapshot
from a3c.runtime.messages import Push, Stop, WorkerId
from a3c.runtime.server import NON_FINITE_STREAK, ParameterServer

A, B, C = (WorkerId(slot, 1) for slot in range(3))
SEQUENCE = itertools.count(1)


def make(workers=(A,), **settings):
    defaults = {
        "lr": 0.1,
        "momentum": 0.9,
        "optimizer_epsilon": 1e-6,
        "steps": None,
        "max_grad_norm": None,
    }
    config = Config(env="any", **(defaults | settings))
    server = ParameterServer(config, Layout({"weights": (3,)}), Snapshot(np.ones(3, np.float32)))
    server.admit(list(workers))
    return server


def push(server, gradient=(1, 2, 3), worker=A, late=0, **fields):
    gradient = np.float32(gradient)
    version, norm = server.counters.updates - late, float(np.linalg.norm(gradient))
    message = Push(worker, next(SEQUENCE), version, 10, gradient, norm, **fields)
    server.receive(message)
    return message


def state(server):
    snapshot = server.snapshot()
    return np.concatenate([snapshot.weights, *snapshot.optimizer.values()]).tobytes()


def test_adam_with_clipping_matches_pytorchs():
    server, weights = make(max_grad_norm=1.5), torch.ones(3, requires_grad=True)
    adam = torch.optim.Adam([weights], 0.1, betas=(0.9, 0.99), eps=1e-6)
    for gradient in np.random.default_rng(0).normal(size=(20, 3)):
        push(server, gradient)
        weights.grad = torch.tensor(gradient, dtype=torch.float32)
        torch.nn.utils.clip_grad_norm_([weights], 1.5)
        adam.step()
    np.testing.assert_allclose(server.snapshot().weights, weights.detach(), atol=1e-5)


def test_rmsprop_has_epsilon_inside_the_root_and_shares_its_average():
    server = make([A, B], optimizer="rmsprop", optimizer_epsilon=0.1)
    push(server, [2, 0, 0], A)
    push(server, [2, 0, 0], B)
    want = 1 - 0.2 / (0.04 + 0.1) ** 0.5 - 0.2 / (0.0796 + 0.1) ** 0.5
    np.testing.assert_allclose(server.snapshot().weights, [want, 1, 1], atol=1e-6)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite_changes_nothing(bad):
    server = make()
    push(server)
    before = state(server)
    push(server, [1, bad, 1])
    assert (state(server), server.counters.rejected) == (before, {"non_finite": 1})
    for _ in range(NON_FINITE_STREAK - 1):
        assert not server.finished
        push(server, [bad] * 3)
    assert "not finite" in server.status().failure


def test_staleness_is_measured_on_arrival():
    server = make(max_staleness=4)
    push(server, late=4)
    push(server, late=5)
    push(server)
    assert (server.counters.updates, server.counters.rejected) == (2, {"stale": 1})
    figures = server.status(drain=True).figures
    assert (figures["staleness_mean"], figures["staleness_max"]) == (2, 4)


def test_a_repeat_is_applied_and_counted_once():
    server = make()
    message = push(server)
    before = state(server)
    server.receive(message)
    assert (state(server), server.counters.steps) == (before, 10)
    assert server.counters.rejected == {"repeated": 1}


def test_a_replaced_worker_is_told_to_stop():
    server = make()
    server.admit([WorkerId(0, 2)])
    with pytest.raises(Stop):
        push(server)
    assert server.counters.steps == 0


def test_a_synchronous_round_averages_whatever_the_order_of_arrival():
    gradients = dict(zip([A, B, C], np.random.default_rng(0).normal(size=(3, 3)), strict=True))
    results = set()
    for order in itertools.permutations(gradients):
        server = make(gradients, synchronous=True)
        for worker in order:
            assert server.counters.updates == 0
            push(server, gradients[worker], worker)
        results.add(state(server))
    assert len(results) == 1
    mean = server.snapshot().optimizer["mean"]
    np.testing.assert_allclose(mean, 0.1 * np.mean(list(gradients.values()), 0), rtol=1e-5)


def test_the_barrier_lets_go_when_a_worker_leaves():
    server = make([A, B], synchronous=True)
    push(server)
    assert server.waiting(A)
    server.dismiss(B.slot)
    assert (server.waiting(A), server.counters.updates) == (False, 1)


def test_the_server_ends_the_run_itself():
    server = make(steps=20)
    push(server)
    push(server)
    with pytest.raises(Stop):
        push(server)
    assert (server.finished, server.counters.steps) == (True, 20)


def test_a_snapshot_does_not_change_with_later_updates():
    server = make()
    snapshot = server.snapshot()
    push(server)
    assert (snapshot.weights.tolist(), snapshot.counters.steps) == ([1, 1, 1], 0)


def test_workers_share_their_statistics():
    server = make([A, B])
    push(server, worker=A, statistics={"numbers": Moments.of(np.array([[0.0]]))})
    push(server, worker=B, statistics={"numbers": Moments.of(np.array([[4.0]]))})
    assert server.pull(A).statistics["numbers"] == (2, 2, 4)


def test_a_late_gradient_takes_a_shorter_step():
    def step(late):
        server = make()
        push(server, late=late)
        return 1 - server.snapshot().weights

    np.testing.assert_allclose([step(0), step(1), step(4)], [[0.1] * 3] * 2 + [[0.05] * 3], 1e-4)


def test_a_node_three_times_slower_than_the_rest_still_contributes():
    workers = [WorkerId(slot, 1) for slot in range(16)]
    server, versions = make(workers), dict.fromkeys(workers, 0)
    for turn in range(30):
        for worker in workers[: 16 if turn % 3 == 2 else 12]:
            push(server, worker=worker, late=server.counters.updates - versions[worker])
            versions[worker] = server.counters.updates
    assert server.counters.rejected == {}
    assert server.status(drain=True).figures["staleness_max"] > 32
