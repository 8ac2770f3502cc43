"""A curriculum for tabular learning: each of a job's runs takes the stages at its own pace."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from a3c.baselines.problem import Problem
from a3c.envs.isolated_env import create_env
from a3c.envs.managed_env import InstanceId
from a3c.errors import UsageError
from a3c.rewards.curriculum import passes
from a3c.runs.divergence import TRUE_RETURN
from a3c.runs.metrics import Line

NEVER = 2**62
MILESTONES, RETURNS = "curriculum/milestones", "curriculum/returns"


class Course(gym.Wrapper[Any, Any, Any, Any]):
    """Becomes the next stage's environment at the first reset after a stage is passed."""

    def __init__(self, problem: Problem, run: int, record: Any, stored: Mapping[str, Any]) -> None:
        self._sources = [*(stage.source for stage in problem.stages), problem.source]
        self._settings, self._isolate = problem.config.curriculum, bool(problem.config.isolate_envs)
        self._instance_id = InstanceId(problem.config.seed, run + 1)
        self._steps, self._episodes = int(record["steps"]), int(record["episodes"])
        # The steps and episodes at which each stage ended, and then the task's own first episode.
        self.milestones = np.full((len(self._sources), 2), NEVER)
        self.returns: list[float] = []
        if stored:
            try:
                self.milestones[:] = stored[MILESTONES][run]
                self.returns = [x for x in stored[RETURNS][run].tolist() if not np.isnan(x)]
            except LookupError, ValueError, TypeError:
                raise UsageError("The checkpoint's curriculum does not fit its settings.") from None
        self._passed = int((self.milestones[:, 0] < NEVER).sum())
        self._built, self._score = self.stage, 0.0
        super().__init__(self._create_stage_env())

    @property
    def stage(self) -> int:
        return min(self._passed, len(self._sources) - 1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._score = 0.0
        if self._built != self.stage:
            seed = int(self.env.np_random.integers(2**31))
            self.env.close()
            self.env, self._built = self._create_stage_env(), self.stage
        return self.env.reset(seed=seed)

    def _create_stage_env(self) -> gym.Env[Any, Any]:
        return create_env(self._sources[self.stage], self._instance_id, isolate=self._isolate)

    def step(self, action: Any) -> Any:
        _, reward, terminated, truncated, _ = result = self.env.step(action)
        self._steps += 1
        self._score += np.asarray(reward).item()
        if terminated or truncated:
            self._episodes += 1
            stage, last = self._passed, len(self._sources) - 1
            passed = stage < last and passes(self._settings, stage, self.returns, [self._score])
            if passed or stage == last:
                self.milestones[stage] = self._steps, self._episodes
                self._passed += 1
        return result


class Courses:
    """Reads those of all the runs."""

    def __init__(self, envs: Sequence[Any]) -> None:
        self._courses = [env if isinstance(env, Course) else env.env for env in envs]
        self._milestones = np.array([course.milestones for course in self._courses])

    def tensors(self) -> dict[str, np.ndarray]:
        longest = max(len(course.returns) for course in self._courses)
        returns = np.full((len(self._courses), max(1, longest)), np.nan)
        for row, course in zip(returns, self._courses, strict=True):
            row[: len(course.returns)] = course.returns
        return {MILESTONES: self._milestones, RETURNS: returns}

    def episodes_before_the_task(self) -> np.ndarray:
        return self._milestones[:, -2, 1]

    def placed(self, line: Line, since: int, mark: int, *, by_episodes: bool) -> Line:
        """Add the mean stage at `mark` to a line that covers the time `since` an earlier one."""
        positions = self._milestones[..., int(by_episodes)]
        line = line | {"stage": float((positions[:, :-1] <= mark).sum(1).mean())}
        if (positions[:, -1] <= since).all():
            return line
        hidden = line.keys() & {"return_mean", "return_low", "return_high", TRUE_RETURN}
        return line | {"stage_return_mean": line["return_mean"]} | dict.fromkeys(hidden)

    def summarised(self, figures: Line) -> Line:
        stage = float(np.mean([course.stage for course in self._courses]))
        if (self._milestones[:, -1] == NEVER).any():
            figures = dict.fromkeys(figures)
        return figures | {"stage": stage}
