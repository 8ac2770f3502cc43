import itertools
import math
import threading

import numpy as np
import pytest

from a3c import Config
from a3c.envs.vector import Episode
from a3c.models.layout import Layout
from a3c.runs.snapshot import Snapshot
from a3c.runtime.combiner import Combiner
from a3c.runtime.inline import DirectLink
from a3c.runtime.interrupts import Interrupts
from a3c.runtime.messages import Push, Stop, WorkerId
from a3c.runtime.server import ParameterServer
from a3c.runtime.update_size import TARGET_STALENESS

GRADIENTS = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
SAMPLE_COUNTS = [8, 8, 2, 6]
SEQUENCES = itertools.count(1)


def create_server(worker_count=4, **settings):
    defaults = {"lr": 0.1, "momentum": 0, "optimizer_epsilon": 1, "max_grad_norm": None}
    config = Config(env="any", steps=None, **defaults | settings)
    server = ParameterServer(config, Layout({"weights": (3,)}), Snapshot(np.ones(3, np.float32)))
    server.admit([WorkerId(slot, 1) for slot in range(worker_count)])
    return server


def create_push(slot, gradient, version=0, **fields):
    norm = float(np.linalg.norm(gradient))
    return Push(WorkerId(slot, 1), next(SEQUENCES), version, 10, gradient, norm, **fields)


def create_pushes():
    return [
        create_push(slot, gradient, sample_count=count, episodes=[Episode(slot, 1, {})])
        for slot, (gradient, count) in enumerate(zip(GRADIENTS, SAMPLE_COUNTS, strict=True))
    ]


def create_combiner(server):
    return Combiner(DirectLink(server, Interrupts()), server.admit_combiner(), 3, None)


def test_update_is_that_of_the_mean_gradient_weighted_by_samples():
    server, reference = create_server(gradients_per_update=4), create_server()
    for push in create_pushes():
        assert server.counters.updates == 0
        server.receive(push)
    reference.receive(create_push(0, np.float32(np.average(GRADIENTS, 0, SAMPLE_COUNTS))))
    assert server.counters.updates == 1
    np.testing.assert_allclose(server.snapshot().weights, reference.snapshot().weights, 1e-6)


def test_update_does_not_wait_for_a_straggler():
    server = create_server(gradients_per_update=4)
    for _ in range(8):
        server.receive(create_push(0, GRADIENTS[0]))
    assert server.counters.updates == 2


@pytest.mark.parametrize("worker_count", [16, 256])
def test_planned_group_grows_until_staleness_is_bounded(worker_count):
    planned_count = worker_count // 8
    planned = {"gradients_per_update": planned_count}
    server = create_server(worker_count, **planned, planned=planned)
    versions = [0] * worker_count
    for round_index in range(100):
        for slot in range(worker_count):
            server.receive(create_push(slot, GRADIENTS[0], versions[slot]))
            versions[slot] = server.counters.updates
        figures = server.status(drain=round_index in (50, 99)).figures
    assert figures["staleness_mean"] == pytest.approx(TARGET_STALENESS, abs=0.5)
    assert not server.counters.rejected


def test_threads_of_a_worker_are_reported_and_dismissed_together():
    server = create_server(2, rollout_threads=3)
    server.receive(create_push(4, GRADIENTS[0]))
    status = server.status()
    assert (status.members, status.silence.keys(), status.contributed) == (2, {0, 1}, {1})
    server.dismiss(1)
    server.pulse(WorkerId(2, 1))
    with pytest.raises(Stop):
        server.pulse(WorkerId(3, 1))


def test_combined_pushes_have_the_effect_of_direct_ones():
    direct, server = (create_server(gradients_per_update=4, max_grad_norm=0.1) for _ in range(2))
    combiner = create_combiner(server)
    for push in create_pushes():
        direct.receive(push)
        combiner.answer_request("send", push, None)
    combiner.exchange_batch()
    assert server.counters == direct.counters and server.counters.updates == 1
    assert server.status().contributed == {0, 1, 2, 3}
    np.testing.assert_allclose(server.snapshot().weights, direct.snapshot().weights, 1e-6)


def test_combiner_leaves_out_only_the_bad_gradients():
    server, reference = create_server(max_staleness=2), create_server()
    combiner = create_combiner(server)
    combiner.answer_request("send", create_push(0, GRADIENTS[0] * math.nan), None)
    combiner.answer_request("send", create_push(1, GRADIENTS[1], version=-3), None)
    combiner.answer_request("send", create_push(2, GRADIENTS[2]), None)
    combiner.exchange_batch()
    reference.receive(create_push(2, GRADIENTS[2]))
    assert (server.counters.rejected, server.counters.steps) == ({"non_finite": 1, "stale": 1}, 30)
    np.testing.assert_allclose(server.snapshot().weights, reference.snapshot().weights)


def test_combiner_stops_a_dismissed_worker_and_all_after_the_run():
    server = create_server()
    combiner, weights = create_combiner(server), np.zeros(3, np.float32)
    dismissed, member = WorkerId(0, 1), WorkerId(1, 1)
    server.dismiss(0)
    combiner.answer_request("pulse", dismissed, weights)
    combiner.exchange_batch()
    assert combiner.answer_request("pulse", dismissed, weights) is None
    assert combiner.answer_request("pulse", member, weights)
    server.stop()
    with pytest.raises(Stop):
        combiner.exchange_batch()
    assert combiner.answer_request("refresh", member, weights) is None


def test_idle_combiner_fetches_new_weights_before_it_answers(monkeypatch):
    monkeypatch.setattr("a3c.runtime.combiner.MAX_AGE_ROUND_TRIPS", -1)
    server = create_server()
    combiner, weights = create_combiner(server), np.zeros(3, np.float32)
    server.receive(create_push(0, GRADIENTS[0]))
    threading.Thread(target=combiner.exchange_batch, daemon=True).start()
    assert combiner.answer_request("refresh", WorkerId(1, 1), weights).version == 1
    np.testing.assert_array_equal(weights, server.snapshot().weights)
