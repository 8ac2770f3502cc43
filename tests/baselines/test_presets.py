"""The classic results, each from its preset."""

import numpy as np
import pytest

import a3c
from tests.helpers import lines


def curve(run, name):
    return np.array([line[name] for line in lines(run)])


@pytest.mark.parametrize(
    ("preset", "settings", "reward", "best_arm"),
    [
        ("testbed", {}, 1.36, 0.79),
        ("testbed", {"bandit.epsilon": 0}, 1.01, 0.36),
        ("testbed", {"bandit.epsilon": 0.01}, 1.34, 0.61),
        ("testbed", {"bandit.epsilon": 0, "bandit.initial": 5, "lr": 0.1}, 1.51, 0.86),
        ("testbed", {"bandit.ucb": 2}, 1.49, 0.86),
        ("gradient-bandit", {}, 5.51, 0.86),
        ("gradient-bandit", {"lr": 0.4}, 5.45, 0.73),
        ("gradient-bandit", {"baseline": False}, 5.21, 0.50),
        ("gradient-bandit", {"baseline": False, "lr": 0.4}, 4.79, 0.28),
    ],
)
def test_bandits_over_their_last_hundred_pulls(job, preset, settings, reward, best_arm):
    run = job(preset, **settings)
    assert curve(run, "steps").tolist() == list(range(1, 1001))
    assert run.summary["return_mean"] == pytest.approx(reward, abs=0.08)
    assert run.summary["return_mean"] == pytest.approx(curve(run, "return_mean")[-100:].mean())
    assert curve(run, "best_arm")[-100:].mean() == pytest.approx(best_arm, abs=0.05)


RANDOM = """3.3 8.8 4.4 5.3 1.5    1.5 3.0 2.3 1.9 0.5    0.1 0.7 0.7 0.4 -0.4
    -1.0 -0.4 -0.4 -0.6 -1.2    -1.9 -1.3 -1.2 -1.4 -2.0"""
OPTIMAL = """22.0 24.4 22.0 19.4 17.5    19.8 22.0 19.8 17.8 16.0    17.8 19.8 17.8 16.0 14.4
    16.0 17.8 16.0 14.4 13.0    14.4 16.0 14.4 13.0 11.7"""


@pytest.mark.parametrize(
    ("preset", "settings", "values"),
    [
        ("gridworld", {}, OPTIMAL),
        ("gridworld", {"algo": "policy-iteration"}, OPTIMAL),
        ("gridworld", {"algo": "policy-evaluation"}, RANDOM),
        ("small-gridworld", {}, "0 -14 -20 -22 -14 -18 -20 -20 -20 -20 -18 -14 -22 -20 -14 0"),
        (
            "small-gridworld",
            {"algo": "policy-iteration"},
            "0 -1 -2 -3 -1 -2 -3 -2 -2 -3 -2 -1 -3 -2 -1 0",
        ),
    ],
)
def test_the_gridworlds_values(job, preset, settings, values):
    found = job(preset, **settings).summary["map"]["values"]
    np.testing.assert_allclose(np.ravel(found), np.array(values.split(), float), atol=0.05)


def test_td_predicts_the_random_walk_better_than_monte_carlo(job):
    td = curve(job("random-walk"), "rms_error")
    assert 0.21 < td[0] < 0.2357  # which is the error before any learning
    assert td[-1] == pytest.approx(0.036, abs=0.005)
    for lr in (0.01, 0.02, 0.04):
        run = job("random-walk", algo="monte-carlo-prediction", lr=lr)
        assert 1.5 * td[-1] < curve(run, "rms_error")[-1] < 0.15


def test_q_learning_walks_the_cliffs_edge_and_sarsa_earns_more(job):
    q, sarsa, expected = (
        job("cliff-walking", algo=algo) for algo in ("q-learning", "sarsa", "expected-sarsa")
    )
    assert q.summary["return_mean"] == pytest.approx(-50, abs=3)
    assert sarsa.summary["return_mean"] == pytest.approx(-26, abs=3)
    assert expected.summary["return_mean"] == pytest.approx(-20.71, abs=0.5)
    assert a3c.evaluate(q, episodes=1).returns == [-13]
    assert a3c.evaluate(expected, episodes=1).returns == [-15]
    moves, values = q.summary["map"]["moves"], q.summary["map"]["values"]
    assert moves[2] == ["right"] * 11 + ["down"]
    assert moves[3] == ["up"] + [None] * 11
    assert values[3][:2] == [pytest.approx(-13, abs=0.01), None]


def test_double_q_resists_the_maximization_bias(job):
    # Only going left takes a second step.
    single, double = (
        curve(job("maximization-bias", algo=algo), "length_mean") - 1
        for algo in ("q-learning", "double-q")
    )
    assert (single.max(), single[-1]) == pytest.approx((0.94, 0.12), abs=0.02)
    assert (double.max(), double[-1]) == pytest.approx((0.51, 0.07), abs=0.02)


@pytest.mark.parametrize(("rehearsals", "least", "most"), [(0, 20, 32), (5, 4, 8), (50, 3, 3)])
def test_rehearsing_shortens_the_maze_sooner(job, rehearsals, least, most):
    lengths = curve(job("dyna-maze", table={"rehearsals": rehearsals}), "length_mean")
    assert least <= (lengths < 25).argmax() + 1 <= most
    assert 14 < lengths[-5:].mean() < 20


@pytest.mark.slow
def test_directed_exploration_crosses_the_grid_sooner(job):
    def steps(rule):
        return job("thrun", exploration=rule).summary["length_mean"]

    for rule in ("uniform", "epsilon-greedy", "boltzmann", "utility"):
        assert steps(rule) == pytest.approx(7334, rel=0.12)
    for rule in ("counter", "counter-error", "selective-attention"):
        assert steps(rule) == pytest.approx(970, rel=0.15)
    assert 1150 < steps("counter-decay") < 2000  # between the two, as in Thrun's table
    assert steps("recency") == pytest.approx(2600, rel=0.15)


@pytest.mark.parametrize("rule", ["vdbe", "vdbe-softmax"])
def test_vdbe_stops_exploring_once_it_has_learned(job, rule):
    run = job("vdbe", exploration=rule)
    epsilon = curve(run, "epsilon")
    assert epsilon[0] > 0.3 and epsilon[-1] < 0.001
    assert run.summary["return_mean"] == pytest.approx(-13, abs=0.05)
