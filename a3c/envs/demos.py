"""Demonstrations, as the methods that learn from them read them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from a3c.envs.actions import Action, ActionMap
from a3c.envs.observations import Arrays, ObservationMap


@dataclass(frozen=True)
class Demos:
    """N steps, episode after episode, as a network reads them."""

    observations: ObservationMap
    actions: ActionMap
    seen: Arrays
    action: Action
    mask: np.ndarray | None
    terminated: np.ndarray
    ended: np.ndarray  # true at the last step, too

    def __len__(self) -> int:
        return len(self.ended)

    @cached_property
    def starts(self) -> np.ndarray:
        """The first row of each episode."""
        return np.flatnonzero(np.roll(self.ended, 1))

    def seen_at(self, rows: np.ndarray) -> Arrays:
        return [array[rows] for array in self.seen]

    def action_at(self, rows: np.ndarray) -> Action:
        return Action(*(None if kind is None else kind[rows] for kind in self.action))

    def mask_at(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.mask is None else self.mask[rows]
