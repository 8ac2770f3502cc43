"""Curves with bands over seeds, laid out for SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from a3c.reports.figures import columns
from a3c.reports.records import Record

WIDTH, HEIGHT = 1000, 560  # of the plot, in the page's SVG units
MOST_POINTS = 100
FLATTENING = 5
DWARFING = 50  # a curve this many times shorter than the longest is lost on an even axis


class Curve(NamedTuple):
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray  # NaN where there is no interval
    high: np.ndarray
    whole: np.ndarray  # where every run has a value


class Paths(NamedTuple):
    solid: str
    dashed: str
    band: str
    dots: str


class Chart(NamedTuple):
    metric: str
    by: str
    logarithmic: bool
    paths: dict[int, Paths]  # by the group's position
    x_ticks: list[tuple[int, str]]
    y_ticks: list[tuple[int, str]]


def curve(records: Sequence[Record], metric: str, by: str) -> Curve | None:
    """Each run is interpolated between its own lines, and never beyond them."""
    series = [points for record in records if len(points := _points(record, by, metric))]
    if not series:
        return None
    x = np.unique(np.concatenate([points[:, 0] for points in series]))
    x = x[np.linspace(0, len(x) - 1, min(len(x), MOST_POINTS)).round().astype(int)]
    samples = np.array([_at(x, points) for points in series])
    mean, margin = columns(samples)
    low, high = mean - margin, mean + margin
    if len(series) == 1 and metric == "return_mean":
        record = next(each for each in records if len(_points(each, by, metric)))
        low, high = (_at(x, _points(record, by, f"return_{end}")) for end in ("low", "high"))
    whole = np.isfinite(samples).all(0)
    return Curve(x, mean, low, high, whole)


def chart(groups: Sequence[Sequence[Record]], metric: str, by: str) -> Chart | None:
    curves = {i: found for i, group in enumerate(groups) if (found := curve(group, metric, by))}
    if not curves:
        return None
    ends = [each.x[-1] for each in curves.values()]
    logarithmic = bool(0 < DWARFING * min(ends) < max(ends))
    x_ticks = _powers(min(ends) / 10, max(ends)) if logarithmic else ticks(0, max(0, *ends))
    y_ticks = ticks(*_extent(list(curves.values())))

    def across(x: np.ndarray) -> np.ndarray:
        span = x_ticks[[0, -1]]
        if logarithmic:
            x, span = np.log(x.clip(span[0])), np.log(span)
        return np.interp(x, span, [0, WIDTH]).round().astype(int)

    def down(y: np.ndarray) -> np.ndarray:
        share = (y_ticks[-1] - np.nan_to_num(y)) / (y_ticks[-1] - y_ticks[0])
        return (HEIGHT * share.clip(-100, 100)).round().astype(int)  # the page cuts off the rest

    paths = {}
    for position, each in curves.items():
        x, y, low, high = across(each.x), down(each.mean), down(each.low), down(each.high)
        banded = np.isfinite(each.low + each.high)
        paths[position] = Paths(
            solid=_line(x[each.whole], y[each.whole]),
            dashed="" if each.whole.all() else _line(x, y),
            band=_line(np.r_[x[banded], x[banded][::-1]], np.r_[high[banded], low[banded][::-1]]),
            dots=f"M{x[-1]} {y[-1]}h0" if len(x) == 1 else "",
        )
    x_labels = _labelled(across(x_ticks), x_ticks, one_unit=not logarithmic)
    return Chart(metric, by, logarithmic, paths, x_labels, _labelled(down(y_ticks), y_ticks))


def _extent(curves: list[Curve]) -> tuple[float, float]:
    """Span the means, less a start so far off that it would flatten all the rest."""
    means = np.concatenate([each.mean for each in curves])
    later = np.concatenate([each.mean[len(each.mean) // 10 :] for each in curves])
    shown = later if np.ptp(means) > FLATTENING * np.ptp(later) > 0 else means
    pad = np.ptp(shown) / 20
    low, high = shown.min(), shown.max()
    bottom = low - pad if low < 0 else max(0, low - pad)
    return bottom, high + pad if high > 0 else min(0, high + pad)


def ticks(low: float, high: float) -> np.ndarray:
    """Return a few evenly spaced round numbers that span `low` to `high`."""
    if high - low <= max(1e-9 * abs(high), 1e-100):
        pad = abs(high) / 10 if abs(high) > 1e-90 else 1
        low, high = low - pad * bool(low), high + pad
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(power * m for m in (1, 2, 5, 10, 20) if (high - low) / (power * m) <= 6)
    return np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step


def _powers(low: float, high: float) -> np.ndarray:
    """Return a few powers of ten that span `low` to `high`."""
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    step = math.ceil((last - first) / 7)
    return 10.0 ** np.arange(first, last + step, step)


def _labelled(
    places: np.ndarray, values: np.ndarray, *, one_unit: bool = True
) -> list[tuple[int, str]]:
    def label(value: float) -> str:
        size = np.abs(values).max() if one_unit else value
        unit, suffix = (1e6, "M") if size >= 1e6 else (1e3, "k") if size >= 1e4 else (1, "")
        return f"{value / unit:.7g}{suffix}" if value else "0"

    return list(zip(places.tolist(), map(label, values), strict=True))


def _points(record: Record, by: str, metric: str) -> np.ndarray:
    """Return rows of x and y. Where there are too many, neighbours are averaged."""
    points = np.stack([record.column(by), record.column(metric)], 1)[::-1]
    points = points[~np.isnan(points).any(1)]
    points = points[np.unique(points[:, 0], return_index=True)[1]]  # the last line at each x
    if len(points) <= MOST_POINTS:
        return points
    starts = np.linspace(0, len(points), MOST_POINTS + 1).astype(int)
    return np.add.reduceat(points, starts[:-1]) / np.diff(starts)[:, None]


def _at(x: np.ndarray, points: np.ndarray) -> np.ndarray:
    if not len(points):
        return np.full(len(x), np.nan)
    return np.interp(x, points[:, 0], points[:, 1], left=np.nan, right=np.nan)


def _line(x: np.ndarray, y: np.ndarray) -> str:
    points = " ".join(map("{} {}".format, x.tolist(), y.tolist(), strict=True))
    return points and f"M{points}"
