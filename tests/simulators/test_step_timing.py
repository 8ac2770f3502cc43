"""Tells a simulator that waits from one that computes, whatever the machine's load."""

import pytest

import a3c
from a3c.envs import source
from a3c.envs.isolation_probe import WAITING, decide_isolation
from tests.simulator_envs import DelayEnv


def run_probe(delay, **settings):
    sources = [source.resolve(DelayEnv, {"delay": delay})]
    return decide_isolation(sources, a3c.Config(env="any", **settings))


@pytest.mark.parametrize("delay", ["sleeping", "sleeping_reset"])
def test_waiting_simulator_is_isolated(delay):
    decision = run_probe(delay)
    assert decision.isolate_envs and decision.reason == WAITING
    assert decision.wait_seconds > decision.cpu_seconds > 0


@pytest.mark.parametrize(
    "delay", ["sleeping_first_reset", "computing", "computing_server", "computing_command"]
)
def test_other_delays_are_not_waiting(delay):
    decision = run_probe(delay, isolate_envs=True)
    assert decision.isolate_envs and decision.reason is None
    assert decision.wait_seconds == 0 and decision.cpu_seconds > 0
