"""Environments that the compiled loop steps through a call back into Python."""

import contextlib
import copy
import ctypes
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from a3c.baselines.courses import Course
from a3c.baselines.kernels.records import NONE, Memory
from a3c.baselines.kernels.world import Ask
from a3c.baselines.paying import Paid
from a3c.baselines.problem import Problem
from a3c.envs.building import seeds
from a3c.envs.classics import Testbed
from a3c.envs.dynamics import Env
from a3c.envs.isolated_env import create_env
from a3c.envs.managed_env import InstanceId
from a3c.envs.process_state import restore_script_state
from a3c.envs.truth import TRUE_REWARD, true_reward
from a3c.envs.vector import report_bad_data
from a3c.errors import EnvError, UsageError
from a3c.models.table import Table

MOST_ENVIRONMENTS, MOST_REMEMBERED = 10_000, 100_000
MAX_ISOLATED_RUNS = 256
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)
NOBODY: Ask = _Callback(lambda index, action: None)


@dataclass
class Simulators:
    """An environment for each run."""

    envs: list[Env]
    model: Table
    gave_masks: bool = False
    # Mapping an observation or a mask takes longer than a small environment's step.
    _states: dict[Any, int] = field(default_factory=dict)
    _masks: dict[Any, np.ndarray] = field(default_factory=dict)

    def build(self, problem: Problem, runs: np.ndarray, stored: dict[str, np.ndarray]) -> None:
        """Make and seed them, for runs that have come this far."""
        if len(runs) > MOST_ENVIRONMENTS:
            raise UsageError(
                f"Each run steps its own environment, so runs is at most {MOST_ENVIRONMENTS:,}."
            )
        seed, isolate = problem.config.seed, bool(problem.config.isolate_envs)
        if isolate and len(runs) > MAX_ISOLATED_RUNS:
            raise UsageError(
                f"With isolate_envs=true each run needs a process, so runs={len(runs)} must be at "
                f"most {MAX_ISOLATED_RUNS}."
            )
        for run, taken in enumerate(runs["steps"].tolist()):
            env = (
                Course(problem, run, runs[run], stored)
                if problem.stages
                else create_env(problem.source, InstanceId(seed, run + 1), isolate=isolate)
            )
            self.envs.append(Paid(env, problem.payer) if problem.payer else env)
            if isinstance(inner := env.unwrapped, Testbed):
                inner.transitions.reward[:] = inner.means(run + 1)[run]
            env.reset(seed=seeds(1, seed, run)[0])
            if taken:  # what it built from its seed stays, but its luck is not repeated
                env.get_wrapper_attr("seed_generators")(seeds(1, seed, run, taken)[0])
        restore_script_state()

    def close(self) -> None:
        with contextlib.ExitStack() as closing:
            for env in self.envs:
                closing.callback(env.close)

    @contextlib.contextmanager
    def answering(self, memory: Memory, answers: np.ndarray, seconds: float) -> Iterator[Ask]:
        """Yield the call back. What it raised is raised afterwards, once the kernel has left."""
        model, allowed = self.model, memory.pairs["allowed"]
        actions = model.actions.to_list(model.choices.action(np.arange(model.choices.count)))
        mutable, failures = not np.isscalar(actions[0]), []
        true_scores, gave_truth = memory.runs["true_score"], memory.runs["gave_truth"]
        paid: Any = isinstance(self.envs[0], Paid) and self.envs
        now, until = time.monotonic, time.monotonic() + seconds

        def ask(index: int, action: int) -> None:
            reward: Any = 0.0
            try:
                ended = cut = False
                if action == NONE:
                    observation, info = self.envs[index].reset()
                else:
                    taken = copy.deepcopy(actions[action]) if mutable else actions[action]
                    observation, reward, ended, cut, info = self.envs[index].step(taken)
                    try:
                        reward = float(reward.item() if isinstance(reward, np.ndarray) else reward)
                    except TypeError, ValueError:
                        raise EnvError(
                            "The environment must return the reward as one number."
                        ) from None
                    if not math.isfinite(reward):
                        raise EnvError("The environment returned a reward that is NaN or infinite.")
                    if TRUE_REWARD in info:
                        true_scores[index] += true_reward(info[TRUE_REWARD])
                        gave_truth[index] = True
                # A terminal observation may be outside the space.
                state = model.states.count if ended else self._state(observation)
                if not ended and ((mask := info.get("action_mask")) is not None or self._masks):
                    allowed[index, state] = self._allowed(mask)
                answers[0] = (
                    reward,
                    paid[index].learned if paid else reward,
                    state,
                    bool(cut),
                    True,
                    now() > until,
                )
            except BaseException as error:
                failures.append(error)

        yield _Callback(ask)
        restore_script_state()
        with report_bad_data():
            for failure in failures:
                raise failure

    def _state(self, observation: Any) -> int:
        try:
            return self._states[observation]
        except (KeyError, TypeError) as missing:
            hashable = isinstance(missing, KeyError)
        state = int(self.model.states.numbers(self.model.observations.from_list([observation]))[0])
        if hashable and len(self._states) < MOST_REMEMBERED:
            self._states[observation] = state
        return state

    def _allowed(self, mask: Any) -> np.ndarray:
        if mask is None:
            return np.ones(1, bool)
        self.gave_masks = True
        key = (mask.dtype, mask.tobytes()) if isinstance(mask, np.ndarray) else None
        if key is None or key not in self._masks:
            if len(self._masks) > MOST_REMEMBERED:
                self._masks.clear()
            self._masks[key] = self.model.choices.allowed(self.model.actions.flat_mask(mask))
        return self._masks[key]
