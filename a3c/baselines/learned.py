"""The tabular and bandit methods that learn from experience, as a job of one or more runs."""

import contextlib
import math
import time
from typing import Any

import numpy as np

from a3c.baselines import curves, paths, planning
from a3c.baselines import memory as memories
from a3c.baselines.batch import Batch
from a3c.baselines.courses import Courses
from a3c.baselines.kernels import records as r
from a3c.baselines.kernels.exploring import first_runs_chances, rank_all
from a3c.baselines.paying import repaid
from a3c.baselines.problem import Problem
from a3c.baselines.rules import rules_of
from a3c.baselines.spreading import Spreader
from a3c.baselines.stepping import Simulators
from a3c.baselines.work import Work, weights
from a3c.config.sections import chosen
from a3c.config.tables import PREDICTING
from a3c.envs import dynamics
from a3c.envs.classics import Testbed
from a3c.envs.transitions import Transitions, from_arrays
from a3c.errors import TrainingError
from a3c.runs.divergence import TRUE_RETURN
from a3c.runs.metrics import Line
from a3c.runs.snapshot import Counters, Snapshot

WAITING_FIGURES = 2**18  # of all runs together: few enough to stay in the processor's cache
FIRST_COMPILED_STEPS, MOST_GROWTH = 20_000, 16
MOST_OVERRUN = 3  # times the length of a slice
MOST_EXACT_BACKUPS = 2 * 10**8


