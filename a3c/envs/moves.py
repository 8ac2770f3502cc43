"""Steps as the environment saw them, for a reward that is worked out afterwards."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Moves(NamedTuple):
    """Raw observations and actions, one of each for every move."""

    observations: Sequence[Any]
    actions: Sequence[Any]
    reached: Sequence[Any]  # before any reset; where `terminated`, it may be outside the space
    terminated: np.ndarray
    reward: np.ndarray  # the environment's own

    def only(self, rows: np.ndarray) -> Moves:
        observations, actions, reached = ([part[row] for row in rows] for part in self[:3])
        return Moves(observations, actions, reached, self.terminated[rows], self.reward[rows])


# Returns the reward to learn from, for each move.
Payer = Callable[[Moves], np.ndarray]
