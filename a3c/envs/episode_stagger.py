"""Spreads the episodes of many environments over time, by truncating one episode of each.

Episodes of a fixed length stay aligned for ever. Then each update sees only one phase of the
episode, and the more environments there are, the more updates in a row see the same phase.
"""

from collections.abc import Sequence

import numpy as np

# The fractional parts of its multiples are a low-discrepancy sequence.
GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2
# In a run with fewer episodes for each environment, the first is played whole, so that it reports.
MIN_EPISODE_COUNT = 3


class EpisodeStagger:
    """Truncates the first episode at a fraction of `time_limit`. Without one, it truncates the
    second at that fraction of the first one's length."""

    def __init__(
        self, env_indices: Sequence[int], time_limit: int | None, step_count: float
    ) -> None:
        """`step_count` is the number of steps that each environment takes in the run."""
        self._fractions = np.array(env_indices) * GOLDEN_RATIO_CONJUGATE % 1
        self._max_lengths = np.full(len(env_indices), np.inf)
        self._is_measuring = np.ones(len(env_indices), bool)
        if time_limit and step_count >= MIN_EPISODE_COUNT * time_limit:
            self._max_lengths = self._fractions * time_limit
            self._is_measuring[:] = False
        self.is_finished = False

    def select_truncated(self, lengths: np.ndarray, ended: np.ndarray) -> np.ndarray:
        """Return which rows to truncate, given each episode's length after the latest step."""
        truncated = (lengths >= np.maximum(self._max_lengths, 1)) & ~ended
        self._max_lengths[truncated | ended] = np.inf
        measured = self._is_measuring & ended
        self._max_lengths[measured] = (self._fractions * lengths)[measured]
        self._is_measuring &= ~ended
        self.is_finished = not self._is_measuring.any() and bool(np.isinf(self._max_lengths).all())
        return truncated
