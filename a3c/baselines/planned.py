"""The planning methods as a job. A step is a sweep."""

import logging
import time
from functools import cached_property
from typing import Any

import numpy as np

from a3c.baselines import curves, judging, paths, planning
from a3c.baselines.paying import repaid
from a3c.baselines.problem import Problem
from a3c.baselines.work import Work, weights
from a3c.config.sections import chosen
from a3c.envs.dynamics import is_table, transitions_of, true_rewards_of
from a3c.envs.transitions import from_arrays
from a3c.errors import UsageError
from a3c.models.table import FORBIDDEN
from a3c.runs.divergence import TRUE_RETURN
from a3c.runs.metrics import Line
from a3c.runs.snapshot import Counters, Snapshot
from a3c.runtime.interrupts import Interrupts

log = logging.getLogger("a3c")


class Planned(Work):
    manner = "from its table of transitions"

    def __init__(self, problem: Problem, stored: Snapshot | None, interrupts: Interrupts) -> None:
        self._interrupts = interrupts
        self._problem, config = problem, problem.config
        self._evaluating = config.algo == "policy-evaluation"
        try:
            self._table = table = transitions_of(problem.env)
        except UsageError as error:
            raise UsageError(f"{error} algo=q-learning and algo=dyna-q need no table.") from None
        chances = planning.evenly(table.allowed)
        if earlier := problem.earlier:
            chances = planning.greedy(earlier.scores, table.allowed)
        self._planner = planner = planning.Planner(
            repaid(table, problem.env, problem.payer),
            chosen(config.gamma),
            chances=None if config.algo == "value-iteration" else chances,
            improving=config.algo == "policy-iteration",
            tolerance=chosen(config.table.tolerance),
        )
        if stored:
            planner.sweeps = stored.counters.steps
            planner.values, planner.chances = (stored.optimizer[k] for k in ("values", "chances"))
            planner.change = float(stored.optimizer["change"])
            planner.converged = bool(stored.optimizer["converged"])
        elif earlier and config.gamma != 1:  # without a discount, a wrong start may never fade
            planner.values[:] = earlier.values
        planning.value_iteration(from_arrays([[[0]]], 0, True, 1), 0)  # compiles, off the clock
        self._marks = set(curves.marks(None).tolist())
        self._first_sweep = planner.sweeps

    def advance(self, seconds: float, most_lines: int) -> list[Line]:
        until, lines = time.monotonic() + seconds, []
        while not self.finished():
            self._planner.sweep()
            if self._planner.sweeps in self._marks and not self.finished():
                lines.append(self._line(None))
            if len(lines) == most_lines or time.monotonic() > until:
                break
        return lines

    def finished(self) -> str | None:
        if self._planner.converged:
            return "converged"
        return "steps" if self._planner.sweeps >= (self._problem.config.steps or np.inf) else None

    def closing_lines(self) -> list[Line]:
        sweeps = self._planner.sweeps
        if not self._planner.converged and not self._interrupts.signal:
            log.warning(
                "Planning has not converged: values still moved by %.3g in sweep %s. "
                "Raise steps or max_seconds, and --resume.",
                self._planner.change,
                f"{sweeps:,}",
            )
        missing = sweeps > self._first_sweep and (self.finished() or sweeps not in self._marks)
        return [self._line(self._return) | self._true_figure] if missing else []

    def steps(self) -> float:
        return self._planner.sweeps

    def snapshot(self) -> Snapshot:
        planner, chances = self._planner, self._chances()
        scores = chances
        if not self._evaluating:  # the planner's choice among ties must survive the rounding
            scores = np.maximum(planner.action_values(), FORBIDDEN).astype(np.float32)
            scores[chances == 1] = np.nextafter(scores.max(1), np.float32(np.inf))
        names = "values", "chances", "change", "converged"
        return Snapshot(
            weights(
                self._problem.model.layout, scores, self._table.allowed, chances, planner.values
            ),
            optimizer={name: np.asarray(getattr(planner, name)) for name in names},
            counters=Counters(steps=planner.sweeps, updates=planner.sweeps),
        )

    def results(self) -> dict[str, Any]:
        return self._line(self._return) | self._true_figure | {"converged": self._planner.converged}

    def mapped(self) -> tuple[np.ndarray, np.ndarray]:
        table = self._table
        acting = paths.reachable(table, table.allowed)
        valued = acting.copy()
        ends = table.successor[table.terminal]
        valued[ends] |= self._planner.values[ends] == 0
        return valued, acting

    def _chances(self) -> np.ndarray:
        if self._evaluating:
            return self._planner.chances
        return planning.one_hot(self._planner.actions(), self._table.allowed.shape[1])

    @cached_property
    def _return(self) -> float | None:
        """Of the final policy alone: it may cost as much as the planning did."""
        problem = self._problem
        if not self.finished():
            return None
        if is_table(problem.env):
            return judging.exact(problem, self._table, self._chances())
        if not problem.config.evaluation.episodes:
            return None
        # P does not show where the environment's own `step` cuts an episode.
        score = judging.scored(problem, self.snapshot(), judging.LEAST_SECONDS, self._interrupts)
        return score.return_mean if score else None

    @cached_property
    def _true_figure(self) -> Line:
        problem = self._problem
        if self._return is None or not problem.envs.gave_truth:
            return {}
        if (true := true_rewards_of(problem.env)) is not None:
            table = self._table._replace(reward=true)
            return {TRUE_RETURN: judging.exact(problem, table, self._chances())}
        seconds = judging.LEAST_SECONDS
        result = judging.played(problem, self.snapshot(), seconds, self._interrupts, ample=True)
        return {TRUE_RETURN: result.true_return_mean if result else None}

    def _line(self, score: float | None) -> Line:
        return {
            "steps": self._planner.sweeps,
            "return_mean": score,
            "start_value": float(self._table.start @ self._planner.values),
            "change": curves.known(self._planner.change),
        }
