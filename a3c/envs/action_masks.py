"""Wrappers that translate other libraries' action masks to `info["action_mask"]`.

In order of precedence, a mask comes from `info`, from `action_masks()` (SB3-contrib), or from an
entry of a Dict observation (RLlib, PettingZoo).
"""

import contextlib
import copy
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate

from a3c.envs.actions import ActionMap
from a3c.envs.mask_keys import MASK_KEY, find_mask_key
from a3c.errors import UsageError

MASK_METHOD = "action_masks"

type Env = gym.Env[Any, Any]
type VectorEnv = gym.vector.VectorEnv[Any, Any, Any]


def add_mask_info(env: Env) -> Env:
    """Return `env`, wrapped if it has `action_masks()` or a mask in its observation."""
    actions = _create_action_map(getattr(env, "action_space", None))
    if actions is None:
        return env
    provider, key = _find_mask_provider(env), find_mask_key(env.observation_space, actions)
    return env if provider is None and key is None else MaskInfoWrapper(env, actions, provider, key)


def add_vector_mask_info(vector_env: VectorEnv) -> VectorEnv:
    """`add_mask_info` for a vector environment, including its final observations."""
    actions = _create_action_map(getattr(vector_env, "single_action_space", None))
    if actions is None:
        return vector_env
    provider = _find_mask_provider(vector_env)
    if provider is None:
        vector_env = _wrap_sub_environments(vector_env)
    key = find_mask_key(vector_env.single_observation_space, actions)
    if provider is None and key is None:
        return vector_env
    return VectorMaskInfoWrapper(vector_env, provider, key)


class MaskInfoWrapper(gym.Wrapper[Any, Any, Any, Any]):
    """Adds a copy of the mask to `info`, except in a terminal state."""

    def __init__(self, env: Env, actions: ActionMap, provider: Any, key: str | None) -> None:
        super().__init__(gym.Env())  # it asserts a gym.Env, but `env` may be duck-typed
        self.env = env
        self._actions, self._provider, self._key = actions, provider, key

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        return getattr(self.env, "spec", None)

    @property
    def unwrapped(self) -> Env:
        return getattr(self.env, "unwrapped", self.env)

    def reset(self, **kwargs: Any) -> Any:
        result: Any = self.env.reset(**kwargs)
        if not _is_valid_result(result, 2):
            return result
        observation, info = result
        return observation, self._add_mask(observation, info)

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        if not _is_valid_result(result, 5):
            return result
        observation, reward, terminated, truncated, info = result
        if terminated:
            return result
        if not truncated:
            return observation, reward, terminated, truncated, self._add_mask(observation, info)
        # The mask is used only to bootstrap, and may be undefined past the simulator's horizon.
        with contextlib.suppress(Exception):
            masked_info = self._add_mask(observation, info)
            self._actions.flat_mask(masked_info[MASK_KEY])
            info = masked_info
        return observation, reward, terminated, truncated, info

    def _add_mask(self, observation: Any, info: Mapping[str, Any]) -> Mapping[str, Any]:
        if info.get(MASK_KEY) is not None:
            return info
        mask = _read_mask(self._provider, self._key, observation)
        return info if mask is None else {**info, MASK_KEY: mask}


