"""Starts and ends a child process that hosts simulators, and exchanges messages with it."""

import contextlib
import gc
import math
import os
import pickle
import signal
import socket
import threading
import time
from collections.abc import Callable
from functools import cache
from multiprocessing.connection import Connection
from typing import Any

import psutil

from a3c.envs import child_task, fork_server, process_guard
from a3c.envs.child_task import ChangedModuleError, ChildTask, Payload
from a3c.envs.fork_server_pool import ForkServerPool
from a3c.envs.process_state import restore_script_state
from a3c.errors import EnvError, Error
from a3c.importing import uncollected
from a3c.runtime import guardian

EXIT_TIMEOUT_SECONDS = 1.0
EXIT_POLL_SECONDS = 0.002

# Protects the pool, and keeps a fork of the script from inheriting another child's socket.
_start_lock = threading.RLock()


class ChildProcess:
    """Calls `task.function(*args, connection)`. Different objects may be used in different threads.

    The child's descendants end in `kill`, or when this process ends.
    """

    _connection: Connection
    _server: fork_server.ForkServer | None  # None if the child is a fork of this process
    _exit_code: int | None

    def __init__(self, task: ChildTask, *args: Any) -> None:
        self._task, self._args, self._attempts = task, args, [*task.attempts]
        self._start(self._attempts.pop(0))

    def fileno(self) -> int:
        return self._connection.fileno()

    def send(self, message: Any) -> None:
        with contextlib.suppress(OSError):  # `receive` reports the exit
            child_task.send_message(self._connection, message)

    def poll(self, timeout_seconds: float | None) -> bool:
        """Return whether `receive` would return or raise without blocking."""
        return self._connection.poll(timeout_seconds)

    def receive(self) -> Any:
        """Return the next message. Raise the task's error, or `EnvError` if the process died."""
        try:
            message = pickle.loads(self._connection.recv_bytes())
        except EOFError, ConnectionError:
            self.has_exited = True
            message = EnvError(f"The environment's process {self._describe_exit()}.")
        if isinstance(message, Error):
            raise message
        return message

    def receive_start(self, wait: Callable[[], object] = lambda: None) -> Any:
        """Return the first message. `wait` is called before each blocking read."""
        wait()
        try:
            return self.receive()
        except Error as error:
            if not self._attempts:
                raise
            if self._attempts[0] is None and not isinstance(error, ChangedModuleError):
                del self._attempts[1:]  # a child of the fork server has failed already
        self.kill()
        self._start(self._attempts.pop(0))
        return self.receive_start(wait)

    def kill(self) -> None:
        """End the process and its descendants."""
        if self._connection.closed:
            return
        with contextlib.suppress(psutil.NoSuchProcess):
            self._process.kill()  # it may not have created its group yet
        self._guardian.kill_group(self._process.pid, self._mark)
        self._connection.close()
        try:
            self._wait_for_exit(math.inf)
        finally:
            if self._server:
                with _start_lock:
                    _get_pool(os.getpid()).release_server(self._server)

    def _start(self, payload: Payload | None) -> None:
        """Start a child of the fork server that loads `payload`, or a fork if that is None."""
        self.has_exited, self._exit_code, self._mark = False, None, guardian.create_mark()
        with _start_lock:
            self._guardian = process_guard.get_guardian()
            guardian_marks = {self._guardian.mark: "1"}
            marks = guardian_marks | {self._mark: "1"}
            parent_socket, child_socket = socket.socketpair()
            with parent_socket, child_socket:
                for each in parent_socket, child_socket:
                    each.setblocking(True)  # a script may have set a default timeout
                descriptor = child_socket.fileno()
                if payload is None:
                    self._server, pid = None, self._fork_script(parent_socket, descriptor, marks)
                else:
                    pool = _get_pool(os.getpid())
                    self._server, pid = pool.fork_child(descriptor, guardian_marks)
                self._guardian.track_group(pid)
                self._process = psutil.Process(pid)
                self._connection = Connection(parent_socket.detach())
        if payload is not None:
            self.send(child_task.create_request(payload, self._args, marks))

    def _fork_script(
        self, parent_socket: socket.socket, descriptor: int, marks: dict[str, str]
    ) -> int:
        child_task.flush_streams()
        with uncollected():
            if pid := fork_server.fork_session():
                return pid
            gc.freeze()  # a finalizer of the script's garbage could wait for a thread that is gone
        try:
            restore_script_state()
            parent_socket.close()
            os.environ.update(marks)
            with child_task.serve_connection(descriptor) as connection:
                self._task.function(*self._args, connection)
        finally:
            os._exit(1)

    def _wait_for_exit(self, timeout_seconds: float) -> bool:
        """Return whether the process has exited. `_exit_code` stays None if its server has died."""
        deadline = time.monotonic() + timeout_seconds
        while not self._poll_exit():
            if time.monotonic() > deadline:
                return False
            time.sleep(EXIT_POLL_SECONDS)
        return True

    def _poll_exit(self) -> bool:
        with contextlib.suppress(ConnectionError):
            if self._exit_code is None:
                self._exit_code = (self._server or fork_server).reap_child(self._process.pid)
            return self._exit_code is not None
        try:
            return not self._process.is_running() or self._process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    def _describe_exit(self) -> str:
        if not self._wait_for_exit(EXIT_TIMEOUT_SECONDS):
            return "closed its connection"
        if (code := self._exit_code) is None:
            return "exited with an unknown status"
        if code < 0:
            return f"was killed by signal {-code} ({signal.strsignal(-code)})"
        return f"exited with status {code}"


@cache
def _get_pool(pid: int) -> ForkServerPool:
    """A fork does not use its parent's servers."""
    return ForkServerPool()
