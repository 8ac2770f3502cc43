"""Standardizes advantages over the samples of one update, though a worker sees only a part."""

import numpy as np

from a3c.agents.reward_normalizer import RewardNormalizer
from a3c.config.sections import chosen

# The mean and deviation of fewer advantages than this would erase most of what they say.
MIN_SAMPLE_COUNT = 16


class AdvantageNormalizer:
    """Uses exponential averages over `batch_count` batches; with 1, each batch's own moments."""

    def __init__(self, batch_count: int, reward_normalizer: RewardNormalizer) -> None:
        self._decay, self._reward_normalizer = 1 - 1 / batch_count, reward_normalizer
        self._sample_count = self._mean = self._squared_error_sum = 0.0

    def normalize_advantages(self, advantages: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
        """The entries outside `valid_mask` must be 0, and stay so.

        With heavy-tailed rewards the divisor is that of all rewards: the batch's own would shrink
        exactly the batches that have a rare reward.
        """
        earlier_count = self._decay * self._sample_count
        sample_count = earlier_count + int(valid_mask.sum())
        mean = (earlier_count * self._mean + advantages.sum()) / max(1, sample_count)
        centered = (advantages - mean) * valid_mask
        self._squared_error_sum = (
            self._decay * self._squared_error_sum
            + earlier_count * (mean - self._mean) ** 2
            + np.vdot(centered, centered)
        )
        self._sample_count, self._mean = sample_count, mean
        if not np.isfinite(self._squared_error_sum):  # the server rejects this batch's gradient
            self._sample_count = self._mean = self._squared_error_sum = 0.0
            return centered
        if sample_count < MIN_SAMPLE_COUNT:
            return advantages
        rewards = self._reward_normalizer
        if rewards.event_interval:
            return centered / (rewards.root_mean_square * chosen(rewards.scale))
        return centered / (np.sqrt(self._squared_error_sum / sample_count) + 1e-8)
