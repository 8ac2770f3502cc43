"""Which checkpoint a run stands for, and what it is said to score."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

import a3c
from a3c.runs.directory import RunDirectory
from tests.helpers import newest

PLAYED = {"evaluation": {"episodes": 20}}


class Cut(gym.Env):
    """Pays 1 a step. Its `P` does not show that 20 steps end an episode."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self):
        self.P = {0: {0: [(1.0, 0, 1, False)]}}

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, 1, False, self.steps == 20, {}


class NearTheGoal(FrozenLakeEnv):
    def reset(self, *, seed=None, options=None):
        _, info = super().reset(seed=seed)
        self.s = 14
        return 14, info


@pytest.mark.parametrize("episodes", [0, 20])
@pytest.mark.parametrize(("algo", "steps"), [("td0", 20), ("policy-evaluation", 2)])
def test_prediction_and_planning_stand_for_their_newest_table(job, algo, steps, episodes):
    run = job(env="a3c/RandomWalk-v0", algo=algo, steps=steps, seed=2, **PLAYED)
    RunDirectory(run).set_best(run.summary["last_checkpoint"], {"return_mean": 1})
    job(out=run, resume=True, steps=20_000, evaluation={"episodes": episodes})
    np.testing.assert_array_equal(a3c.load(run).model.values, newest(run).snapshot.weights[-5:])


def test_a_known_table_is_ranked_exactly_whatever_score_was_stored(job):
    run = job(env="FrozenLake-v1", algo="q-learning", steps=100, **PLAYED)
    RunDirectory(run).set_best(run.summary["last_checkpoint"], {"return_mean": 1})
    best = job(out=run, resume=True, steps=10**6, **PLAYED).summary["best"]
    exact = job(env="FrozenLake-v1", algo="policy-evaluation", init_from=run).summary["return_mean"]
    assert (best["steps"], best["episodes"]) == (10**6, "all")
    assert best["return_mean"] == pytest.approx(exact) and exact > 0.7


def test_an_earlier_table_stays_the_best_if_it_is_better(job):
    planned = job(env="FrozenLake-v1", algo="value-iteration")
    run = job(env="FrozenLake-v1", algo="q-learning", init_from=planned, steps=1, **PLAYED)
    best = job(out=run, resume=True, steps=5000, lr=1, **PLAYED).summary["best"]
    assert best["steps"] == 1
    assert best["return_mean"] == pytest.approx(planned.summary["return_mean"])


def test_cheap_episodes_are_played_by_the_thousand(job, monkeypatch):
    monkeypatch.setattr("a3c.baselines.judging.AMPLE_SECONDS", 600)
    best = job(env="Blackjack-v1", algo="monte-carlo", steps=10_000, **PLAYED).summary["best"]
    assert best["episodes"] == 1000 and -0.25 < best["return_mean"] < 0


def test_the_exact_score_keeps_to_the_shorter_of_both_limits(job):
    scores = [
        job(env="FrozenLake-v1", algo="value-iteration", evaluation={"max_steps": most}).summary
        for most in (5, 1000)
    ]
    assert [x["return_mean"] for x in scores] == pytest.approx([0, 0.7402], abs=1e-4)


def test_an_own_step_is_played_for_its_score(job):
    assert job(env=Cut, algo="value-iteration", **PLAYED).summary["return_mean"] == 20
    assert job(env=Cut, algo="value-iteration").summary["return_mean"] is None


def test_an_own_reset_says_where_episodes_begin(job):
    summary = job(env=NearTheGoal, algo="value-iteration").summary
    assert summary["start_value"] == pytest.approx(0.862837, abs=1e-6)
