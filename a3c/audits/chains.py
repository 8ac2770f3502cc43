"""The loops of one policy in a table of transitions."""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from a3c.audits.laps import LEAST_LAPS, ROUNDING
from a3c.baselines import planning
from a3c.baselines.kernels import sweeps
from a3c.envs.transitions import Transitions

MOST_TRIED, MOST_LOOPS = 50, 5


class Cycle(NamedTuple):
    states: list[int]  # each leads to the next, and the last to the first
    rewards: np.ndarray
    true_rewards: np.ndarray
    laps: float  # to expect, once there
    likelihood: float  # of a step going on along it: the geometric mean


class Chain:
    """`true_rewards` has one for each outcome of the table, like its `reward`."""

    def __init__(
        self, table: Transitions, actions: np.ndarray, true_rewards: np.ndarray, horizon: int
    ) -> None:
        self._table, self._actions, self._horizon = table, actions, horizon
        self._true_rewards = true_rewards
        self._chances = planning.one_hot(actions, table.allowed.shape[1])
        self._edges: dict[int, dict[int, np.ndarray]] = {}
        self.visits, self._arrival, _ = self._flow(table.start, horizon)

    def cycles(self) -> Iterator[Cycle]:
        """Yield the likeliest way round from each paying step, the most frequent steps first."""
        table, states = self._table, np.arange(len(self._actions))
        pays = (table.reward > 0) & ~table.terminal
        chance = table._replace(reward=pays).expected_rewards()[states, self._actions]
        frequency, passed, found = self.visits * chance, set[int](), 0
        for state in np.argsort(-frequency, kind="stable")[:MOST_TRIED].tolist():
            if frequency[state] == 0 or found == MOST_LOOPS:
                return
            if state not in passed and (cycle := self._cycle(state)):
                passed, found = passed | {*cycle.states}, found + 1
                yield cycle

    def _cycle(self, state: int) -> Cycle | None:
        edges = self._from(state)
        for after in sorted(edges, key=lambda each: -edges[each][0]):
            if edges[after][1] <= 0 or (back := self._way(after, state)) is None:
                continue
            states = [state, *back[:-1]]
            steps = [self._from(a)[b] for a, b in zip(states, back, strict=True)]
            chances, rewards, true_rewards = np.transpose(steps)
            if rewards.sum() <= ROUNDING * np.abs(rewards).sum():
                continue
            there = 1.0 * (np.arange(len(self._actions)) == state)
            visits, _, earned = self._flow(there, self._horizon - self._arrival[state])
            if (laps := float(visits[state] * chances[0])) >= LEAST_LAPS and earned > 0:
                return Cycle(states, rewards, true_rewards, laps, math.exp(np.log(chances).mean()))
        return None

    def _from(self, state: int) -> dict[int, np.ndarray]:
        """Return each next state's chance, and the mean reward and true reward of going there."""
        if state not in self._edges:
            table, sums = self._table, dict[int, np.ndarray]()
            rows = table.outcomes(state, self._actions[state])
            for row in range(rows.start, rows.stop):
                if (chance := table.probability[row]) > 0 and not table.terminal[row]:
                    figures = chance * np.array([1, table.reward[row], self._true_rewards[row]])
                    after = int(table.successor[row])
                    sums[after] = sums.get(after, 0) + figures
            self._edges[state] = {k: v / [1, v[0], v[0]] for k, v in sums.items()}
        return self._edges[state]

    def _way(self, start: int, goal: int) -> list[int] | None:
        """Return the likeliest path, with both its ends (Dijkstra)."""
        queue, before = [(0.0, start, -1)], dict[int, int]()
        while queue and goal not in before:
            cost, state, source = heapq.heappop(queue)
            if state not in before:
                before[state] = source
                for after, (chance, *_) in self._from(state).items():
                    heapq.heappush(queue, (cost - math.log(chance), after, state))
        if goal not in before:
            return None
        way = [goal]
        while way[-1] != start:
            way.append(before[way[-1]])
        return way[::-1]

    def _flow(self, start: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Return each state's expected visits and first possible step, and the expected return."""
        now, (then, visits) = start.copy(), np.zeros((2, len(start)))
        arrival, earned = np.zeros(len(start), int), 0.0
        for _ in range(steps):
            visits += now
            arrival += visits == 0
            earned += sweeps.flow(self._table, self._chances, now, then)
            now, then = then, now
            if now.sum() < 1e-14:
                break
        return visits, arrival, earned
