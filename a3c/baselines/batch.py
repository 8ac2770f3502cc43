"""Some of a job's runs with all that they need, so that any process can take them on."""

import contextlib
import math
from dataclasses import dataclass, replace

import cloudpickle
import numpy as np
from gymnasium.utils import EzPickle

from a3c import pickling
from a3c.baselines.kernels import loop, pulls
from a3c.baselines.kernels.records import ANSWER, FIGURES_OF_PULLS, Memory, Rules, Truth
from a3c.baselines.stepping import NOBODY, Simulators
from a3c.envs.transitions import Transitions
from a3c.errors import UsageError


@dataclass
class Batch:
    rules: Rules
    memory: Memory
    table: Transitions
    truth: Truth
    simulators: Simulators | None
    most_seconds: float = math.inf  # of one `advance`, should a stepped environment slow down

    def advance(self, marks: np.ndarray, budget: int) -> None:
        """See `loop.advance`."""
        memory, answers = self.memory, np.zeros(1, ANSWER)
        scratch = np.empty(memory.pairs.shape[2])
        if memory.points.shape[2] == FIGURES_OF_PULLS:
            noise = self.table.noise[0, 0]
            pulls.advance(self.rules, memory, self.truth.arm_means, noise, marks, budget, scratch)
            return
        simulators = self.simulators
        calls = (
            simulators.answering(memory, answers, self.most_seconds)
            if simulators
            else contextlib.nullcontext(NOBODY)
        )
        with calls as ask:
            loop.advance(
                self.rules, memory, self.table, self.truth, ask, answers, marks, budget, scratch
            )

    def obstacle(self) -> UsageError | None:
        """Environments travel to a Ray task and back in the middle of their episodes."""
        if not self.simulators:
            return None
        envs, hint = self.simulators.envs, "Train with workers=0."
        if isinstance(envs[0].unwrapped, EzPickle):
            return UsageError(
                f"The environment loses its state when it is pickled, so Ray cannot move it. {hint}"
            )
        try:
            cloudpickle.loads(pickling.dumps(envs))
        except Exception as error:
            return UsageError(f"The environment cannot be sent to Ray: {error}. {hint}")
        return None

    def part(self, runs: slice) -> Batch:
        simulators = self.simulators
        return replace(
            self,
            memory=Memory(*(array[runs] for array in self.memory)),
            truth=self.truth._replace(arm_means=self.truth.arm_means[runs]),
            simulators=simulators and Simulators(simulators.envs[runs], simulators.model),
        )

    def take_back(self, runs: slice, memory: Memory, simulators: Simulators | None) -> None:
        for mine, theirs in zip(self.memory, memory, strict=True):
            mine[runs] = theirs
        if self.simulators and simulators:
            self.simulators.envs[runs] = simulators.envs
            self.simulators.gave_masks |= simulators.gave_masks
