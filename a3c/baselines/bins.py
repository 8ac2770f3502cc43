"""Chooses the bins through which a table sees a Box."""

from math import prod
from typing import Any

import numpy as np

from a3c.config.tables import TableConfig
from a3c.envs.states import MOST_CELLS, Choices, whole_sizes
from a3c.envs.vector import Envs
from a3c.errors import UsageError

STATES_WANTED, MOST_BINS, MOST_INTEGERS = 4096, 20, 1000
SURVEY_STEPS = 2000
ENDLESS = 1e9  # a bound beyond this stands for none


def with_bins(table: TableConfig, envs: Envs, seed: int) -> TableConfig:
    """Give `bins`, `low` and `high` an entry for each of the observation's numbers."""
    count = envs.observations.number_count
    given = {"bins": table.bins, "low": table.low, "high": table.high}
    for name, value in given.items():
        if value is not None and (not count or (isinstance(value, list) and len(value) != count)):
            raise UsageError(f"table.{name} does not fit: the observation has {count} Box numbers.")
    if not count:
        return table

    boxes: list[Any] = [x.space for x in envs.observations.vector_leaves if hasattr(x.space, "low")]
    whole = np.concatenate([np.full(box.low.size, box.dtype.kind != "f") for box in boxes])
    low = np.concatenate([box.low.ravel() for box in boxes], dtype=float) - whole / 2
    high = np.concatenate([box.high.ravel() for box in boxes], dtype=float) + whole / 2
    exact = whole & (high - low <= MOST_INTEGERS) & (table.low is None) & (table.high is None)
    bounds = np.array([table.low or low, table.high or high])
    unknown = (np.abs(bounds) > ENDLESS) & [[table.low is None], [table.high is None]]
    if unknown.any():
        bounds = np.where(unknown, _surveyed(envs, seed), bounds)
    low, high = bounds
    if table.high is None:
        high = np.where(high > low, high, low + 1)  # a number that never varies
    if not (low < high).all():
        raise UsageError(f"table.low, {low.tolist()}, must be below table.high, {high.tolist()}.")

    others = prod(whole_sizes(envs.observations))
    bins = np.where(exact, high - low, 1).astype(int)
    if table.bins is not None:
        bins[:] = table.bins
    elif shared := int((~exact).sum()):
        each = (STATES_WANTED / others / bins.prod(dtype=float)) ** (1 / shared)
        bins[~exact] = np.clip(2 * round(each / 2), 2, MOST_BINS)  # even: 0 is often an edge
    if (cells := prod(bins.tolist()) * others * prod(envs.actions.choice_sizes)) > MOST_CELLS:
        raise UsageError(
            f"table.bins={bins.tolist()} makes {cells:,} pairs of state and action; "
            f"the limit is {MOST_CELLS:,}."
        )
    chosen = {"bins": bins.tolist(), "low": low.tolist(), "high": high.tolist()}
    return table.model_copy(update=chosen)


def _surveyed(envs: Envs, seed: int) -> np.ndarray:
    """Return [2, numbers]: the range that random play covers."""
    rng, choices, seen = np.random.default_rng(seed), Choices(envs.actions), []
    for step in range(SURVEY_STEPS):
        if envs.episodes or not step:
            envs.episodes.clear()
            envs.reset([int(rng.integers(2**31))])
        seen.append(envs.observation[0][0, : envs.observations.number_count])
        allowed = 1 if envs.mask is None else choices.allowed(envs.mask)
        envs.step(choices.action((rng.random((1, choices.count)) * allowed).argmax(1)))
    return np.percentile(seen, [0.5, 99.5], axis=0)
