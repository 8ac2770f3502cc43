"""Passes over a sparse table of transitions. Pairs are numbered s * actions + a."""

import math
from typing import NamedTuple

import numpy as np

from a3c.baselines.kernels.compiling import entry, inlined
from a3c.envs.transitions import Transitions


class Backup(NamedTuple):
    """q(pair) = reward[pair] + the sum, over its outcomes, of weight * V[successor]."""

    first: np.ndarray  # unsigned, as is `successor`: Numba tests a signed index for being negative
    successor: np.ndarray
    weight: np.ndarray  # gamma * probability, or 0 where the episode ends
    reward: np.ndarray  # the expected one, or minus infinity for a forbidden action


@inlined
def _q(backup: Backup, values: np.ndarray, pair: int) -> float:
    total = backup.reward[np.uint64(pair)]
    for row in range(backup.first[np.uint64(pair)], backup.first[np.uint64(pair + 1)]):
        total += backup.weight[row] * values[backup.successor[row]]
    return total


@entry
def sweep(backup: Backup, chances: np.ndarray, values: np.ndarray, backwards: bool) -> float:
    """Back up every state in place, and return the largest change.

    A value is the mean of q under `chances`, or the highest q if `chances` is empty.
    """
    states, largest = len(values), 0.0
    actions = len(backup.reward) // states
    for index in range(states):
        s = states - 1 - index if backwards else index
        value = 0.0 if len(chances) else -math.inf
        for a in range(actions):
            if not len(chances):
                value = max(value, _q(backup, values, s * actions + a))
            elif chances[s, a] > 0:
                value += chances[s, a] * _q(backup, values, s * actions + a)
        largest = max(largest, abs(value - values[s]))
        values[s] = value
    return largest


@entry
def fill_action_values(backup: Backup, values: np.ndarray, out: np.ndarray) -> None:
    for pair in range(len(out)):
        out[pair] = _q(backup, values, pair)


@entry
def flow(table: Transitions, chances: np.ndarray, now: np.ndarray, then: np.ndarray) -> float:
    """Move the distribution `now` one step into `then`, emptying it. Return the mean reward."""
    actions, reward = chances.shape[1], 0.0
    for s in range(len(now)):
        if now[s] > 1e-30:
            for a in range(actions):
                if chances[s, a] > 0:
                    for row in range(
                        table.first[s * actions + a], table.first[s * actions + a + 1]
                    ):
                        mass = now[s] * chances[s, a] * table.probability[row]
                        reward += mass * table.reward[row]
                        then[table.successor[row]] += 0.0 if table.terminal[row] else mass
        now[s] = 0.0
    return reward


@entry
def search(first: np.ndarray, ends: np.ndarray, queue: np.ndarray, via: np.ndarray) -> None:
    """Breadth-first search. Edges first[n] to first[n + 1] lead from node n to their `ends`.

    It starts from the last node. `via`, which is -1 everywhere, gets the edge into each one found.
    """
    queue[0], done, found = len(via) - 1, 0, 1
    while done < found:
        for edge in range(first[queue[done]], first[queue[done] + 1]):
            if via[ends[edge]] < 0:
                via[ends[edge]], queue[found] = edge, ends[edge]
                found += 1
        done += 1


@entry
def prune(
    first: np.ndarray, into: np.ndarray, kept: np.ndarray, counts: np.ndarray, queue: np.ndarray
) -> None:
    """Take out of `kept` each pair that may lead to a state whose count of kept pairs is 0.

    Pairs into[first[s] : first[s + 1]] may lead to state s.
    """
    actions, done, found = len(kept) // len(counts), 0, 0
    for s in range(len(counts)):
        if counts[s] == 0:
            queue[found], found = s, found + 1
    while done < found:
        for edge in range(first[queue[done]], first[queue[done] + 1]):
            if kept[into[edge]]:
                kept[into[edge]], s = False, into[edge] // actions
                counts[s] -= 1
                if counts[s] == 0:
                    queue[found], found = s, found + 1
        done += 1
