"""Measures one worker's observations, and leaves isolated outliers out of the statistics."""

import math

import numpy as np

from a3c.envs.observations import Arrays, ObservationMap, concatenate
from a3c.models.inputs import IGNORE_CONSTANTS, is_constant
from a3c.models.moments import MIN_SAMPLES, Moments, Statistics

OBSERVATION_OUTLIERS = "observation_outliers"

# In standard deviations: where outliers begin, and up to where a second occurrence is accepted.
OUTLIER_Z_SCORE, MAX_RECURRING_Z_SCORE = 100.0, 1e4
# An accepted outlier is at most this many times the previous one of its feature.
MAX_GROWTH = 16.0
# Larger outliers are a shift of the distribution once a window of observations has this many.
SHIFT_COUNT, SHIFT_WINDOW = 256, 8000
# Without a shift, an accepted outlier enters the statistics clipped to this many deviations.
WINSORIZED_Z_SCORE = 10.0
# With fewer samples the standard deviation may be far too low, so only extreme values are reported.
MIN_SAMPLES_TO_REPORT = 1000
MEASURED_IMAGE_COUNT = 16  # per batch: neighbouring frames are redundant, and slow to measure


class _OutlierFilter:
    """For one array of the observation. Each column of a vector is a feature; an image is one."""

    def __init__(self, name: str, precision: type) -> None:
        self.name, self._precision, self._is_image = name, precision, name != "numbers"
        self._first_rows: list[np.ndarray] = []
        self._previous_deviation = self._recent_count = np.zeros(1)
        self._row_count = self._last_outlier_row = self._initial_report_count = 0
        self.set_moments(None)

    def set_moments(self, moments: Moments | None) -> None:
        self._sample_count = moments.samples if moments else 0
        if moments is None or moments.samples < MIN_SAMPLES:
            return
        self._first_rows = []
        self._mean = moments.mean
        if self._is_image:
            self._set_std(np.sqrt(moments.variance.max(keepdims=True)).ravel())
            self._low = moments.mean.min() - self._threshold[0]
            self._high = moments.mean.max() + self._threshold[0]
        else:
            self._set_std(np.sqrt(moments.variance))
            self._low, self._high = self._mean - self._threshold, self._mean + self._threshold

    def has_outliers(self, arrays: Arrays) -> bool:
        """A fast test on every batch, which may give false positives."""
        if self._sample_count < MIN_SAMPLES:
            return False
        if not self._is_image:
            values = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
            return bool(np.count_nonzero((values < self._low) | (values > self._high)))
        if self._is_constant[0]:
            return any((images != self._mean).any() for images in arrays)
        if arrays[0].dtype == np.uint8:
            return False
        return any(images.min() < self._low or images.max() > self._high for images in arrays)

    def count_rows(self, row_count: int) -> None:
        self._row_count += row_count

    def measure(
        self, values: np.ndarray, rng: np.random.Generator, *, has_outliers: bool
    ) -> tuple[Moments | None, np.ndarray]:
        """Return the moments without the rejected values, and the deviations to report."""
        if is_initial := self._sample_count < MIN_SAMPLES:
            # `merge` replaces moments of so few samples, so each batch includes the earlier ones.
            self._first_rows = [*self._first_rows[-MIN_SAMPLES:], values]
            values = np.concatenate(self._first_rows)
        rows = np.arange(len(values))
        if self._is_image:
            rows = rng.permutation(rows)[: max(MEASURED_IMAGE_COUNT, MIN_SAMPLES * is_initial)]
        if not has_outliers and (not is_initial or values.dtype == np.uint8):
            return Moments.of(values[rows]), np.empty(0)
        if is_initial:
            self._mean = np.quantile(values, 0.5, axis=0, method="lower").astype(float)
        deviation = np.abs(values - self._mean)
        if self._is_image:
            deviation = deviation.reshape(len(values), -1).max(1, keepdims=True)
        if is_initial:
            self._set_std(np.quantile(deviation, 0.75, axis=0, method="lower"))
        is_outlier = deviation > self._threshold
        is_rejected = is_outlier if is_initial else self._reject_isolated(deviation, is_outlier)
        if is_initial:  # a feature with few distinct values has no robust spread yet
            is_rejected = is_rejected & (deviation > OUTLIER_Z_SCORE * self._unit)
        is_settled = self._sample_count >= MIN_SAMPLES_TO_REPORT
        z_score = OUTLIER_Z_SCORE if is_settled else MAX_RECURRING_Z_SCORE
        is_reported = is_rejected & (deviation > z_score * self._unit)
        reported = np.where(is_reported, deviation, 0).max(1)
        reported = reported[reported > 0]
        if not is_initial:
            values = self._winsorize_outliers(values, is_outlier)
        if self._is_image:
            rows = np.union1d(rows, np.flatnonzero(is_outlier)[:MEASURED_IMAGE_COUNT])
            values = values[rows[~is_rejected[rows, 0]]]
        else:
            values = np.where(is_rejected, self._mean, values)
        if not len(values):
            return None, reported
        moments = Moments.of(values)
        if is_initial:  # rejected images count too, so that these replace the previous moments
            moments = moments._replace(samples=len(rows))
            reported = reported[self._initial_report_count :]
            self._initial_report_count += len(reported)
        return moments, reported

    def _winsorize_outliers(self, values: np.ndarray, is_outlier: np.ndarray) -> np.ndarray:
        is_clipped = is_outlier & ~self._is_constant & (self._recent_count < SHIFT_COUNT)
        if not is_clipped.any():
            return values
        limit = np.where(is_clipped, WINSORIZED_Z_SCORE * self._unit, np.inf)
        limit = limit.reshape(-1, 1, 1, 1) if self._is_image else limit
        return values.clip(self._mean - limit, self._mean + limit)

    def _set_std(self, std: np.ndarray) -> None:
        magnitude = np.abs(self._mean).max(keepdims=True).ravel() if self._is_image else self._mean
        magnitude = np.abs(magnitude)
        self._is_constant = is_constant(magnitude, std, self._precision)
        self._threshold = np.where(self._is_constant, 0, OUTLIER_Z_SCORE * std)
        self._threshold += np.finfo(self._precision).eps * magnitude / 4
        self._unit = np.where(self._is_constant, np.maximum(magnitude, 1), std)

    def _reject_isolated(self, deviation: np.ndarray, is_outlier: np.ndarray) -> np.ndarray:
        """Return a mask of the outliers that are neither a recurring value nor part of a shift."""
        decay = math.exp((self._last_outlier_row - self._row_count) / SHIFT_WINDOW)
        self._recent_count = self._recent_count * decay + is_outlier.sum(0)
        self._last_outlier_row = self._row_count
        limit = MAX_GROWTH * self._previous_deviation
        is_shift = self._recent_count >= SHIFT_COUNT
        limit = np.where(is_shift, limit, np.minimum(limit, MAX_RECURRING_Z_SCORE * self._unit))
        if self._is_constant.any():  # there is no variance that a large value could mask
            limit = np.where(self._is_constant, MAX_GROWTH * self._previous_deviation, limit)
        largest = (deviation * is_outlier).max(0)
        self._previous_deviation = np.where(largest > 0, largest, self._previous_deviation)
        return is_outlier & (deviation > limit)


