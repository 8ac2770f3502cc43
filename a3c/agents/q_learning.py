"""What the value methods share: epsilon-greedy acting, a target network, and the loss."""

import numpy as np

from a3c.agents.agent import Agent, Seat
from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.observations import Arrays
from a3c.models.distribution import FORBIDDEN
from a3c.models.flat import Flat
from a3c.models.q_network import QNetwork, explored


class QLearning(Agent[QNetwork]):
    def __init__(self, network: QNetwork, config: Config, seat: Seat) -> None:
        super().__init__(network, config, seat)
        self.target = network.twin()
        self._target_weights = Flat(self.target, device=config.device)
        self._choose = network.distribution.choose
        self.last_epsilon = chosen(config.q.epsilon)

    def use_target(self, weights: np.ndarray) -> None:
        self._target_weights.load(weights)

    def begin(self, length: int, step: int) -> None:
        steps = chosen(self._config.q.epsilon_steps)
        left = max(0.0, 1 - step / steps) if steps else 0.0
        self.epsilon = self.last_epsilon + (1 - self.last_epsilon) * left

    def act(self, observation: Arrays, mask: np.ndarray | None) -> Action:
        outputs, _ = self.network.outputs(observation, None)
        return self._choose(explored(outputs, self.epsilon, self._rng), mask)

    def _best_values(self, inputs: Arrays, mask: np.ndarray | None) -> np.ndarray:
        picker = self.network.q(inputs) if self._config.q.double else None
        return best_values(self.target.q(inputs), picker, mask)

    def _loss(
        self, q: np.ndarray, taken: np.ndarray, target: np.ndarray, real: np.ndarray | None = None
    ) -> tuple[dict[str, float], np.ndarray]:
        """Return figures, and the gradient at `q` of the mean loss of e = Q(s, taken) - target:

        e^2 / 2; or for Huber's, |e| - 1/2 where |e| > 1. Only the `real` rows count.
        """
        rows = np.arange(len(q))
        value = q[rows, taken]
        error, count = value - target, len(q)
        if real is not None:
            error, value, count = error * real, value * real, max(1, int(np.count_nonzero(real)))
        slope = error.clip(-1, 1) if self._config.q.loss == "huber" else error
        gradient = np.zeros(q.shape, np.float32)
        gradient[rows, taken] = slope / count
        figures = {
            "value_loss": float(slope @ (error - slope / 2)) / count,
            "q_mean": float(value.sum()) / count / (self.reward_normalizer.scale or 1),
            "epsilon": self.epsilon,
        }
        return figures, gradient


def best_values(q: np.ndarray, picker: np.ndarray | None, mask: np.ndarray | None) -> np.ndarray:
    """Return `q` at the allowed action that `picker` values most, or with none, that `q` does."""
    scores = q if picker is None else picker
    if mask is not None:
        scores = np.where(mask, scores, FORBIDDEN)
    return q[np.arange(len(q)), scores.argmax(1)]
