"""Constructors and APIs that follow other libraries' conventions."""

import contextlib

import gymnasium as gym
import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

import a3c
from a3c.envs import building, source
from a3c.envs.actions import Action
from tests import simulator_envs as envs


def create_config_env(config):
    env = envs.MatchEnv()
    env.received = config
    return env


@pytest.mark.parametrize(
    ("creator", "env_args", "expected"),
    [
        (lambda env_config: create_config_env(env_config), {}, {}),
        (lambda config: create_config_env(config), {"a": 1}, {"a": 1}),
        (lambda config=None: create_config_env(config), {"a": 1}, {"a": 1}),
        (lambda config=None: create_config_env(config), {}, None),
        (lambda config=None: create_config_env(config), {"config": {"a": 1}}, {"a": 1}),
        (lambda cfg={"a": 0, "b": 2}: create_config_env(cfg), {"a": 1}, {"a": 1, "b": 2}),
        (lambda env_config, size=1: create_config_env(env_config), {"a": 1, "size": 2}, {"a": 1}),
        (lambda size=1, config=None: create_config_env(config), {"size": 2}, None),
    ],
)
def test_env_args_reach_a_config_parameter(creator, env_args, expected):
    spec = gym.envs.registration.EnvSpec("Config-v0", creator)
    for env_source in (source.resolve(creator, env_args), source.EnvSource(spec, env_args)):
        assert env_source.make(0).unwrapped.received == expected


def test_config_has_the_worker_index():
    assert source.resolve(create_config_env, {}).make(5).unwrapped.received.worker_index == 5
    spec = gym.envs.registration.EnvSpec(
        "Config-v0", create_config_env, kwargs={"config": {"a": 1}}
    )
    received = source.EnvSource(spec, {}).make(5).unwrapped.received
    assert (received, received.worker_index) == ({"a": 1}, 5)


def test_action_masks_attribute_that_is_data_is_no_mask():
    env_class = type("LookupEnv", (envs.MatchEnv,), {"action_masks": np.eye(3)})
    assert source.resolve(env_class, {}).make(0).reset(seed=0)[1] == {}


def test_unknown_keyword_is_rejected_beside_an_optional_config():
    with pytest.raises(a3c.UsageError, match=r"no env_args\.sise"):
        source.resolve(lambda size=1, config=None: None, {"sise": 2})


@pytest.mark.parametrize("is_registered", [False, True])
def test_gym21_api_is_seeded_truncated_and_rendered(is_registered):
    spec = gym.envs.registration.EnvSpec("Gym21-v0", envs.Gym21Env, max_episode_steps=50)
    env = source.EnvSource(spec if is_registered else envs.Gym21Env, {}).make(0)
    reference = envs.MatchEnv()
    assert np.array_equal(env.reset(seed=3)[0], reference.reset(seed=3)[0])
    for _ in range(envs.EPISODE_LENGTH):
        result, expected = env.step(1), reference.step(1)
        assert np.array_equal(result[0], expected[0])
        assert result[1:4] == (expected[1], False, expected[2])
    assert env.render().shape == (16, 16, 3)


def test_old_reset_may_return_a_pair_that_looks_like_observation_and_info():
    class PairEnv(gym.Env):
        observation_space = spaces.Tuple([spaces.Discrete(2), spaces.Dict(a=spaces.Discrete(2))])
        action_space = spaces.Discrete(2)

        def reset(self, **keywords):
            return 1, {"a": 0}

    assert source.resolve(PairEnv, {}).make(0).reset(seed=0) == ((1, {"a": 0}), {})


def test_environment_registered_with_the_gym_package_trains(command, tmp_path):
    (tmp_path / "legacy.py").write_text(LEGACY_MODULE)
    words = "env=legacy:Legacy-v0", "workers=0", "steps=3000", "--out", "run"
    process = command("train", *words)
    assert process.wait() == 0, process.stderr
    assert "best policy: return 5 " in process.stdout


LEGACY_MODULE = """
import gym
import numpy as np

class LegacyEnv(gym.Env):
    observation_space = gym.spaces.Dict(
        side=gym.spaces.Discrete(2), noise=gym.spaces.Tuple([gym.spaces.Box(0, 1, (2,))])
    )
    action_space = gym.spaces.MultiDiscrete([2])

    def reset(self):
        self.observation = self.observation_space.sample()
        return self.observation

    def step(self, action):
        reward = float(action[0] == self.observation["side"])
        return self.reset(), reward, False, {}

gym.register("Legacy-v0", entry_point="legacy:LegacyEnv", max_episode_steps=5)
"""


class NextStepVectorEnv(VectorEnv):
    """Declares no autoreset mode, which means next-step. Each episode has two steps."""

    single_observation_space, single_action_space = spaces.Box(0, 2, (1,)), spaces.Discrete(2)

    def __init__(self, num_envs):
        self.num_envs = num_envs

    def reset(self, *, seed=None, options=None):
        self.step_count = 0
        return np.zeros((self.num_envs, 1)), {}

    def step(self, actions):
        self.step_count = (self.step_count + 1) % 3
        counts = np.full(self.num_envs, self.step_count)
        return counts[:, None], counts.clip(0, 1), counts == 2, counts < 0, {}


def test_atari_does_not_change_the_autoreset_mode_of_other_vector_environments():
    config = a3c.Config(env="any")
    AtariVectorEnv("pong", 1, autoreset_mode="SameStep").close()
    assert VectorEnv.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP
    spec = gym.envs.registration.EnvSpec("Vector-v0", vector_entry_point=NextStepVectorEnv)
    with contextlib.closing(building.build(source.EnvSource(spec, {}), config)) as batch:
        batch.reset([0])
        for _ in range(9):
            batch.step(Action(np.zeros((1, 1), int), None))
    assert [episode.length for episode in batch.episodes] == [2, 2, 2]
