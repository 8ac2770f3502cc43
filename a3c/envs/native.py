"""A batch run by the environment's own vector entry point."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from a3c.config.settings import ModelConfig
from a3c.envs.actions import Action
from a3c.envs.truth import TRUE_REWARD
from a3c.envs.vector import Envs, Step


class Native(Envs):
    """Follows whichever of Gymnasium's three autoreset modes the environment declares."""

    def __init__(self, env: VectorEnv[Any, Any, Any], model: ModelConfig) -> None:
        self._env = env
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._filler: np.ndarray | None = None
        self.time_limit = env.spec.max_episode_steps if env.spec else None
        try:
            spaces = env.single_observation_space, env.single_action_space
            super().__init__(env.num_envs, *spaces, model)
        except BaseException:
            env.close()
            raise

    def picture(self) -> Any:
        pictures: Any = self._env.render()
        return None if pictures is None else pictures[0]

    def close(self) -> None:
        self._env.close()

    def _reset(self, seeds: Sequence[int]) -> None:
        self._filler = None
        self._see(*self._env.reset(seed=seeds[0]))

    def _step(self, action: Action) -> Step:
        batch, reward, terminated, truncated, info = self._env.step(self.actions.to_batch(action))
        terminated = np.array(terminated, bool)
        ended = np.logical_or(terminated, truncated)
        step = Step(np.array(reward, float), terminated, ended, filler=self._filler)
        if self._filler is not None:
            step.reward[self._filler] = 0
            self._began[self._filler] += 1
        self._filler = None
        rows = ended.nonzero()[0].tolist()
        if TRUE_REWARD in info or (rows and TRUE_REWARD in info.get("final_info", ())):
            self._note_truth(self._truths(info, step))
        self._score(step.reward, rows, lambda row: self._last_info(info, row))
        self._see(batch, info)
        if self.payer:
            self._reached = list(self._raw)
            for row in rows if self._mode is AutoresetMode.SAME_STEP else ():
                self._reached[row] = info["final_obs"][row]
        if not rows:
            return step
        if cut := [row for row in rows if not terminated[row]]:
            if self._mode is AutoresetMode.SAME_STEP:
                step.final = self.observations.from_list([info["final_obs"][row] for row in cut])
            else:
                step.final = [array[cut] for array in self.observation]
            step.final_mask = self._masks([self._last_info(info, row) for row in cut])
        if self._mode is AutoresetMode.NEXT_STEP:
            self._filler = ended.copy()
        elif self._mode is AutoresetMode.DISABLED:
            kept = self.mask
            self._see(*self._env.reset(options={"reset_mask": ended.copy()}))
            if kept is not None and self.mask is not None:
                self.mask[~ended] = kept[~ended]
        return step

    @cached_property
    def _batched(self) -> Space[Any]:
        return batch_space(self._env.single_observation_space, self.count)

    def _truths(self, info: dict[str, Any], step: Step) -> Iterator[dict[str, Any]]:
        """Yield each row's true reward, leaving out what a reset said."""
        going, ended = (
            {key: part[key] for key in (TRUE_REWARD, f"_{TRUE_REWARD}") if key in part}
            for part in (info, info.get("final_info", info))
        )
        for row in range(self.count):
            filler = step.filler is not None and step.filler[row]
            yield {} if filler else _row(ended if step.ended[row] else going, row)

    def _last_info(self, info: dict[str, Any], row: int) -> dict[str, Any]:
        return _row(info.get("final_info", info), row)

    def _see(self, batch: Any, info: dict[str, Any]) -> None:
        self.observation = self.observations.from_batch(batch)
        if self.payer:
            self._raw = list(iterate(self._batched, copy.deepcopy(batch)))
        self.mask = None
        if "action_mask" in info:
            self.mask = self._masks([_row(info, row) for row in range(self.count)])


def _row(info: dict[str, Any], row: int) -> dict[str, Any]:
    """Return one environment's info. `_key` says which rows have `key`."""
    return {
        key: _row(value, row) if isinstance(value, dict) else value[row]
        for key, value in info.items()
        if not str(key).startswith("_")
        and (isinstance(value, dict) or np.shape(value)[:1] > (row,))
        and (f"_{key}" not in info or info[f"_{key}"][row])
    }
