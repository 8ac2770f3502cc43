"""Scales packed observations, and turns choices into one-hot vectors."""

import numpy as np

from a3c.envs.observations import Arrays, ObservationMap
from a3c.models.moments import Moments, Statistics

CLIP = 10.0
# Most pixels never change, so one deviation over all of them would make the rest very large.
IMAGE_DEVIATIONS = 3.0
# By its own deviation, a pixel that a ball seldom crosses counts for more than one of the score.
# A share of the image's variance is added, for the pixels that have not changed yet.
PIXEL_DEVIATIONS, IMAGE_SHARE = 2.0, 0.1
# With this entry in the statistics, a constant feature or image gets the scale 0. Policies stored
# without it keep the scale that they were trained with.
IGNORE_CONSTANTS: Statistics = {"ignore_constants": Moments(1, np.zeros(()), np.zeros(()))}


def compute_min_std(mean: np.ndarray, precision: type) -> np.ndarray:
    """Return the least std to divide by, so that rounding error is not amplified to a signal."""
    return np.maximum(4 * float(np.finfo(precision).eps) * np.abs(mean), 1e-12)


def is_constant(mean: np.ndarray, std: np.ndarray, precision: type) -> np.ndarray:
    """Return where `std` is below the resolution of `precision` at `mean`."""
    return std < compute_min_std(mean, precision) / 16


class Inputs:
    """Gives [B, features], then each image as channels-last [B, C, H, W]."""

    def __init__(self, observations: ObservationMap, *, by_pixel: bool = False) -> None:
        self._map, self._by_pixel = observations, by_pixel
        sizes = np.array(observations.choice_sizes, np.int64)
        self._offsets = observations.plain_count + np.cumsum(sizes) - sizes
        self.use({})

    def measure(self, arrays: Arrays) -> Statistics:
        statistics = {f"image{i}": Moments.of(image) for i, image in enumerate(arrays[1:])}
        if self._map.number_count:
            statistics["numbers"] = Moments.of(arrays[0][:, : self._map.number_count])
        return statistics | IGNORE_CONSTANTS if statistics else {}

    def use(self, statistics: Statistics) -> None:
        """Without statistics, numbers pass unchanged and bytes are scaled to 0..1."""
        ignores_constants = IGNORE_CONSTANTS.keys() <= statistics.keys()
        self.numbers: np.ndarray | None = None  # the mean, then the scale
        if moments := statistics.get("numbers"):
            precision, std = self._map.precision, moments.variance**0.5
            self.numbers = np.ones((2, self._map.plain_count), precision)
            self.numbers[0] = 0  # flags pass unchanged
            scale = 1 / np.maximum(std, compute_min_std(moments.mean, precision))
            if ignores_constants:
                scale[is_constant(moments.mean, std, precision)] = 0
            self.numbers[:, : len(scale)] = moments.mean, scale
        self.images: list[tuple[np.ndarray, np.ndarray, float]] = []  # means, scales and clip
        for i, leaf in enumerate(self._map.images):
            in_bytes, shape = leaf.space.dtype == np.uint8, self._map.image_shape(leaf)
            mean, scale, clip = np.zeros(1), np.array(1 / 255 if in_bytes else 1.0), np.inf
            if moments := statistics.get(f"image{i}"):
                variance = max(float(moments.variance.mean()), 0.25**2 if in_bytes else 1e-8)
                mean, scale, clip = moments.mean, 1 / (IMAGE_DEVIATIONS * np.sqrt(variance)), CLIP
                if self._by_pixel:
                    own = moments.variance.mean(0) + IMAGE_SHARE * variance
                    scale = 1 / (PIXEL_DEVIATIONS * np.sqrt(own))
                largest = np.abs(moments.mean).max(), moments.variance.max() ** 0.5
                if ignores_constants and is_constant(*largest, np.float32):
                    scale = np.zeros(1)
            self.images.append((_channels_last(mean, shape), _channels_last(scale, shape), clip))

    def spread(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the deviation by which each number and flag is scaled."""
        if self.numbers is None:
            return np.zeros(self._map.plain_count), np.ones(self._map.plain_count)
        mean, scale = self.numbers
        return mean, 1 / np.where(scale > 0, scale, 1 / np.maximum(np.abs(mean), 1))

    def __call__(self, arrays: Arrays) -> Arrays:
        packed, plain_count = arrays[0], self._map.plain_count
        vector = packed[:, :plain_count]
        if self.numbers is not None:
            vector = vector - self.numbers[0]
            vector *= self.numbers[1]
            np.maximum(np.minimum(vector, CLIP, out=vector), -CLIP, out=vector)
        vector = vector.astype(np.float32, copy=False)
        if self._map.choice_sizes:
            wide = np.zeros((len(packed), self._map.feature_count), np.float32)
            wide[:, :plain_count] = vector
            columns = packed[:, plain_count:].astype(np.int64) + self._offsets
            wide[np.arange(len(packed))[:, None], columns] = 1
            vector = wide
        if not self.images:
            return [vector]
        from a3c.models.pixels import scaled  # Numba takes half a second to load

        return [vector, *(scaled(x, *how) for x, how in zip(arrays[1:], self.images, strict=True))]


def _channels_last(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(values, shape).transpose(1, 2, 0).astype(np.float32, order="C").ravel()
