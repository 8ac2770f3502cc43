"""Protects the user's own process from the simulators that run in it.

Their child processes end when it ends, and a call of `exit(0)` does not pass for success. Worker
processes need neither: their whole process group is guarded, and the trainer notices their exit.
"""

import atexit
import contextlib
import ctypes
import os
from collections.abc import Callable, Iterator
from functools import cache

import psutil

from a3c.envs.process_state import (
    ProcessVariable,
    SavedValues,
    acquire_variables,
    create_attribute_variable,
    is_script_active,
)
from a3c.runtime import guardian

_exit_immediately = os._exit
_exit_function = create_attribute_variable(os, "_exit")


def activate_guard() -> None:
    """Guard what follows, until `restore_script_state` is called."""
    if not guardian.is_simulator_host():
        guard = _start_guard(os.getpid())
        acquire_variables(guard.variables, guard.values)


def get_guardian() -> guardian.Guardian:
    """Return the guardian that ends the simulators' processes when this process ends."""
    return guardian.get_host_guardian() or _start_guard(os.getpid()).guardian


@contextlib.contextmanager
def track_child_processes() -> Iterator[None]:
    """Guard the processes started inside, even those that do not inherit the environment."""
    if guardian.is_simulator_host():
        yield
        return
    guard, process = _start_guard(os.getpid()), psutil.Process()
    earlier_children = set(process.children())
    try:
        yield
    finally:
        for child in set(process.children()) - earlier_children:
            guard.guardian.track_process(child)


class _ProcessGuard:
    def __init__(self, pid: int) -> None:
        self._pid, self._is_finalizing = pid, False
        self.guardian = guardian.Guardian()
        name = self.guardian.mark
        process_tag = ProcessVariable(
            lambda: os.environ.get(name, "0"), lambda value: os.environ.update({name: value})
        )
        self.values: SavedValues = {process_tag: "1", _exit_function: self._exit_process}
        self.variables = [*self.values]
        os.register_at_fork(after_in_child=self._track_forked_child)
        self._register_c_exit_handler(self._handle_c_exit)

    def _exit_process(self, code: int) -> None:
        """Replace `os._exit` while a simulator is active."""
        if code == 0 and os.getpid() == self._pid:
            raise SystemExit(code)
        _exit_immediately(code)

    def _track_forked_child(self) -> None:
        """A fork keeps the environment block that its parent started with, which has no tag."""
        if not is_script_active():
            self.guardian.track_process(psutil.Process())

    def _handle_c_exit(self, _argument: int) -> None:
        if os.getpid() == self._pid and not (self._is_finalizing or is_script_active()):
            os.write(2, b"error: The environment ended the process by calling exit() or STOP.\n")
            _exit_immediately(1)

    def _register_c_exit_handler(self, handler: Callable[[int], None]) -> None:
        libc = ctypes.CDLL(None)
        callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(handler)
        libc["__cxa_atexit"](callback, None, callback)

        @atexit.register
        def unregister_handler() -> None:
            """The C library must not call into an interpreter that has shut down."""
            self._is_finalizing = True
            libc["__cxa_finalize"](callback)


@cache
def _start_guard(pid: int) -> _ProcessGuard:
    """Return the guard of this process. It lasts as long as the process, because a simulator's
    module may keep a child process for later instances."""
    return _ProcessGuard(pid)
