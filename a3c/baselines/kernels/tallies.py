"""Keeps the scores, and turns them into points of the curves."""

import math

import numpy as np

from a3c.baselines.kernels import records as r
from a3c.baselines.kernels.compiling import entry, inlined
from a3c.baselines.kernels.records import Record


@inlined
def count_step(run: Record, reward: float) -> None:
    run.steps += 1
    run.length += 1
    run.score += reward
    run.new_steps += 1
    run.new_reward += reward


@inlined
def count_episode(rules: r.Rules, run: Record, recent: Record) -> None:
    slot = recent[np.uint64(run.episodes) % np.uint64(r.RECENT)]
    slot.score, slot.length = run.score, run.length
    if rules.other_rewards and run.gave_truth:
        slot.true_score, run.true_score = run.true_score, 0.0
        run.new_true += slot.true_score
    run.episodes += 1
    run.new_episodes += 1
    run.new_return += run.score
    run.new_length += run.length
    run.longest = max(run.longest, run.length)
    run.score, run.length = 0.0, 0


@inlined
def write_point(run: Record, states: Record, true_values: np.ndarray, point: np.ndarray) -> None:
    """Average what came since the point before. If no episode ended, its figures stand."""
    if run.new_episodes:
        share = 1 / run.new_episodes
        run.last_return, run.last_length = run.new_return * share, run.new_length * share
        run.last_true = run.new_true * share
    point[r.STEPS], point[r.EPISODES] = run.steps, run.episodes
    point[r.RETURN], point[r.LENGTH] = run.last_return, run.last_length
    point[r.TRUE_RETURN] = run.last_true if run.episodes else math.nan
    share = 1 / run.new_steps if run.new_steps else math.nan
    point[r.REWARD], point[r.EXTRA] = run.new_reward * share, run.new_extra * share
    if len(true_values):
        squares = known = 0.0
        for s in range(len(true_values)):
            if not math.isnan(true_values[s]):
                squares, known = squares + (states[s].value - true_values[s]) ** 2, known + 1
        point[r.EXTRA] = math.sqrt(squares / known)
    run.new_steps = run.new_episodes = 0
    run.new_return = run.new_length = run.new_reward = run.new_extra = run.new_true = 0.0


@entry
def add_up(figures: np.ndarray, centre: np.ndarray, moments: np.ndarray) -> None:
    """Add the count, sum and sum of squares of each column about `centre`, leaving out NaN.

    Rows are added in order, so the result does not depend on who computed which.
    """
    counts, sums, squares = moments[0], moments[1], moments[2]
    for index in range(len(figures)):
        row = figures[index]
        for column in range(len(centre)):
            gap = row[column] - centre[column]
            known = gap == gap
            gap = gap if known else 0.0
            counts[column] += 1.0 if known else 0.0
            sums[column] += gap
            squares[column] += gap * gap
