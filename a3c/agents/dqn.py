"""DQN (Mnih et al. 2015), with double, dueling and n-step targets as settings."""

import math

import numpy as np

from a3c.agents.agent import Seat
from a3c.agents.q_learning import QLearning
from a3c.agents.replay import Batch, Replay, wait_before_learning
from a3c.agents.rollout import Rollout
from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.observations import Arrays
from a3c.envs.vector import Step
from a3c.models.q_network import QNetwork


class DQN(QLearning):
    """Each worker keeps its share of the replay, and makes one gradient from it per rollout."""

    def __init__(self, network: QNetwork, config: Config, seat: Seat) -> None:
        super().__init__(network, config, seat)
        self._workers = (config.workers or 1) * config.thread_count
        size = chosen(config.replay.size) // self._workers
        self.replay = Replay(size, seat.envs, seat.frames)
        update_fraction = min(1, seat.envs / (config.envs_per_update or seat.envs))
        self._batch_size = math.ceil(chosen(config.replay.batch) * update_fraction)
        self._needed: float | None = None
        self._discounts = self._gamma ** np.arange(chosen(config.q.n_step) + 1)

    def begin(self, length: int, step: int) -> None:
        super().begin(length, step)
        if self._needed is None:
            self._needed = max(1, wait_before_learning(self._config, step) / self._workers)

    def act(self, observation: Arrays, mask: np.ndarray | None) -> Action:
        action = super().act(observation, mask)
        assert action.choices is not None
        self.replay.begin_step(observation, mask, action.choices[:, 0])
        return action

    def observe(self, step: Step) -> None:
        self.replay.end_step(step)

    def learn(self, rollout: Rollout, step: int) -> dict[str, float] | None:
        if self.replay.added < chosen(self._needed):
            return None
        size, steps = self._batch_size, len(self._discounts) - 1
        return self.learn_from(self.replay.sample(size, steps, self._rng))

    def count_samples(self, rollout: Rollout) -> int:
        return self._batch_size

    def learn_from(self, batch: Batch) -> dict[str, float]:
        """Regress Q(s, a) on r[0] + ... + gamma^(k-1) r[k-1] + gamma^k (the best value at s')."""
        network, size = self.network, len(batch.action)
        inputs = network.inputs(batch.observations)
        later = self._best_values([x[size:] for x in inputs], batch.mask)
        target = self._scaled(batch.rewards) @ self._discounts[:-1]
        target += self._discounts[batch.steps] * later * ~batch.terminated
        network.encoder.record()
        network.encoder.forward([x[:size] for x in inputs])
        q, backward = network.replay_q()
        figures, gradient = self._loss(q, batch.action, target)
        backward(gradient)
        return figures
