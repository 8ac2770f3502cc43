"""The tasks of the scaling benchmarks, and the time that a run takes to reach a task's score."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

import a3c

EPISODE_COUNT, EVALUATION_SEED = 10, 1000
MIN_STEP_RATIO = 1.05  # between two checkpoints that are scored


@dataclass(frozen=True)
class Task:
    env: str
    steps: int
    score: float


TASKS = {
    "cartpole": Task("CartPole-v1", 100_000, 475),
    "acrobot": Task("Acrobot-v1", 100_000, -100),
    "pendulum": Task("Pendulum-v1", 600_000, -300),
    "hopper": Task("Hopper-v5", 600_000, 1500),  # standing still scores 1,000
    "cheetah": Task("HalfCheetah-v5", 300_000, 2500),
    # These two had no part in the design of the batch plan.
    "double-pendulum": Task("InvertedDoublePendulum-v5", 300_000, 5000),
    "reacher": Task("Reacher-v5", 300_000, -7),
}


class Result(NamedTuple):
    """Both are infinite if the score was not reached."""

    steps: float
    seconds: float  # of training


class ScoreCheck:
    """Takes the score to be reached halfway between the last policy that fails and the next."""

    def __init__(self, task: Task) -> None:
        self._task, self._env = task, gym.make(task.env)
        self._failed_steps = 0
        self.steps = math.inf

    def is_due(self, steps: int) -> bool:
        return steps > MIN_STEP_RATIO * self._failed_steps and self.steps == math.inf

    def check_policy(self, policy: a3c.Policy) -> None:
        """Play greedily. The policy fails as soon as its mean return is below the score."""
        returns: list[float] = []
        for index in range(EPISODE_COUNT):
            returns.append(self._play_episode(policy, EVALUATION_SEED + index))
            if index and np.mean(returns) < self._task.score:
                self._failed_steps = policy.steps
                return
        self.steps = (self._failed_steps + policy.steps) / 2

    def _play_episode(self, policy: a3c.Policy, seed: int) -> float:
        observation, _ = self._env.reset(seed=seed)
        episode_return, has_ended = 0.0, False
        while not has_ended:
            observation, reward, terminated, truncated, _ = self._env.step(policy.act(observation))
            episode_return, has_ended = episode_return + float(reward), terminated or truncated
        return episode_return


def train_to_score(task: Task, interval_seconds: float, **settings: Any) -> Result:
    """Train on Ray, with a checkpoint every `interval_seconds`, until one reaches the score."""
    check, seen = ScoreCheck(task), set[Path]()
    steps, seconds = [0], [0.0]
    with tempfile.TemporaryDirectory() as output_directory:

        def check_checkpoints() -> bool:
            for path in sorted(set(Path(output_directory).glob("checkpoints/*-step-*")) - seen):
                seen.add(path)
                if check.is_due(int(path.name.rpartition("-")[2])):
                    check.check_policy(a3c.load(path))
            return check.steps < math.inf

        def record_metrics(line: dict[str, Any]) -> bool:
            steps.append(line["steps"])
            seconds.append(line["seconds"])
            return check_checkpoints()

        measuring: dict[str, Any] = {
            "checkpoint_seconds": interval_seconds,
            "metrics_seconds": interval_seconds,
            "evaluation": {"episodes": 0},
            "dashboard": False,
        }
        settings = {"env": task.env, "steps": task.steps} | measuring | settings
        a3c.train(out=output_directory, callback=record_metrics, **settings)
        check_checkpoints()
    return Result(check.steps, float(np.interp(check.steps, steps, seconds, right=math.inf)))
