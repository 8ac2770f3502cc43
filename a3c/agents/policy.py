"""A trained policy: raw observations in, actions for the environment out."""

from typing import Any

import numpy as np

from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.mask_resolver import MaskResolver, MissingMaskError
from a3c.envs.observations import Arrays
from a3c.models.model import Model


class Policy:
    """Its statistics are frozen. `steps` is how long it was trained, `config` how.

    `masked` is whether it was trained with action masks, in which case `act` requires one.
    """

    def __init__(self, model: Model, config: Config, steps: int, *, masked: bool = False) -> None:
        self.masked = masked
        self.mask_resolver = MaskResolver(model.observations.space, model.actions)
        self.model, self.config, self.steps = model, config, steps
        self.observation_space = model.observations.space
        self.action_space = model.actions.space
        self._rng = np.random.default_rng()
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        """Clear the memory between episodes. `seed` makes sampling repeatable."""
        self._state = self.model.blank_state(1)
        if seed is not None:
            self._rng = np.random.default_rng(seed)

    def act(self, observation: Any, action_mask: Any = None, *, sample: bool = False) -> Any:
        """Return the most likely action, or with `sample` one drawn as in training.

        `action_mask` defaults to the mask in the observation. `True` allows every action.
        """
        arrays = self.model.observations.from_list([observation])
        mask = self.mask_resolver.resolve(observation, action_mask)
        if mask is None and self.masked:
            raise MissingMaskError
        action = self.decide(arrays, None if mask is None else mask[None], sample=sample)
        return self.model.actions.to_list(action)[0]

    def decide(self, arrays: Arrays, mask: np.ndarray | None, *, sample: bool) -> Action:
        """`act`, for an observation and an action that are already mapped.

        A `mask` of None allows every action: an environment may give masks on only some steps.
        """
        rng = self._rng if sample else None
        action, self._state = self.model.decide(arrays, mask, self._state, rng)
        return action
