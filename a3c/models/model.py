"""What every kind of policy offers, be it a network, a rule base or a table."""

from abc import ABC, abstractmethod
from pkgutil import resolve_name
from typing import Any

import numpy as np
from gymnasium import Space

from a3c.config.settings import Config
from a3c.envs import fit
from a3c.envs.actions import Action, ActionMap
from a3c.envs.observations import Arrays, ObservationMap
from a3c.importing import uncollected
from a3c.models.layout import Layout
from a3c.models.moments import Statistics


class Model(ABC):
    """A subclass's constructor takes these arguments. `custom` is a user's encoder class."""

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        config: Config,
        custom: Any = None,
    ) -> None:
        super().__init__()
        self.observations = ObservationMap(observation_space, config.model)
        self.actions = ActionMap(action_space)
        fit.check(config.algo, self.observations, self.actions)

    def blank_state(self, count: int) -> Any:
        """Return the memory at the start of `count` episodes, or None if there is none."""
        return None

    @abstractmethod
    def decide(
        self, arrays: Arrays, mask: np.ndarray | None, state: Any, rng: np.random.Generator | None
    ) -> tuple[Action, Any]:
        """Return a batch's actions and the next memory: greedy, or drawn if there is an `rng`."""

    @abstractmethod
    def restore(self, layout: Layout, weights: np.ndarray, statistics: Statistics) -> None:
        """Become the stored policy."""


def build_model(
    observation_space: Space[Any], action_space: Space[Any], config: Config, custom: Any = None
) -> Any:
    """Return the untrained model of `config.algo`."""
    assert config.family.model
    with uncollected():
        kind = resolve_name(config.family.model)
    return kind(observation_space, action_space, config, custom)
