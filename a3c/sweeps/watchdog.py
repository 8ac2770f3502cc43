"""Notices a simulator that hangs in a trial's own process, where no learner watches it."""

import os
import sys
import threading
import time
from types import FrameType

from a3c import envs
from a3c.config.defaults import FIRST_CALL_TIMEOUT_SECONDS
from a3c.runs.directory import RunDirectory
from a3c.runtime.remote import cause_of
from a3c.sweeps.directory import Trial
from a3c.sweeps.plan import WITHOUT_WORKERS

_ENVS = envs.__path__[0] + os.sep


class Watchdog:
    """It looks at the thread's stack, so a step pays nothing for being watched."""

    def __init__(self, thread: threading.Thread, trial: Trial) -> None:
        self._thread, self._trial = thread, trial
        self._call: FrameType | None = None
        self._since = 0.0

    def hang(self) -> str | None:
        """Return the failure, once one call of the environment has outlasted `env_timeout`."""
        call, config = _call_of_environment(self._thread), self._trial.candidate.config
        if call is None or call is not self._call or config.family in WITHOUT_WORKERS:
            self._call, self._since = call, time.monotonic()
            return None
        measured = RunDirectory(self._trial.path).settings().get("env_timeout")
        timeout = config.env_timeout or measured or FIRST_CALL_TIMEOUT_SECONDS
        return cause_of(TimeoutError(timeout)) if time.monotonic() - self._since > timeout else None


def _call_of_environment(thread: threading.Thread) -> FrameType | None:
    """Return the frame that our innermost environment code is waiting for."""
    called, frame = None, sys._current_frames().get(thread.ident or 0)
    while frame and not frame.f_code.co_filename.startswith(_ENVS):
        called, frame = frame, frame.f_back
    return called if frame else None
