"""GARIC's model: a rule base that acts, and a network that judges states."""

from typing import Any

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from a3c.config.garic import LabelsByVariable
from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.observations import Arrays
from a3c.errors import UsageError
from a3c.models.distribution import Distribution
from a3c.models.fuzzy_critic import Critic
from a3c.models.fuzzy_grid import grid
from a3c.models.fuzzy_inference import Tables, infer
from a3c.models.fuzzy_outputs import reading
from a3c.models.fuzzy_rules import Rules, single
from a3c.models.layout import Layout
from a3c.models.moments import Statistics
from a3c.models.trainable import Trainable


class FuzzyNetwork(Trainable):
    """`base` is the rule base before tuning. Written labels are in the observation's units; built
    ones count deviations from its running mean."""

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        config: Config,
        custom: Any = None,
    ) -> None:
        super().__init__(observation_space, action_space, config)
        settings, count = config.garic, self.observations.number_count
        if config.model.encoder not in ("auto", "mlp"):
            raise UsageError("garic's rules read the observation itself; leave out model.encoder.")
        if settings.inputs and len(settings.inputs) != count:
            raise UsageError(
                f"garic.inputs has {len(settings.inputs)} name(s), and the observation has "
                f"{count} number(s). Name them all, in order, even those that no rule uses."
            )
        action = reading(self.actions, len(settings.outputs))
        self._built = not settings.rules
        self.base = grid(settings, count, action) if self._built else settings
        self.rules = Rules(self.base, built=self._built)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)
            self.critic = Critic(count, config.model)
        self.reach = self.rules.outputs.reach.astype(np.float32)
        self.noise = settings.noise * self.reach
        self._reading = action.source, *np.array([action.slope, action.offset], np.float32)
        # Only its choosing is used, so its learned deviation stays out of the weights.
        self._choose = Distribution(self.actions, 1.0).choose
        self._frozen: Tables | None = None

    def forward(self, observation: Tensor) -> Tensor:
        """From raw observations [B, N] to what `Distribution.choose` reads, with no noise."""
        source, slope, offset = map(torch.from_numpy, self._reading)
        return infer(torch, self.tables(), observation.float())[:, source] * slope + offset

    def placement(self) -> tuple[Tensor, Tensor]:
        """Return the origin and the scale in which each input's labels are kept."""
        count = self.observations.number_count
        origin, scale = self.inputs.spread() if self._built else (np.zeros(count), np.ones(count))
        return single(origin), single(scale)

    def tables(self) -> Tables:
        return self.rules.forward(*self.placement())

    def labels(self, *, tuned: bool) -> LabelsByVariable:
        """Return the labels in the environment's units, as they are or as they began."""
        rules = self.rules if tuned else Rules(self.base, built=self._built)
        return rules.labels(*self.placement())

    def act(self, outputs: np.ndarray, mask: np.ndarray | None) -> Action:
        source, slope, offset = self._reading
        return self._choose(outputs[:, source] * slope + offset, mask)

    def decide(
        self, arrays: Arrays, mask: np.ndarray | None, state: Any, rng: np.random.Generator | None
    ) -> tuple[Action, None]:
        outputs = recommend(self._frozen or as_arrays(self.tables()), arrays)
        if rng:
            outputs += self.noise * rng.standard_normal(outputs.shape, np.float32)
        return self.act(outputs, mask), None

    def restore(self, layout: Layout, weights: np.ndarray, statistics: Statistics) -> None:
        super().restore(layout, weights, statistics)
        self._frozen = as_arrays(self.tables())


def as_arrays(tables: Tables) -> Tables:
    return Tables(*(tensor.detach().numpy() for tensor in tables))


def recommend(tables: Tables, arrays: Arrays) -> np.ndarray:
    return infer(np, tables, arrays[0].astype(np.float32, copy=False))
