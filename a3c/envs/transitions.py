"""Dynamics as a sparse table."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from a3c.errors import UsageError


class Transitions(NamedTuple):
    """The outcomes of action a in state s are those from first[s * A + a] up to the next first."""

    first: np.ndarray  # [S * A + 1]
    probability: np.ndarray  # [outcomes]
    successor: np.ndarray  # [outcomes]
    reward: np.ndarray  # [outcomes]: the mean
    terminal: np.ndarray  # [outcomes]: whether the episode ends
    noise: np.ndarray  # [S, A]: deviation of a normal draw that is added to the reward
    allowed: np.ndarray  # [S, A]
    start: np.ndarray  # [S]: where episodes begin

    def outcomes(self, state: int, action: int) -> slice:
        pair = state * self.allowed.shape[1] + action
        return slice(int(self.first[pair]), int(self.first[pair + 1]))

    def listed(self, state: int, action: int) -> list[tuple[float, int, float, bool]]:
        """Return what Gymnasium calls `P[state][action]`."""
        rows = self.outcomes(state, action)
        columns = self.probability, self.successor, self.reward, self.terminal
        return list(zip(*(column[rows].tolist() for column in columns), strict=True))

    def expected_rewards(self) -> np.ndarray:
        """Return [S, A]."""
        totals = np.add.reduceat(self.probability * self.reward, self.first[:-1])
        return totals.reshape(self.allowed.shape)


def from_arrays(
    successor: ArrayLike,
    reward: ArrayLike,
    terminal: ArrayLike,
    start: ArrayLike,
    *,
    probability: ArrayLike = 1.0,
    noise: ArrayLike = 0.0,
    allowed: ArrayLike = True,
) -> Transitions:
    """`successor` is [S, A, K], for K outcomes of every pair. The others are broadcast."""
    states, actions, width = shape = np.shape(successor)

    def column(values: ArrayLike, dtype: type, to: tuple[int, ...] = shape) -> np.ndarray:
        return np.broadcast_to(values, to).astype(dtype, order="C")

    return checked(
        Transitions(
            np.arange(states * actions + 1) * width,
            column(probability, float).ravel(),
            column(successor, np.int32).ravel(),
            column(reward, float).ravel(),
            column(terminal, bool).ravel(),
            column(noise, float, shape[:2]),
            column(allowed, bool, shape[:2]),
            column(start, float, shape[:1]),
        )
    )


def from_lists(lists: Any, states: range, actions: range, start: ArrayLike) -> Transitions:
    """Read `lists[s][a] = [(probability, successor, reward, terminated), ...]`.

    An action that is left out or empty is forbidden, and a state with no action ends the episode.
    """
    rows: list[Any] = []
    first, allowed = [0], np.zeros((len(states), len(actions)), bool)
    for s, state in enumerate(states):
        for a, action in enumerate(actions):
            try:
                outcomes = lists[state][action]
            except LookupError:
                outcomes = []
            allowed[s, a] = len(outcomes) > 0
            rows += outcomes if len(outcomes) else [(1, state, 0, True)]
            first.append(len(rows))
    try:
        probability, successor, reward, terminal = np.array(rows, float).T.copy()
    except TypeError, ValueError:
        raise UsageError(
            "Each P[state][action] must list (probability, next state, reward, terminated)."
        ) from None
    successor -= states.start
    inside = (successor >= 0) & (successor < len(states))
    successor[~inside] = np.where(terminal[~inside], 0, -1)  # an episode may end outside
    allowed |= ~allowed.any(1, keepdims=True)
    columns = probability, successor.astype(np.int32), reward, terminal != 0
    noise = np.zeros(allowed.shape)
    return checked(Transitions(np.array(first), *columns, noise, allowed, np.array(start, float)))


def checked(table: Transitions) -> Transitions:
    """Compiled code checks no index, so nothing unsound may get past this."""
    states, actions = table.allowed.shape
    totals = np.add.reduceat(table.probability, table.first[:-1])
    if len(wrong := np.flatnonzero(~(np.abs(totals - 1) < 1e-6))):
        state, action = divmod(int(wrong[0]), actions)
        raise UsageError(
            f"The probabilities of action {action} in state {state} add up to "
            f"{totals[wrong[0]]:g}, not 1."
        )
    start = table.start
    faults = {
        "a negative probability": table.probability.min() < 0,
        f"a next state that is not among its {states:,}": (
            table.successor.min() < 0 or table.successor.max() >= states
        ),
        "a reward that is NaN or infinite": not np.isfinite(table.reward.sum() + table.noise.sum()),
        "a state that allows no action": not table.allowed.any(1).all(),
        "no distribution of first states": not (
            start.shape == (states,) and start.min() >= 0 and abs(start.sum() - 1) < 1e-6
        ),
    }
    for fault, found in faults.items():
        if found:
            raise UsageError(f"The table of transitions has {fault}.")
    return table
