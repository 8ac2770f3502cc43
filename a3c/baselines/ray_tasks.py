"""Advances a batch as Ray tasks. They keep nothing, so one that dies is simply run again."""

import contextlib
import copy
import time
from itertools import pairwise
from typing import Any

import numpy as np
import ray

from a3c.baselines.batch import Batch
from a3c.config.settings import Config
from a3c.errors import Error, TrainingError, UsageError
from a3c.runtime import cluster
from a3c.runtime.capacity import Needs, local_resources
from a3c.runtime.interrupts import Interrupts
from a3c.runtime.remote import cause_of, outcome
from a3c.runtime.worker_logs import limit_worker_logs

POLL_SECONDS = 0.1


def _advanced(batch: Batch, marks: np.ndarray, budget: int) -> Any:
    limit_worker_logs()
    batch = copy.deepcopy(batch)  # Ray's arrays are read-only
    try:
        batch.advance(marks.copy(), budget)
    except Error as error:
        return error
    return batch.obstacle() or (batch.memory, batch.simulators)


class RayTasks:
    def __init__(
        self, config: Config, address: str, interrupts: Interrupts, stack: contextlib.ExitStack
    ) -> None:
        self._config, self._interrupts = config, interrupts
        own_ray, resources = cluster.is_private(address), local_resources(config)
        connection = cluster.connected(address, interrupts, config.threads, resources=resources)
        open_dashboard = stack.enter_context(connection)
        if config.dashboard:
            open_dashboard()
        self._nodes = stack.enter_context(contextlib.closing(cluster.Nodes()))
        self._needs = Needs.of(config, own_ray=own_ray)
        self._task = ray.remote(_advanced).options(**self._needs.options(learns=True))

    def count(self) -> int:
        wanted = self._config.workers or self._needs.room(self._nodes.resources) or 1
        return min(wanted, self._config.runs)

    def advance(self, batch: Batch, marks: np.ndarray, budget: int) -> None:
        """After a signal, the batch is left as it was."""
        edges = np.linspace(0, self._config.runs, self.count() + 1).astype(int).tolist()
        parts = [slice(*pair) for pair in pairwise(edges)]
        calls = [self._task.remote(batch.part(runs), marks, budget) for runs in parts]
        self._wait_for(calls)  # none is cancelled: Ray aborts if that meets a task as it ends
        if self._interrupts.signal:
            return
        results = [outcome(call) for call in calls]
        for result in results:
            if isinstance(result, Exception):
                failure = TrainingError(f"A Ray task failed. {cause_of(result)}")
                raise result if isinstance(result, Error) else failure
        for runs, result in zip(parts, results, strict=True):
            batch.take_back(runs, *result)

    def _wait_for(self, calls: list[Any]) -> None:
        patience = time.monotonic() + self._config.wait_seconds
        while calls and not self._interrupts.signal:
            _, calls = ray.wait(calls, num_returns=len(calls), timeout=POLL_SECONDS)
            self._nodes.check()
            if self._fits():
                patience = time.monotonic() + self._config.wait_seconds
            elif calls and time.monotonic() > patience:
                raise UsageError(
                    f"No node of the Ray cluster has {self._needs.amounts} for a task."
                )

    def _fits(self) -> bool:
        needs = self._needs.amounts.items()
        return any(all(node.get(k, 0) >= v for k, v in needs) for node in self._nodes.resources)
