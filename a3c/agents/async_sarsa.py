"""Asynchronous SARSA (Mnih et al. 2016): the target values the action that is taken next."""

import numpy as np

from a3c.agents.agent import Seat
from a3c.agents.async_q import AsyncQ
from a3c.agents.rollout import Rollout
from a3c.agents.sarsa import Promise
from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.observations import Arrays
from a3c.models.q_network import QNetwork


class AsyncSarsa(AsyncQ):
    def __init__(self, network: QNetwork, config: Config, seat: Seat) -> None:
        super().__init__(network, config, seat)
        self._promise = Promise()

    def act(self, observation: Arrays, mask: np.ndarray | None) -> Action:
        return self._promise.keep(super().act(observation, mask), observation)

    def _values(self, rollout: Rollout, inputs: Arrays) -> np.ndarray:
        drawn = super().act(rollout.reached(), rollout.reached_mask())
        taken = self._promise.make(rollout, drawn)
        return self.target.q(inputs)[np.arange(len(taken)), taken]
