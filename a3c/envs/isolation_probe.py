"""Decides `isolate_envs` by timing one instance and testing two, in a child process.

A child is used because a second instance may crash or deadlock the process that creates it.
"""

import contextlib
import enum
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import gymnasium as gym

from a3c.config.defaults import FIRST_CALL_TIMEOUT_SECONDS, MIN_ENV_TIMEOUT_SECONDS
from a3c.config.settings import Config
from a3c.envs.child_process import ChildProcess
from a3c.envs.child_task import ChildTask, send_message
from a3c.envs.env_errors import EnvTimeoutError
from a3c.envs.independence import TOO_SLOW, IndependenceTest
from a3c.envs.managed_env import InstanceId, ManagedEnv
from a3c.envs.process_memory import measure_private_bytes
from a3c.envs.source import EnvSource
from a3c.envs.step_timing import TimedEnv
from a3c.errors import EnvError, Error, UsageError

log = logging.getLogger("a3c")

POLL_SECONDS = 0.1
IMPORT_TIMEOUT_SECONDS = 60.0
# A call that has been timed once counts as hung after this multiple of the slowest call so far.
HANG_FACTOR, MIN_HANG_SECONDS = 10, 10.0
MEMORY_FRACTION = 0.5  # of the workers' memory, for the processes of isolated instances
CRASHED = "it crashed or hung while it was tested for shared state"
SINGLE_INSTANCE = "a second instance fails in the same process"
UNTESTED = (
    "The environment raises in a child process, so its instances can be neither tested for shared "
    "state nor isolated."
)
WAITING = "its steps wait, so instances are stepped concurrently"


class ProbeFailure(enum.Enum):
    """How the first instance failed in the child process, before a second one existed."""

    RAISED = enum.auto()  # so it cannot be isolated; it may need the process of a worker
    CRASHED = enum.auto()  # or hung


class IsolationDecision(NamedTuple):
    isolate_envs: bool
    reason: str | None = None  # of an automatic isolation
    slowest_call_seconds: float = 0.0
    failure: ProbeFailure | None = None
    # The rest are 0 if they were not measured. They include the simulator's own child processes.
    process_bytes: int = 0  # the private memory of one more isolated instance
    wait_seconds: float = 0.0  # per step; 0 unless that is at least half of the step
    cpu_seconds: float = 0.0  # per step

    def apply_to(self, config: Config) -> Config:
        """An untested simulator keeps the automatic setting, so a resumed run probes it again."""
        if self.failure is ProbeFailure.RAISED:
            return config
        return config.model_copy(update={"isolate_envs": self.isolate_envs})

    def limit_env_count(self, config: Config, env_count: int, memory_bytes: int) -> int:
        """Return `env_count`, reduced until the processes of all workers fit in memory, and by
        `limit_untested_env_count`.

        Call this once the environment has worked in the process that hosts it.
        """
        env_count = self.limit_untested_env_count(config, env_count)
        if not (self.isolate_envs and self.process_bytes):
            return env_count
        worker_bytes = memory_bytes / (config.workers or 1)
        if config.envs_per_worker is None:
            return max(1, min(env_count, int(MEMORY_FRACTION * worker_bytes / self.process_bytes)))
        if env_count * self.process_bytes > worker_bytes:
            reason = self.reason or "isolate_envs=true"
            raise UsageError(
                f"Each environment instance needs its own process ({reason}) of "
                f"{self.process_bytes / 1e6:,.0f} MB, but envs_per_worker={env_count} of them "
                f"exceed the {worker_bytes / 1e6:,.0f} MB that a worker can use."
            )
        return env_count

    def limit_untested_env_count(self, config: Config, env_count: int) -> int:
        """Return 1 for an automatic `env_count` of instances that could not be tested."""
        if config.workers == 0:
            self.reject_untested("With workers=0", "Use workers=1 or more")
        is_untested = self.failure is ProbeFailure.RAISED
        return 1 if is_untested and config.envs_per_worker is None else env_count

    def reject_untested(self, condition: str, remedy: str) -> None:
        """Raise `UsageError` if several instances must not be created in this process."""
        if self.failure is ProbeFailure.RAISED:
            raise UsageError(
                f"{UNTESTED} {condition}, training and evaluation each have an instance in this "
                f"process. {remedy}, or set isolate_envs=false if the instances are independent."
            )

    def log_reason(self) -> None:
        """Call this once the environment has worked in the process that hosts it."""
        if self.failure is ProbeFailure.RAISED:
            log.warning(
                "%s Several in one process give wrong results if they share state. If they do not, "
                "set isolate_envs=false.",
                UNTESTED,
            )
        if self.reason:
            log.info(
                "Each environment instance gets its own process (isolate_envs=true): %s.",
                self.reason,
            )


class _ProbeSettings(NamedTuple):
    seed: int
    first_call_timeout: float
    detects_waiting: bool
    tests_independence: bool


class _Progress(NamedTuple):
    """Sent before each call of the simulator."""

    timeout_seconds: float
    decision: IsolationDecision  # should this call never return


