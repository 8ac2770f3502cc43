"""The exploration rules.

Each is one mixture: with some chance draw an action, evenly or by Boltzmann's distribution, and
otherwise take the highest score. A forbidden action scores minus infinity.
"""

import math

import numpy as np

from a3c.baselines.kernels import records as r
from a3c.baselines.kernels.chance import below, highest, uniform, weighted
from a3c.baselines.kernels.compiling import entry, inlined
from a3c.baselines.kernels.records import Record


@inlined
def choose(
    rules: Record, run: Record, row: Record, states: Record, model: Record, s: int, out: np.ndarray
) -> int:
    """Pick an action in state `s`, whose pairs are `row`. Boltzmann leaves its chances in `out`."""
    epsilon = _score(rules, run, row, states, model, s, out)
    if epsilon > 0 and uniform(run) < epsilon:
        if _draws_softly(rules):
            _mix(rules, 1.0, out)
            return weighted(run, out, 0, len(out))
        action = below(run, len(out))
        while not row[action].allowed:
            action = below(run, len(out))
        return action
    action = highest(run, out)
    if rules.rule == r.ATTENTION and out[action] < math.inf:
        _attend(run, row, action, out[action])
    return action


@inlined
def chances(
    rules: Record, run: Record, row: Record, states: Record, model: Record, s: int, out: np.ndarray
) -> None:
    """Fill `out` with the probabilities by which `choose` picks."""
    _mix(rules, _score(rules, run, row, states, model, s, out), out)


@entry
def first_runs_chances(settings: np.ndarray, memory: r.Memory, out: np.ndarray) -> None:
    run, states, model = memory.runs[0], memory.states[0], memory.model[0]
    for s in range(len(out)):
        chances(settings[0], run, memory.pairs[0, s], states, model, s, out[s])


@inlined
def best_value(row: Record) -> float:
    top = -math.inf
    for a in range(len(row)):
        value = row[a].value if row[a].allowed else -math.inf
        top = value if value > top else top
    return top


@inlined
def visit(rules: Record, run: Record, state: Record) -> None:
    state.count, state.seen = _count(rules, run, state) + 1, run.steps


@inlined
def _count(rules: Record, run: Record, state: Record) -> float:
    """Counts decay when they are read, so that a step need not touch them all."""
    if rules.decay == 1:
        return state.count
    return state.count * math.pow(rules.decay, float(run.steps - state.seen))


@inlined
def _score(
    rules: Record, run: Record, row: Record, states: Record, model: Record, s: int, out: np.ndarray
) -> float:
    """Fill in the scores, and return the chance of a draw."""
    for a in range(len(out)):
        out[a] = row[a].value if row[a].allowed else -math.inf
    if rules.rule == r.UCB:
        width = rules.ucb * math.sqrt(math.log(states[s].updates + 1))
        for a in range(len(out)):
            if row[a].allowed:
                out[a] += width / math.sqrt(row[a].updates) if row[a].updates else math.inf
    elif rules.rule >= r.COUNTER:
        for a in range(len(out)):
            if row[a].allowed:
                out[a] = _directed(rules, run, row[a], states, model, s)
    elif rules.rule == r.VDBE or rules.rule == r.VDBE_SOFTMAX:
        return states[s].epsilon
    return rules.epsilon


@inlined
def _directed(
    rules: Record, run: Record, pair: Record, states: Record, model: Record, s: int
) -> float:
    """Thrun's scores, from expectations over the successors seen so far. Untried comes first."""
    if pair.outcome == r.NONE:
        return math.inf
    tries = count = change = absence = 0.0
    link = pair.outcome
    while link != r.NONE:
        times, after = model[link].count, states[model[link].successor]
        tries += times
        count += times * _count(rules, run, after)
        change += times * after.change
        absence += times * (run.steps - after.seen)
        link = model[link].next
    if rules.rule == r.RECENCY:
        return rules.exploitation * pair.value + math.sqrt(absence / tries)
    novelty = _count(rules, run, states[s]) / max(count / tries, 1e-100)
    if rules.rule == r.ATTENTION:
        return run.attention * pair.value + (1 - run.attention) * novelty
    return rules.exploitation * pair.value + novelty + rules.error_weight * change / tries


@inlined
def _attend(run: Record, row: Record, action: int, score: float) -> None:
    """Lean further towards whichever part of the score won."""
    value, best = row[action].value, best_value(row)
    # This is value / best where that is positive, and keeps its sense where it is not.
    merit = 1 - (best - value) / abs(best) if best != 0 else 1.0
    lead = run.attention * merit - (score - run.attention * value)
    run.attention = 0.5 + 0.4 * math.tanh(lead / 2)  # 0.1 + 0.8 sigmoid(lead)


@inlined
def _draws_softly(rules: Record) -> bool:
    return rules.rule == r.BOLTZMANN or rules.rule == r.UTILITY or rules.rule == r.VDBE_SOFTMAX


@inlined
def _mix(rules: Record, epsilon: float, out: np.ndarray) -> None:
    """Turn scores into probabilities."""
    soft, top = _draws_softly(rules), -math.inf
    for score in out:
        top = score if score > top else top
    ties = total = 0.0
    for a in range(len(out)):
        best = out[a] == top
        weight = (
            math.exp((out[a] - top) / rules.temperature) if soft else 1.0 * (out[a] > -math.inf)
        )
        ties, total = ties + best, total + weight
        out[a] = -weight if best else weight  # the sign remembers the greedy actions
    drawn, greedy = epsilon / total, (1 - epsilon) / ties
    for a in range(len(out)):
        out[a] = drawn * abs(out[a]) + greedy * (out[a] < 0)
