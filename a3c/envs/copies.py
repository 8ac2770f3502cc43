"""A batch made of copies of one plain environment."""

import contextlib
import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import Env

from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.episode_stagger import EpisodeStagger
from a3c.envs.managed_env import InstanceId, ManagedEnv
from a3c.envs.source import EnvSource
from a3c.envs.vector import Envs, Step
from a3c.errors import EnvError


class Copies(Envs):
    """Resets a copy in the step that ends its episode, unless `autoreset` is off.

    `pulse` is called after every call into the simulator, so slow is told apart from hung.
    """

    stagger: EpisodeStagger | None = None

    def __init__(
        self,
        source: EnvSource,
        indices: range,
        config: Config,
        pulse: Callable[[], None],
        *,
        autoreset: bool,
    ) -> None:
        self._pulse, self._autoreset = pulse, autoreset
        self._envs: list[Any] = []
        self._closing = contextlib.ExitStack()
        instance_ids = [
            InstanceId(config.seed, env_index, batch_index, len(indices))
            for batch_index, env_index in enumerate(indices)
        ]
        try:
            self._create_envs(source, instance_ids)
            env = self._envs[0]
            super().__init__(len(indices), env.observation_space, env.action_space, config.model)
        except BaseException:
            with contextlib.suppress(EnvError):
                self.close()
            raise
        self.time_limit = env.time_limit

    def plain(self) -> Env[Any, Any]:
        return self._envs[0]

    def film(self) -> float:
        return self._envs[0].metadata.get("render_fps") or super().film()

    def picture(self) -> Any:
        return self._envs[0].render()

    def close(self) -> None:
        self._closing.close()

    def _create_envs(self, source: EnvSource, instance_ids: Sequence[InstanceId]) -> None:
        for instance_id in instance_ids:
            self._envs.append(env := ManagedEnv(source, instance_id))
            self._closing.callback(env.close)
            self._pulse()

    def _reset_envs(self, rows: Sequence[int], seeds: Sequence[int | None]) -> list[Any]:
        results = []
        for row, seed in zip(rows, seeds, strict=True):
            results.append(self._envs[row].reset(seed=seed))
            self._pulse()
        return results

    def _autoreset_envs(self, rows: Sequence[int]) -> list[Any]:
        return self._reset_envs(rows, [None] * len(rows))

    def _step_envs(self, actions: Sequence[Any]) -> list[Any]:
        pulse, results = self._pulse, []
        for env, action in zip(self._envs, actions, strict=True):
            results.append(env.step(action))
            pulse()
        return results

    def _reset(self, seeds: Sequence[int]) -> None:
        observations, infos = zip(*self._reset_envs(range(self.count), seeds), strict=True)
        self._see(observations, infos)

    def _step(self, action: Action) -> Step:
        results = self._step_envs(self.actions.to_list(action))
        observations, rewards, terminated, truncated, infos = map(list, zip(*results, strict=True))
        stopped = self._column(terminated, bool, "terminated")
        ended = stopped | self._column(truncated, bool, "truncated")
        step = Step(self._column(rewards, float, "the reward"), stopped, ended)
        rows = ended.nonzero()[0].tolist()
        self._note_truth(infos)
        lengths = self._count_next_lengths() if self.stagger else None
        self._score(step.reward, rows, infos.__getitem__)
        if lengths is not None:
            rows = self._truncate_staggered(step, lengths)
        if self.payer:  # an environment may reuse its arrays
            self._reached = copy.deepcopy(observations)
        if cut := [row for row in rows if not stopped[row]]:
            step.final = self.observations.from_list([observations[row] for row in cut])
            step.final_mask = self._masks([infos[row] for row in cut])
        if self._autoreset and rows:
            for row, result in zip(rows, self._autoreset_envs(rows), strict=True):
                observations[row], infos[row] = result
        if self._autoreset or not stopped.all():  # a terminal observation may be outside the space
            self._see(observations, infos)
        return step

    def _count_next_lengths(self) -> np.ndarray:
        """Return the length of each episode, including the step that is not yet scored."""
        return self._clock + 1 - self._began

    def _truncate_staggered(self, step: Step, lengths: np.ndarray) -> list[int]:
        """Add to `step.ended`, and return its rows. These episodes get no score."""
        stagger = chosen(self.stagger)
        truncated = stagger.select_truncated(lengths, step.ended)
        for row in truncated.nonzero()[0].tolist():
            self._begin_episode(row)
        step.ended |= truncated
        if stagger.is_finished:
            self.stagger = None
        return step.ended.nonzero()[0].tolist()

    def _see(self, observations: Sequence[Any], infos: Sequence[Any]) -> None:
        self.observation = self.observations.from_list(observations)
        self.mask = self._masks(infos)
        if self.payer:
            self._raw = copy.deepcopy(list(observations))

    def _column(self, values: list[Any], dtype: type, name: str) -> np.ndarray:
        try:
            return np.array(values, dtype).reshape(self.count)
        except TypeError, ValueError:
            pass
        try:  # some rows may be arrays of one number
            return np.array([np.asarray(value, dtype).item() for value in values])
        except TypeError, ValueError:
            raise EnvError(f"The environment must return {name} as one number.") from None
