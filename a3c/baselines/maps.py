"""A table's values and moves, laid out as its environment's grid."""

from typing import Any

import numpy as np

from a3c.baselines.judging import policy_of
from a3c.baselines.problem import Problem
from a3c.baselines.work import Work
from a3c.config.tables import PREDICTING
from a3c.envs.dynamics import grid_of
from a3c.runs.snapshot import Snapshot

MOST_CELLS = 10_000


def map_entry(problem: Problem, work: Work, snapshot: Snapshot) -> dict[str, Any]:
    """Return the summary's `map` under its key, or nothing."""
    grid, config = grid_of(problem.env), problem.config
    if grid is None or (grid.rows * grid.columns, len(grid.moves)) != problem.model.shape:
        return {}
    if grid.rows * grid.columns > MOST_CELLS:
        return {}
    table, (valued, acting) = policy_of(problem, snapshot), work.mapped()
    at_random = config.algo in PREDICTING and not config.init_from
    moves = np.array(grid.moves, object)[table.scores.argmax(1)]
    layers = {"values": (table.values.astype(object), valued), "moves": (moves, acting > at_random)}
    return {
        "map": {
            name: np.where(shown, cells, np.array(None)).reshape(grid[:2]).tolist()
            for name, (cells, shown) in layers.items()
        }
    }
