"""A shortcut through `loop.advance` for epsilon-greedy on the testbed, with the same results.

It leaves out what one-step episodes do not need, and remembers which arm leads.
"""

import math

import numpy as np

from a3c.baselines.kernels import records as r
from a3c.baselines.kernels.chance import below, highest, normal, uniform
from a3c.baselines.kernels.compiling import entry
from a3c.baselines.kernels.updates import learn


@entry
def advance(
    settings: np.ndarray,
    memory: r.Memory,
    arm_means: np.ndarray,
    noise: float,
    marks: np.ndarray,
    budget: int,
    scores: np.ndarray,
) -> None:
    """Marks count steps, and a point has only the columns RETURN and EXTRA."""
    rules, arms = settings[0], len(scores)
    for index in range(len(memory.runs)):
        run, row, state = memory.runs[index], memory.pairs[index, 0], memory.states[index, 0]
        means, recent, points = arm_means[index], memory.recent[index], memory.points[index]
        best_mean = -math.inf
        for mean in means:
            best_mean = max(best_mean, mean)
        leader, rival = 0, math.inf  # no other arm's value is above `rival`
        steps, pause, done = run.steps, run.steps + budget, run.points
        pulls, paid, hits = run.new_steps, run.new_return, run.new_extra

        while done < len(marks):
            if steps < marks[done]:
                if steps == pause:
                    break
                if rules.epsilon > 0 and uniform(run) < rules.epsilon:
                    arm = below(run, arms)
                elif row[leader].value > rival:
                    arm = leader
                else:
                    for a in range(arms):
                        scores[a] = row[a].value
                    arm = leader = highest(run, scores)
                    scores[leader] = rival = -math.inf
                    for score in scores:
                        rival = score if score > rival else rival
                reward = means[arm] + noise * normal(run) if noise else means[arm]
                learn(rules, row, state, arm, reward)
                if arm != leader:
                    rival = max(rival, row[arm].value)
                slot = recent[np.uint64(steps) % np.uint64(r.RECENT)]
                slot.score, slot.length = reward, 1
                steps, pulls = steps + 1, pulls + 1
                paid, hits = paid + reward, hits + (means[arm] == best_mean)
            if steps >= marks[done]:
                share = 1 / pulls if pulls != 1 else 1.0
                points[done, r.RETURN], points[done, r.EXTRA] = paid * share, hits * share
                done, pulls, paid, hits = done + 1, 0, 0.0, 0.0

        run.steps, run.episodes, run.points, run.longest = steps, steps, done, 1
        run.new_steps, run.new_return, run.new_extra = pulls, paid, hits
