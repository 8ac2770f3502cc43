"""Turns Ctrl-C and SIGTERM into a request that the learner answers with a checkpoint."""

import signal
import threading
import time
from types import FrameType
from typing import Any

from a3c.errors import SignalExit

SIGNALS = signal.SIGINT, signal.SIGTERM
# `make` and `timeout` pass on a signal that the group has had already; that is not insisting.
INSISTING_AFTER_SECONDS = 2.0

_open: dict[threading.Thread, Interrupts] = {}


def interrupt(thread: threading.Thread) -> None:
    """Stand in for Ctrl-C, which reaches no run on another thread than the main one."""
    if listening := _open.get(thread):
        listening.signal = signal.SIGINT


class Interrupts:
    """The first signal is noted. A later one acts at once, for a simulator that will not return."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._when = 0.0
        self._before: dict[int, Any] = {}

    def __enter__(self) -> Interrupts:
        if threading.current_thread() is threading.main_thread():
            self._before = {number: signal.getsignal(number) for number in SIGNALS}
        self.listen()
        _open[threading.current_thread()] = self
        return self

    def __exit__(self, *_: object) -> None:
        _open.pop(threading.current_thread(), None)
        for number, handler in self._before.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def listen(self) -> None:
        """Call again after `ray.init`, which takes SIGTERM for itself."""
        for number in self._before:
            signal.signal(number, self._note)

    def check(self) -> None:
        """Raise what the signal would have."""
        if self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        if self.signal:
            raise SignalExit(128 + self.signal)

    def _note(self, number: int, _frame: FrameType | None) -> None:
        if self.signal is None:
            self.signal, self._when = number, time.monotonic()
        elif time.monotonic() - self._when > INSISTING_AFTER_SECONDS:
            self._when = time.monotonic()
            self.check()
