"""The update rules. They know nothing of where a step came from."""

import math

import numpy as np

from a3c.baselines.kernels import records as r
from a3c.baselines.kernels.chance import below, highest, uniform
from a3c.baselines.kernels.compiling import inlined
from a3c.baselines.kernels.exploring import rank
from a3c.baselines.kernels.records import Record, Rules


@inlined
def step_size(rules: Rules, updates: float) -> float:
    """Without `lr`, a plain average; but a target that bootstraps must forget its early values."""
    if rules.lr > 0:
        return rules.lr
    if rules.method == r.BANDIT or rules.method == r.MC_PREDICTION:
        return 1 / updates
    if rules.method == r.DOUBLE_Q:  # large first steps set its tables too far apart to recover
        return min(0.1, 1 / math.sqrt(updates))
    return 1 / math.sqrt(updates)


@inlined
def move(rules: Rules, pair: Record, target: float) -> float:
    """Q(s, a) += step size * (target - Q(s, a)). Return that change."""
    change = step_size(rules, float(pair.updates)) * (target - pair.value)
    pair.value += change
    return change


@inlined
def learn(rules: Rules, row: Record, state: Record, action: int, target: float) -> None:
    pair = row[action]
    pair.updates += 1
    before = pair.value
    _note(rules, state, move(rules, pair, target))
    # Most updates leave the order as it is, and ranking costs more than they do.
    if action == state.leader and state.ties == 1 and pair.value >= before:
        state.best = pair.value
    elif max(before, pair.value) >= state.best:
        rank(row, state)


@inlined
def predict(rules: Rules, state: Record, target: float) -> None:
    """V(s) += step size * (target - V(s))."""
    state.updates += 1
    state.value += step_size(rules, float(state.updates)) * (target - state.value)


@inlined
def double_q(
    rules: Rules,
    run: Record,
    row: Record,
    state: Record,
    action: int,
    reward: float,
    after: Record,
    scratch: np.ndarray,
) -> None:
    """One table, picked by a coin, learns from what the other makes of its best next action."""
    side = 1.0 if uniform(run) < 0.5 else -1.0
    for b in range(len(scratch)):
        scratch[b] = after[b].value + side * after[b].spread if after[b].allowed else -math.inf
    best, pair = after[highest(run, scratch)], row[action]
    target = reward + rules.gamma * (best.value - side * best.spread)
    pair.updates += 1
    size = step_size(rules, (pair.updates + 1) / 2)
    change = size * (target - (pair.value + side * pair.spread))
    pair.value += change / 2
    pair.spread += side * change / 2
    _note(rules, state, change)
    rank(row, state)


@inlined
def gradient(
    rules: Rules, row: Record, state: Record, action: int, reward: float, chances: np.ndarray
) -> None:
    """H(b) += lr (reward - baseline) (1[b = action] - pi(b))."""
    state.updates += 1
    row[action].updates += 1
    state.value += (reward - state.value) / state.updates
    push = rules.lr * (reward - state.value if rules.baseline else reward)
    for b in range(len(row)):
        row[b].value += push * ((b == action) - chances[b])


@inlined
def expectation(row: Record, chances: np.ndarray) -> float:
    total = 0.0
    for a in range(len(row)):
        total += chances[a] * row[a].value
    return total


@inlined
def extend_trace(run: Record, trace: Record, unseen: bool, s: int, a: int, reward: float) -> None:
    step = trace[run.traced]
    step.state, step.action, step.reward, step.first = s, a, reward, unseen
    run.traced += 1


@inlined
def learn_from_trace(
    rules: Rules, run: Record, pairs: Record, states: Record, trace: Record, rest: float
) -> None:
    """Monte Carlo, from first visits. `rest` estimates what a cut episode would have gone on to."""
    for index in range(run.traced - 1, -1, -1):
        step = trace[index]
        rest = step.reward + rules.gamma * rest
        if step.first and rules.method == r.MONTE_CARLO:
            pairs[step.state, step.action].traced = False
            learn(rules, pairs[step.state], states[step.state], step.action, rest)
        elif step.first:
            states[step.state].traced = False
            predict(rules, states[step.state], rest)
    run.traced = 0


@inlined
def remember(
    run: Record, pair: Record, number: int, model: Record, after: int, reward: float
) -> None:
    """Count an outcome of the pair with this number in the learned model."""
    if pair.outcome == r.NONE:
        model[run.pairs_seen].pair = number
        run.pairs_seen += 1
    link = np.int64(pair.outcome)
    while link != r.NONE and model[link].successor != after:
        link = np.int64(model[link].next)
    if link == r.NONE:
        link = run.outcomes
        run.outcomes += 1
        model[link].successor, model[link].next, pair.outcome = after, pair.outcome, link
    model[link].count += 1
    model[link].reward += (reward - model[link].reward) / model[link].count


@inlined
def rehearse(rules: Rules, run: Record, pairs: Record, states: Record, model: Record) -> None:
    """Dyna-Q's update of a pair tried before, with an outcome drawn as often as it was seen."""
    s, a = divmod(model[below(run, run.pairs_seen)].pair, pairs.shape[1])
    pair = pairs[s, a]
    outcome, skipped = model[pair.outcome], below(run, pair.updates)
    while skipped >= outcome.count and outcome.next != r.NONE:
        skipped -= outcome.count
        outcome = model[outcome.next]
    move(rules, pair, outcome.reward + rules.gamma * states[outcome.successor].best)
    rank(pairs[s], states[s])


@inlined
def _note(rules: Rules, state: Record, change: float) -> None:
    """Tell the exploration rules how far a value moved."""
    state.updates += 1
    state.change = abs(change)
    if rules.rule == r.VDBE or rules.rule == r.VDBE_SOFTMAX:
        state.epsilon += (
            math.tanh(abs(change) / (2 * rules.sigma)) - state.epsilon
        ) / state.allowed
