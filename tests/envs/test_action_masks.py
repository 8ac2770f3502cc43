"""Each mask convention reaches `Envs.mask`, in plain and in vector environments."""

import contextlib
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from a3c.config.settings import ModelConfig
from a3c.envs.action_masks import add_mask_info, add_vector_mask_info
from a3c.envs.actions import Action, ActionMap
from a3c.envs.mask_keys import find_mask_key
from a3c.envs.native import Native
from tests import mask_envs

MASK_BY_CUE = np.array([[1, 1, 1, 0], [1, 1, 0, 1]], bool)


@pytest.mark.parametrize(
    "factory",
    [
        mask_envs.MethodMaskEnv,
        mask_envs.make_action_masker_env,
        mask_envs.RllibMaskEnv,
        mask_envs.PettingZooMaskEnv,
    ],
)
def test_info_holds_a_copy_of_each_nonterminal_mask(factory):
    env = add_mask_info(factory())
    infos, cues = [env.reset(seed=0)[1]], [env.unwrapped.cue]
    for _ in range(mask_envs.EPISODE_LENGTH - 1):
        infos.append(env.step(0)[4])
        cues.append(env.unwrapped.cue)
    assert set(cues) == {0, 1}
    assert np.array_equal([info["action_mask"] for info in infos], MASK_BY_CUE[cues])
    assert env.step(0)[2:] == (True, False, {})


@pytest.mark.parametrize("env", [mask_envs.InfoMaskEnv(), gym.make("Taxi-v3")])
def test_environment_without_another_convention_is_not_wrapped(env):
    assert add_mask_info(env) is env


def test_wrapper_preserves_spec_and_render():
    inner = gym.make("FrozenLake-v1", render_mode="ansi")
    env = add_mask_info(mask_envs.ActionMasker(inner, lambda _: [1, 0, 1, 1]))
    assert env.reset()[1]["action_mask"] == [1, 0, 1, 1]
    assert env.spec.max_episode_steps == 100 and env.unwrapped is inner.unwrapped
    assert "FFF" in env.render()


def test_mask_method_may_fail_only_at_truncation():
    def get_mask(env):
        return [[1, 1, 0, 0], [1, 0, 0, 0]][env.unwrapped.step_count]

    def run_episode(time_limit):
        limited = gym.wrappers.TimeLimit(mask_envs.HiddenMaskEnv(), time_limit)
        env = add_mask_info(mask_envs.ActionMasker(limited, get_mask))
        env.reset()
        return [env.step(0)[4] for _ in range(time_limit)][-1]

    assert run_episode(1) == {"action_mask": [1, 0, 0, 0]}
    assert run_episode(2) == {}
    with pytest.raises(IndexError):
        run_episode(3)


@pytest.mark.parametrize(
    ("key", "space", "is_mask"),
    [
        ("valid_avail_actions_mask", spaces.Box(0, 1, (4,)), True),
        ("avail_actions", spaces.MultiBinary(4), True),
        ("avail_actions", spaces.Box(-10, 10, (4,)), False),
        ("avail_actions", spaces.Box(0, 1, (4, 2)), False),
        ("occupancy", spaces.MultiBinary(4), False),
    ],
)
def test_alternative_keys_need_a_binary_space_of_the_mask_size(key, space, is_mask):
    found = find_mask_key(spaces.Dict({key: space}), ActionMap(spaces.Discrete(4)))
    assert found == (key if is_mask else None)


def make_limited_env(env_class, time_limit):
    return gym.wrappers.TimeLimit(env_class(), time_limit)


def assert_masks_match_cues(vector_env, *, expect_final_masks=True):
    envs = Native(add_vector_mask_info(vector_env), ModelConfig())
    final_count = 0
    with contextlib.closing(envs):
        envs.reset([0])
        for _ in range(25):
            step = envs.step(Action(np.zeros((2, 1), int), None))
            cues = (envs.observation[0][:, -1] > 0).astype(int)
            assert np.array_equal(envs.mask[~step.ended], MASK_BY_CUE[cues[~step.ended]])
            if step.final:
                final_count += 1
                expected = MASK_BY_CUE[(step.final[0][:, -1] > 0).astype(int)]
                assert np.array_equal(step.final_mask, expected if expect_final_masks else None)
    assert final_count


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("env_class", [mask_envs.MethodMaskEnv, mask_envs.RllibMaskEnv])
def test_vector_environment_gives_current_and_final_masks(env_class, mode):
    factories = [partial(make_limited_env, env_class, limit) for limit in (7, 20)]
    assert_masks_match_cues(SyncVectorEnv(factories, autoreset_mode=mode))


def test_async_vector_environment_gives_masks_of_the_method():
    factories = [partial(make_limited_env, mask_envs.MethodMaskEnv, limit) for limit in (7, 20)]
    assert_masks_match_cues(AsyncVectorEnv(factories, autoreset_mode=AutoresetMode.NEXT_STEP))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_vector_environment_with_its_own_mask_method(mode):
    class MaskedVectorEnv(SyncVectorEnv):
        def action_masks(self):
            return [env.unwrapped.mask_buffer for env in self.envs]

    factories = [partial(make_limited_env, mask_envs.HiddenMaskEnv, limit) for limit in (7, 20)]
    assert_masks_match_cues(
        MaskedVectorEnv(factories, autoreset_mode=mode),
        expect_final_masks=mode is not AutoresetMode.SAME_STEP,
    )
