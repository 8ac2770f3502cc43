"""Means with 95% intervals, and how numbers and settings are written."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from a3c.reports.records import Record
from a3c.runs.intervals import student


class Estimate(NamedTuple):
    mean: float
    margin: float | None = None  # half of the 95% interval; None for a single sample

    def __str__(self) -> str:
        return figure(self.mean) + ("" if self.margin is None else f" ± {figure(self.margin, 2)}")


def estimate(records: Sequence[Record], metric: str) -> Estimate | None:
    """Average over the runs that have `metric`. A lone run of many repeats has its own interval."""
    found = [record.results for record in records if metric in record.results]
    if len(found) > 1:
        mean, margin = columns(np.array([[results[metric]] for results in found], float))
        return Estimate(float(mean[0]), float(margin[0]))
    if found and metric == "return_mean" and {"return_low", "return_high"} <= found[0].keys():
        return Estimate(found[0][metric], (found[0]["return_high"] - found[0]["return_low"]) / 2)
    return Estimate(found[0][metric]) if found else None


def columns(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and margin by Student's t. NaN stands for none, in and out."""
    count = np.isfinite(samples).sum(0)
    with np.errstate(all="ignore"):
        mean = np.nansum(samples, 0) / count
        variance = np.nansum((samples - mean) ** 2, 0) / (count - 1)
        return mean, student(count - 1) * np.sqrt(variance / count)


def figure(value: float, digits: int = 4) -> str:
    """Keep the whole part, and `digits` significant digits."""
    if 10 ** (digits - 1) <= abs(value) < 1e12 and math.isfinite(value):
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


def written(value: Any) -> str:
    """Return a setting's value on one line, with nothing that a terminal would act on."""
    if isinstance(value, str) and value.isprintable() and value:
        return value
    text = json.dumps(value, default=str, ensure_ascii=False, skipkeys=True)
    return text if text.isprintable() else ascii(text)[1:-1]


def assignments(pairs: Iterable[tuple[str, Any]]) -> str:
    return " ".join(f"{written(key)}={written(value)}" for key, value in pairs)
