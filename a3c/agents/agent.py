"""What a worker asks of a method: a way to act, and a gradient."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from a3c.agents.advantage_normalizer import AdvantageNormalizer
from a3c.agents.returns import advantages
from a3c.agents.reward_normalizer import RewardNormalizer
from a3c.agents.rollout import Rollout
from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.demos import Demos
from a3c.envs.observations import Arrays
from a3c.envs.vector import Step
from a3c.models.moments import Statistics
from a3c.models.observation_monitor import ObservationMonitor
from a3c.models.trainable import Trainable


class Seat(NamedTuple):
    """An agent's place in the run."""

    slot: int  # its worker's, from 0
    envs: int
    seed: int
    frames: int = 1  # in each image, all but the newest being those of the step before
    demos: Demos | None = None


class Agent[N: Trainable](ABC):
    """For each rollout call `begin`, then `act` and `observe` in turn, `measure`, and `learn`."""

    def __init__(self, network: N, config: Config, seat: Seat) -> None:
        self.network, self._config, self._count = network, config, seat.envs
        self._gamma = chosen(config.gamma)
        self._rng = np.random.default_rng(seat.seed)
        self.reward_normalizer = RewardNormalizer(seat.envs, self._gamma)
        batch_count = max(1, round((config.envs_per_update or 1) / seat.envs))
        self._advantage_normalizer = AdvantageNormalizer(batch_count, self.reward_normalizer)
        self._observation_monitor = ObservationMonitor(network.observations, self._rng)

    def use(self, statistics: Statistics) -> None:
        self.network.inputs.use(statistics)
        self._observation_monitor.set_statistics(statistics)
        self.reward_normalizer.set_statistics(statistics)

    def use_target(self, weights: np.ndarray) -> None:
        """Take the server's earlier copy of the weights. Only value methods are given one."""
        raise NotImplementedError

    @abstractmethod
    def begin(self, length: int, step: int) -> None:
        """Prepare to act `length` times. `step` is the whole run's count."""

    @abstractmethod
    def act(self, observation: Arrays, mask: np.ndarray | None) -> Action: ...

    def observe(self, step: Step) -> None:  # noqa: B027  (not every agent looks)
        """See what the last action led to."""

    def repeat_forward(self, rollout: Rollout) -> None:  # noqa: B027  (not every agent keeps any)
        """Replace what was kept from acting, because the weights have changed since."""

    @abstractmethod
    def learn(self, rollout: Rollout, step: int) -> dict[str, float] | None:
        """Fill in the network's gradients and return figures for the metrics, or None if there
        is nothing to learn from yet."""

    def count_samples(self, rollout: Rollout) -> int:
        """Return the number of samples in the gradient that `learn` has just computed."""
        return int(np.count_nonzero(rollout.real))

    def measure(self, rollout: Rollout, *, wanted: bool, sampling_rate: float = 1.0) -> Statistics:
        """Update the running return, and return what to add to the shared statistics.

        A rollout is measured if `wanted`, which has the probability `sampling_rate`, or if it has
        an outlier or a rare reward.
        """
        config = self._config
        statistics: Statistics = {}
        if config.normalize_rewards:
            statistics |= self.reward_normalizer.compute_statistics(
                rollout.reward,
                rollout.real,
                rollout.ended,
                is_sampled=wanted,
                sampling_rate=sampling_rate,
            )
        if config.normalize_observations:
            statistics |= self._observation_monitor.compute_statistics(
                rollout.observations[:-1], rollout.real, is_sampled=wanted
            )
        return statistics

    def _errors(self, rollout: Rollout, flat_value: np.ndarray, reached: np.ndarray) -> np.ndarray:
        """Return each step's lambda-return less its value, given the values of those `reached`."""
        value = flat_value.reshape(rollout.reward.shape)
        return advantages(
            self._scaled(rollout.reward),
            value,
            rollout.following(value, reached),
            rollout.terminated,
            rollout.ended,
            gamma=self._gamma,
            gae_lambda=chosen(self._config.gae_lambda),
        ).ravel()

    def _scaled(self, reward: np.ndarray) -> np.ndarray:
        return self.reward_normalizer.scale_rewards(reward)
