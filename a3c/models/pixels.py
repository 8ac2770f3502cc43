"""Scales images and lays them channels-last, in one compiled pass."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba import njit


def scaled(images: np.ndarray, mean: np.ndarray, scale: np.ndarray, clip: float) -> np.ndarray:
    """Return clip((images - mean) * scale) as [B, C, H, W]. Both are flat, channels-last."""
    count, channels, height, width = images.shape
    result = np.empty((count, height, width, channels), np.float32)
    if (last := images.transpose(0, 2, 3, 1)).flags.c_contiguous:
        planes = last.reshape(count, 1, -1)
    else:
        planes = np.ascontiguousarray(images).reshape(count, channels, -1)
    _interleaver(planes.shape[1])(planes, mean, scale, np.float32(clip), result.reshape(count, -1))
    return result.transpose(0, 3, 1, 2)


@cache
def _interleaver(channels: int) -> Callable[..., None]:
    """The loop is vectorised only if the number of channels is known when it is compiled."""

    @njit(cache=True)
    def interleave(
        planes: np.ndarray, mean: np.ndarray, scale: np.ndarray, clip: float, result: np.ndarray
    ) -> None:
        for row in range(len(planes)):
            image, out = planes[row], result[row]
            for pixel in range(planes.shape[2]):
                for channel in range(channels):
                    at = pixel * channels + channel
                    value = (np.float32(image[channel, pixel]) - mean[at]) * scale[at]
                    out[at] = min(max(value, -clip), clip)

    return interleave
