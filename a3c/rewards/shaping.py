"""The reward that an agent learns from, where that is not the environment's own."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from a3c.config.settings import Config
from a3c.config.sparse import FUNCTIONS
from a3c.envs import user_code
from a3c.envs.moves import Moves, Payer
from a3c.envs.source import FROM_PYTHON, python_name
from a3c.errors import USER_CODE_FAILURES, EnvError, SignalExit, UsageError, users_traceback


@dataclass(frozen=True)
class UsersFunction:
    """Of one raw observation."""

    setting: str
    function: Callable[[Any], Any]

    def __call__(self, observation: Any) -> float:
        try:
            result = self.function(observation)
        except SignalExit:
            raise
        except USER_CODE_FAILURES as error:
            raise EnvError(f"{self.setting} raised:\n{users_traceback(error)}") from None
        number = np.asarray(result) if np.isscalar(result) or hasattr(result, "shape") else None
        if number is not None and number.size == 1 and number.dtype.kind in "biuf":
            value = float(number.item())
            if math.isfinite(value):
                return value
        raise UsageError(f"{self.setting} must return one finite number, not {result!r:.80}.")


@dataclass(frozen=True)
class Goal:
    holds: UsersFunction

    def __call__(self, moves: Moves) -> np.ndarray:
        reward = np.array([self.holds(observation) for observation in moves.reached])
        if wrong := set(reward.tolist()) - {0, 1}:  # a distance, say, would count as a goal
            raise UsageError(f"reward.goal must return True or False, not {wrong.pop():g}.")
        return reward


@dataclass(frozen=True)
class Reward:
    base: Payer | None  # None keeps the environment's
    potential: UsersFunction | None

    def __call__(self, moves: Moves, *, gamma: float) -> np.ndarray:
        """Ng (1999): nothing follows a termination, so the potential there must count as 0."""
        reward = self.base(moves) if self.base else moves.reward
        if not (potential := self.potential):
            return reward
        before = np.array([potential(observation) for observation in moves.observations])
        ends = zip(moves.reached, moves.terminated.tolist(), strict=True)
        after = np.array([0.0 if over else potential(observation) for observation, over in ends])
        return reward + gamma * after - before


def with_names(section: Any) -> Any:
    """Return the settings of `reward` as they are stored, with names in place of callables."""
    if not isinstance(section, Mapping):
        return section
    return {key: python_name(value) if callable(value) else value for key, value in section.items()}


def resolve(config: Config, given: Mapping[str, Any], *, allow_import: bool) -> Reward | None:
    """`given` is what the user says of `reward` now; the rest may be a stored run's."""
    named = config.reward.model_dump() | dict(given)
    goal, potential = (
        _find(
            f"reward.{key}",
            named[key],
            allow_import or key in given,
        )
        for key in FUNCTIONS
    )
    base = Goal(goal) if goal else None
    return Reward(base, potential) if base or potential else None


def _find(setting: str, named: Any, allow_import: bool) -> UsersFunction | None:
    if named is None:
        return None
    if callable(named):
        return UsersFunction(setting, named)
    if named.startswith(FROM_PYTHON):
        raise UsageError(f"This run's {setting} was a Python object. Give it again, from Python.")
    if not allow_import:  # even a module that is imported has functions that must not be called
        raise UsageError(
            f"The run would call {named}. "
            "If you trust it, pass --allow-import (allow_import=True in Python)."
        )
    if not callable(found := user_code.find(named, allow_import=True)):
        raise UsageError(f"{setting}: {named} is not a function that can be found.")
    return UsersFunction(setting, found)
