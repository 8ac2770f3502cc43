"""Where the curves have their points, and how runs are averaged there."""

import math

import numpy as np

from a3c.baselines.kernels.tallies import add_up
from a3c.runs.intervals import student

EVERY_ONE_UP_TO, EVEN_POINTS, GROWTH = 1000, 500, 25


def marks(total: int | None) -> np.ndarray:
    """Return counts up to `total`. They start close, as a run may well be stopped long before."""
    total = min(total or 2**62, 2**62)
    widest = 1 if total <= EVERY_ONE_UP_TO else -(-total // EVEN_POINTS)
    found = [0]
    while (last := found[-1]) < total:
        found.append(min(total, last + min(widest, max(1, last // GROWTH))))
    return np.array(found[1:], np.int64)


def averaged(figures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean over the first axis, and half the width of its 95% interval.

    NaN is left out. It comes back where no figure is known, or for the interval only one.
    """
    flat = np.ascontiguousarray(figures).reshape(len(figures), -1)
    centre = np.where(np.isnan(flat[0]), 0, flat[0])
    count, total, squares = moments = np.zeros((3, len(centre)))
    add_up(flat, centre, moments)
    with np.errstate(all="ignore"):
        mean = centre + total / count
        variance = np.maximum(squares - total * total / count, 0) / (count - 1)
        half = student(count - 1) * np.sqrt(variance / count)
    return mean.reshape(figures.shape[1:]), half.reshape(figures.shape[1:])


def return_figures(mean: float, half: float, runs: int) -> dict[str, float | None]:
    figures = {"return_mean": known(mean)}
    if runs > 1:
        figures |= {"return_low": known(mean - half), "return_high": known(mean + half)}
    return figures


def known(figure: float) -> float | None:
    return float(figure) if math.isfinite(figure) else None
