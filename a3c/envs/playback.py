"""Demonstrations in the place of a batch of environments, for a method that never plays."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from a3c.config.settings import ModelConfig
from a3c.envs.actions import Action
from a3c.envs.demos import Demos
from a3c.envs.vector import Envs, Step


@dataclass(slots=True)
class Shown(Step):
    action: Action = field(kw_only=True)  # what the demonstrator did


class Playback(Envs):
    """Shows random steps; or, to a model with memory, random episodes from their start."""

    def __init__(self, demos: Demos, count: int, model: ModelConfig) -> None:
        whole = model.model_copy(update={"ignore": []})  # those keys are gone already
        super().__init__(count, demos.observations.space, demos.actions.space, whole)
        self._demos, self._in_order = demos, model.memory != "none"
        self.gave_masks = demos.mask is not None
        self._firsts = demos.starts if self._in_order else np.arange(len(demos))

    def picture(self) -> None:
        return None

    def close(self) -> None:
        pass

    def _reset(self, seeds: Sequence[int]) -> None:
        self._rng = np.random.default_rng(seeds)
        self._show(self._drawn())

    def _step(self, action: Action) -> Step:
        rows = self._rows
        ended = self._demos.ended[rows] | (not self._in_order)
        self._show(np.where(ended, self._drawn(), rows + 1))
        return Shown(np.zeros(self.count), ended, ended, action=self._demos.action_at(rows))

    def _drawn(self) -> np.ndarray:
        return self._firsts[self._rng.integers(len(self._firsts), size=self.count)]

    def _show(self, rows: np.ndarray) -> None:
        self._rows = rows
        self.observation, self.mask = self._demos.seen_at(rows), self._demos.mask_at(rows)
