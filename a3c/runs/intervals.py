"""Student's t, without the time that importing SciPy would add to a small job."""

import math

import numpy as np

# The 97.5% points of Student's t, by degrees of freedom; a series gives the later ones.
_FIRST_QUANTILES, _Z = np.array([math.nan, 12.706, 4.303, 3.182, 2.776]), 1.959964


def student(freedom: np.ndarray) -> np.ndarray:
    """Return how many standard errors reach to the ends of a 95% interval."""
    series = (
        _Z + (2.37227 + (2.82250 + (2.55585 + 1.58953 / freedom) / freedom) / freedom) / freedom
    )
    return np.where(freedom < 5, _FIRST_QUANTILES[freedom.clip(0, 4).astype(int)], series)