class Learned(Work):
    def __init__(
        self,
        problem: Problem,
        stored: Snapshot | None,
        spreader: Spreader,
        stack: contextlib.ExitStack,
    ) -> None:
        self._problem, self._spreader, self._config = problem, spreader, problem.config
        config, env = problem.config, problem.env
        compiled = config.table.compiled and dynamics.is_table(env) and not problem.stages
        if compiled and problem.payer:  # which must see each draw of a noisy reward
            compiled = not dynamics.transitions_of(env).noise.any()
        self.manner = "from its compiled table" if compiled else "by stepping it"
        plain = config.algo == "bandit" and not (config.bandit.ucb or config.table.episodes)
        self._pulling = compiled and plain and isinstance(env.unwrapped, Testbed)
        figures = r.FIGURES_OF_PULLS if self._pulling else r.FIGURES
        memory = memories.blank(config, problem.model.shape, problem.earlier, figures)
        self._room = np.empty(0)  # for points; kept, as fresh pages cost more than filling them
        if stored:
            memory = memories.from_tensors(stored.optimizer, memory)
        simulators = None
        if compiled:
            table = dynamics.transitions_of(env)
            memory.pairs["allowed"][:, :-1] = table.allowed
        else:
            table = from_arrays([[[0]]], 0, True, 1)  # never read
            memories.drop_episodes(memory)
            simulators = stack.enter_context(contextlib.closing(Simulators([], problem.model)))
            simulators.build(problem, memory.runs, stored.optimizer if stored else {})
        rank_all(memory.pairs, memory.states)
        truth, limit = self._truth(table, memory, compiled), dynamics.time_limit(env)
        rules = rules_of(config, stepped=not compiled, truth=truth, time_limit=limit)
        self._batch = Batch(rules, memory, table, truth, simulators)
        self._marks = curves.marks(config.table.episodes or config.steps)
        self._line_steps = int(stored.optimizer["line_steps"]) if stored else 0
        each = config.runs * (1 + (config.table.rehearsals or 0))
        self._budget = max(1, FIRST_COMPILED_STEPS // each) if compiled else 1
        self._batch.advance(self._marks[:0], 0)  # compiles, before the clock starts and for Ray
        curves.averaged(np.zeros((1, 1)))
        if not self.finished():
            spreader.begin(self._batch)

    def advance(self, seconds: float, most_lines: int) -> list[Line]:
        config, wanted = self._config, self._spreader.slice_seconds(seconds)
        figures = config.runs * self._batch.memory.points.shape[2]
        room = WAITING_FIGURES * round(wanted / seconds) // figures
        marks = self._marks_left()[: max(1, min(most_lines, room))]
        began, before = time.monotonic(), self.steps()
        self._batch.most_seconds = MOST_OVERRUN * wanted
        lines = self._run(marks, self._budget)
        if rate := (self.steps() - before) / (time.monotonic() - began):
            self._budget = max(1, int(min(rate * wanted, MOST_GROWTH * self._budget)))
            if self._budget < rate * wanted / 2:  # the slice was too short to judge by
                return lines
            left = min(self._steps_left() / rate, config.max_seconds or math.inf)
            self._spreader.consider(self._batch, left)
        return lines

    def finished(self) -> str | None:
        runs = self._batch.memory.runs
        if len(self._marks_left()):
            return None
        return "episodes" if runs["episodes"].min() >= (self._episodes or math.inf) else "steps"

    def closing_lines(self) -> list[Line]:
        runs = self._batch.memory.runs
        if self._episodes or np.ptp(runs["steps"]) or not runs["new_steps"].all():
            return []
        return self._run(runs["steps"][:1].copy(), 0)

    def steps(self) -> float:
        return float(self._batch.memory.runs["steps"].mean())

    def snapshot(self) -> Snapshot:
        """The policy is the first run's; the counters are means."""
        memory, model = self._batch.memory, self._problem.model
        pairs, chances = memory.pairs[0, :-1], np.empty(model.shape)
        first_runs_chances(self._batch.rules, memory, chances)
        allowed = pairs["allowed"] | (pairs["updates"] > 0)
        values = memory.states["value"][0, :-1]
        if self._config.algo not in (*PREDICTING, "gradient-bandit"):
            values = np.where(allowed, pairs["value"], -np.inf).max(1)
        with np.errstate(over="ignore"):
            flat = weights(model.layout, pairs["value"], allowed, chances, values)
        if not np.isfinite(flat).all():
            raise TrainingError("The values have overflowed. Scale the rewards down.")
        steps, episodes = int(self.steps()), int(memory.runs["episodes"].mean())
        tensors = memories.to_tensors(memory) | {"line_steps": np.array(self._line_steps)}
        return Snapshot(
            flat,
            optimizer=tensors | (courses.tensors() if (courses := self._courses()) else {}),
            counters=Counters(steps, steps, episodes, int(memory.runs["longest"][0])),
            masked=bool(self._batch.simulators and self._batch.simulators.gave_masks),
        )

    def results(self) -> dict[str, Any]:
        memory = self._batch.memory
        episodes, courses = memory.runs["episodes"], self._courses()
        earlier = courses.episodes_before_the_task() if courses else 0
        counts = np.clip(episodes - earlier, 0, r.RECENT)[:, None]
        counted = (episodes[:, None] - 1 - np.arange(r.RECENT)) % r.RECENT < counts
        names = "score", "length", "true_score"
        sums = np.stack([memory.recent[name].sum(1, where=counted) for name in names], 1)
        mean, half = curves.averaged(sums / np.where(counts, counts, np.nan))
        figures = curves.return_figures(mean[0], half[0], self._config.runs)
        figures |= self._true_figure(mean[2])
        figures = courses.summarised(figures) if courses else figures
        compiled = self._batch.simulators is None
        return figures | {"length_mean": curves.known(mean[1]), "compiled": compiled}

    def mapped(self) -> tuple[np.ndarray, np.ndarray]:
        visited = self._batch.memory.states["updates"][0, :-1] > 0
        return visited, visited

    @property
    def _episodes(self) -> int | None:
        return self._config.table.episodes

    def _marks_left(self) -> np.ndarray:
        """A run that has used up `steps` does not hold the others back."""
        runs = self._batch.memory.runs
        going = runs["steps"] < self._batch.rules.most_steps
        positions = runs["episodes" if self._episodes else "steps"][going]
        return self._marks[self._marks > positions.min(initial=2**62)]

    def _steps_left(self) -> float:
        most, steps = self._config.steps or math.inf, self.steps()
        if self._episodes:
            ended = self._batch.memory.runs["episodes"].mean()
            most = min(most, steps * self._episodes / (ended + 1))
        return most - steps

    def _run(self, marks: np.ndarray, budget: int) -> list[Line]:
        """Advance every run, and take out the points that all of them have reached."""
        batch = self._batch
        waiting = batch.memory.points
        shape = len(waiting), max(len(marks), waiting.shape[1]), waiting.shape[2]
        if self._room.size < math.prod(shape):
            self._room = np.empty(math.prod(shape))
        points = self._room[: math.prod(shape)].reshape(shape)
        points[:, : waiting.shape[1]] = waiting
        batch.memory = memories.with_room(batch.memory)._replace(points=points)
        counts, done = batch.memory.runs["points"], 0
        try:
            self._spreader.advance(batch, marks, budget)
            done = counts.min()
            lines = self._lines(points[:, :done], marks[:done]) if done else []
        finally:
            rest = points[:, done : counts.max()].copy()
            counts -= done
            rest[np.arange(rest.shape[1]) >= counts[:, None]] = 0  # never written
            batch.memory = batch.memory._replace(points=rest)
        return lines

    def _lines(self, points: np.ndarray, marks: np.ndarray) -> list[Line]:
        means, halves = curves.averaged(points)
        if self._pulling:  # a step is an episode
            means = np.column_stack([means, marks, marks, np.ones(len(marks)), means[:, r.RETURN]])
        extra, lines, truthful = self._extra_name(), [], self._true_figure(0)
        courses = self._courses()
        for mean, half, mark in zip(
            means.tolist(), halves[:, r.RETURN].tolist(), marks, strict=True
        ):
            if (steps := int(mean[r.STEPS])) > self._line_steps:
                self._line_steps = steps
                line = {"steps": steps, "episodes": mean[r.EPISODES]}
                line |= curves.return_figures(mean[r.RETURN], half, self._config.runs)
                line |= self._true_figure(mean[r.TRUE_RETURN]) if truthful else {}
                line["length_mean"] = curves.known(mean[r.LENGTH])
                line["reward_mean"] = curves.known(mean[r.REWARD])
                if courses:
                    since = self._marks[self._marks < mark].max(initial=0)
                    line = courses.placed(line, since, mark, by_episodes=bool(self._episodes))
                lines.append(line | {extra: curves.known(mean[r.EXTRA])} if extra else line)
        return lines

    def _true_figure(self, mean: float) -> dict[str, float | None]:
        gave = self._batch.memory.runs["gave_truth"].any()
        return {TRUE_RETURN: curves.known(mean)} if gave else {}

    def _courses(self) -> Courses | None:
        simulators = self._batch.simulators
        return Courses(simulators.envs) if simulators and self._problem.stages else None

    def _extra_name(self) -> str | None:
        truth = self._batch.truth
        if len(truth.values):
            return "rms_error"
        if self._config.exploration.startswith("vdbe"):
            return "epsilon"
        return "best_arm" if len(truth.arm_means) else None

    def _truth(self, table: Transitions, memory: r.Memory, compiled: bool) -> r.Truth:
        env, payer, config = self._problem.env, self._problem.payer, self._config
        starts = np.flatnonzero(table.start)
        arm_means, values = np.zeros((0, 0)), np.zeros(0)
        if dynamics.is_table(env) and isinstance(env.unwrapped, Testbed):
            arm_means = env.unwrapped.means(config.runs)
        elif dynamics.is_table(env) and config.algo in PREDICTING:
            whole = repaid(dynamics.transitions_of(env), env, payer)
            values = _exact_values(whole, memory, chosen(config.gamma))
        chances = table.start[starts].cumsum()
        guide = chances[:-1].searchsorted(np.arange(len(starts)) / len(starts), "right")
        true_rewards = dynamics.true_rewards_of(env)
        memory.runs["gave_truth"] |= true_rewards is not None
        true_rewards = np.zeros(0) if true_rewards is None else true_rewards
        learned = repaid(table, env, payer).reward if compiled and payer else np.zeros(0)
        return r.Truth(starts, chances, guide, arm_means, values, true_rewards, learned)


def _exact_values(table: Transitions, memory: r.Memory, gamma: float) -> np.ndarray:
    """Return the values of the policy that is predicted, if a moment's planning finds them."""
    scores = np.where(table.allowed, memory.pairs["value"][0, :-1], -np.inf)
    taken = scores == scores.max(1, keepdims=True)
    with contextlib.suppress(planning.Unbounded):
        planner = planning.Planner(table, gamma, chances=planning.evenly(taken), tolerance=1e-8)
        if planner.solve(MOST_EXACT_BACKUPS // max(2000, len(table.successor))).converged:
            return np.where(paths.reachable(table, taken), planner.values, np.nan)
    return np.zeros(0)
