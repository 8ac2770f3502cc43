"""Reads `true_reward`: what a step was really worth, which is reported and never learned from."""

import math
from typing import Any

import numpy as np

TRUE_REWARD = "true_reward"


def true_reward(given: Any) -> float:
    """Return NaN for anything but one finite number. A figure for people must not end a run."""
    try:
        value = float(given.item() if isinstance(given, np.ndarray) else given)
    except TypeError, ValueError, OverflowError:
        return math.nan
    return value if abs(value) < 1e100 else math.nan  # so sums and squares are finite too
