"""`maxent-irl` as a job. A step is one update of the reward."""

import math
import time
from typing import Any

import numpy as np

from a3c.baselines import paths
from a3c.baselines.problem import Problem
from a3c.baselines.work import Work
from a3c.config.sections import chosen
from a3c.envs import dynamics
from a3c.envs.demos import Demos
from a3c.envs.transitions import Transitions
from a3c.errors import UsageError
from a3c.models.table import FORBIDDEN
from a3c.rewards.descent import Descent
from a3c.rewards.maxent import Soft, Terms
from a3c.runs.metrics import Line
from a3c.runs.snapshot import Counters, Snapshot

LOOK_AHEAD = 100  # steps past the longest demonstration, unless the time limit comes first
MOST_CELLS = 30_000_000  # pairs of state and action, times the horizon
# Converged: so many updates together lowered the loss by less than this share of it.
PATIENCE, TOLERANCE = 10, 1e-4


class Inverse(Work):
    manner = "from demonstrations and its table of transitions"

    def __init__(self, problem: Problem, stored: Snapshot | None, demos: Demos) -> None:
        self._problem, self._shown = problem, len(demos)
        try:
            self._table = table = dynamics.transitions_of(problem.env, rewards=False)
        except UsageError as error:
            raise UsageError(f"{error} algo=airl and algo=bc need no table.") from None
        times = np.arange(len(demos)) - demos.starts[demos.ended.cumsum() - demos.ended]
        longest = int(times.max()) + 1
        limit = dynamics.time_limit(problem.env) or longest + LOOK_AHEAD
        horizon = max(longest, min(limit, longest + LOOK_AHEAD))
        if horizon * table.allowed.size > MOST_CELLS:
            raise UsageError(
                f"algo=maxent-irl would plan {horizon:,} steps for {table.allowed.size:,} pairs of "
                f"state and action; their product is limited to {MOST_CELLS:,}. Use algo=airl."
            )
        states = problem.model.states.numbers(demos.seen)
        actions = chosen(demos.action.choices)[:, 0]
        _check_possible(table, states, actions, demos.ended, problem.config.demos)
        self._counts = np.zeros((longest, *table.allowed.shape))
        np.add.at(self._counts, (times, states, actions), 1)
        self._soft, self._terms = Soft(table, chosen(problem.config.gamma), horizon), Terms(table)

        state = stored.optimizer if stored else {}
        self._descent = Descent(self._objective, state.get("point", np.zeros(self._terms.size)))
        self._updates = stored.counters.steps if stored else 0
        self._losses = [self._descent.loss]
        if state and math.isclose(state["losses"][-1], self._descent.loss):  # else other demos
            self._descent.memory, self._losses = state["memory"], state["losses"].tolist()

    def advance(self, seconds: float, most_lines: int) -> list[Line]:
        until, lines = time.monotonic() + seconds, []
        while not self.finished():
            self._descent.update()
            self._updates += 1
            self._losses = [*self._losses[-PATIENCE:], self._descent.loss]
            lines.append(self._line())
            if len(lines) == most_lines or time.monotonic() > until:
                break
        return lines

    def finished(self) -> str | None:
        first, last = self._losses[0], self._losses[-1]
        if len(self._losses) > PATIENCE and first - last <= TOLERANCE * last:
            return "converged"
        return "steps" if self._updates >= (self._problem.config.steps or math.inf) else None

    def closing_lines(self) -> list[Line]:
        return []

    def steps(self) -> float:
        return self._updates

    def snapshot(self) -> Snapshot:
        """The greedy policy is optimal for the reward; the sampled one is the fitted expert."""
        descent = self._descent
        reward = self._terms.reward(descent.point)
        q = self._soft.best_values(reward)
        tensors = {
            "scores": np.maximum(q, FORBIDDEN),
            "chances": np.exp(self._soft.log_chances(reward)[0]),
            "values": q.max(1),
            "reward": reward,
        }
        state = {"point": descent.point, "memory": descent.memory, "losses": np.array(self._losses)}
        counters = Counters(steps=self._updates, updates=self._updates)
        return Snapshot(self._problem.model.layout.join(tensors), {}, state, counters)

    def results(self) -> dict[str, Any]:
        return self._line() | {"converged": self.finished() == "converged"}

    def mapped(self) -> tuple[np.ndarray, np.ndarray]:
        acting = paths.reachable(self._table, self._table.allowed)
        return acting, acting

    def _objective(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        likelihood, gradient = self._soft.likelihood(self._terms.reward(point), self._counts)
        return float(point @ point) / 2 - likelihood, point - self._terms.pass_back(gradient)

    def _line(self) -> Line:
        loss = self._descent.loss / self._shown
        return {"steps": self._updates, "return_mean": None, "policy_loss": loss}


def _check_possible(
    table: Transitions, states: np.ndarray, actions: np.ndarray, ended: np.ndarray, name: str | None
) -> None:
    count, width = table.allowed.shape
    if not (allowed := table.allowed[states, actions]).all():
        raise UsageError(
            f"demos={name}: the environment forbids row {allowed.argmin():,}'s action."
        )
    pairs = np.repeat(np.arange(count * width), np.diff(table.first))
    known = (pairs * count + table.successor)[(table.probability > 0) & ~table.terminal]
    possible = ended | np.isin((states * width + actions) * count + np.roll(states, -1), known)
    if not possible.all():
        raise UsageError(
            f"demos={name}: by the environment's table, row {possible.argmin():,} cannot lead to "
            "the next. Is it another environment's, or is an episode's end not marked?"
        )
