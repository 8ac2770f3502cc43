import gymnasium as gym
import numpy as np
import pytest

import a3c
from a3c.envs import dynamics
from a3c.envs.classics import WindyGrid
from a3c.rewards.maxent import Soft, Terms
from benchmarks.imitation import GRID, value_difference, write_soft_optimal
from tests.helpers import newest


class Tolls(gym.Env):
    """Two roads lead from each town to the next, and only their tolls differ. A third ends it."""

    observation_space = gym.spaces.Discrete(5, start=1)
    action_space = gym.spaces.Discrete(3, start=-1)

    def __init__(self, wrong=False):
        self.wrong = wrong
        self.P = {town: {-1: [(1.0, town, 0.0, True)]} for town in range(1, 6)}
        for town, road in np.ndindex(5, 2):
            toll = 1.0 + 3 * (road == town % 2)
            self.P[town + 1][road] = [(1.0, min(town + 2, 5), 20 * (town == 4) - toll, town == 4)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.town = 1
        return 1, {}

    def step(self, action):
        _, self.town, reward, over = self.P[self.town][action][0]
        return self.town, -reward if self.wrong else reward, over, False, {}


def visits(table, chances):
    """Return [H, S, A], by dense matrices."""
    moves = np.zeros((*table.allowed.shape, len(table.start)))
    for state, action in np.ndindex(table.allowed.shape):
        for chance, after, _, over in table.listed(state, action):
            moves[state, action, after] += chance * (not over)
    now, result = table.start, []
    for each in chances:
        result.append(now[:, None] * each)
        now = np.einsum("sa,san->n", result[-1], moves)
    return np.array(result)


def test_the_grid_has_its_known_values_and_plain_ascent_matches_the_visits():
    table = WindyGrid().transitions
    soft, true = Soft(table, 1, 20), table.expected_rewards()
    expert = visits(table, np.exp(soft.log_chances(true)))
    assert table.start @ soft.best_values(true).max(1) == pytest.approx(11.755, abs=5e-4)
    assert (expert * true).sum() == pytest.approx(4.489, abs=5e-4)
    assert (visits(table, np.full((20, 25, 4), 0.25)) * true).sum() == pytest.approx(0.8)
    reward = np.zeros((25, 4))
    for _ in range(300):
        reward += 0.1 * soft.likelihood(reward, expert)[1].sum(1, keepdims=True)
    learner = visits(table, np.exp(soft.log_chances(reward)))
    assert np.abs((learner - expert).sum((0, 2))).max() < 1e-4


def test_the_gradient_is_the_likelihoods_where_episodes_terminate():
    table, rng = dynamics.transitions_of(gym.make("FrozenLake-v1")), np.random.default_rng(0)
    soft, terms, counts = Soft(table, 0.9, 7), Terms(table), rng.poisson(0.3, (4, 16, 4))
    point, move = rng.normal(size=(2, terms.size)) * [[0.1], [1e-6]]
    above, below = (soft.likelihood(terms.reward(point + x), counts)[0] for x in (move, -move))
    gradient = terms.pass_back(soft.likelihood(terms.reward(point), counts)[1])
    assert gradient @ move == pytest.approx((above - below) / 2, rel=1e-5)


@pytest.mark.parametrize("seed", range(2))
def test_a_noisy_experts_reward_is_recovered_from_samples(train, tmp_path, seed):
    write_soft_optimal(env := gym.make(GRID), tmp_path / "d.npz", 300, seed)
    run = train(env=GRID, algo="maxent-irl", demos=tmp_path / "d.npz")
    assert run.summary["reason"] == "converged"
    assert value_difference(run, env) < 0.01
    assert a3c.load_reward(run).batch(range(25), [1] * 25).argmax() == 24


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1"])
def test_it_tells_good_endings_from_bad(train, tmp_path, name):
    a3c.record(train(env=name, algo="value-iteration"), tmp_path / "d.npz", episodes=50)
    run = train(env=name, algo="maxent-irl", demos=tmp_path / "d.npz")
    assert value_difference(run, gym.make(name)) < 0.01


@pytest.fixture
def tolls(train, tmp_path):
    a3c.record(train(env=Tolls, algo="value-iteration"), tmp_path / "d.npz", env=Tolls)
    return {"env": Tolls, "algo": "maxent-irl", "demos": tmp_path / "d.npz"}


def test_a_reward_that_depends_on_the_action_teaches_a_new_agent(train, tolls):
    run = train(**tolls)
    assert a3c.evaluate(run, env=Tolls).return_mean == 15
    reward = a3c.load_reward(run)
    assert reward(1, 1) > reward(1, 0) and reward(2, 0) > reward(2, 1)
    for algo in ("value-iteration", "q-learning"):
        new = train(env=Tolls, algo=algo, reward={"from_run": run}, steps=3000)
        assert a3c.evaluate(new, env=Tolls).return_mean == 15


def test_the_environments_reward_changes_nothing_and_neither_does_a_resume(train, tolls):
    def wrapped():
        return gym.wrappers.TransformReward(Tolls(wrong=True), lambda reward: 7 * reward + 1)

    plain, corrupted = train(**tolls), train(**tolls | {"env": wrapped, "steps": 4})
    tolls["demos"].unlink()
    train(out=corrupted, resume=True, env=wrapped)
    assert newest(plain).snapshot.counters.steps > 10
    assert newest(plain).snapshot.weights.tobytes() == newest(corrupted).snapshot.weights.tobytes()
    assert plain.summary["best"] is None


def test_an_environment_with_no_table_is_pointed_elsewhere(train, tmp_path):
    a3c.record(train(env="Blackjack-v1", steps=1), tmp_path / "d.npz")
    with pytest.raises(a3c.UsageError, match="algo=airl and algo=bc need no table"):
        train(env="Blackjack-v1", algo="maxent-irl", demos=tmp_path / "d.npz")
