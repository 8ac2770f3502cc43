"""Asynchronous one-step and n-step Q-learning (Mnih et al. 2016): no replay."""

import math

import numpy as np

from a3c.agents.agent import Seat
from a3c.agents.q_learning import QLearning
from a3c.agents.returns import n_step_returns
from a3c.agents.rollout import Rollout, joined_masks
from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.envs.episode_stagger import GOLDEN_RATIO_CONJUGATE
from a3c.envs.observations import Arrays, concatenate
from a3c.models.q_network import QNetwork

# The paper's last rates are 0.01, 0.1 and 0.5: from a tenth of the middle one to five times it.
LEAST, SPAN = 0.1, 50.0


def epsilon_factor(slot: int) -> float:
    """1 for the first worker. Any number of workers differ, and cover the range evenly."""
    return LEAST * SPAN ** ((math.log(1 / LEAST, SPAN) + slot * GOLDEN_RATIO_CONJUGATE) % 1)


class AsyncQ(QLearning):
    def __init__(self, network: QNetwork, config: Config, seat: Seat) -> None:
        super().__init__(network, config, seat)
        self.last_epsilon = min(1.0, self.last_epsilon * epsilon_factor(seat.slot))

    def begin(self, length: int, step: int) -> None:
        super().begin(length, step)
        self.network.encoder.record()

    def repeat_forward(self, rollout: Rollout) -> None:
        self.network.record_features(concatenate(rollout.observations[:-1]))

    def learn(self, rollout: Rollout, step: int) -> dict[str, float]:
        q, backward = self.network.replay_q()
        inputs = self.network.inputs(concatenate([*rollout.observations[:-1], rollout.reached()]))
        began, reached = np.split(self._values(rollout, inputs), [len(q)])
        target = n_step_returns(
            self._scaled(rollout.reward),
            rollout.following(began.reshape(rollout.reward.shape), reached),
            rollout.terminated,
            rollout.ended,
            gamma=self._gamma,
            n=chosen(self._config.q.n_step),
        )
        figures, gradient = self._loss(q, rollout.choices, target.ravel(), rollout.real.ravel())
        backward(gradient)
        return figures

    def _values(self, rollout: Rollout, inputs: Arrays) -> np.ndarray:
        """Return the target's value of each state that a step began from, then of those reached."""
        count = rollout.reward.size
        masks = (rollout.flat_mask(), count), (rollout.reached_mask(), len(inputs[0]) - count)
        return self._best_values(inputs, joined_masks(masks))
