"""What an agent saw and did over T steps of B environments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from a3c.envs.actions import Action
from a3c.envs.observations import Arrays, concatenate
from a3c.envs.vector import Step


@dataclass
class Rollout:
    """Lists by step. Flat arrays have T * B rows, step after step."""

    observations: list[Arrays]  # one more than there are steps: the last is where play goes on
    masks: list[np.ndarray | None]  # one for each observation
    actions: list[Action]
    steps: list[Step]

    @cached_property
    def reward(self) -> np.ndarray:
        return np.array([step.reward for step in self.steps])

    @cached_property
    def terminated(self) -> np.ndarray:
        return np.array([step.terminated for step in self.steps])

    @cached_property
    def ended(self) -> np.ndarray:
        return np.array([step.ended for step in self.steps])

    @cached_property
    def real(self) -> np.ndarray:
        """[T, B]: false where a step only reset its environment, and so is no transition."""
        real = np.empty(self.ended.shape, bool)
        for t, step in enumerate(self.steps):
            real[t] = True if step.filler is None else ~step.filler
        return real

    @cached_property
    def cut(self) -> np.ndarray:
        """[T, B]: true where a time limit ended the episode."""
        return self.ended & ~self.terminated

    @cached_property
    def choices(self) -> np.ndarray:
        """[T * B]: the actions, where each is one choice."""
        choices = self.flat_actions().choices
        assert choices is not None
        return choices[:, 0]

    def reached(self) -> Arrays:
        """Return what steps reached but no step began from: the last B, then those of `cut`."""
        return concatenate([self.observations[-1], *(s.final for s in self.steps if s.final)])

    def reached_mask(self) -> np.ndarray | None:
        cut = [(step.final_mask, len(step.final[0])) for step in self.steps if step.final]
        return joined_masks([(self.masks[-1], self.reward.shape[1]), *cut])

    def following(self, began: np.ndarray, reached: np.ndarray) -> np.ndarray:
        """Return [T, B, ...]: a quantity at the state that each step reached, before any reset.

        It is given for the states that the steps `began` from, and for the rows of `reached`.
        """
        count = began.shape[1]
        result = np.concatenate([began[1:], reached[None, :count]])
        result[self.cut] = reached[count:]
        return result

    def flat_actions(self) -> Action:
        return joined_actions(self.actions)

    def flat_mask(self) -> np.ndarray | None:
        return joined_masks([(mask, self.reward.shape[1]) for mask in self.masks[:-1]])


def joined_actions(actions: Sequence[Action]) -> Action:
    kinds = zip(*actions, strict=True)
    return Action(*(None if kind[0] is None else np.concatenate(kind) for kind in kinds))


def joined_masks(parts: Sequence[tuple[np.ndarray | None, int]]) -> np.ndarray | None:
    """Join masks, each given with its number of rows. None allows everything."""
    width = next((mask.shape[1] for mask, _ in parts if mask is not None), None)
    if width is None:
        return None
    return np.concatenate([np.ones((n, width), bool) if m is None else m for m, n in parts])