def decide_isolation(
    sources: Sequence[EnvSource],
    config: Config,
    check_interrupt: Callable[[], object] = lambda: None,
    *,
    detects_waiting: bool = True,
) -> IsolationDecision:
    """Return the explicit setting, or the result of the probe.

    `sources` are a curriculum's stages, if any, and then the task. The second instance is of the
    first stage, in case the constructor stores its arguments in shared state.

    A caller that does not step instances concurrently turns `detects_waiting` off.
    """
    source = sources[-1]
    can_isolate = source.has_entry("entry_point") and not source.atari_args
    if config.isolate_envs and not can_isolate:
        raise UsageError(
            "isolate_envs=true needs a plain environment; Atari games and ids that have only a "
            "vector_entry_point are created as one batch."
        )
    is_explicit = config.isolate_envs is not None
    needs_probe = not is_explicit or (config.isolate_envs and detects_waiting)
    if not needs_probe or source.is_builtin or not can_isolate:
        return IsolationDecision(bool(config.isolate_envs))
    first_call_timeout = config.env_timeout or FIRST_CALL_TIMEOUT_SECONDS
    settings = _ProbeSettings(config.seed, first_call_timeout, detects_waiting, not is_explicit)
    task = ChildTask(partial(_run_probe, sources, settings), source)
    decision = _probe_in_child(task, first_call_timeout, check_interrupt)
    if is_explicit:
        return decision._replace(isolate_envs=True, reason=None, failure=None)
    if decision.failure:  # a simulator may fail at random
        decision = _probe_in_child(task, first_call_timeout, check_interrupt)
    return decision


def _probe_in_child(
    task: ChildTask, first_call_timeout: float, check_interrupt: Callable[[], object]
) -> IsolationDecision:
    child = ChildProcess(task)

    def wait_for_message(timeout_seconds: float) -> bool:
        for _ in range(round(timeout_seconds / POLL_SECONDS)):  # a clock would count system suspend
            if child.poll(POLL_SECONDS):
                return True
            check_interrupt()
        return False

    def wait_for_constructor() -> None:
        if not wait_for_message(first_call_timeout + IMPORT_TIMEOUT_SECONDS):
            raise EnvTimeoutError.create_for_call("constructor", first_call_timeout)

    try:
        progress = child.receive_start(wait_for_constructor)
        with contextlib.suppress(EnvError):  # it raised or crashed
            while isinstance(progress, _Progress):
                check_interrupt()
                if not wait_for_message(progress.timeout_seconds):
                    break
                progress = child.receive()
    except EnvTimeoutError:
        raise
    except EnvError:  # the constructor failed; the caller reports that if it fails there too
        return IsolationDecision(isolate_envs=False, failure=ProbeFailure.RAISED)
    finally:
        child.kill()
    return progress.decision if isinstance(progress, _Progress) else progress


class _CallReporter:
    """Times the calls in the child, and announces each to the parent."""

    def __init__(self, connection: Connection, first_call_timeout: float) -> None:
        self._connection, self._first_call_timeout = connection, first_call_timeout
        self._called_methods: set[str] = set()
        self.decision = IsolationDecision(True, CRASHED, failure=ProbeFailure.CRASHED)

    def update_decision(self, **fields: Any) -> None:
        self.decision = self.decision._replace(**fields)

    def set_reason(self, reason: str | None, failure: ProbeFailure | None = None) -> None:
        self.update_decision(isolate_envs=bool(reason), reason=reason, failure=failure)

    def report_call(self, method: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        timeout = max(MIN_HANG_SECONDS, HANG_FACTOR * self.decision.slowest_call_seconds)
        if method.__name__ not in self._called_methods:
            is_close = method.__name__ == "close"
            timeout = MIN_ENV_TIMEOUT_SECONDS if is_close else self._first_call_timeout
        send_message(self._connection, _Progress(timeout, self.decision))
        return self.measure_call(method, *args, **keywords)

    def measure_call(self, method: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        self._called_methods.add(method.__name__)
        start_time = time.monotonic()
        result = method(*args, **keywords)
        if (seconds := time.monotonic() - start_time) > self.decision.slowest_call_seconds:
            self.update_decision(slowest_call_seconds=seconds)
        return result


class _ReportingEnv(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], reporter: _CallReporter) -> None:
        super().__init__(env)
        self._reporter = reporter

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self._reporter.report_call(self.env.reset, seed=seed)

    def step(self, action: Any) -> Any:
        return self._reporter.report_call(self.env.step, action)

    def close(self) -> None:
        self._reporter.report_call(self.env.close)


def _run_probe(
    sources: Sequence[EnvSource], settings: _ProbeSettings, connection: Connection
) -> None:
    """Run in the child. Only a failure of the first constructor is raised in the parent."""
    reporter = _CallReporter(connection, settings.first_call_timeout)
    timed_env = TimedEnv(
        reporter.measure_call(ManagedEnv, sources[-1], InstanceId(settings.seed, 0))
    )
    envs = [_ReportingEnv(timed_env, reporter)]
    with contextlib.suppress(Error):  # training reports it, if it occurs there too
        test = IndependenceTest(envs[0])
        if settings.detects_waiting:
            reporter.update_decision(**timed_env.compute_timing()._asdict())
        process_bytes = max(0, measure_private_bytes() - test.reference_bytes)
        reporter.update_decision(process_bytes=process_bytes)
        if reporter.decision.wait_seconds:
            reporter.set_reason(WAITING)
        elif test.is_too_slow:
            reporter.set_reason(TOO_SLOW)
        elif settings.tests_independence:
            test.check_reproducibility()
            reporter.set_reason(SINGLE_INSTANCE)
            second_env = reporter.report_call(ManagedEnv, sources[0], InstanceId(settings.seed, 1))
            envs.append(_ReportingEnv(second_env, reporter))
            reporter.set_reason("it fails when a second instance is used")
            reporter.set_reason(test.find_dependence(envs[1]))
        else:
            reporter.set_reason(None)
    if reporter.decision.failure:  # the first instance raised by itself
        reporter.set_reason(None, ProbeFailure.RAISED)
    for env in reversed(envs):
        with contextlib.suppress(Error):
            env.close()
    send_message(connection, reporter.decision)
