"""Splits the time of a simulator's steps into CPU time and waiting, also on a busy machine.

Wall time is CPU time, plus time in the scheduler's run queue, plus waiting. The first two are
summed over all threads of the process and of its descendants.
"""

import contextlib
import resource
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import psutil

MIN_WAIT_SECONDS = 0.0005  # per step
CALIBRATION_CPU_SECONDS = 0.05
_USAGE_SCOPE = getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)


class StepTiming(NamedTuple):
    """Means per step, including the resets between episodes."""

    wait_seconds: float = 0.0  # 0 if under MIN_WAIT_SECONDS or under `cpu_seconds`
    cpu_seconds: float = 0.0


class _Usage(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    thread_cpu_seconds: float  # of the calling thread
    # The CPU and run-queue seconds of each live thread, by its id. Empty except on Linux.
    scheduler_seconds: dict[str, tuple[float, float]]


class TimedEnv(gym.Wrapper[Any, Any, Any, Any]):
    """Times the calls after the first reset, which may include the simulator's start-up."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self._start_usage: _Usage | None = None
        self._step_count = 0
        self._call_cpu_seconds = self._blocking_call_seconds = 0.0
        time.sleep(0.001)
        self._counts_switches = _get_switch_count() > 0  # not every kernel does

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if self._start_usage:
            return self._time_call(self.env.reset, seed=seed)
        result = self.env.reset(seed=seed)
        self._start_usage = _read_usage()
        return result

    def step(self, action: Any) -> Any:
        self._step_count += 1
        return self._time_call(self.env.step, action)

    def compute_timing(self) -> StepTiming:
        if not (start := self._start_usage) or not self._step_count:
            return StepTiming()
        end = _read_usage()
        cpu_seconds = end.cpu_seconds - start.cpu_seconds
        wait_seconds = end.wall_seconds - start.wall_seconds - cpu_seconds
        uncovered_seconds = cpu_seconds  # of threads whose run-queue time is unknown
        for thread_id, (running_seconds, queued_seconds) in end.scheduler_seconds.items():
            earlier = start.scheduler_seconds.get(thread_id, (0, 0))
            uncovered_seconds -= running_seconds - earlier[0]
            wait_seconds -= queued_seconds - earlier[1]
        caller_seconds = end.thread_cpu_seconds - start.thread_cpu_seconds - self._call_cpu_seconds
        cpu_seconds = max(0.0, cpu_seconds - caller_seconds)
        threshold = max(MIN_WAIT_SECONDS * self._step_count, cpu_seconds)
        if wait_seconds >= threshold and uncovered_seconds > 0.02 * wait_seconds:
            wait_seconds -= uncovered_seconds * _measure_queue_ratio()
        # A hypervisor may also take time away, but not by a voluntary context switch.
        wait_seconds = min(wait_seconds, self._blocking_call_seconds)
        return StepTiming(
            wait_seconds / self._step_count if wait_seconds >= threshold else 0.0,
            cpu_seconds / self._step_count,
        )

    def _time_call(self, method: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        switch_count = _get_switch_count()
        start_time, start_cpu_time = time.monotonic(), time.thread_time()
        try:
            return method(*args, **keywords)
        finally:
            self._call_cpu_seconds += time.thread_time() - start_cpu_time
            if not self._counts_switches or _get_switch_count() > switch_count:
                self._blocking_call_seconds += time.monotonic() - start_time


def _get_switch_count() -> int:
    return resource.getrusage(_USAGE_SCOPE).ru_nvcsw


def _read_usage() -> _Usage:
    process = psutil.Process()
    descendants = process.children(recursive=True)
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for descendant in descendants:
        with contextlib.suppress(psutil.Error):
            cpu_seconds += sum(descendant.cpu_times()[:4])  # including its reaped children
    scheduler_seconds = {}
    for each in [*descendants, process]:
        for path in Path(f"/proc/{each.pid}/task").glob("*/schedstat"):
            with contextlib.suppress(OSError, ValueError):
                running, queued, _ = map(int, path.read_bytes().split())
                scheduler_seconds[path.parent.name] = running / 1e9, queued / 1e9
    cpu_seconds += time.process_time()
    return _Usage(time.monotonic(), cpu_seconds, time.thread_time(), scheduler_seconds)


def _measure_queue_ratio() -> float:
    """Return the run-queue time per second of CPU time, for a thread that computes now."""
    start_time, start_cpu_time = time.monotonic(), time.thread_time()
    while (cpu_seconds := time.thread_time() - start_cpu_time) < CALIBRATION_CPU_SECONDS:
        pass
    return max(0.0, (time.monotonic() - start_time) / cpu_seconds - 1)
