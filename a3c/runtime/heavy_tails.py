"""Keeps gradient clipping and Adam linear in the reward when large rewards are rare."""

import math

SQUARE_WINDOW = 100.0  # updates; the optimizer's second moment without a heavy tail
# With a heavy tail the window grows with every update, until it spans EVENTS_PER_WINDOW rare
# rewards or MAX_WINDOW updates.
EVENTS_PER_WINDOW, MAX_WINDOW = 50, 2000.0
CLIP_FACTOR_BLEND = 0.1
MAX_RARE_NORM_RATIO = 100.0  # to `max_grad_norm`, for a gradient with a rare reward


class HeavyTailCorrection:
    """Has no effect while `event_interval`, the steps between rare large rewards, is None."""

    def __init__(self, max_grad_norm: float | None, *, is_value_based: bool) -> None:
        self._is_value_based = is_value_based
        self.event_interval: float | None = None
        self._max_grad_norm = max_grad_norm or math.inf
        self._mean_clip_factor = 1.0
        self._window = SQUARE_WINDOW
        self._rare_square = self._ordinary_square = 0.0  # decayed sums of squared norms

    def compute_clip_factor(self, norm: float, *, has_rare_reward: bool) -> float:
        """A gradient with a rare reward gets the others' mean factor, so it counts in full."""
        factor = self._max_grad_norm / (norm + 1e-12)
        decay = 1 - 1 / self._window
        self._rare_square *= decay
        self._ordinary_square *= decay
        if has_rare_reward:
            factor = min(self._mean_clip_factor, MAX_RARE_NORM_RATIO * factor)
            self._rare_square += (factor * norm) ** 2
        else:
            factor = min(1.0, factor)
            self._mean_clip_factor += CLIP_FACTOR_BLEND * (factor - self._mean_clip_factor)
            self._ordinary_square += (factor * norm) ** 2
        return factor

    def compute_lr_divisor(self, staleness: float) -> float:
        """Steps on stale gradients overshoot, so `lr` is divided by the root of `staleness`.

        Rare rewards that dominate the second moment already shorten the ordinary steps, which are
        the ones that overshoot. Q-values take shorter steps, to average over those rewards.
        """
        if self._window == SQUARE_WINDOW:
            return math.sqrt(max(1, staleness))
        total_square = self._ordinary_square + self._rare_square
        ordinary_fraction = self._ordinary_square / total_square if total_square else 1
        averaging = self._window / SQUARE_WINDOW if self._is_value_based else 1
        return math.sqrt(max(1, staleness * ordinary_fraction) * averaging)

    def advance_window(self, batch_size: int) -> float:
        """Return the second moment's window for the next update, of `batch_size` samples.

        If it forgot one rare reward before the next, it would divide each by its own magnitude,
        and the gradients in between by their much smaller one.
        """
        required = EVENTS_PER_WINDOW * (self.event_interval or 0) / max(1, batch_size)
        self._window = max(SQUARE_WINDOW, min(self._window + 1, required, MAX_WINDOW))
        return self._window
