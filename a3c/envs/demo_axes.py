"""Merges the two leading axes of demonstrations saved by episode or from a vector environment."""

import numpy as np

from a3c.envs.demo_file import Columns
from a3c.envs.demo_names import (
    DONES,
    EPISODE_STARTS,
    OBSERVATIONS,
    OPTIONAL_COLUMNS,
    TERMINATED,
    TRUNCATED,
)
from a3c.envs.spaces import Leaf
from a3c.errors import UsageError


def get_leading_axes(array: np.ndarray | None, leaf: Leaf) -> tuple[int, int] | None:
    """Return (A, B) if `array` has the shape [A, B, *leaf.shape] with B > 1."""
    if array is None or array.ndim < 2 or array.shape[1] < 2:
        return None
    matches = [n for n in array.shape[2:] if n != 1] == [n for n in leaf.shape if n != 1]
    return (array.shape[0], array.shape[1]) if matches and not _is_one_hot(array) else None


def _is_one_hot(array: np.ndarray) -> bool:
    if array.ndim != 2 or len(array) == 1 or array.dtype.kind not in "fiub":
        return False
    return bool(np.isin(array, (0, 1)).all() and (array.sum(1) == 1).all())


def merge_leading_axes(columns: Columns, axes: tuple[int, int], *, episodic: bool) -> Columns:
    """Return columns with one row for each step. `axes` are the leading axes of the actions."""
    outer, inner = axes
    flags = [name for name in (TERMINATED, TRUNCATED, DONES, EPISODE_STARTS) if name in columns]
    merged, has_final_observations = {}, False
    for name, array in columns.items():
        if array.shape[:2] == (outer, inner + 1) and outer > 1:
            array = array[:, :-1]
            has_final_observations |= name.startswith(OBSERVATIONS)
        elif array.shape[:2] == (outer + 1, inner):
            array = array[:-1]
        if array.shape[:2] == axes or (array.ndim > 1 and len(array) == outer == 1):
            merged[name] = array.reshape(-1, *array.shape[2:])
        elif name not in OPTIONAL_COLUMNS:
            merged[name] = array
    if outer == 1:
        return merged
    ended = np.zeros(axes, bool)
    for name in flags:
        if columns[name].size == ended.size:
            values = columns[name].reshape(axes) != 0
            ended |= np.roll(values, -1, 1) if name == EPISODE_STARTS else values
    if not ended[:, :-1].any() and (has_final_observations or ended[:, -1].all()):
        if not ended[:, -1].all():  # the episodes that have no flag were truncated
            ended[:, -1] = True
            terminated = merged.get(TERMINATED, merged.get(DONES, np.zeros(ended.size)))
            merged[TERMINATED] = terminated
            merged[TRUNCATED] = ended.ravel() & (terminated.ravel() == 0)
        return merged
    if flags or episodic:
        raise UsageError(
            f"Its arrays have two leading axes, {axes}, which may be (steps, environments) or "
            "padded (episodes, steps). Save one row for each step, episode after episode."
        )
    return merged