class VectorMaskInfoWrapper(VectorWrapper):
    """Adds a copy of the masks to `info`, and to `info["final_info"]` on a same-step reset."""

    def __init__(self, env: VectorEnv, provider: Any, key: str | None) -> None:
        super().__init__(env)
        self._provider, self._key = provider, key
        mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._resets_in_same_step = mode is AutoresetMode.SAME_STEP

    def reset(self, **kwargs: Any) -> Any:
        observations, info = self.env.reset(**kwargs)
        return observations, self._add_masks(observations, info, np.ones(self.num_envs, bool))

    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        nonterminal = np.logical_not(terminated)
        if self._resets_in_same_step:
            info = self._add_final_masks(info, np.logical_and(truncated, nonterminal))
            info = self._add_masks(observations, info, np.ones(self.num_envs, bool))
        elif np.logical_or(terminated, truncated).all():
            with contextlib.suppress(Exception):  # as in `MaskInfoWrapper.step`
                info = self._add_masks(observations, info, nonterminal)
        else:
            info = self._add_masks(observations, info, nonterminal)
        return observations, rewards, terminated, truncated, info

    def _add_masks(
        self, observations: Any, info: dict[str, Any], valid_rows: np.ndarray
    ) -> dict[str, Any]:
        if MASK_KEY in info or not valid_rows.any():
            return info
        masks = _read_mask(self._provider, self._key, observations)
        if masks is None:
            return info
        if not isinstance(masks, np.ndarray):
            if self._provider is None:  # a nested space, batched leaf by leaf
                space = self.single_observation_space[self._key]  # type: ignore[index]
                masks = iterate(batch_space(space, self.num_envs), masks)
            masks = np.fromiter(masks, object)
        if masks.shape[:1] != (self.num_envs,):
            masks = masks.reshape(self.num_envs, -1)
        return {**info, MASK_KEY: masks, f"_{MASK_KEY}": valid_rows}

    def _add_final_masks(self, info: dict[str, Any], truncated: np.ndarray) -> dict[str, Any]:
        final_info = info.get("final_info", info)
        if not truncated.any() or MASK_KEY in final_info:
            return info
        masks = np.full(self.num_envs, None)
        for row in np.flatnonzero(truncated):  # `action_masks()` already describes the next episode
            masks[row] = _read_mask(None, self._key, info["final_obs"][row])
        return {**info, "final_info": {**final_info, MASK_KEY: masks, f"_{MASK_KEY}": truncated}}


def _create_action_map(action_space: Any) -> ActionMap | None:
    """Return None if there is nothing to mask. An unsupported space is reported by the caller."""
    try:
        actions = ActionMap(action_space)
    except UsageError:
        return None
    return actions if actions.logit_count else None


def _find_mask_provider(env: Any) -> Any:
    """Return the outermost layer of `env` that has `action_masks`, or None."""
    visited = set()
    while env is not None and id(env) not in visited:
        visited.add(id(env))
        # The static lookup finds a property that raises before the first reset.
        is_property = isinstance(inspect.getattr_static(env, MASK_METHOD, None), property)
        if is_property or callable(getattr(env, MASK_METHOD, None)):
            return env
        # A simulator may keep an unrelated environment in `env`, so follow only wrappers.
        is_wrapper = any(base.__name__.endswith("Wrapper") for base in type(env).__mro__)
        env = getattr(env, "env" if is_wrapper else "gym_env", None)  # `gym_env` is Shimmy's
    return None


def _read_mask(provider: Any, key: str | None, observation: Any) -> Any:
    """Return a copy of the current mask, since a simulator may reuse its buffer."""
    mask = None
    if provider is not None:
        mask = getattr(provider, MASK_METHOD)
        mask = mask() if callable(mask) else mask
    if mask is None and key is not None and isinstance(observation, Mapping):
        mask = observation.get(key)
    if isinstance(mask, list) and mask and np.isscalar(mask[0]):
        return mask.copy()
    return mask.copy() if isinstance(mask, np.ndarray) else copy.deepcopy(mask)


def _is_valid_result(result: Any, length: int) -> bool:
    """A malformed result is passed through, so that the caller's validation describes it."""
    return isinstance(result, tuple | list) and len(result) == length and hasattr(result[-1], "get")


def _wrap_sub_environments(env: VectorEnv) -> VectorEnv:
    """Wrap each sub-environment that has `action_masks()`.

    `VectorEnv.call` cannot be used to read the masks: it also calls terminated sub-environments.
    """
    if isinstance(env, VectorWrapper):
        env.env = _wrap_sub_environments(env.env)
    elif isinstance(env, SyncVectorEnv) and _find_mask_provider(env.envs[0]) is not None:
        env.envs = [add_mask_info(sub_environment) for sub_environment in env.envs]
    elif isinstance(env, AsyncVectorEnv) and any(env.call("has_wrapper_attr", MASK_METHOD)):
        env.close()  # a running subprocess cannot be given a wrapper
        replacement = AsyncVectorEnv(
            [partial(_create_wrapped_env, factory) for factory in env.env_fns],
            shared_memory=env.shared_memory,
            copy=env.copy,
            context=getattr(env, "context", None),
            observation_mode=env.observation_mode,
            autoreset_mode=env.autoreset_mode,
        )
        replacement.spec = env.spec
        return replacement
    return env


def _create_wrapped_env(factory: Callable[[], Env]) -> Env:
    return add_mask_info(factory())
