import gymnasium as gym
import numpy as np
import pytest

import a3c
from a3c.baselines import planning
from a3c.envs import chain
from benchmarks import sparse
from tests.helpers import lines, newest

CHAIN = "a3c/SparseChain-v0"
SHAPED = {"potential": chain.progress}
PHI = np.arange(19) / 19


class Cliff(gym.Env):
    """Each action ends the episode, outside the space, and only the first pays."""

    observation_space, action_space = gym.spaces.Discrete(1, start=5), gym.spaces.Discrete(2)

    def __init__(self):
        self.P = {5: {0: [(1, 4, 1, True)], 1: [(1, 6, 0, True)]}}

    def reset(self, *, seed=None, options=None):
        return 5, {}

    def step(self, action):
        return *self.P[5][action][0][1:], False, {}


@pytest.mark.parametrize("scrambled", [False, True])
def test_the_chain_has_its_known_value_and_random_play_seldom_ends_it(train, scrambled):
    run = train(env=CHAIN, env_args={"scrambled": scrambled}, algo="value-iteration")
    assert run.summary["start_value"] == pytest.approx(0.8345, abs=5e-5)
    assert a3c.load(run).model.scores[:19].argmax(1).sum() == (10 if scrambled else 19)
    table = chain.SparseChain(scrambled=scrambled).transitions
    chance = planning.expected_return(table, planning.evenly(table.allowed), 40)
    assert chance == pytest.approx(0.00367, abs=5e-6)


def test_shaping_lowers_the_optimal_q_by_the_potential_and_leaves_the_return(train):
    plain, shaped = (train(env=CHAIN, algo="value-iteration", reward=r) for r in ({}, SHAPED))
    q, lowered = (a3c.load(run).model.scores[:19] for run in (plain, shaped))
    np.testing.assert_allclose(lowered, q - PHI[:, None], atol=1e-6)
    assert shaped.summary["return_mean"] == shaped.summary["best"]["return_mean"] == 1


@pytest.mark.parametrize("compiled", [True, False])
def test_q_learning_finds_the_shaped_values_through_time_limits(train, compiled):
    task = {"env": CHAIN, "env_args": {"start": 17, "max_episode_steps": 2}, "lr": 1, "gamma": 0.5}
    table = {"compiled": compiled, "initial": 0.25}
    run = train(**task, algo="q-learning", exploration="uniform", table=table, reward=SHAPED)
    assert run.summary["compiled"] == compiled and 0.1 < run.summary["return_mean"] < 0.4
    q = a3c.load(run).model.scores
    assert q[18, 1] == pytest.approx(1 - PHI[18])
    assert q[16, 0] == pytest.approx(0.5 * PHI[15] - PHI[16] + 0.5 * 0.25)  # cut, so bootstrapped


def test_predictions_are_compared_with_the_shaped_values(train):
    walk = {"env": "a3c/RandomWalk-v0", "algo": "td0", "gamma": 1, "steps": 50_000, "lr": 0.01}
    run = train(**walk, reward={"potential": lambda cell: cell})
    values = np.arange(1, 6) / 6 - np.arange(5)
    np.testing.assert_allclose(a3c.load(run).model.values, values, atol=0.1)
    assert lines(run)[-1]["rms_error"] < 0.1


@pytest.mark.parametrize("algo", ["policy-iteration", "q-learning"])
def test_a_goal_sees_an_end_outside_the_space_and_the_score_stays_the_environments(train, algo):
    run = train(env=Cliff, algo=algo, reward={"goal": lambda cell: cell == 6})
    assert a3c.load(run).model.scores[0] == pytest.approx([0, 1], abs=1e-6)
    assert run.summary["best"]["return_mean"] == 0


def test_a_potential_keeps_the_noise_of_a_reward(train):
    noisy = {"env": "a3c/MaximizationBias-v0", "algo": "q-learning", "lr": 1}
    run = train(**noisy, exploration="uniform", reward={"potential": lambda cell: 0})
    assert newest(run).snapshot.optimizer["pairs/value"][0, 1].std() > 0.3


@pytest.mark.parametrize(
    ("remedy", "count"),
    [("none", 0), ("potential", 50), pytest.param("curriculum", 50, marks=pytest.mark.slow)],
)
def test_the_remedies_teach_q_learning_the_chain(tmp_path, remedy, count):
    assert sparse.tables_that_go_right(sparse.TABLE_REMEDIES[remedy], tmp_path) == count


@pytest.mark.slow
def test_runs_take_their_stages_and_rewards_along_to_ray_tasks(train):
    task = {"env": CHAIN, "algo": "q-learning", "runs": 4, "table": {"episodes": 40}}
    task |= sparse.TABLE_REMEDIES["curriculum"] | {"reward": SHAPED}
    here, spread = (newest(train(**task, workers=n)).snapshot.optimizer for n in (0, 2))
    for name in ("pairs/value", "curriculum/milestones"):
        np.testing.assert_array_equal(here[name], spread[name])
