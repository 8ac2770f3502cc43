"""How the outputs of a rule base become an action."""

from typing import NamedTuple

import numpy as np

from a3c.envs.actions import ActionMap
from a3c.envs.spaces import categories, leaves
from a3c.errors import UsageError


class Reading(NamedTuple):
    """`outputs[:, source] * slope + offset` is what the `Distribution` reads."""

    source: np.ndarray
    slope: np.ndarray
    offset: np.ndarray
    middle: np.ndarray  # of each output's range, and half of that range
    half: np.ndarray


def reading(actions: ActionMap, count: int) -> Reading:
    """There is an output for each of the action's numbers, in the environment's units; or, for a
    Discrete action, a preference for each choice. A `count` of 0 picks what learns best."""
    sizes = np.array(actions.choice_sizes, np.int64)
    numbers = actions.real_count or len(sizes)
    choices = int(sizes[0]) if len(sizes) == 1 else 0
    count = count or (choices if choices > 2 else numbers)
    if count == numbers and actions.real_count:
        middle, half = actions.real_range()
        half = np.where(half > 0, half, 1)
        return Reading(np.arange(count), 1 / half, -middle / half, middle, half)
    if count == numbers:
        first = categories(leaves(actions.space, "action")[0].space)[0].astype(float)
        source = np.repeat(np.arange(count), sizes)
        # The k nearest to F - first is the one with the largest k (F - first) - k^2 / 2.
        k = np.concatenate([np.arange(size, dtype=float) for size in sizes])
        half = np.maximum(sizes - 1, 1) / 2
        return Reading(source, k, -k * (first[source] + k / 2), first + half, half)
    if count == choices:
        zeros, ones = np.zeros(count), np.ones(count)
        return Reading(np.arange(count), ones, zeros, zeros, ones)
    other = f", or {choices} for a preference for each action" if choices > 1 else ""
    raise UsageError(
        f"garic.outputs has {count} name(s), and the action, {actions.space}, "
        f"needs {numbers}{other}."
    )
