"""What the policy gradients share: drawing actions, and ascending weight * log pi."""

import math

import numpy as np

from a3c.agents.agent import Agent, Seat
from a3c.agents.rollout import Rollout
from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.observations import Arrays, concatenate
from a3c.models.network import Network

# Until this step, or half of `steps`, the entropy of discrete actions gets a further bonus below
# this many nats. A policy that collapses sooner never samples a rare reward.
ENTROPY_FLOOR_STEPS, ENTROPY_FLOOR = 40_000, 0.45
ENTROPY_FLOOR_GAIN = 10.0
# What was learned before the first rare reward is too certain. So the floor is then close to a fair
# choice of two, until this many are expected to have occurred, or half of `steps`. With fewer, a
# long gap between two of them can leave a state with an action that is never tried again.
HEAVY_TAIL_EVENT_COUNT, HEAVY_TAIL_ENTROPY_FLOOR = 50, 0.68
MAX_IMPORTANCE_RATIO = 4.0  # the usual 1 biases the gradient, and learned Pendulum more slowly


class PolicyGradient(Agent[Network]):
    def __init__(self, network: Network, config: Config, seat: Seat) -> None:
        super().__init__(network, config, seat)
        self._distribution = network.distribution
        self._state = network.blank_state(seat.envs)
        # A warm start or demonstrations give a low entropy on purpose.
        explores = network.actions.logit_count and not (config.init_from or seat.demos)
        uses_floor = config.entropy and config.normalize_rewards  # like the heavy-tail corrections
        self._max_floor_step = (config.steps or math.inf) / 2 if explores and uses_floor else 0
        self._entropy_deficit = 0.0

    def begin(self, length: int, step: int) -> None:
        self._noise = iter(self._distribution.noise(self._rng, length, self._count))
        self._behavior_outputs: list[np.ndarray] = []
        self._behavior_log_std = self._distribution.copy_log_std()
        self._is_off_policy = False

    def act(self, observation: Arrays, mask: np.ndarray | None) -> Action:
        outputs, self._state = self.network.outputs(observation, self._state)
        self._behavior_outputs.append(outputs)
        return self._distribution.choose(outputs + next(self._noise), mask)

    def repeat_forward(self, rollout: Rollout) -> None:
        self.network.record_features(concatenate(rollout.observations[:-1]))
        self._is_off_policy = True

    def _compute_behavior_log_probability(
        self, action: Action, mask: np.ndarray | None
    ) -> np.ndarray:
        """Return the log-probability of the rollout's actions under the weights that drew them."""
        outputs, log_std = np.concatenate(self._behavior_outputs), self._behavior_log_std
        return self._distribution.compute_log_probability(outputs, action, mask, log_std)

    def _get_entropy_floor(self, step: int) -> float:
        if step >= self._max_floor_step:
            return 0.0
        rewards = self.reward_normalizer
        if step < HEAVY_TAIL_EVENT_COUNT * (rewards.event_interval or 0):
            return HEAVY_TAIL_ENTROPY_FLOOR
        if step >= ENTROPY_FLOOR_STEPS:
            return 0.0
        return HEAVY_TAIL_ENTROPY_FLOOR if rewards.has_pending_outlier else ENTROPY_FLOOR

    def _loss(
        self,
        outputs: np.ndarray,
        action: Action,
        mask: np.ndarray | None,
        *,
        weight: np.ndarray,
        error: np.ndarray,
        real: np.ndarray,
        step: int,
    ) -> tuple[dict[str, float], np.ndarray, np.ndarray]:
        """Return the terms of this loss, and its gradients at the outputs and at the values:

        mean(-weight log pi(a) - entropy * H + value_weight * error^2) over the `real` rows,

        where `error` is a fixed target less the value. If other weights drew the actions, `weight`
        is multiplied by the truncated importance ratio (Espeholt et al. 2018).
        """
        config, count = self._config, max(1, int(np.count_nonzero(real)))
        weight, error = weight * real, error * real
        if config.normalize_advantages:
            weight = self._advantage_normalizer.normalize_advantages(weight, real)
        if self._is_off_policy:
            log_ratio = self._distribution.compute_log_probability(outputs, action, mask)
            log_ratio -= self._compute_behavior_log_probability(action, mask)
            weight = weight * np.exp(np.minimum(log_ratio, math.log(MAX_IMPORTANCE_RATIO)))

        share, weight, mean_error = (np.array([real, weight, error]) / count).astype(np.float32)
        bonus = config.scheduled(chosen(config.entropy), config.entropy_schedule, step)
        if entropy_floor := self._get_entropy_floor(step):
            weight_rms = math.sqrt(float(weight @ weight) * count)
            bonus += ENTROPY_FLOOR_GAIN * self._entropy_deficit * weight_rms
        log_p, entropy, at_outputs = self._distribution.differentiate(
            outputs, action, mask, weight, bonus * share
        )
        figures = {
            "policy_loss": -float(log_p @ weight),
            "value_loss": float(error @ error) / count,
            "entropy": float(entropy @ share),
        }
        if entropy_floor:
            choice_fraction = 1.0 if mask is None else float((mask.sum(1) > 1) @ share)
            entropy_of_choices = figures["entropy"] - self._distribution.compute_gaussian_entropy()
            self._entropy_deficit = max(0.0, entropy_floor * choice_fraction - entropy_of_choices)
        return figures, at_outputs, -2 * config.value_weight * mean_error[:, None]
