"""The `reward` settings, for a table of transitions and for an environment that is stepped."""

import contextlib
import copy
from typing import Any

import gymnasium as gym
import numpy as np

from a3c.envs.dynamics import Env
from a3c.envs.moves import Moves, Payer
from a3c.envs.table_env import TableEnv
from a3c.envs.transitions import Transitions


def repaid(table: Transitions, env: Any, payer: Payer | None) -> Transitions:
    """Return the environment's table with the rewards to learn from."""
    if payer is None:
        return table
    pairs = np.repeat(np.arange(table.allowed.size), np.diff(table.first))
    states, actions = np.divmod(pairs, table.allowed.shape[1])
    first_state, first_action = env.observation_space.start, env.action_space.start
    seen, taken = (states + first_state).tolist(), (actions + first_action).tolist()
    reached = (table.successor + first_state).tolist()
    if not isinstance(env.unwrapped, TableEnv):  # only P knows of an end outside the space
        for row in np.flatnonzero(table.terminal):
            with contextlib.suppress(LookupError):  # a forbidden action
                listed = env.unwrapped.P[seen[row]][taken[row]]
                reached[row] = listed[row - table.first[pairs[row]]][1]
    reward = payer(Moves(seen, taken, reached, table.terminal, table.reward))
    return table._replace(reward=np.asarray(reward, float))


class Paid(gym.Wrapper[Any, Any, Any, Any]):
    """Steps as before, and leaves the reward to learn from in `learned`."""

    def __init__(self, env: Env, payer: Payer) -> None:
        super().__init__(env)
        self._payer, self.learned = payer, 0.0

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        self._seen = copy.deepcopy(result[0])
        return result

    def step(self, action: Any) -> Any:
        observation, reward, terminated, _, _ = result = self.env.step(action)
        ends, own = np.array([bool(terminated)]), np.array(reward, float).reshape(1)
        self.learned = self._payer(Moves([self._seen], [action], [observation], ends, own))[0]
        self._seen = copy.deepcopy(observation)
        return result
