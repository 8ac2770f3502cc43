"""Scores a table, to rank its checkpoint and to answer `stop_return`."""

import math
import time
from typing import NamedTuple

import numpy as np

from a3c.agents.evaluation import Evaluation, play_episode, played_enough
from a3c.agents.policy import Policy
from a3c.baselines import planning
from a3c.baselines.problem import Problem
from a3c.config.tables import PREDICTING
from a3c.envs import dynamics
from a3c.envs.transitions import Transitions
from a3c.models.table import Table
from a3c.runs.snapshot import Snapshot
from a3c.runtime.interrupts import Interrupts

LEAST_SECONDS = 1.0
# Cheap episodes go on past `evaluation.episodes`, until one of these is used up.
AMPLE_EPISODES, AMPLE_STEPS, AMPLE_SECONDS = 1000, 2000, 0.5
MOST_SCORED_STATES = 10**8  # times the steps of an episode


class Score(NamedTuple):
    return_mean: float
    episodes: int | str  # "all" if it is exact
    variance: float = 0.0  # of that mean

    @classmethod
    def of(cls, result: Evaluation) -> Score:
        return cls(result.return_mean, result.episodes, result.return_std**2 / result.episodes)

    def beats(self, other: Score) -> bool:
        """Whether it is higher by more than luck or rounding explains."""
        doubt = 2 * math.sqrt(self.variance + other.variance) + 1e-9 * abs(self.return_mean)
        return self.return_mean - other.return_mean > doubt


def policy_of(problem: Problem, snapshot: Snapshot) -> Table:
    blueprint = problem.blueprint
    model = Table(blueprint.observation_space, blueprint.action_space, problem.config)
    model.restore(blueprint.layout, snapshot.weights, {})
    return model


def exact(
    problem: Problem, table: Transitions, chances: np.ndarray, longest: int = 0
) -> float | None:
    """Return a policy's score on a table that is the whole truth, unless that takes too long."""
    horizon = problem.episode_cap(longest)
    horizon = min(horizon, dynamics.time_limit(problem.env) or horizon)
    if horizon * len(table.start) > MOST_SCORED_STATES:
        return None
    return planning.expected_return(table, chances, horizon)


def scored(
    problem: Problem, snapshot: Snapshot, seconds: float, interrupts: Interrupts
) -> Score | None:
    """Return the exact score where the table gives it, and else that of ample episodes."""
    if dynamics.is_table(problem.env) and not problem.model.states.blind:
        table, policy = dynamics.transitions_of(problem.env), policy_of(problem, snapshot)
        if problem.config.algo in PREDICTING:  # its chances are even, but were rounded
            chances = planning.evenly(policy.chances > 0)
        else:
            chances = planning.greedy(policy.scores, table.allowed)
        mean = exact(problem, table, chances, snapshot.counters.longest_episode)
        if mean is not None:
            return Score(mean, "all")
    result = played(problem, snapshot, seconds, interrupts, ample=True)
    return Score.of(result) if result else None


def played(
    problem: Problem,
    snapshot: Snapshot,
    seconds: float,
    interrupts: Interrupts,
    *,
    ample: bool = False,
) -> Evaluation | None:
    """Begin episodes for `seconds`, or for as long as `stop_return` is in reach."""
    config, counters = problem.config, snapshot.counters
    policy = Policy(policy_of(problem, snapshot), config, counters.steps)
    result, began = Evaluation(), time.monotonic()
    episode = {
        "seed": config.seed + counters.steps,
        "cap": problem.episode_cap(counters.longest_episode),
    }
    while True:
        for _ in play_episode(
            policy, problem.envs, result, sample=config.algo in PREDICTING, **episode
        ):
            if interrupts.signal:
                return None
        spent = time.monotonic() - began
        few = result.episodes < AMPLE_EPISODES and sum(result.lengths) < AMPLE_STEPS
        if ample and few and spent < AMPLE_SECONDS:
            continue
        if played_enough(result, config, late=spent > seconds):
            return result
