"""Where a table's actions may lead. Without a discount, that decides which values are finite.

A set of pairs is a mask [S, A].
"""

import numpy as np

from a3c.baselines.kernels import sweeps
from a3c.envs.transitions import Transitions


def reachable(table: Transitions, taken: np.ndarray) -> np.ndarray:
    """Return [S]: whether one may ever have to act there, taking only the pairs in `taken`."""
    states, actions = taken.shape
    pairs, after = _edges(table, taken)
    starts = np.flatnonzero(table.start)
    tails = np.concatenate([pairs // actions, np.full(len(starts), states)])
    return _search(tails, np.concatenate([after, starts]), states) >= 0


def ending(table: Transitions) -> np.ndarray:
    """Return the pairs that may end the episode."""
    ends = np.logical_or.reduceat(table.terminal & (table.probability > 0), table.first[:-1])
    return ends.reshape(table.allowed.shape)


def towards(table: Transitions, taken: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """Return [S]: the first action of a shortest path in `taken` to one of `goals`, or -1."""
    states, actions = taken.shape
    pairs, after = _edges(table, taken)
    last = np.flatnonzero(taken & goals)
    pairs, after = np.append(pairs, last), np.append(after, np.full(len(last), states))
    return np.append(pairs % actions, -1)[_search(after, pairs // actions, states)]


def lasting(table: Transitions, taken: np.ndarray) -> np.ndarray:
    """Return the part of `taken` that one can keep to for as long as the episode lasts."""
    kept = taken.copy()
    pairs, after = _edges(table, taken)
    order, first = _grouped(after, len(taken))
    sweeps.prune(first, pairs[order], kept.reshape(-1), kept.sum(1), np.empty(len(taken), np.int64))
    return kept


def surely(table: Transitions, taken: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """Return the part of `taken` that one can keep to, with one of `goals` always in reach."""
    while True:
        kept = lasting(table, taken)
        taken = kept & (towards(table, kept, goals) >= 0)[:, None]
        if (taken == kept).all():
            return kept


def settling(table: Transitions, chances: np.ndarray, reward: np.ndarray) -> np.ndarray:
    """Return [S]: whether this policy is sure to end the episode, or to come to earn nothing."""
    taken = chances > 0

    def meets(goals: np.ndarray) -> np.ndarray:
        return (towards(table, taken, goals) >= 0)[:, None]

    idle = ~meets((chances * reward).sum(1, keepdims=True) != 0)
    return ~meets(~meets(idle | ending(table)))[:, 0]


def _edges(table: Transitions, taken: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pair and successor of each possible outcome after which the episode goes on."""
    pairs = np.repeat(np.arange(taken.size), np.diff(table.first))
    possible = taken.ravel()[pairs] & (table.probability > 0) & ~table.terminal
    return pairs[possible], table.successor[possible]


def _grouped(nodes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the order that sorts `nodes`, and where in it each one begins."""
    order = nodes.argsort(kind="stable")
    return order, np.searchsorted(nodes[order], np.arange(count + 1))


def _search(tails: np.ndarray, heads: np.ndarray, root: int) -> np.ndarray:
    """Return, for each node below `root`, the last edge of a shortest path to it, or -1."""
    (order, first), via = _grouped(tails, root + 1), np.full(root + 1, -1)
    sweeps.search(first, heads[order].astype(np.int64), np.empty_like(via), via)
    return np.append(order, -1)[via[:root]]
