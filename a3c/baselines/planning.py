"""Dynamic programming on a sparse table of transitions (Sutton and Barto 2018, chapter 4)."""

import math

import numpy as np

from a3c.baselines import paths
from a3c.baselines.kernels import sweeps
from a3c.config import tables
from a3c.envs.transitions import Transitions
from a3c.errors import UsageError

TOLERANCE = tables.TOLERANCE
ROUNDING = 8 * float(np.finfo(float).eps)
_NO_POLICY = np.zeros((0, 0))


class Unbounded(UsageError):
    """Without a discount, some value is infinite."""

    def __init__(
        self,
        message: str = "With gamma=1 the values do not settle, since some episodes gain or lose "
        "for ever. Set gamma below 1.",
    ) -> None:
        super().__init__(message)


class Planner:
    """Value iteration; or, given `chances` [S, A], policy evaluation, and with `improving` policy
    iteration. `reward` [S, A] takes the place of the table's own.
    """

    def __init__(
        self,
        table: Transitions,
        gamma: float,
        *,
        chances: np.ndarray | None = None,
        improving: bool = False,
        reward: np.ndarray | None = None,
        tolerance: float = TOLERANCE,
    ) -> None:
        self.table, self._gamma = table, gamma
        self._improving, self._tolerance = improving, tolerance
        shape = table.allowed.shape
        reward = table.expected_rewards() if reward is None else np.broadcast_to(reward, shape)
        self._largest_reward = float(np.abs(reward).max())
        self._reward = reward = reward.astype(float)
        self.chances = _NO_POLICY if chances is None else np.array(chances, float).reshape(shape)
        self._evaluating = chances is not None and not improving
        weight, allowed = np.where(table.terminal, 0, gamma * table.probability), table.allowed
        if gamma == 1:
            kept = self._finite_pairs()
            left_out = ~kept.any(1, keepdims=True)  # their values stay 0
            weight[np.repeat(np.repeat(left_out, shape[1]), np.diff(table.first))] = 0
            reward, allowed = np.where(left_out, 0, reward), np.where(left_out, allowed, kept)
        self._backup = sweeps.Backup(
            table.first.astype(np.uint64),
            table.successor.astype(np.uint32),
            weight,
            np.where(allowed, reward, -np.inf).ravel(),
        )
        self.values = np.zeros(shape[0])
        self.sweeps, self.change, self.converged = 0, math.inf, False
        self._streak, self._earlier_change = 0, math.inf  # of sweeps with one policy

    def solve(self, most_sweeps: float = math.inf) -> Planner:
        while not self.converged and self.sweeps < most_sweeps:
            self.sweep()
        return self

    def sweep(self) -> None:
        """Directions alternate, so that news crosses the table whichever way it has to go."""
        before = self.change
        self.change = sweeps.sweep(self._backup, self.chances, self.values, self.sweeps % 2 == 1)
        self.sweeps += 1
        self._streak += 1
        if self.change < (self._tolerance if self.change < before else self._resolution()):
            self.converged = not (self._improve() if self._improving else self._start_lower())
            self._streak, self._earlier_change = 0, math.inf
        elif self._gamma == 1 and self._streak.bit_count() == 1:
            self._check_bounded()

    def action_values(self) -> np.ndarray:
        """Return q as [S, A]; a forbidden action has minus infinity."""
        q = np.empty(self.table.allowed.shape)
        sweeps.fill_action_values(self._backup, self.values, q.reshape(-1))
        return q

    def actions(self) -> np.ndarray:
        """Return a best action for each state.

        Without a discount, dawdling for ever ties with arriving, so a tie goes to getting nearer.
        """
        q = self.action_values()
        if self._gamma < 1 or self._evaluating:
            return q.argmax(1)
        earning = self._earning_actions(q)
        return np.where(earning < 0, q.argmax(1), earning)

    def _finite_pairs(self) -> np.ndarray:
        """Return the pairs to plan with. The others lose for ever, or no episode meets them."""
        table, reward = self.table, self._reward
        if self._evaluating:
            kept = table.allowed & paths.settling(table, self.chances, reward)[:, None]
        else:
            ending, met = paths.ending(table), paths.reachable(table, table.allowed)[:, None]
            # From these one can go on at no cost, so their states are worth at least 0.
            self._resting = paths.lasting(table, table.allowed & (reward == 0))
            gaining = paths.lasting(table, table.allowed & ~ending) & (reward > 0)
            kept = paths.surely(table, table.allowed & (met | ~gaining), ending | self._resting)
            self._kept = kept
            if (gaining & met & ~kept.any(1, keepdims=True)).any():
                raise Unbounded
        if table.start[~kept.any(1)].any():
            raise Unbounded
        if self._improving:  # its first policy must have finite values too
            rests = self._resting.any(1, keepdims=True)
            safe = np.where(
                rests, self._resting, np.where(kept.any(1)[:, None], kept, table.allowed)
            )
            sound = paths.settling(table, self.chances, reward)
            sound &= paths.towards(table, self.chances > 0, ~kept) < 0
            self.chances = np.where(sound[:, None], self.chances, evenly(safe))
        return kept

    def _earning_actions(self, q: np.ndarray) -> np.ndarray:
        """Return best actions that lead to the end, or else to rest at a value of 0; or -1."""
        table, best, margin = self.table, q.max(1, keepdims=True), self._margin()
        tied = q >= best - margin
        actions = paths.towards(table, tied, paths.ending(table))
        if (actions < 0).any():
            rest = paths.towards(table, tied, self._resting & (best <= margin))
            actions = np.where(actions < 0, rest, actions)
        return actions

    def _start_lower(self) -> bool:
        """A free wait keeps up any value that was once too high. From below, none ever is."""
        if self._gamma < 1 or self._evaluating:
            return False
        planned = self._kept.any(1)
        if (self._earning_actions(self.action_values())[planned] >= 0).all():
            return False
        depth = 1000 * (np.abs(self.values).max() + self._largest_reward)
        if depth > 1e12 * self._largest_reward * len(self.values):
            raise Unbounded
        self.values[:] = np.where(planned & ~self._resting.any(1), -depth, 0)
        return True

    def _resolution(self) -> float:
        return max(self._tolerance, ROUNDING * float(np.abs(self.values).max()))

    def _margin(self) -> float:
        """Values closer than this are tied, for all that sweeps can tell."""
        return self._resolution() / max(1 - self._gamma, 1e-3)

    def _improve(self) -> bool:
        """Become greedy, but keep a tied action, or the policy might cycle."""
        raised = False
        if self._gamma == 1:  # a free wait ties with any value, so it would never be taken up
            low = self._resting.any(1) & (self.values < -self._margin())
            self.values[low], raised = 0, bool(low.any())
        q, kept = self.action_values(), self.chances.argmax(1)
        tied = q[np.arange(len(q)), kept] >= q.max(1) - self._margin()
        stays = tied & (self.chances.max(1) == 1)
        self.chances = one_hot(np.where(stays, kept, self.actions()), q.shape[1])
        return raised or not stays.all()

    def _check_bounded(self) -> None:
        """A change may stay level for as long as a loop beats the costliest way out of it."""
        share, self._earlier_change = self.change / self._earlier_change, self.change
        if self._evaluating or self._streak < 16 or share < 0.5:
            return
        patience = 1000 + len(self.values) * self._largest_reward / self.change
        if (share > 1 - 1e-6 and self._streak > patience) or self._gains_for_ever():
            raise Unbounded

    def _gains_for_ever(self) -> bool:
        """Whether some loop pays, on which no backup lowers a value and some raise one."""
        table, rise = self.table, self.action_values() - self.values[:, None]
        loop = self._kept & ~paths.ending(table) & (rise >= -ROUNDING * np.abs(self.values).max())
        for goals in (self._reward > 0, rise > self._margin()):
            loop = paths.surely(table, loop, goals)
        return bool((loop & (self._reward > 0)).any())


def value_iteration(table: Transitions, gamma: float, reward: np.ndarray | None = None) -> Planner:
    """Return the solved planner: see its `values`, `action_values()` and `actions()`."""
    return Planner(table, gamma, reward=reward).solve()


def one_hot(actions: np.ndarray, count: int) -> np.ndarray:
    return (actions[:, None] == np.arange(count)).astype(float)


def greedy(scores: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    return one_hot(np.where(allowed, scores, -np.inf).argmax(1), scores.shape[1])


def evenly(allowed: np.ndarray) -> np.ndarray:
    return allowed / allowed.sum(-1, keepdims=True)


def expected_return(table: Transitions, chances: np.ndarray, horizon: int) -> float:
    """Return a policy's exact mean score, undiscounted, in episodes cut after `horizon` steps."""
    now, then, total = table.start.copy(), np.zeros(len(table.start)), 0.0
    for _ in range(horizon):
        total += sweeps.flow(table, chances, now, then)
        now, then = then, now
        if now.sum() < 1e-14:
            break
    return total
