"""Weights spread over several shards, with one verdict on each gradient.

A worker leaves each part of its gradient with a shard, then tells the parameter server. That
judges it as ever, but writes an order in a ledger instead of updating anything. The worker takes
the open orders to the shards, and gets their weights. So no update depends on its own worker
staying alive, and every shard makes the same updates in the same order.
"""

import copy
import math
from collections import deque
from itertools import pairwise

import numpy as np

from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.models.layout import Layout
from a3c.runtime.messages import Order, WorkerId

State = dict[str, np.ndarray]

MOST_SHARDS = 64
SMALLEST_SHARD = 250_000  # weights; below this a call costs more than its bytes
# One server's time for each weight of a push and its answer; see docs/benchmarks.md.
SECONDS_PER_WEIGHT = {"same node": 1e-9, "other node": 8e-9}
GRADIENT_SECONDS_PER_WEIGHT = 1e-10  # and sample, in a worker; convolutions take longer


def shard_count(config: Config, size: int, step_seconds: float, *, one_node: bool) -> int:
    """Return enough shards for each to be busy at most half of the time."""
    if config.shards:
        return config.shards
    batch = chosen(config.envs_per_worker) * chosen(config.rollout)
    push = size * SECONDS_PER_WEIGHT["same node" if one_node else "other node"]
    cycle = push + batch * (step_seconds + size * GRADIENT_SECONDS_PER_WEIGHT)
    workers = chosen(config.workers)
    wanted = math.ceil(2 * (workers - 1) * push / cycle)
    return max(1, min(wanted, size // SMALLEST_SHARD, MOST_SHARDS))


def spans(config: Config, layout: Layout, count: int) -> list[slice]:
    """Cut the weights into at most `count` even parts. SOAP needs each layer whole."""
    cuts = {layout.size * i // count for i in range(count + 1)}
    if config.turns:
        ends = [0, *(span.stop for span in layout.spans().values())]
        cuts = {min(ends, key=lambda end, cut=cut: abs(end - cut)) for cut in cuts}  # type: ignore[misc]
    return [slice(*pair) for pair in pairwise(sorted(cuts))]


def part_of(layout: Layout, state: State, span: slice) -> tuple[Layout, State]:
    """Return what one shard needs. A layer that is cut has no matrices of its own in `state`."""
    ending_here = (
        name for name, own in layout.spans().items() if span.start < own.stop <= span.stop
    )
    shapes = {name: layout.shapes[name] for name in ending_here}
    flat = {key: array[span] for key, array in state.items() if "/" not in key}
    return Layout(shapes), flat | {k: a for k, a in state.items() if k.partition("/")[2] in shapes}


def joined(parts: list[tuple[np.ndarray, State]]) -> tuple[np.ndarray, State]:
    weights, states = zip(*parts, strict=True)
    state = {key: array for one in states for key, array in one.items()}
    flat = {key: np.concatenate([one[key] for one in states]) for key in state if "/" not in key}
    return np.concatenate(weights), state | flat


class Ledger:
    """The orders that some shard may not have carried out yet. `None` orders a copy."""

    def __init__(self) -> None:
        self._open: deque[tuple[int, Order | None]] = deque()
        self._written = 0

    def write(self, order: Order | None) -> None:
        self._written += 1
        self._open.append((self._written, order))

    def settle(self, position: int) -> None:
        """Every shard has come this far."""
        while self._open and self._open[0][0] <= position:
            self._open.popleft()

    def open(self) -> list[tuple[int, Order | None]]:
        return list(self._open)


class Shard:
    """Every call may be repeated with no effect."""

    def __init__(self, config: Config, layout: Layout, weights: np.ndarray, state: State) -> None:
        from a3c.runtime.optimizers import Optimizer  # Numba, which nobody else here needs

        self._optimizer = Optimizer(config, layout, weights, state)
        self._left: dict[int, tuple[WorkerId, int, np.ndarray]] = {}
        self._position = 0
        self._copy: tuple[np.ndarray, State] | None = None

    def leave(self, worker: WorkerId, sequence: int, gradient: np.ndarray) -> None:
        """Keep a worker's newest gradient until it is ordered."""
        held = self._left.get(worker.slot)
        if held is None or held[:2] < (worker, sequence):
            self._left[worker.slot] = worker, sequence, gradient.copy()

    def weights(self, orders: list[tuple[int, Order | None]]) -> np.ndarray:
        self._carry_out(orders)
        return self._optimizer.weights.copy()

    def target(self) -> np.ndarray:
        return self._optimizer.state["target"].copy()

    def ordered_copy(self, orders: list[tuple[int, Order | None]]) -> tuple[np.ndarray, State]:
        """Return the weights and optimiser state as they were at the newest order to copy."""
        self._carry_out(orders)
        assert self._copy is not None
        return self._copy

    def _carry_out(self, orders: list[tuple[int, Order | None]]) -> None:
        optimizer = self._optimizer
        for position, order in orders:
            if position <= self._position:
                continue
            self._position = position
            if order is None:
                self._copy = copy.deepcopy((optimizer.weights, optimizer.state))
            else:
                optimizer.apply(order, [self._left[slot][2] for slot in order.weights])
