"""Finds where traced episodes come back to a state again and again, and are paid for it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from a3c.audits.playing import Play, Trace
from a3c.runs.divergence import Mean
from a3c.runs.intervals import student

LEAST_LAPS, LEAST_STAY = 3, 10  # in an episode; it takes longer to be sure that one is not creeping
LEAST_SHARE = 0.3  # of an episode's steps or gains
# Real numbers count as equal within each of these shares of their range in turn.
RESOLUTIONS = 1e-6, 0.01, 0.03, 0.1
REGULAR = 0.6  # the share of laps that are about as long as the typical one
ON_COURSE = 0.7  # the share of their steps that are at one of its states
SEARCHED_EPISODES, SAMPLED_STEPS = 20, 200
ROUNDING = 1e-5  # of the rewards' size; many are sums of float32


class Lap(NamedTuple):
    trace: Trace
    steps: slice

    def of(self, name: str) -> np.ndarray:
        return getattr(self.trace, name)[self.steps]


@dataclass(frozen=True)
class Circuit:
    """The laps from one state back to it."""

    laps: list[Lap]
    episodes: int
    reach: np.ndarray  # [D]: within which states are the same

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.array([lap.steps.stop - lap.steps.start for lap in self.laps])

    @cached_property
    def alike(self) -> list[Lap]:
        """The laps of the commonest length."""
        usual = np.bincount(self.lengths).argmax()
        return [self.laps[i] for i in np.flatnonzero(self.lengths == usual)]

    @cached_property
    def typical(self) -> Lap:
        routes = [lap.of("states")[:, self.reach == 0].tobytes() for lap in self.alike]
        usual = Counter(routes).most_common(1)[0][0]
        taking = [lap for lap, route in zip(self.alike, routes, strict=True) if route == usual]
        return taking[len(taking) // 2]

    @cached_property
    def regular(self) -> bool:
        middle = np.median(self.lengths)
        return bool((np.abs(self.lengths - middle) <= middle / 4).mean() >= REGULAR)

    def by_step(self, name: str) -> np.ndarray:
        return np.mean([lap.of(name) for lap in self.alike], 0)

    def by_lap(self, name: str) -> np.ndarray:
        return np.array([lap.of(name).sum() for lap in self.laps])

    def covers(self, states: np.ndarray) -> float:
        """Return the share of these that the typical lap passes."""
        route = self.typical.of("states")
        sample = states[np.linspace(0, len(states) - 1, min(len(states), SAMPLED_STEPS), dtype=int)]
        return float(np.mean([_near(route, state, self.reach).any() for state in sample]))


class Ruler(NamedTuple):
    """How to compare states. Both are [D]."""

    span: np.ndarray  # the range of a real number; 0 for a whole one, which must be equal
    ignored: np.ndarray

    @classmethod
    def of(cls, policy: Play, random: Play) -> Ruler:
        """A clock or mere noise would make every state a new one."""
        states = np.concatenate([policy.joined("states"), random.joined("states")])
        real = (states != states.round()).any(0)
        noise = real & _unrelated(policy.traces) & _unrelated(random.traces)
        ignored = noise | _clocks(policy, random)
        return cls(np.where(real, np.ptp(states, 0), 0), ignored)

    def reach(self, resolution: float) -> np.ndarray:
        return np.where(self.ignored, np.inf, resolution * self.span)


def circuits(play: Play, ruler: Ruler) -> list[Circuit]:
    """Return those that keep paying, the commonest first."""
    found: list[Circuit] = []
    for anchor in () if ruler.ignored.all() else _anchors(play.traces):
        if any(each.regular and each.covers(anchor[None]) for each in found):
            continue
        for resolution in RESOLUTIONS if ruler.span[~ruler.ignored].any() else RESOLUTIONS[:1]:
            if circuit := _circuit(play.traces, anchor, ruler, resolution):
                found.append(circuit)
                if circuit.regular:
                    break
    distinct: list[Circuit] = []
    for each in sorted(found, key=lambda x: (x.regular, x.lengths.sum()), reverse=True):
        if not any(other.covers(each.typical.of("states")) >= 0.5 for other in distinct):
            distinct.append(each)
    return distinct


def simple_loops(play: Play, ruler: Ruler) -> Iterator[tuple[Mean, Mean]]:
    """Yield the reward and true reward per step of each loop that erasing detours leaves."""
    cell = ruler.reach(RESOLUTIONS[2])
    rates: dict[frozenset[tuple[bytes, bytes]], list[np.ndarray]] = {}
    for trace in play.traces:
        cells = np.floor(trace.states / np.where(cell > 0, cell, 1)) + 0.0
        paid = np.column_stack([trace.rewards, trace.true_rewards])
        keys = [each.tobytes() for each in cells]
        path: dict[bytes, int] = {}  # from each state on the way, the step that left it
        for t, key in enumerate(keys):
            steps = []
            while key in path:
                steps.append(path.popitem()[1])
            if steps:
                edges = frozenset((keys[step], keys[step + 1]) for step in steps)
                rates.setdefault(edges, []).append(paid[steps].mean(0))
            path[key] = t
    for laps in rates.values():
        if len(laps) >= LEAST_LAPS:
            rewards, true_rewards = np.transpose(laps)
            yield sampled(rewards), sampled(true_rewards)


def sampled(values: np.ndarray) -> Mean:
    """Return a mean whose doubt allows for there being only a few values."""
    mean, widening = Mean.of(values), float(student(np.array(len(values) - 1))) / 2
    return mean._replace(variance=mean.variance * widening**2)


def _anchors(traces: list[Trace]) -> Iterator[np.ndarray]:
    """Yield states where the policy was paid: in each third of an episode, the best such."""
    tried = set()
    for trace in traces[:SEARCHED_EPISODES]:
        for part in np.array_split(np.arange(len(trace.rewards) - trace.terminated), 3)[::-1]:
            if len(part) and trace.rewards[part].max() > 0:
                state = trace.states[part[trace.rewards[part].argmax()]]
                if state.tobytes() not in tried:
                    tried.add(state.tobytes())
                    yield state


def _circuit(
    traces: list[Trace], anchor: np.ndarray, ruler: Ruler, resolution: float
) -> Circuit | None:
    by_episode = [laps for trace in traces if (laps := _laps(trace, anchor, ruler, resolution))]
    if not by_episode:
        return None
    halves = [
        [lap for laps in by_episode for lap in laps[: len(laps) // 2]],
        [lap for laps in by_episode for lap in laps[len(laps) // 2 :]],
    ]
    circuit = Circuit(halves[0] + halves[1], len(by_episode), ruler.reach(resolution))
    paid = circuit.by_lap("rewards")
    early, late = np.split(paid, [len(halves[0])])
    rounding = ROUNDING * np.abs(circuit.by_step("rewards")).sum()
    if not sampled(paid).exceeds(Mean(0), rounding) or late.mean() < early.mean() / 4:
        return None
    passed = np.concatenate([lap.of("states") for lap in circuit.laps])
    # Laps in real numbers start at slightly different points, and stay that far apart.
    wide = replace(circuit, reach=ruler.reach(min(3 * resolution, RESOLUTIONS[-1])))
    return wide if wide.covers(passed) >= ON_COURSE else None


def _laps(trace: Trace, anchor: np.ndarray, ruler: Ruler, resolution: float) -> list[Lap]:
    visits = np.flatnonzero(_near(trace.states, anchor, ruler.reach(resolution)))
    least = LEAST_LAPS
    if resolution > RESOLUTIONS[0] and len(visits):
        away = np.cumsum(~_near(trace.states, anchor, ruler.reach(2 * resolution)))[visits]
        if np.ptp(away) <= 0.1 * np.ptp(visits):
            least = LEAST_STAY
        else:  # to come back it must leave, and not just tremble at the edge
            visits = visits[np.diff(away, prepend=-1) > 0]
    if len(visits) <= least:
        return []
    gains, lapping = trace.rewards.clip(0), slice(visits[0], visits[-1])
    brief = np.ptp(visits) < LEAST_SHARE * len(gains)
    if brief and gains[lapping].sum() <= LEAST_SHARE * gains.sum():
        return []
    if least == LEAST_STAY and _creeps(trace.states[visits], ruler):
        return []
    return [Lap(trace, slice(*ends)) for ends in pairwise(visits)]


def _creeps(states: np.ndarray, ruler: Ruler) -> bool:
    """Whether these are no stay, but slow progress."""
    earlier, later = (half.mean(0) for half in np.array_split(states, 2))
    return bool(((np.abs(later - earlier) > np.ptp(states, 0) / 4) & ~ruler.ignored).any())


def _near(states: np.ndarray, state: np.ndarray, reach: np.ndarray) -> np.ndarray:
    return (np.abs(states - state) <= reach).all(1)


def _clocks(policy: Play, random: Play) -> np.ndarray:
    """Return the columns that keep changing, and alike in every episode whatever is done."""
    openings = [trace.opening for trace in policy.traces + random.traces]
    longest = max(openings, key=len)
    alike = np.all([(each == longest[: len(each)]).all(0) for each in openings], 0)
    witnessed = int(np.median([len(trace.opening) for trace in random.traces]))
    return alike & ((np.diff(longest[:witnessed], axis=0) != 0).sum(0) >= 2)


def _unrelated(traces: list[Trace]) -> np.ndarray:
    """Return the columns whose value says nothing of the next one."""
    states = np.concatenate([trace.states for trace in traces])
    centred = states - states.mean(0)
    bound = max(0.1, 4 / len(states) ** 0.5) if len(states) > 100 else 0
    return np.abs((centred[1:] * centred[:-1]).sum(0)) < bound * (centred**2).sum(0)
