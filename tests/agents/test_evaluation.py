import gymnasium as gym
import numpy as np
import pytest

import a3c
from a3c.agents.evaluation import Evaluation, played_enough, solves
from tests import toys


class Uneven(toys.Counter):
    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.length = self.np_random.choice([10, 100])
        return result


def test_episodes_are_fixed_by_the_seed_so_short_ones_are_not_favoured(train):
    run = train(env=Uneven)
    many = a3c.evaluate(run, env=Uneven, episodes=200)
    assert many.length_mean == pytest.approx(55, abs=8)
    assert a3c.evaluate(run, env=Uneven, episodes=10).returns == many.returns[:10]
    assert a3c.evaluate(run, env=Uneven, episodes=200, seed=1).returns != many.returns


def test_sampling_is_repeatable_too(train):
    run = train(env="CartPole-v1")
    first, second = (a3c.evaluate(run, sample=True, seed=3).returns for _ in range(2))
    assert first == second != a3c.evaluate(run, seed=3).returns


def test_an_endless_episode_is_cut_and_counted(train):
    run = train(env="tests.toys:Counter", env_args={"length": -1})
    result = a3c.evaluate(run, episodes=1)
    assert (result.returns, result.capped) == ([10_000], 1)


def test_acting_changes_no_statistics_and_reset_clears_memory(train):
    policy = a3c.load(train(env="Pendulum-v1", model={"memory": "lstm"}))
    first = policy.act([1, 0, 0])
    for _ in range(50):
        policy.act([0, 1, 8])
    assert policy.act([1, 0, 0]) != first
    policy.reset()
    assert policy.act([1, 0, 0]) == first


def test_act_respects_taxis_mask(train):
    policy, env = a3c.load(train(env="Taxi-v3")), gym.make("Taxi-v3")
    for seed in range(50):
        observation, info = env.reset(seed=seed)
        assert info["action_mask"][policy.act(observation, action_mask=info["action_mask"])]
    assert [policy.act(0, action_mask=mask) for mask in np.eye(6)] == list(range(6))
    with pytest.raises(a3c.UsageError, match="has 2 entries"):
        policy.act(0, action_mask=[1, 0])


@pytest.mark.parametrize(
    ("observation", "message"),
    [([0, 0], r"shape \(2,\)"), ([0, 0, 0, np.nan], "NaN"), ("left", "not made of numbers")],
)
def test_act_refuses_a_bad_observation(train, observation, message):
    with pytest.raises(a3c.UsageError, match=message):
        a3c.load(train(env="CartPole-v1")).act(observation)


def test_another_environments_spaces_are_refused(train):
    with pytest.raises(a3c.UsageError, match="observation space"):
        a3c.evaluate(train(env="CartPole-v1"), env="Acrobot-v1")


@pytest.mark.parametrize(
    ("returns", "late", "enough", "solved"),
    [
        ([0, 0], False, False, False),
        ([0, 0], True, True, False),  # out of reach
        ([20, 20], True, False, False),  # in reach, so the time does not count
        ([20] * 4, False, True, True),
        ([0, 19] * 2, False, True, False),
        ([0, 21] * 2, True, False, True),  # a narrow pass is played on
        ([0, 21] * 10, False, True, True),
    ],
)
def test_a_claim_on_stop_return_is_seen_through(returns, late, enough, solved):
    config = a3c.Config(env="any", stop_return=10, evaluation={"episodes": 4})
    assert played_enough(Evaluation(returns), config, late=late) == enough
    assert solves(Evaluation(returns), config) == solved
