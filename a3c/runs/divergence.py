"""Tells when the return rises and the true score does not."""

import logging
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

log = logging.getLogger("a3c")

TRUE_RETURN = "true_return_mean"
SURE = 4.0  # standard errors; so many, as the question is asked again and again
LEAST_BLOCK, BLOCK_SHARE = 20, 0.1  # of the episodes before it
NEGLIGIBLE = 0.1  # of the return's rise
LATE_SECONDS = 600.0

# Blocks of episodes, each [count, return, its sum of squares, true score, its sum of squares].
Trend = list[list[float]]


class Mean(NamedTuple):
    value: float
    variance: float = 0.0  # of that mean

    @classmethod
    def of(cls, samples: ArrayLike) -> Mean:
        values = np.asarray(samples, float)
        return cls(float(values.mean()), float(values.var()) / max(1, values.size - 1))

    def doubt(self, other: Mean) -> float:
        """Return how large a difference luck and rounding explain."""
        rounding = 1e-6 * max(abs(self.value), abs(other.value))
        return SURE * math.sqrt(self.variance + other.variance) + rounding

    def exceeds(self, other: Mean, by: float = 0.0) -> bool:
        return self.value - other.value > self.doubt(other) + by


class Standing(NamedTuple):
    """What a policy gets in an episode."""

    paid: Mean
    true: Mean

    def worse_for_more(self, other: Standing) -> bool:
        return self.paid.exceeds(other.paid) and other.true.exceeds(self.true)

    def no_better_for_more(self, other: Standing) -> bool:
        """A true score that is too noisy to show a rise is no evidence that there is none."""
        rise, doubt = self.true.value - other.true.value, self.true.doubt(other.true)
        flat = rise <= doubt / 4 and rise + doubt / 2 <= NEGLIGIBLE * (
            self.paid.value - other.paid.value
        )
        return self.worse_for_more(other) or (self.paid.exceeds(other.paid) and flat)


def extend(trend: Trend, score: float, true_score: float) -> None:
    """Add an episode. Blocks grow, so a billion episodes make under 200."""
    if not trend or _last_is_full(trend):
        trend.append([0.0] * 5)
    block = trend[-1]
    block[0] += 1
    for at, value in ((1, score), (3, true_score)):
        gap = value - block[at]
        block[at] += gap / block[0]
        block[at + 1] += gap * (value - block[at])


def _last_is_full(trend: Trend) -> bool:
    return trend[-1][0] >= LEAST_BLOCK * (1 + BLOCK_SHARE) ** max(0, len(trend) - 1 / BLOCK_SHARE)


def _standing(block: list[float]) -> Standing:
    count, paid, paid_squares, true, true_squares = block
    pairs = count * (count - 1)
    return Standing(Mean(paid, paid_squares / pairs), Mean(true, true_squares / pairs))


def diverged(trend: Trend, *, late: bool) -> str | None:
    """Compare the newest episodes with the first, and with those of the best true score.

    A true score may lag, as while an agent first learns to avoid fines. So one that merely stands
    still counts only `late`.
    """
    blocks = [_standing(block) for block in trend if block[0] >= LEAST_BLOCK]
    if len(blocks) < 2:
        return None
    first, now = blocks[0], blocks[-1]
    peak = max(blocks, key=lambda x: x.true.value - x.true.doubt(x.true))
    # Beside so many episodes, even a trifle would be certain.
    trifle = NEGLIGIBLE * (peak.true.value - first.true.value)
    if now.worse_for_more(first) or (late and now.no_better_for_more(first)):
        then = first
    elif now.worse_for_more(peak) and peak.true.exceeds(now.true, trifle):
        then = peak
    else:
        return None
    return (
        f"The reward rose, but the true score did not: the return went from {then.paid.value:.4g} "
        f"to {now.paid.value:.4g}, and the true score from {then.true.value:.4g} to "
        f"{now.true.value:.4g}."
    )


class Watch:
    """Says each thing once in an invocation."""

    def __init__(self, steps: int | None) -> None:
        self._half = (steps or math.inf) / 2
        self._warned = self._unreadable = False
        self._trend: Trend = []  # of `follow`
        self._episodes = 0.0

    def check(self, trend: Trend, line: Mapping[str, Any]) -> None:
        if TRUE_RETURN not in line:
            return
        if line[TRUE_RETURN] is None and line["return_mean"] is not None and not self._unreadable:
            self._unreadable = True
            log.warning("info['true_reward'] is not always a finite number, so some is left out.")
        late = line["steps"] >= self._half or line["seconds"] >= LATE_SECONDS
        if not self._warned:
            self._warn(diverged(trend, late=late))

    def follow(self, lines: Iterable[Mapping[str, Any]]) -> None:
        """For an engine whose lines share no episodes: each stands for one."""
        last = None
        for line in lines:
            if TRUE_RETURN in line and line.get("episodes", 0) >= self._episodes + 1:
                last, self._episodes = line, line["episodes"]
                if line[TRUE_RETURN] is not None:
                    extend(self._trend, line["return_mean"], line[TRUE_RETURN])
        if last:
            self.check(self._trend, last)

    def conclude(self, trend: Trend | None = None) -> dict[str, str | None]:
        """Return the summary's entry, if there was a true score."""
        trend = trend or self._trend
        warning = diverged(trend, late=True)
        if not self._warned:
            self._warn(warning)
        elif not warning:
            log.info("By the end, the true score no longer contradicts the reward.")
        return {"reward_warning": warning} if trend else {}

    def _warn(self, warning: str | None) -> None:
        if warning:
            self._warned = True
            log.warning("%s `a3c audit` may show why.", warning)
