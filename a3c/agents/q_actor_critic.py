"""The Q actor-critic: the policy's weight is Q(s, a), which SARSA(lambda) learns."""

import numpy as np

from a3c.agents.agent import Seat
from a3c.agents.policy_gradient import PolicyGradient
from a3c.agents.rollout import Rollout
from a3c.agents.sarsa import Promise
from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.observations import Arrays
from a3c.models.distribution import FORBIDDEN
from a3c.models.network import Network


class QActorCritic(PolicyGradient):
    def __init__(self, network: Network, config: Config, seat: Seat) -> None:
        super().__init__(network, config, seat)
        self._promise = Promise()

    def begin(self, length: int, step: int) -> None:
        super().begin(length, step)
        self.network.encoder.record()

    def act(self, observation: Arrays, mask: np.ndarray | None) -> Action:
        return self._promise.keep(super().act(observation, mask), observation)

    def learn(self, rollout: Rollout, step: int) -> dict[str, float]:
        network, reached, allowed = self.network, rollout.reached(), rollout.reached_mask()
        outputs, heads, backward = network.replay(rollout.observations[:-1], None, rollout.ended)
        later, _ = network.outputs(reached, None)
        noise = self._distribution.noise(self._rng, len(later))
        taken = self._promise.make(rollout, self._distribution.choose(later + noise, allowed))
        mask = rollout.flat_mask()
        shares = _shares(outputs, mask, taken[: len(outputs)])
        value = (heads * shares).sum(1)
        next_value = network.values(reached) * _shares(later, allowed, taken[len(outputs) :])
        figures, at_outputs, at_value = self._loss(
            outputs,
            rollout.flat_actions(),
            mask,
            weight=value,
            error=self._errors(rollout, value, next_value.sum(1)),
            real=rollout.real.ravel(),
            step=step,
        )
        backward(at_outputs, at_value * shares)
        return figures


def _shares(logits: np.ndarray, mask: np.ndarray | None, taken: np.ndarray) -> np.ndarray:
    """Return the factors of the critic's outputs in Q(s, a) = V + A[a] - sum_b pi(b) A[b].

    With one output for each action, the one taken more often would near its value sooner, look
    better for that, and be taken more often still.
    """
    if mask is not None:
        logits = np.where(mask, logits, FORBIDDEN)
    odds = np.exp(logits - logits.max(1, keepdims=True))
    shares = np.ones((len(odds), 1 + odds.shape[1]), np.float32)
    shares[:, 1:] = (taken[:, None] == np.arange(odds.shape[1])) - odds / odds.sum(1, keepdims=True)
    return shares
