"""An environment that is nothing but its table, so that tabular methods compile it."""

from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from a3c.envs.transitions import Transitions
from a3c.envs.truth import TRUE_REWARD


class Grid(NamedTuple):
    """States are cells, counted row by row."""

    rows: int
    columns: int
    moves: tuple[str, ...]  # what each action is called


class TableEnv(gym.Env[Any, Any]):
    """Subclass it, and leave `step` and `reset` as they are."""

    true_rewards: np.ndarray | None = None  # [outcomes], like the table's `reward`

    def __init__(self, transitions: Transitions, grid: Grid | None = None) -> None:
        self.transitions, self.grid = transitions, grid
        self.observation_space = gym.spaces.Discrete(transitions.allowed.shape[0])
        self.action_space = gym.spaces.Discrete(transitions.allowed.shape[1])
        self._masked = not transitions.allowed.all()
        self._starts = transitions.start.cumsum()
        self._state = 0

    @cached_property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """The table as Gymnasium's own environments give it."""
        states, actions = map(range, self.transitions.allowed.shape)
        return {s: {a: self.transitions.listed(s, a) for a in actions} for s in states}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self._drawn(self._starts)
        return self._state, self._info()

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        table, action = self.transitions, int(action)
        rows = table.outcomes(self._state, action)
        row = rows.start + self._drawn(table.probability[rows].cumsum())
        reward = table.reward[row] + table.noise[self._state, action] * self.np_random.normal()
        self._state = int(table.successor[row])
        info = self._info()
        if self.true_rewards is not None:
            info[TRUE_REWARD] = float(self.true_rewards[row])
        return self._state, float(reward), bool(table.terminal[row]), False, info

    def _drawn(self, cumulative: np.ndarray) -> int:
        return int(cumulative.searchsorted(self.np_random.random() * cumulative[-1], "right"))

    def _info(self) -> dict[str, Any]:
        allowed = self.transitions.allowed[self._state]
        return {"action_mask": allowed.astype(np.int8)} if self._masked else {}
