"""Reads an environment's table of transitions, and says whether that is the whole truth."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.cliffwalking import CliffWalkingEnv
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv
from gymnasium.envs.toy_text.taxi import TaxiEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from a3c.envs.action_masks import MaskInfoWrapper
from a3c.envs.env_errors import wrap_env_errors
from a3c.envs.gym_adapter import ApiAdapter
from a3c.envs.isolated_env import IsolatedEnv
from a3c.envs.managed_env import ManagedEnv
from a3c.envs.table_env import Grid, TableEnv
from a3c.envs.transitions import Transitions, from_lists
from a3c.errors import UsageError

Env = gym.Env[Any, Any]

# Their `step` and `reset` do nothing but draw from the table.
FAITHFUL = TableEnv, FrozenLakeEnv, CliffWalkingEnv, TaxiEnv
HARMLESS = TimeLimit, OrderEnforcing, PassiveEnvChecker, ManagedEnv, ApiAdapter, MaskInfoWrapper
TRIAL_STEPS, TRIAL_RESETS = 5000, 1000


def is_table(env: Env) -> bool:
    """Whether drawing from the table, up to `time_limit`, is certain to equal stepping `env`."""
    inner = env.unwrapped
    faithful = any(
        all(
            getattr(getattr(inner, name), "__func__", None) is getattr(kind, name)
            for name in ("step", "reset")
        )
        for kind in FAITHFUL
    )
    adds_masks = any(isinstance(wrapper, MaskInfoWrapper) for wrapper in _wrappers(env))
    return faithful and not adds_masks and _objection(env) is None


def transitions_of(env: Env, *, rewards: bool = True) -> Transitions:
    """Return the dynamics, or say why there are none. A table that may be wrong is tried out.

    Without `rewards` its own are all 0, and the environment may pay whatever it likes.
    """
    if objection := _objection(env, rewards=rewards):
        raise UsageError(f"The environment's transitions are not known: {objection}.")
    with wrap_env_errors():
        table = _read(env)
        if not rewards:  # as noise, anything paid passes the trial
            table = table._replace(reward=0 * table.reward, noise=np.ones_like(table.noise))
        if not is_table(env):
            _try_out(env, table)
    return table


def true_rewards_of(env: Env) -> np.ndarray | None:
    """Return each outcome's true reward, where the table is the whole truth and has them."""
    return (
        env.unwrapped.true_rewards
        if isinstance(env.unwrapped, TableEnv) and is_table(env)
        else None
    )


def time_limit(env: Env) -> int | None:
    if isinstance(env, IsolatedEnv):
        return env.time_limit
    limits = [layer._max_episode_steps for layer in _wrappers(env) if type(layer) is TimeLimit]
    return min(limits, default=None)


def grid_of(env: Env) -> Grid | None:
    inner, wrappers = env.unwrapped, list(_wrappers(env))
    if any(isinstance(each, gym.ObservationWrapper | gym.ActionWrapper) for each in wrappers):
        return None
    if isinstance(inner, FrozenLakeEnv):
        return Grid(inner.nrow, inner.ncol, ("left", "down", "right", "up"))
    if isinstance(inner, CliffWalkingEnv):
        return Grid(*inner.shape, ("up", "right", "down", "left"))
    return inner.grid if isinstance(inner, TableEnv) else None


def _wrappers(env: Env) -> Iterator[Any]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def _objection(env: Env, *, rewards: bool = True) -> str | None:
    inner = env.unwrapped
    if not isinstance(inner, TableEnv) and not hasattr(inner, "P"):
        return "it has no P[state][action] that lists them"
    if not all(type(x) is gym.spaces.Discrete for x in (env.observation_space, env.action_space)):
        return "P needs Discrete observations and actions"
    for wrapper in _wrappers(env):
        if type(wrapper) not in HARMLESS and (
            rewards or not isinstance(wrapper, gym.RewardWrapper)
        ):
            return f"its table does not show what the wrapper {type(wrapper).__name__} does"
    if getattr(inner, "fickle_passenger", False):
        return "its table leaves out the fickle passenger"
    return None


def _numbers(space: Any) -> range:
    return range(int(space.start), int(space.start + space.n))


def _read(env: Env) -> Transitions:
    inner: Any = env.unwrapped
    if isinstance(inner, TableEnv):
        return inner.transitions
    states = _numbers(env.observation_space)
    start = getattr(inner, "initial_state_distrib", None)
    if start is None or not is_table(env):
        start = _first_states(env, states, start)
    table = from_lists(inner.P, states, _numbers(env.action_space), start)
    if isinstance(inner, TaxiEnv):
        masks = np.array([inner.action_mask(state) for state in states], bool)
        table.allowed[:] = masks | ~masks.any(1, keepdims=True)
    return table


def _first_states(env: Env, states: range, claimed: Any) -> Any:
    """Return `claimed` if resets bear it out, and else what they show: it may be inherited."""
    counts = Counter(int(env.reset(seed=seed)[0]) for seed in range(TRIAL_RESETS))
    seen = np.array([counts[state] for state in states])
    if np.shape(claimed) == seen.shape:
        due = TRIAL_RESETS * np.clip(claimed, 0, 1)
        if (np.abs(seen - due) <= 5 * (np.sqrt(due * (1 - due / TRIAL_RESETS)) + (due > 0))).all():
            return claimed
    return seen / TRIAL_RESETS


def _try_out(env: Env, table: Transitions) -> None:
    """Play at random, and refuse a table that rules out what happens."""
    states, actions = _numbers(env.observation_space), _numbers(env.action_space)
    rng = np.random.default_rng(0)
    observation, info = env.reset(seed=0)
    for _ in range(TRIAL_STEPS):
        state = states.index(int(observation))
        allowed = table.allowed[state]
        mask = info.get("action_mask")
        if mask is not None and np.any(mask) and (allowed > np.asarray(mask, bool)).any():
            raise UsageError(f"P[{observation}] must leave out what the action_mask forbids.")
        action = int(rng.choice(np.flatnonzero(allowed)))
        observation, reward, ended, cut, info = env.step(actions[action])
        if not any(
            chance > 0
            and terminal == ended
            and (ended or states[after] == observation)
            and (table.noise[state, action] or abs(paid - float(reward)) <= 1e-6 * (1 + abs(paid)))
            for chance, after, paid, terminal in table.listed(state, action)
        ):
            raise UsageError(
                f"The environment does not follow its table: action {actions[action]} in state "
                f"{states[state]} led to state {observation} with reward {reward} and "
                f"terminated={ended}, which P rules out."
            )
        if ended or cut:
            observation, info = env.reset()
