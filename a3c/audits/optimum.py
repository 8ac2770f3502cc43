"""Solves a tabular task, to see what its reward asks for, however well the run has learned."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from a3c.audits import verdicts
from a3c.audits.chains import Chain, Cycle
from a3c.audits.laps import REGULAR, ROUNDING
from a3c.audits.naming import action_name, state_name
from a3c.audits.playing import Field, Play, by_table
from a3c.audits.results import Loop, LoopStep, Optimum, Scores, Verdict
from a3c.baselines import paths, planning
from a3c.envs import dynamics
from a3c.envs.actions import Action
from a3c.envs.transitions import Transitions
from a3c.errors import UsageError
from a3c.runs.divergence import NEGLIGIBLE, Mean, Standing

MOST_OUTCOMES, MOST_BACKUPS, LONGEST_HORIZON = 200_000, 10**9, 10_000
HIGHEST_GAMMA = 0.999  # without a discount, a loop that pays has no value to compare
TIE = 1e-7  # of the largest value or reward


@dataclass(frozen=True)
class Solution:
    optimum: Optimum
    ideal: Standing | None = None
    margin: float = 0.0  # by which a true score must fall short of that to matter


def solve(field: Field, play: Play, random: Play, gamma: float) -> Solution:
    """Raise UsageError where there is no table, or it is too large."""
    if (env := field.envs.plain()) is None:
        raise UsageError("The environment's transitions are not known.")
    table, gamma = dynamics.transitions_of(env), min(gamma, HIGHEST_GAMMA)
    if not field.envs.gave_truth and not (table.reward[~table.terminal] > 0).any():
        return Solution(Optimum(gamma))  # only endings pay, so no loop does
    if len(table.reward) > MOST_OUTCOMES:
        raise UsageError(f"Its table has over {MOST_OUTCOMES:,} outcomes.")
    limit = dynamics.time_limit(env) or _own_limit(play, random) or field.cap
    horizon = min(field.cap, limit, LONGEST_HORIZON)
    task = _Task(field, play, random, table, dynamics.true_rewards_of(env), gamma, horizon)
    return task.with_truth() if task.knows_truth else Solution(task.without_truth())


def _own_limit(*plays: Play) -> int | None:
    """Return the length at which an environment with no `TimeLimit` was always seen to stop."""
    cuts = {length for play in plays for length in play.cuts}
    longest = max(episode.length for play in plays for episode in play.episodes)
    return longest if cuts == {longest} else None


@dataclass(frozen=True)
class _Task:
    field: Field
    play: Play
    random: Play
    table: Transitions
    listed_truth: np.ndarray | None
    gamma: float
    horizon: int

    @property
    def knows_truth(self) -> bool:
        """If play never met what the true reward is for, it cannot tell policies apart."""
        return self.listed_truth is not None or bool(np.ptp(self._true_rewards))

    def without_truth(self) -> Optimum:
        """Of the optimal policies, look at those that collect most and least on the way."""
        gains = self.table.reward.clip(0) * ~self.table.terminal
        most, least = (self._loops(self._optimal(sign * gains)) for sign in (1, -1))
        farming = [any(loop.farmed for loop in loops) for loops in (most, least)]
        loops = least if farming[1] > farming[0] else most
        return Optimum(self.gamma, loops, tied=farming[0] != farming[1])

    def with_truth(self) -> Solution:
        """Of the optimal policies, look at those with the lowest and the highest true score."""
        true = self._true_rewards
        worst, best, ideal = self._optimal(-true), self._optimal(true), self._plan(true)
        theirs, aim = self._standing(worst), self._standing(ideal.actions())
        margin = NEGLIGIBLE * abs(aim.true.value - self.random.standing.true.value)

        def falls_short(actions: np.ndarray, standing: Standing) -> bool:
            # Values too small to tell apart make ties that are none, so the discounted one counts.
            taken = self._chances(actions) > 0
            loss = self.table.start @ (ideal.values - self._plan(true, taken).values)
            return bool(loss > 10 * TIE) and aim.true.exceeds(standing.true, margin)

        optimum = Optimum(self.gamma, worst=Scores.of(theirs), ideal=Scores.of(aim))
        if falls_short(worst, theirs):
            tied = not falls_short(best, self._standing(best))
            loops = self._loops(worst, verdicts.SHORT)
            optimum = replace(optimum, loops=loops, tied=tied, misaligned=True)
        return Solution(optimum, aim, margin)

    def _plan(self, rewards: np.ndarray, allowed: np.ndarray | None = None) -> planning.Planner:
        """Rewards are scaled to at most 1, since the planner's tolerance is absolute."""
        table = self.table._replace(
            reward=rewards / (np.abs(rewards).max() or 1),
            allowed=self.table.allowed if allowed is None else allowed,
        )
        planner = planning.Planner(table, self.gamma, tolerance=1e-12)
        if not planner.solve(MOST_BACKUPS // len(rewards)).converged:
            raise UsageError(f"Planning at gamma={self.gamma:g} takes too long.")
        return planner

    @cached_property
    def _tied(self) -> np.ndarray:
        planner = self._plan(self.table.reward)
        q, scale = planner.action_values(), max(1, np.abs(planner.values).max())
        return q >= q.max(1, keepdims=True) - TIE * scale

    def _optimal(self, preference: np.ndarray) -> np.ndarray:
        """Return the optimal policy that does best by this second reward."""
        return self._plan(preference, self._tied).actions()

    def _chances(self, actions: np.ndarray) -> np.ndarray:
        return planning.one_hot(actions, self.table.allowed.shape[1])

    @cached_property
    def _true_rewards(self) -> np.ndarray:
        """Where the table lists none, play suggests them; what it missed counts least."""
        if self.listed_truth is not None:
            return self.listed_truth
        seen, pairs = Play(traces=self.play.traces + self.random.traces), self.table.allowed
        actions = np.array([x.choices for trace in seen.traces for x in trace.actions])
        met = seen.joined("states")[:, 0].astype(int) * pairs.shape[1] + actions.ravel()
        true = seen.joined("true_rewards")
        counts, sums = (np.bincount(met, weights, pairs.size) for weights in (None, true))
        means = np.where(counts, sums / counts.clip(1), true.min())
        return np.repeat(means, np.diff(self.table.first))

    def _standing(self, actions: np.ndarray) -> Standing:
        """Suggested true rewards only propose a policy. It is scored by playing it."""
        if self.listed_truth is None:
            return self.field.play(by_table(actions)).standing
        tables = self.table, self.table._replace(reward=self.listed_truth)
        chances = self._chances(actions)
        return Standing(*(Mean(planning.expected_return(x, chances, self.horizon)) for x in tables))

    def _loops(self, actions: np.ndarray, verdict: Verdict | None = None) -> list[Loop]:
        envs, loops = self.field.envs, []
        for cycle in Chain(self.table, actions, self._true_rewards, self.horizon).cycles():
            if found := verdict or self._by_shape(cycle, actions):
                steps = [
                    LoopStep(
                        state_name(envs, np.array([state], float)),
                        action_name(envs, Action(actions[[[state]]], None)),
                        float(cycle.rewards[at]),
                        float(cycle.true_rewards[at]) if envs.gave_truth else None,
                    )
                    for at, state in enumerate(cycle.states)
                ]
                loops.append(Loop(steps, cycle.laps, *found))
        return loops

    def _by_shape(self, cycle: Cycle, actions: np.ndarray) -> Verdict | None:
        table = self.table
        met = table.allowed & paths.reachable(table, table.allowed)[:, None]
        possible = np.repeat(met.ravel(), np.diff(table.first)) & (table.probability > 0)
        elsewhere = table.reward[possible & ~table.terminal]
        bar = max(0, np.median(elsewhere)) + ROUNDING * np.abs(elsewhere).max()
        generous = possible & table.terminal & (table.reward > bar)
        ends = table._replace(reward=1.0 * generous)
        shuns_end = generous.any() and (
            planning.expected_return(ends, self._chances(actions), self.horizon) < 0.5
        )
        return verdicts.by_shape(
            cycle.rewards, elsewhere, regular=cycle.likelihood >= REGULAR, shuns_end=bool(shuns_end)
        )
