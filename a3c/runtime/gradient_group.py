"""Describes a weighted sum of gradients without holding it, so that shards may hold the sum."""

import math
from dataclasses import dataclass

from a3c.runtime.messages import Push


@dataclass
class GradientGroup:
    """Each gradient is weighted by its `sample_count`."""

    gradient_count: int = 0
    sample_count: int = 0
    has_rare_reward: bool = False
    _squared_norm_sum: float = 0.0
    _version_sum: float = 0.0

    def add_gradient(self, push: Push) -> None:
        self.gradient_count += push.gradient_count
        self.sample_count += push.sample_count
        self.has_rare_reward |= push.has_rare_reward
        self._squared_norm_sum += (push.sample_count * push.norm) ** 2
        self._version_sum += push.sample_count * push.version

    def estimate_norm(self) -> float:
        """Return the norm that the mean gradient has if its terms are orthogonal, as noise is."""
        return math.sqrt(self._squared_norm_sum) / self.sample_count

    def compute_mean_version(self) -> float:
        return self._version_sum / self.sample_count