class ObservationMonitor:
    """Checks every batch against the shared statistics, and measures those that are sampled."""

    def __init__(self, observations: ObservationMap, rng: np.random.Generator) -> None:
        self._number_count, self._rng = observations.number_count, rng
        # By index in the observation's arrays.
        self._filters = {
            1 + index: _OutlierFilter(f"image{index}", np.float32)
            for index in range(len(observations.images))
        }
        if self._number_count:
            self._filters[0] = _OutlierFilter("numbers", observations.precision)

    def set_statistics(self, statistics: Statistics) -> None:
        for outlier_filter in self._filters.values():
            outlier_filter.set_moments(statistics.get(outlier_filter.name))

    def compute_statistics(
        self, batches: list[Arrays], valid_mask: np.ndarray, *, is_sampled: bool
    ) -> Statistics:
        """Return what to add to the shared statistics. A batch with outliers is always measured."""
        statistics: Statistics = {}
        outliers = []
        for index, outlier_filter in self._filters.items():
            arrays = [batch[index] for batch in batches]
            if index == 0 and arrays[0].shape[1] > self._number_count:
                arrays = [array[:, : self._number_count] for array in arrays]
            outlier_filter.count_rows(valid_mask.size)
            has_outliers = outlier_filter.has_outliers(arrays)
            if (is_sampled or has_outliers) and valid_mask.any():
                values = concatenate([[array] for array in arrays])[0]
                values = values if valid_mask.all() else values[valid_mask.ravel()]
                moments, reported = outlier_filter.measure(
                    values, self._rng, has_outliers=has_outliers
                )
                outliers += reported.tolist()
                if moments:
                    statistics |= {outlier_filter.name: moments} | IGNORE_CONSTANTS
        if outliers:
            statistics[OBSERVATION_OUTLIERS] = Moments.of(np.array(outliers))
        return statistics
