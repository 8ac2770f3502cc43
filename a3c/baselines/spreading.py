"""Decides where the runs are worked on: here, or on Ray."""

import contextlib
import logging
import os
import sys
from typing import TYPE_CHECKING

import numpy as np

from a3c.baselines.batch import Batch
from a3c.config.settings import Config
from a3c.runtime.address import inherited_address
from a3c.runtime.interrupts import Interrupts

if TYPE_CHECKING:
    from a3c.baselines.ray_tasks import RayTasks

log = logging.getLogger("a3c")

WORTH_RAY_SECONDS = 60.0  # of work left
RAY_SLICE_SECONDS = 2.0


class Spreader:
    def __init__(
        self,
        config: Config,
        address: str | None,
        interrupts: Interrupts,
        stack: contextlib.ExitStack,
    ) -> None:
        self._config, self._interrupts, self._stack = config, interrupts, stack
        self._address = address or inherited_address()
        # One run gains nothing from Ray, and goes there only on request.
        self._possible = bool(address or config.workers) or (
            config.runs > 1 and config.workers != 0
        )
        if config.isolate_envs and not address:  # an instance's process cannot move to a Ray task
            self._possible = False
        self._asked = self._possible and bool(self._address or config.workers)
        self._tasks: RayTasks | None = None

    def begin(self, batch: Batch) -> None:
        if self._asked:
            if obstacle := batch.obstacle():
                raise obstacle
            self._connect()

    def consider(self, batch: Batch, seconds_left: float) -> None:
        """Move to Ray once the job has proved long enough to repay its start."""
        if self._possible and not self._tasks and seconds_left > WORTH_RAY_SECONDS:
            self._possible = False
            joined = "ray" in sys.modules and sys.modules["ray"].is_initialized()
            if (joined or (os.process_cpu_count() or 1) > 1) and not batch.obstacle():
                self._connect()

    def slice_seconds(self, wanted: float) -> float:
        """A round of tasks costs too much to be as short as a slice here."""
        limits = RAY_SLICE_SECONDS, self._config.checkpoint_seconds / 2
        return max(wanted, min(limits)) if self._tasks else wanted

    def advance(self, batch: Batch, marks: np.ndarray, budget: int) -> None:
        if self._tasks:
            self._tasks.advance(batch, marks, budget)
        else:
            batch.advance(marks, budget)

    def _connect(self) -> None:
        from a3c.baselines.ray_tasks import RayTasks

        self._tasks = RayTasks(self._config, self._address, self._interrupts, self._stack)
        log.info("Sharing the runs among %d Ray task(s).", self._tasks.count())
