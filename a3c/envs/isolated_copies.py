"""A batch whose instances each have a process, and are called concurrently."""

import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from typing import Any

import numpy as np

from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.copies import Copies
from a3c.envs.env_errors import EnvTimeoutError
from a3c.envs.isolated_env import IsolatedEnv, create_env_task, kill_on_interrupt
from a3c.envs.managed_env import InstanceId
from a3c.envs.source import EnvSource
from a3c.envs.vector import Step, report_bad_data

# A reset is deferred after this multiple of the mean step. Above 1, so that a reset that takes as
# long as a step is not.
RESET_WAIT_FACTOR = 1.5
STEP_SMOOTHING = 0.1  # the weight of the latest step in that mean
PULSE_SECONDS = 0.25


class IsolatedCopies(Copies):
    """With `defers_resets`, a row whose reset is slow has filler steps until the result arrives.

    Until then it repeats its last observation and mask.
    """

    defers_resets = False

    def __init__(
        self,
        source: EnvSource,
        indices: range,
        config: Config,
        pulse: Callable[[], None],
        *,
        autoreset: bool,
    ) -> None:
        self._timeout_seconds = config.env_timeout
        self._reset_start_times: dict[int, float] = {}  # by row, of the pending resets
        self._step_seconds = 0.0
        super().__init__(source, indices, config, pulse, autoreset=autoreset)

    def wait_until_ready(self) -> bool:
        if not self._reset_start_times:
            return False
        has_arrived, has_blocked = self._collect_resets(0), False
        while len(self._reset_start_times) == self.count:
            has_blocked = True
            self._pulse()
            has_arrived = self._collect_resets(PULSE_SECONDS)
        if has_arrived:
            with report_bad_data():
                self._see(self._row_observations, self._row_infos)
        return has_blocked

    def close(self) -> None:
        for env in self._envs:
            env.begin_close()
        self._closing.close()

    def _finish_close(self, env: IsolatedEnv) -> None:
        with kill_on_interrupt(self._envs):
            row = self._envs.index(env)
            if row in self._reset_start_times and not env.poll_result(self._get_seconds_left(row)):
                env.kill_process()  # `close` would wait behind the hung reset
            env.finish_close()

    def _create_envs(self, source: EnvSource, instance_ids: Sequence[InstanceId]) -> None:
        task = create_env_task(source)
        for instance_id in instance_ids:
            self._envs.append(env := IsolatedEnv(task, instance_id))
            self._closing.callback(self._finish_close, env)
        for env in self._envs:
            env.wait_until_created()
            self._pulse()

    def _reset_envs(self, rows: Sequence[int], seeds: Sequence[int | None]) -> list[Any]:
        for row, seed in zip(rows, seeds, strict=True):
            self._reset_start_times.pop(row, None)
            self._envs[row].send_call("reset", seed=seed)
        return self._receive_results(rows)

    def _autoreset_envs(self, rows: Sequence[int]) -> list[Any]:
        if not self.defers_resets:
            return super()._autoreset_envs(rows)
        start_time = time.monotonic()
        for row in rows:
            self._envs[row].send_call("reset")
            self._reset_start_times[row] = start_time
        deadline = start_time + RESET_WAIT_FACTOR * self._step_seconds
        while (
            seconds := deadline - time.monotonic()
        ) > 0 and self._reset_start_times.keys() & rows:
            self._collect_resets(seconds, rows)
        return [(self._row_observations[row], self._row_infos[row]) for row in rows]

    def _step(self, action: Action) -> Step:
        filler_rows = [*self._reset_start_times]
        self._began[filler_rows] += 1  # a filler step is no part of the episode
        step = super()._step(action)
        if filler_rows:
            step.filler = np.zeros(self.count, bool)
            step.filler[filler_rows] = True
        return step

    def _step_envs(self, actions: Sequence[Any]) -> list[Any]:
        start_time = time.monotonic()
        rows = [row for row in range(self.count) if row not in self._reset_start_times]
        for row in rows:
            self._envs[row].send_call("step", actions[row])
        results = self._receive_results(rows)
        if rows:
            weight = STEP_SMOOTHING if self._step_seconds else 1
            self._step_seconds += weight * (time.monotonic() - start_time - self._step_seconds)
        if filler_rows := sorted(self._reset_start_times):
            self._collect_resets(0)
            for row in filler_rows:
                info = {"action_mask": self._row_infos[row].get("action_mask")}
                results.insert(row, (self._row_observations[row], 0.0, False, False, info))
        return results

    def _see(self, observations: Sequence[Any], infos: Sequence[Any]) -> None:
        super()._see(observations, infos)
        self._row_observations, self._row_infos = [*observations], [*infos]

    def _collect_resets(self, timeout_seconds: float, rows: Sequence[int] | None = None) -> bool:
        """Store the results of the pending resets of `rows`, or of all, that have arrived.

        Wait `timeout_seconds` for the first, and return whether there was one.
        """
        pending = {self._envs[x]: x for x in self._reset_start_times if rows is None or x in rows}
        with kill_on_interrupt(self._envs):
            ready_envs = wait([*pending], timeout_seconds)
        for env, row in pending.items():
            if env in ready_envs:
                del self._reset_start_times[row]
                [(self._row_observations[row], self._row_infos[row])] = self._receive_results([row])
            elif self._timeout_seconds and not self._get_seconds_left(row):
                raise EnvTimeoutError.create_for_call("reset", self._timeout_seconds)
        return bool(ready_envs)

    def _get_seconds_left(self, row: int) -> float | None:
        """Return the time until the reset of `row` exceeds `env_timeout`, if that is set."""
        if not self._timeout_seconds:
            return None
        return max(0.0, self._reset_start_times[row] + self._timeout_seconds - time.monotonic())

    def _receive_results(self, rows: Sequence[int]) -> list[Any]:
        results = []
        with kill_on_interrupt(self._envs):
            for row in rows:
                results.append(self._envs[row].receive_result())
                self._pulse()
        return results
