"""The one loop of acting and learning, for every tabular and bandit method."""

import math
from typing import Any

import numpy as np

from a3c.baselines.kernels import records as r
from a3c.baselines.kernels import updates
from a3c.baselines.kernels.compiling import entry, inlined
from a3c.baselines.kernels.exploring import chances, choose, rank, visit
from a3c.baselines.kernels.tallies import count_episode, count_step, write_point
from a3c.baselines.kernels.world import Ask, asked, first_state, table_step
from a3c.envs.transitions import Transitions


@entry
def advance(
    rules: r.Rules,
    memory: r.Memory,
    table: Transitions,
    truth: r.Truth,
    ask: Ask,
    answers: np.ndarray,
    marks: np.ndarray,
    budget: int,
    scratch: np.ndarray,
) -> None:
    """Take each run on until it has a point for every mark, a count of steps or episodes.

    A run pauses after `budget` steps, after a late answer, or when its model or trace is full.
    Where it pauses has no effect on what it does.
    """
    given = memory, table, truth, ask, answers[0], marks, budget, scratch
    plain = rules.method == r.Q_LEARNING and rules.rule == r.EPSILON_GREEDY
    if plain and not rules.stepped and not rules.modelled and not rules.other_rewards:
        # The same code, but with these as constants the compiler drops every other method's part.
        fixed = r.Rules(r.Q_LEARNING, r.EPSILON_GREEDY, False, False, 0, 1.0, False, *rules[7:])
        _advance(fixed, given)
    else:
        _advance(rules, given)


@inlined
def _advance(rules: r.Rules, given: tuple[Any, ...]) -> None:
    memory, table, truth, ask, answer, marks, budget, scratch = given
    method, gamma, end = rules.method, rules.gamma, memory.pairs.shape[1] - 1
    tracing = method == r.MONTE_CARLO or method == r.MC_PREDICTION
    for index in range(len(memory.runs)):
        run, pairs, states = memory.runs[index], memory.pairs[index], memory.states[index]
        model, trace, pause = memory.model[index], memory.trace[index], run.steps + budget
        best_mean, answer.late = -math.inf, False
        for a in range(truth.arm_means.shape[1]):
            best_mean = max(best_mean, truth.arm_means[index, a])

        while run.points < len(marks):
            position = run.episodes if rules.by_episodes else run.steps
            if position >= marks[run.points] or run.steps >= rules.most_steps:
                write_point(run, states, truth.values, memory.points[index, run.points])
                run.points += 1
                continue
            if run.steps >= pause or run.outcomes == len(model) or run.traced == len(trace):
                break
            if rules.stepped and answer.late:
                break

            if run.state == r.NONE:
                if rules.stepped and not asked(ask, answer, index, r.NONE):
                    return
                run.state = answer.state if rules.stepped else first_state(run, truth)
                visit(rules, run, states[run.state])
            s = run.state
            row, state = pairs[s], states[s]
            if rules.stepped:  # its mask may be new
                rank(row, state)
            a = choose(rules, run, row, states, model, s, scratch)
            if run.waiting_state != r.NONE:
                before, target = run.waiting_state, run.waiting_reward + gamma * row[a].value
                updates.learn(rules, pairs[before], states[before], run.waiting_action, target)
                run.waiting_state = r.NONE

            if not rules.stepped:
                after, scored, reward = table_step(rules, run, table, truth, index, s, a)
                over = after == end or run.length + 1 == rules.time_limit
            elif asked(ask, answer, index, a):
                after, scored, reward = answer.state, answer.reward, answer.learned
                over = after == end or answer.cut
                rank(pairs[after], states[after])
            else:
                return
            count_step(run, scored)
            visit(rules, run, states[after])
            if rules.rule == r.VDBE or rules.rule == r.VDBE_SOFTMAX:
                run.new_extra += state.epsilon
            elif len(truth.arm_means):
                run.new_extra += truth.arm_means[index, a] == best_mean
            if rules.modelled:
                updates.remember(run, row[a], s * len(row) + a, model, after, reward)

            # Every value of `end` is 0; a time limit leaves the real state to bootstrap from.
            if method == r.BANDIT or method == r.Q_LEARNING:
                # A bandit's gamma is 0.
                updates.learn(rules, row, state, a, reward + gamma * states[after].best)
                for _ in range(rules.rehearsals):
                    updates.rehearse(rules, run, pairs, states, model)
            elif method == r.GRADIENT:
                updates.gradient(rules, row, state, a, reward, scratch)
            elif method == r.DOUBLE_Q:
                updates.double_q(rules, run, row, state, a, reward, pairs[after], scratch)
            elif method == r.TD0:
                updates.predict(rules, state, reward + gamma * states[after].value)
            elif method == r.SARSA and not over:
                run.waiting_state, run.waiting_action, run.waiting_reward = s, a, reward
            else:
                if method == r.MONTE_CARLO:
                    updates.extend_trace(run, trace, not row[a].traced, s, a, reward)
                    row[a].traced = True
                elif method == r.MC_PREDICTION:
                    updates.extend_trace(run, trace, not state.traced, s, a, reward)
                    state.traced = True
                if not tracing or over or run.traced == r.LONGEST_TRACE:
                    # With no next action to wait for, the policy's average stands in for it.
                    future = states[after].value
                    if method != r.MC_PREDICTION and after != end:
                        chances(rules, run, pairs[after], states, model, after, scratch)
                        future = updates.expectation(pairs[after], scratch)
                    if tracing:
                        updates.learn_from_trace(rules, run, pairs, states, trace, future)
                    else:
                        updates.learn(rules, row, state, a, reward + gamma * future)

            run.state = r.NONE if over else after
            if over:
                count_episode(rules, run, memory.recent[index])
