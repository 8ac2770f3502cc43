"""Scales one worker's rewards linearly, and clips only the outliers that have not recurred."""

import math

import numpy as np

from a3c.agents.returns import running_returns
from a3c.models import reward_statistics
from a3c.models.moments import Moments, Statistics, merge
from a3c.models.reward_statistics import HISTOGRAM, MAX_FIRST_GAP, RETURN, REWARD_OUTLIERS, SQUARES

RARE_REWARD_RATIO = 4.0  # to the root mean square, in a heavy-tailed distribution


class RewardNormalizer:
    """`has_rare_reward` is set when `scale_rewards` sees one. The caller clears it."""

    def __init__(self, env_count: int, gamma: float) -> None:
        self._gamma, self._running_return, self._limit = gamma, np.zeros(env_count), 0.0
        self._seen_bins: set[int] = set()
        self.has_rare_reward = False
        self.set_statistics({})

    def set_statistics(self, statistics: Statistics) -> None:
        self._statistics, previous_limit = statistics, self._limit
        self._limit, self._is_limit_confirmed = reward_statistics.compute_reward_limit(statistics)
        if self._limit < previous_limit / 2**MAX_FIRST_GAP:  # an outlier was taken for the norm
            self._running_return.fill(0)
        self.scale = reward_statistics.compute_reward_scale(statistics)
        self.event_interval = reward_statistics.compute_event_interval(statistics)
        self.has_pending_outlier = reward_statistics.has_pending_outlier(statistics, self._limit)
        self.root_mean_square = math.sqrt(statistics[SQUARES].mean) if SQUARES in statistics else 0
        self._rare_threshold = (
            RARE_REWARD_RATIO * self.root_mean_square if self.event_interval else math.inf
        )

    def scale_rewards(self, rewards: np.ndarray) -> np.ndarray:
        if self.scale is None:
            return rewards
        magnitude = float(np.abs(rewards).max())
        self.has_rare_reward |= magnitude > self._rare_threshold
        if magnitude > self._limit:
            rewards = rewards.clip(-self._limit, self._limit)
        return rewards * self.scale

    def compute_statistics(
        self,
        rewards: np.ndarray,
        valid_mask: np.ndarray,
        ended: np.ndarray,
        *,
        is_sampled: bool,
        sampling_rate: float = 1.0,
    ) -> Statistics:
        """Return what to add to the shared statistics. Call it once for every batch of rewards.

        An ordinary batch is measured if `is_sampled`, which has the probability `sampling_rate`.
        A batch with a rare reward is always measured, with that weight.
        """
        statistics: Statistics = {}
        magnitude = float(np.abs(rewards).max())
        if is_new := self._is_new_magnitude(magnitude):
            statistics = self._update_limit(rewards[valid_mask])
            rewards = rewards.clip(-self._limit, self._limit)
        returns = running_returns(self._running_return, rewards, ended, gamma=self._gamma)
        is_rare = is_new or magnitude > self._rare_threshold
        if (is_sampled or is_rare) and valid_mask.any():
            weight = sampling_rate if is_rare else 1
            for name, values in (RETURN, returns), (SQUARES, np.square(rewards, dtype=float)):
                moments = Moments.of(values[valid_mask])
                statistics[name] = moments._replace(samples=moments.samples * weight)
        if is_new:  # the gradient of this batch needs the new scale
            moments_only = {
                name: statistics[name] for name in statistics.keys() & {RETURN, SQUARES}
            }
            self.set_statistics(merge(self._statistics, moments_only))
        return statistics

    def limit_reward(self, reward: float) -> tuple[float, Statistics]:
        """Return one reward, clipped if it is an outlier, and what to add to the statistics."""
        if not self._is_new_magnitude(abs(reward)):
            return reward, {}
        statistics = self._update_limit(np.array([reward]))
        return max(-self._limit, min(reward, self._limit)), statistics

    def is_outlier(self, magnitude: float) -> bool:
        return magnitude > self._limit

    def _is_new_magnitude(self, magnitude: float) -> bool:
        return magnitude > (self._limit if self._is_limit_confirmed else 0)

    def _update_limit(self, rewards: np.ndarray) -> Statistics:
        """Add `rewards` to the local histogram. Return its increment, and the outliers."""
        if not len(bin_indices := reward_statistics.get_bin_indices(rewards)):
            return {}
        bins = set(bin_indices.tolist())
        repeated_bins = list(bins & self._seen_bins)
        self._seen_bins |= {index + offset for index in bins for offset in (-1, 0, 1)}
        statistics = {HISTOGRAM: reward_statistics.create_histogram(bin_indices, repeated_bins)}
        self.set_statistics(reward_statistics.merge_statistics(self._statistics, statistics))
        if len(outliers := rewards[np.abs(rewards) > self._limit]):
            statistics[REWARD_OUTLIERS] = Moments.of(np.abs(outliers))
        return statistics
