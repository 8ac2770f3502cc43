"""A policy that is a table, with a row for each state."""

from typing import Any

import numpy as np
from gymnasium import Space

from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.observations import Arrays
from a3c.envs.states import Choices, States
from a3c.errors import UsageError
from a3c.models.layout import Layout
from a3c.models.model import Model
from a3c.models.moments import Statistics

# The score of an action that its state never allowed. Finite, so that a mask is lower still.
FORBIDDEN = float(np.finfo(np.float32).min)


class Table(Model):
    scores: np.ndarray  # [states, actions]: Q, or preferences; the greedy action has the highest
    chances: np.ndarray  # [states, actions]: how training would draw
    values: np.ndarray  # [states]
    reward: np.ndarray | None  # [states, actions], if it was learned

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        config: Config,
        custom: Any = None,
    ) -> None:
        super().__init__(observation_space, action_space, config, custom)
        self.states = States(self.observations, self.actions, config.table)
        self.choices = Choices(self.actions)
        self.shape = self.states.count, self.choices.count
        self.layout = Layout(
            {"scores": self.shape, "chances": self.shape, "values": self.shape[:1]}
            | ({"reward": self.shape} if config.demos else {})
        )

    def decide(
        self, arrays: Arrays, mask: np.ndarray | None, state: Any, rng: np.random.Generator | None
    ) -> tuple[Action, Any]:
        rows = self.states.numbers(arrays)
        scores = self.scores[rows]
        if rng is not None:  # the Gumbel-max trick
            logits = np.log(np.maximum(self.chances[rows], 1e-30))
            scores = logits + rng.gumbel(size=logits.shape)
        if mask is not None:
            scores = np.where(self.choices.allowed(mask), scores, -np.inf)
        return self.choices.action(scores.argmax(1)), None

    def restore(self, layout: Layout, weights: np.ndarray, statistics: Statistics) -> None:
        if not layout.shapes.items() >= self.layout.shapes.items():
            raise UsageError(f"The stored table is not of {self.shape} states and actions.")
        self.scores, self.chances, self.values, *reward = layout.split(weights).values()
        self.reward = reward[0] if reward else None
