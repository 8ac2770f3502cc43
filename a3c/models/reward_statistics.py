"""What the shared statistics imply about rewards: their scale, their limit, and their tails."""

import math
from functools import lru_cache

import numpy as np

from a3c.models.moments import Moments, Statistics, merge

RETURN, SQUARES, HISTOGRAM = "return", "reward_squares", "reward_histogram"
REWARD_OUTLIERS = "reward_outliers"

# Bin `i` of the histogram holds the magnitudes in [2**(i - 1), 2**i) * 2**MIN_EXPONENT.
MIN_EXPONENT, BIN_COUNT = -64, 192
# How many bins a reward may lie above the accepted ones on its first, and on its second occurrence.
MAX_FIRST_GAP, MAX_SECOND_GAP = 4, 17
# A magnitude that workers have seen again in this many later rollouts is accepted at any gap.
MIN_REPEAT_COUNT = 2
MAX_RETURN_RATIO = 1e4  # of the return's standard deviation to the limit
MAX_SCALED_REWARD = 32.0
HEAVY_TAIL_KURTOSIS = 50.0
MIN_TAIL_GAP = 4  # bins from the median nonzero reward to the largest


def get_bin_indices(rewards: np.ndarray) -> np.ndarray:
    """Return the histogram bin of each nonzero reward."""
    return (np.frexp(rewards[rewards != 0])[1] - MIN_EXPONENT).clip(0, BIN_COUNT - 1)


def create_histogram(bin_indices: np.ndarray, repeated_bins: list[int]) -> Moments:
    """Return one sample whose mean is [2, BIN_COUNT]: counts of rewards, and of repeats."""
    counts = np.zeros((2, BIN_COUNT))
    counts[0] = np.bincount(bin_indices, minlength=BIN_COUNT)
    counts[1, repeated_bins] = 1
    return Moments(1, counts, np.zeros_like(counts))


def compute_reward_limit(statistics: Statistics) -> tuple[float, bool]:
    """Return the largest magnitude that is not an outlier, and whether it can no longer fall.

    The limit is 0 until there is a nonzero reward.
    """
    if not (histogram := statistics.get(HISTOGRAM)):
        return 0.0, False
    return _compute_limit(histogram.samples, histogram.mean.tobytes())[:2]


@lru_cache(maxsize=4)
def _compute_limit(sample_count: float, mean_bytes: bytes) -> tuple[float, bool, int]:
    """The third value is the number of bins from the median to the limit."""
    counts, repeats = np.rint(np.frombuffer(mean_bytes) * sample_count).reshape(2, BIN_COUNT)
    repeated_bins = np.flatnonzero(repeats >= MIN_REPEAT_COUNT)
    median_bin = np.searchsorted(counts.cumsum(), counts.sum() / 2)
    # Ordinary rewards are not counted once they have repeated, so outliers may outnumber them.
    top_bin = int(repeated_bins.max() if len(repeated_bins) else median_bin)
    median_bin = min(median_bin, top_bin)
    for index in np.flatnonzero(counts).tolist():
        has_recurred = counts[index : index + MAX_FIRST_GAP + 1].sum() >= 2
        if 0 < index - top_bin <= (MAX_SECOND_GAP if has_recurred else MAX_FIRST_GAP):
            top_bin = index
    limit = 2.0 ** (top_bin + MIN_EXPONENT) if top_bin < BIN_COUNT - 1 else math.inf
    return limit, bool(len(repeated_bins)), top_bin - int(median_bin)


def has_pending_outlier(statistics: Statistics, limit: float) -> bool:
    """Return whether a reward above `limit` has occurred that would count if it occurred again."""
    outliers = statistics.get(REWARD_OUTLIERS)
    return outliers is not None and limit < float(outliers.mean) <= limit * 2**MAX_SECOND_GAP


def compute_reward_scale(statistics: Statistics) -> float | None:
    """Return the factor that normalizes rewards, or None before the first measurement."""
    if not (moments := statistics.get(RETURN)):
        return None
    limit = compute_reward_limit(statistics)[0]
    return 1 / max(
        float(moments.variance) ** 0.5,
        abs(float(moments.mean)) / 3,  # bounds rewards that vary little around a large value
        limit / MAX_SCALED_REWARD if limit < math.inf else 0,  # clipping would bias the mean
        1e-12,
    )


def compute_event_interval(statistics: Statistics) -> float | None:
    """Return the mean number of steps between rare large rewards, or None without a heavy tail.

    If rewards of probability p dominate E[r^2], the kurtosis E[r^4] / E[r^2]^2 is 1 / p.
    """
    if not (squares := statistics.get(SQUARES)) or not (mean := float(squares.mean)):
        return None
    kurtosis = 1 + float(squares.variance) / mean / mean
    if not HEAVY_TAIL_KURTOSIS < kurtosis < math.inf or not (
        histogram := statistics.get(HISTOGRAM)
    ):
        return None
    # Sparse rewards of one magnitude are all clipped alike, which does not reorder the actions.
    tail_gap = _compute_limit(histogram.samples, histogram.mean.tobytes())[2]
    return kurtosis if tail_gap >= MIN_TAIL_GAP else None


def merge_statistics(statistics: Statistics, new: Statistics) -> Statistics:
    """`merge`, and discard the reward moments if they turn out to include an outlier.

    That happens when the outlier is the first nonzero reward, and so had nothing to be compared to.
    """
    merged = merge(statistics, new)
    limit = compute_reward_limit(merged)[0]
    if HISTOGRAM in new:
        old_limit = compute_reward_limit(statistics)[0]
        if limit < old_limit / 2**MAX_FIRST_GAP:
            outlier = {REWARD_OUTLIERS: Moments.of(np.array([old_limit]))}
            statistics = merge(_remove_reward_moments(statistics), outlier)
            merged = merge(statistics, new)
    if RETURN in new and SQUARES in new and limit:  # their worker may have had a higher limit
        return_std = math.sqrt(new[RETURN].variance)
        if math.sqrt(new[SQUARES].mean) > limit or return_std > MAX_RETURN_RATIO * limit:
            return merge(statistics, _remove_reward_moments(new))
    return merged


def _remove_reward_moments(statistics: Statistics) -> Statistics:
    return {name: moments for name, moments in statistics.items() if name not in (RETURN, SQUARES)}
