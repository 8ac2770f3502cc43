"""Scores a policy: whole episodes, one after another, each with a seed fixed beforehand."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from a3c.agents.policy import Policy
from a3c.config.settings import Config
from a3c.envs.building import seeds
from a3c.envs.vector import Envs

LEAST_STEP_CAP = 10_000
MOST_ROUNDS = 5  # of `evaluation.episodes`, for a narrow pass


@dataclass
class Evaluation:
    """Raw returns of whole episodes. `capped` counts those that a time limit ended."""

    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    capped: int = 0
    protocol: dict[str, Any] = field(default_factory=dict)
    true_returns: list[float | None] = field(default_factory=list)  # empty with no `true_reward`

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def return_mean(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def return_std(self) -> float:
        return statistics.pstdev(self.returns)

    @property
    def length_mean(self) -> float:
        return statistics.fmean(self.lengths)

    @property
    def true_return_mean(self) -> float | None:
        known = [score for score in self.true_returns if score is not None]
        return statistics.fmean(known) if known else None

    def to_dict(self) -> dict[str, Any]:
        names = "return_mean return_std episodes returns length_mean lengths capped protocol"
        names += " true_return_mean true_returns" * bool(self.true_returns)
        return {name: getattr(self, name) for name in names.split()}


def solves(result: Evaluation, config: Config) -> bool:
    """Whether it meets `stop_return`, over enough episodes."""
    target, episodes = config.stop_return, config.evaluation.episodes
    return target is not None and result.episodes >= episodes and result.return_mean >= target


def played_enough(result: Evaluation, config: Config, *, late: bool) -> bool:
    """Stop at `evaluation.episodes`, or when late; but see a claim on `stop_return` through."""
    target = math.inf if config.stop_return is None else config.stop_return
    lead, margin = result.return_mean - target, 2 * result.return_std / math.sqrt(result.episodes)
    rounds = result.episodes / config.evaluation.episodes
    return rounds >= (MOST_ROUNDS if 0 <= lead < margin else 1) or (late and lead + margin < 0)


def step_cap(envs: Envs, given: int | None, longest_in_training: int) -> int:
    """Where to cut an episode, so that evaluation ends even if the environment never does."""
    return given or envs.time_limit or max(LEAST_STEP_CAP, 2 * longest_in_training)


def play_episode(
    policy: Policy, envs: Envs, result: Evaluation, *, seed: int, cap: int, sample: bool = False
) -> Iterator[None]:
    """Add the next episode to `result`, pausing after every call into the environment."""
    env_seed, policy_seed = seeds(2, seed, result.episodes)
    policy.reset(policy_seed)
    envs.episodes.clear()
    envs.reset([env_seed])
    for _ in range(cap):
        yield
        step = envs.step(policy.decide(envs.observation, envs.mask, sample=sample))
        if envs.episodes:
            break
    score, length, _, true_score = envs.episodes[0] if envs.episodes else envs.unfinished(0)
    if true_score is not None:
        result.true_returns += [0.0] * (result.episodes - len(result.true_returns))
        result.true_returns.append(None if math.isnan(true_score) else true_score)
    result.returns.append(score)
    result.lengths.append(length)
    result.capped += not (envs.episodes and step.terminated[0])
