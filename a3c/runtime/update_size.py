"""Chooses how many gradients the server averages, so that staleness stays bounded."""

import math

from a3c.config.batch_plan import compute_lr_factor
from a3c.config.settings import Config

TARGET_STALENESS = 3.0  # updates; the mean above which a planned group grows
MAX_STALENESS_RATIO = 8  # of the automatic `max_staleness` to the updates between two pushes
MIN_AVERAGED_COUNT = 200  # gradients in the exponential average of the concurrent count


class UpdateSize:
    """Follows `gradients_per_update`. A planned one grows if more gradients are in flight than
    the plan expected: on a slow network, or with more workers than CPUs."""

    def __init__(self, config: Config) -> None:
        self._planned_count = self.gradient_count = config.gradients_per_update or 1
        self._max_staleness = config.max_staleness
        self._can_grow = "gradients_per_update" in config.planned
        self._scales_lr = "lr" in config.planned
        self._concurrent_count = 0.0  # gradients that arrive while one is computed and sent

    def compute_max_staleness(self, member_count: int) -> int:
        if self._max_staleness is not None:
            return self._max_staleness
        return MAX_STALENESS_RATIO * math.ceil(member_count / self.gradient_count)

    def get_lr_factor(self) -> float:
        return (
            compute_lr_factor(self.gradient_count / self._planned_count) if self._scales_lr else 1
        )

    def record_staleness(self, staleness: float, gradient_count: int, member_count: int) -> None:
        """Call this for every accepted push, which holds `gradient_count` gradients."""
        if not self._can_grow:
            return
        blend = min(1, gradient_count / max(MIN_AVERAGED_COUNT, member_count))
        self._concurrent_count += blend * (staleness * self.gradient_count - self._concurrent_count)
        required_count = min(member_count, round(self._concurrent_count / TARGET_STALENESS))
        self.gradient_count = max(self._planned_count, required_count)
