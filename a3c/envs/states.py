"""Numbers the states and actions of an environment, for a table."""

from math import prod

import numpy as np

from a3c.config.tables import TableConfig
from a3c.envs.actions import Action, ActionMap
from a3c.envs.observations import Arrays, ObservationMap

MOST_NUMBERS, MOST_ACTIONS, MOST_CELLS = 8, 10_000, 20_000_000


class States:
    """A state's number counts through the vector's columns, the last one fastest.

    Column i has the digit clip(floor((x - low[i]) * scale[i]), 0, sizes[i] - 1).
    """

    def __init__(self, observations: ObservationMap, actions: ActionMap, table: TableConfig):
        """`table` has its bins filled in. Without any, a bandit ignores what it cannot number."""
        bins = table.bins if isinstance(table.bins, list) else []
        whole = whole_sizes(observations)
        binned = len(bins) == observations.number_count
        self.blind = not binned or table_lacks(observations, actions) is not None
        self.sizes = np.array([] if self.blind else bins + whole, np.int64)
        self.count = prod(self.sizes.tolist())
        self.low = np.array((table.low or []) + [0] * len(whole), np.float64)
        self.scale = self.sizes / (np.array((table.high or []) + whole) - self.low if bins else 1)
        self.scale[len(bins) :] = 1
        self.strides = self.count // self.sizes.cumprod()

    def numbers(self, arrays: Arrays) -> np.ndarray:
        if self.blind:
            return np.zeros(len(arrays[0]), np.int64)
        digits = np.floor((arrays[0] - self.low) * self.scale)
        return np.minimum(np.maximum(digits, 0), self.sizes - 1).astype(np.int64) @ self.strides


class Choices:
    """Numbers the combinations of an action's parts."""

    def __init__(self, actions: ActionMap) -> None:
        sizes = np.array(actions.choice_sizes)
        self.parts = np.indices(actions.choice_sizes).reshape(len(sizes), -1).T  # [count, K]
        self.count = len(self.parts)
        self.mask_entries = self.parts + sizes.cumsum() - sizes

    def action(self, numbers: np.ndarray) -> Action:
        return Action(self.parts[numbers], None)

    def allowed(self, mask: np.ndarray) -> np.ndarray:
        """Turn [..., logits] into [..., count]. A mask that forbids everything forbids nothing."""
        allowed = mask[..., self.mask_entries].all(-1)
        return allowed | ~allowed.any(-1, keepdims=True)


def whole_sizes(observations: ObservationMap) -> list[int]:
    """Return how many values each of the vector's flags and choices has."""
    return [2] * (observations.plain_count - observations.number_count) + observations.choice_sizes


def table_lacks(observations: ObservationMap, actions: ActionMap) -> str | None:
    if lack := bandit_lacks(observations, actions):
        return lack
    if observations.images or observations.number_count > MOST_NUMBERS:
        found = "images" if observations.images else f"{observations.number_count:,}"
        return f"at most {MOST_NUMBERS} numbers of a Box to observe, and there are {found}"
    fewest = [2] * observations.number_count + whole_sizes(observations) + actions.choice_sizes
    if _exceeds(fewest, MOST_CELLS):
        return f"at most {MOST_CELLS:,} pairs of state and action, and the environment has more"
    return None


def bandit_lacks(observations: ObservationMap, actions: ActionMap) -> str | None:
    if actions.real_count:
        return f"discrete actions, and the environment has {actions.space}"
    if _exceeds(actions.choice_sizes, MOST_ACTIONS):
        return f"at most {MOST_ACTIONS:,} different actions, and the environment has more"
    return None


def _exceeds(factors: list[int], limit: int) -> bool:
    """The whole product may have a million digits."""
    return prod([factor for factor in factors if factor > 1][:64]) > limit
