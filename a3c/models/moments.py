"""Running means and variances that many workers can add to."""

from typing import NamedTuple

import numpy as np

# Fewer observations than this are too few to find an outlier among them.
MIN_SAMPLES = 32


class Moments(NamedTuple):
    samples: float
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, batch: np.ndarray) -> Moments:
        """Measure along the first axis."""
        # The offset makes the mean of a constant exact, and its variance exactly 0.
        dtype = np.float32 if batch.dtype == np.uint8 else np.float64
        values = np.subtract(batch, batch[0], dtype=dtype)
        mean = values.sum(0) / len(batch)
        values -= mean
        variance = np.square(values, out=values).sum(0) / len(batch)
        return cls(len(batch), np.asarray(mean + batch[0], float), np.asarray(variance, float))

    def merged(self, other: Moments) -> Moments:
        """Combine two sets of samples exactly (Chan et al. 1979)."""
        samples = self.samples + other.samples
        share, shift = other.samples / samples, other.mean - self.mean
        variance = (self.variance + share * shift**2) * (1 - share) + other.variance * share
        return Moments(samples, np.asarray(self.mean + share * shift), np.asarray(variance))


# By name: "numbers", "image0", ..., and those of `reward_statistics` and `observation_monitor`.
Statistics = dict[str, Moments]


def merge(statistics: Statistics, new: Statistics) -> Statistics:
    """Observation moments of under `MIN_SAMPLES` are provisional: a larger sample replaces them."""
    merged = statistics | new
    for name in statistics.keys() & new.keys():
        old, is_observation = statistics[name], name.startswith(("numbers", "image"))
        if not (is_observation and old.samples < min(MIN_SAMPLES, new[name].samples)):
            merged[name] = old.merged(new[name])
    return merged
