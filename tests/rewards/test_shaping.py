import gymnasium as gym
import numpy as np
import pytest

import a3c
from a3c.errors import EnvError, UsageError
from tests import toys
from tests.helpers import make_workers, newest

MODES = ["NextStep", "SameStep", "Disabled"]


def squared(observation):
    return observation[0] ** 2 + 1


def at_three(observation):
    return observation[0] == 3


class Reusing(gym.ObservationWrapper):
    def observation(self, observation):
        self.buffer = getattr(self, "buffer", observation)
        self.buffer[:] = observation
        return self.buffer


def counter(kind):
    if kind == "copies":
        return lambda **args: Reusing(toys.Counter(**args))
    return toys.register_vector_counter(kind)


def learned_from(**settings):
    """Return the rewards of two episodes of three steps, and the scores that they report."""
    _, worker = make_workers(envs_per_worker=2, rollout=8, gamma=0.5, **settings)
    rollout = worker.collect()
    assert not rollout.reward[~rollout.real].any()
    scores = {episode.score for episode in worker.envs.episodes}
    return rollout.reward[rollout.real[:, 0], 0][:6].tolist(), scores


@pytest.mark.parametrize("kind", ["copies", *MODES])
@pytest.mark.parametrize("truncate", [False, True])
def test_the_potential_is_zero_at_a_termination_but_not_at_a_time_limit(kind, truncate):
    task = {"env": counter(kind), "env_args": {"length": 3, "truncate": truncate}}
    rewards, scores = learned_from(**task, reward={"potential": squared})
    assert rewards == [1 + 1 - 1, 1 + 2.5 - 2, 1 + 5 * truncate - 5] * 2
    assert scores == {3}


@pytest.mark.parametrize("kind", ["copies", *MODES])
def test_the_goal_replaces_the_reward_and_sees_the_last_observation(kind):
    task = {"env": counter(kind), "env_args": {"length": 3}}
    assert learned_from(**task, reward={"goal": at_three}) == ([0, 0, 1] * 2, {3})
    both = {"goal": at_three, "potential": squared}
    assert learned_from(**task, reward=both) == ([0, 0.5, -4] * 2, {3})


@pytest.mark.parametrize(
    ("reward", "error", "words"),
    [
        ({"goal": "at_three"}, UsageError, "module:function"),
        ({"goal": "math:tau"}, UsageError, "not a function"),
        ({"goal": "nowhere:f"}, UsageError, "No module 'nowhere'"),
        ({"goal": lambda o: 0.5}, UsageError, "True or False"),
        ({"potential": lambda o: None}, UsageError, "one finite number"),
        ({"potential": lambda o: np.nan}, UsageError, "one finite number"),
        ({"potential": lambda o: np.ones(2)}, UsageError, "one finite number"),
        ({"potential": lambda o: o[7]}, EnvError, "reward.potential raised"),
    ],
)
def test_a_bad_function_is_refused_before_anything_is_saved(train, tmp_path, reward, error, words):
    with pytest.raises(error, match=words):
        train(env=toys.Counter, reward=reward)
    assert not list(tmp_path.rglob("checkpoints"))


@pytest.mark.parametrize("algo", ["ppo", "bandit"])
def test_a_method_that_cannot_use_them_refuses(train, algo):
    with pytest.raises(UsageError, match="no use for reward"):
        train(env="CartPole-v1", algo=algo, reward={"goal": at_three})


def test_a_resumed_run_keeps_its_functions_and_calls_none_unasked(train):
    run = train(env="CartPole-v1", steps=100, reward={"potential": "numpy:sum"})
    again = {"out": run, "resume": True, "steps": 300}
    with pytest.raises(UsageError, match="--allow-import"):
        train(**again)
    with pytest.raises(UsageError, match=r"reward\.potential: numpy:sum -> numpy:max"):
        train(**again, reward={"potential": "numpy:max"})
    assert train(**again, allow_import=True).summary["steps"] >= 300
    assert a3c.load(run).act(np.zeros(4)) in (0, 1)


def test_a_callable_must_be_given_again(train):
    run = train(env="CartPole-v1", steps=100, reward={"potential": squared})
    with pytest.raises(UsageError, match="Give it again"):
        train(out=run, resume=True, steps=300)
    train(out=run, resume=True, steps=300, reward={"potential": squared})
    assert newest(run).config.reward.potential == "<from Python: squared>"
