import gymnasium as gym
import numpy as np
import pytest

import a3c
from a3c.envs import building, source
from a3c.envs.actions import Action
from a3c.envs.native import Native
from tests import toys


def build(env, count=1, **args):
    config = a3c.Config(env="any")
    return building.build(source.resolve(env, args), config, range(count), training=True)


def test_a_batch_of_one_gives_the_plain_environments_transitions():
    envs, plain = build("Blackjack-v1"), gym.make("Blackjack-v1")
    envs.reset([7])
    observation, _ = plain.reset(seed=7)
    for action in np.random.default_rng(0).integers(2, size=100):
        assert tuple(envs.observation[0][0]) == observation
        step = envs.step(Action(np.array([[action]]), None))
        observation, reward, terminated, _, _ = plain.step(action)
        assert (step.reward[0], step.terminated[0]) == (reward, terminated)
        if terminated:
            observation, _ = plain.reset()


def test_the_final_observation_survives_a_reused_buffer():
    class Reusing(gym.ObservationWrapper):
        def observation(self, observation):
            self.buffer = getattr(self, "buffer", observation)
            self.buffer[:] = observation
            return self.buffer

    envs = build(lambda: Reusing(toys.Counter(truncate=True)), 2)
    envs.reset([0, 1])
    steps = [envs.step(Action(np.zeros((2, 1), int), None)) for _ in range(5)]
    assert (steps[-1].final[0].tolist(), envs.observation[0].tolist()) == ([[5], [5]], [[0], [0]])


def test_a_vector_entry_point_is_used_with_its_time_limit():
    envs = build("CartPole-v1", 4, max_episode_steps=3)
    assert isinstance(envs, Native)
    envs.reset([0])
    for _ in range(8):
        envs.step(Action(np.zeros((4, 1), int), None))
    assert [episode[:2] for episode in envs.episodes] == [(3, 3)] * 8


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_vector_environments_masks_are_respected(train, mode):
    def vector(num_envs):
        return gym.vector.SyncVectorEnv([toys.Masked] * num_envs, autoreset_mode=mode)

    gym.register(f"Masked{mode}-v0", vector_entry_point=vector)
    assert train(env=f"Masked{mode}-v0").summary["episodes"] > 200


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("observation", "environment returned bad data. The observation holds NaN"),
        ("reward", "environment returned a reward that is NaN"),
        ("shape", r"has shape \(3,\); its space has \(1,\)"),
        ("result", "terminated, truncated"),
        ("raise", r'(?s)raised:\nTraceback[^\n]*\n  File "[^"]*toys.py.*the pump is dry'),
    ],
)
def test_a_fault_is_named_as_the_environments(train, tmp_path, fault, message):
    with pytest.raises(a3c.EnvError, match=message):
        train(env=toys.Faulty, env_args={"fault": fault, "at": 52}, steps=9000, out=tmp_path / "r")
    assert a3c.load(tmp_path / "r").steps > 0


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("Pong-v5", "Did you mean 'ALE/Pong-v5'"),
        ("Breakout", "Did you mean 'ALE/Breakout-v5'"),
        ("Cartpole-v1", "Did you mean 'CartPole-v1'"),
        ("ALE/Pnog-v5", "Did you mean 'ALE/Pong-v5'"),
        ("no_such_module:Env-v0", "No module 'no_such_module'"),
        (toys.Counter(), "not an instance"),
    ],
)
def test_an_unknown_environment_is_refused_unbuilt(env, message):
    with pytest.raises(a3c.UsageError, match=message):
        source.resolve(env, {})


def test_a_quoted_number_is_a_number_only_where_the_environment_wants_one():
    def maker(size: int, rate=0.5, name="x", count=1):
        assert (size, rate, name, type(count)) == (1000, 0.25, "007", int)
        return toys.Counter()

    env = source.resolve(maker, {"size": "1e3", "rate": "0.25", "name": "007", "count": 1e3}).make(
        0
    )
    assert isinstance(env.unwrapped, toys.Counter)


def test_a_terminal_observation_may_lie_outside_the_space(train):
    class Walk(toys.Counter):
        observation_space = gym.spaces.Discrete(5)

    assert train(env=Walk).summary["best"]["return_mean"] == 5
