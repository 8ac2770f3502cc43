"""Plays episodes, and keeps a bounded record of their steps."""

import math
import time
import zlib
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from a3c.agents.policy import Policy
from a3c.envs.actions import Action
from a3c.envs.building import seeds
from a3c.envs.observations import Arrays
from a3c.envs.vector import Envs, Episode
from a3c.errors import EnvError
from a3c.runs.divergence import Mean, Standing

TRACED_STEPS = 3000  # of an episode: the last, since a policy settles into its loop
MOST_KEPT_STEPS, MOST_KEPT_EPISODES = 60_000, 200
OPENING_STEPS = 100
WIDEST_STATE = 64
# Random play is there to show what else the task holds, so it is measured in steps.
RANDOM_STEPS, RANDOM_EPISODES = 5000, range(5, MOST_KEPT_EPISODES)

# Takes an episode's seed, and returns how to act in it.
Player = Callable[[int], Callable[[Envs], Action]]


class Trace(NamedTuple):
    """The last steps of an episode."""

    states: np.ndarray  # [T, D]: see `state_of`
    actions: tuple[Action, ...]
    rewards: np.ndarray
    true_rewards: np.ndarray
    opening: np.ndarray  # the episode's first states
    terminated: bool


@dataclass
class Play:
    episodes: list[Episode] = field(default_factory=list)  # whole ones, unless there are none
    traces: list[Trace] = field(default_factory=list)
    cuts: set[int] = field(default_factory=set)  # the lengths of those that did not terminate
    whole: bool = True
    hurried: bool = False  # time ran out

    @property
    def steps(self) -> int:
        return sum(episode.length for episode in self.episodes)

    @property
    def standing(self) -> Standing:
        scores = np.array([(each.score, each.true_score or 0) for each in self.episodes])
        return Standing(*map(Mean.of, scores.T))

    def joined(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(trace, name) for trace in self.traces])


@dataclass(frozen=True)
class Field:
    """Where episodes are played. Their seeds are those of `a3c eval`."""

    envs: Envs
    episodes: int
    seed: int
    cap: int
    seconds: float  # for each player

    def play(self, player: Player) -> Play:
        return self._play(player, lambda play: len(play.episodes) >= self.episodes)

    def play_at_random(self) -> Play:
        def enough(play: Play) -> bool:
            count, few = len(play.episodes), RANDOM_EPISODES
            return count >= few.stop or (count in few and play.steps >= RANDOM_STEPS)

        return self._play(_random, enough)

    def _play(self, player: Player, enough: Callable[[Play], bool]) -> Play:
        play, until, kept = Play(), time.monotonic() + self.seconds, 0
        while not (enough(play) or play.hurried):
            episode, trace, whole = self._episode(player, len(play.episodes), until)
            if episode.true_score is not None and math.isnan(episode.true_score):
                raise EnvError("The environment's info['true_reward'] must be one finite number.")
            if kept < MOST_KEPT_STEPS and len(play.traces) < MOST_KEPT_EPISODES:
                play.traces.append(trace)
                kept += len(trace.rewards)
            if whole and not trace.terminated:
                play.cuts.add(episode.length)
            if whole or not play.episodes:
                play.episodes.append(episode)
                play.whole = whole
            play.hurried = not whole or (time.monotonic() > until and not enough(play))
        return play

    def _episode(self, player: Player, number: int, until: float) -> tuple[Episode, Trace, bool]:
        envs, (env_seed, player_seed) = self.envs, seeds(2, self.seed, number)
        act = player(player_seed)
        envs.episodes.clear()
        envs.reset([env_seed])
        steps: deque[tuple[np.ndarray, Action, float, float]] = deque(maxlen=TRACED_STEPS)
        opening, now = [], envs.unfinished(0)
        while True:
            state, action, before = state_of(envs.observation), act(envs), now
            step = envs.step(action)
            now = envs.episodes[0] if envs.episodes else envs.unfinished(0)
            true = (now.true_score or 0) - (before.true_score or 0)
            steps.append((state, action, step.reward[0], true))
            if now.length <= OPENING_STEPS:
                opening.append(state)
            whole = bool(envs.episodes) or now.length >= self.cap
            if whole or time.monotonic() > until:
                break
        states, actions, rewards, trues = zip(*steps, strict=True)
        figures = np.array(rewards), np.array(trues, float), np.array(opening)
        terminated = bool(envs.episodes and step.terminated[0])
        return now, Trace(np.array(states), actions, *figures, terminated), whole


def state_of(observation: Arrays) -> np.ndarray:
    """Return the vector, then a checksum of each image. A long vector counts as an image."""
    narrow = observation[0].shape[1] <= WIDEST_STATE
    sums = [zlib.crc32(array.tobytes()) for array in observation[narrow:]]
    return np.array([*(observation[0][0].tolist() if narrow else ()), *sums], float)


def following(policy: Policy, *, sample: bool) -> Player:
    def begin(seed: int) -> Callable[[Envs], Action]:
        policy.reset(seed)
        return lambda envs: policy.decide(envs.observation, envs.mask, sample=sample)

    return begin


def by_table(actions: np.ndarray) -> Player:
    """For Discrete spaces: `actions` has one for each state."""
    return lambda _: lambda envs: Action(actions[envs.observation[0].astype(int)], None)


def _random(seed: int) -> Callable[[Envs], Action]:
    rng = np.random.default_rng(seed)

    def act(envs: Envs) -> Action:
        sizes, count = envs.actions.choice_sizes, envs.actions.real_count
        draws = rng.random(envs.actions.logit_count) + (0 if envs.mask is None else envs.mask[0])
        choices, begin = [], 0
        for size in sizes:
            choices.append(draws[begin : begin + size].argmax())
            begin += size
        reals = rng.uniform(-1, 1, (1, count)).astype(np.float32) if count else None
        return Action(np.array([choices]) if sizes else None, reals)

    return act
