"""The whole state of training at one version: what a checkpoint holds."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import Space

from a3c.envs.spaces import structure
from a3c.envs.vector import Episode
from a3c.errors import UsageError
from a3c.models.layout import Layout
from a3c.models.moments import Statistics
from a3c.runs import divergence

RECENT_EPISODES = 100


@dataclass
class Counters:
    steps: int = 0
    updates: int = 0
    episodes: int = 0
    longest_episode: int = 0
    rejected: dict[str, int] = field(default_factory=dict)  # by cause
    recent_returns: list[float] = field(default_factory=list)
    recent_lengths: list[int] = field(default_factory=list)
    recent_true_returns: list[float | None] = field(default_factory=list)  # None: no number
    trend: divergence.Trend = field(default_factory=list)
    stage: int = 0  # of the curriculum
    stage_returns: list[float] = field(default_factory=list)

    def count(self, episodes: list[Episode]) -> None:
        self.episodes += len(episodes)
        for score, length, _, true_score in episodes:
            if true_score is not None or self.recent_true_returns:
                self._count_truth(score, true_score or 0.0)
            self.recent_returns.append(score)
            self.recent_lengths.append(length)
            self.longest_episode = max(self.longest_episode, length)
        for recent in (self.recent_returns, self.recent_lengths, self.recent_true_returns):
            del recent[:-RECENT_EPISODES]

    def _count_truth(self, score: float, true_score: float) -> None:
        """An environment may give `true_reward` only when there is some. Until then, it was 0."""
        silent = [(each, 0.0) for each in self.recent_returns[len(self.recent_true_returns) :]]
        for paid, true in [*silent, (score, true_score)]:
            self.recent_true_returns.append(true if math.isfinite(true) else None)
            if math.isfinite(true):
                divergence.extend(self.trend, paid, true)

    def returns(self) -> dict[str, float | None]:
        """Return the recent means, as a line of metrics has them."""
        figures = {"return_mean": self.return_mean()}
        if self.recent_true_returns:
            known = [score for score in self.recent_true_returns if score is not None]
            figures[divergence.TRUE_RETURN] = sum(known) / len(known) if known else None
        return figures

    def return_mean(self, last: int = RECENT_EPISODES) -> float | None:
        recent = self.recent_returns[-last:]
        return sum(recent) / len(recent) if recent else None


@dataclass
class Snapshot:
    weights: np.ndarray
    statistics: Statistics = field(default_factory=dict)
    optimizer: dict[str, np.ndarray] = field(default_factory=dict)
    counters: Counters = field(default_factory=Counters)
    masked: bool = False  # training met an action mask; stored as `Blueprint.masked`


@dataclass(frozen=True)
class Blueprint:
    """With the settings, this is all it takes to rebuild a policy with no environment."""

    observation_space: Space[Any]
    action_space: Space[Any]
    layout: Layout
    masked: bool = False  # the policy has learned nothing of the actions that masks forbade

    def check_spaces(self, observation: Space[Any], action: Space[Any], what: str) -> None:
        """Refuse spaces of another structure. Bounds may differ: simulators change."""
        pairs = {
            "observation": (self.observation_space, observation),
            "action": (self.action_space, action),
        }
        for name, (mine, theirs) in pairs.items():
            if structure(mine) != structure(theirs):
                raise UsageError(
                    f"{what} has the {name} space {mine}, but the environment has {theirs}."
                )


@dataclass
class History:
    """What the learner counts, over all the invocations of a run."""

    incarnation: int = 0  # of the parameter server
    train_seconds: float = 0.0
    wall_seconds: float = 0.0
    worker_restarts: int = 0
    server_restarts: int = 0
    automatic_workers: bool = False
