"""An interpreter that has imported a3c's environment layer, and forks a child on request.

Its children share the memory of those imports. It never imports the user's modules, because a
socket or a thread that they create at import time must not be shared.

A request is one integer and some descriptors. The first descriptor is a socket for the reply, so
requests need no lock, and an interrupted one does not affect the next.
"""

import contextlib
import gc
import importlib
import os
import socket
import struct
import subprocess
import sys
import warnings
from collections.abc import Mapping

import numpy as np

# `multiprocessing` is not used, because it would import the user's script a second time.
_BOOTSTRAP = (
    "import gc, sys; gc.disable(); descriptor, *sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
    "from a3c.envs.fork_server import serve_requests; from a3c.envs.child_task import run_task; "
    "run_task(serve_requests(int(descriptor)))"
)
_PRELOADED_MODULES = "a3c.envs.isolated_env", "a3c.envs.isolation_probe"
_INTEGER = struct.Struct("i")
_FORK_REQUEST = 0  # any other request is the id of a child to reap
_STILL_RUNNING = 256  # not a possible exit code


class ForkServer:
    """The handle of a server. Requests raise `ConnectionError` if the server has died."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._socket, server_socket = socket.socketpair()
        with server_socket:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, str(server_socket.fileno()), *sys.path],
                pass_fds=[server_socket.fileno()],
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=2,
                start_new_session=True,  # so that Ctrl-C reaches only the caller
            )

    def fork_child(self, descriptor: int) -> int:
        """Return the id of a child that runs `run_task(descriptor)` with the caller's stderr."""
        reply = self._send_request(_FORK_REQUEST, descriptor, 2)
        if reply < 0:
            raise OSError(-reply, os.strerror(-reply))
        return reply

    def reap_child(self, pid: int) -> int | None:
        """Return the child's exit code, or None if it is still running."""
        reply = self._send_request(pid)
        return None if reply == _STILL_RUNNING else reply

    def close(self) -> None:
        """End the server. Its children keep running."""
        self._process.kill()
        self._process.wait()
        self._socket.close()

    def _send_request(self, request: int, *descriptors: int) -> int:
        reply_socket, server_socket = socket.socketpair()
        with reply_socket:
            reply_socket.settimeout(None)  # a script may have set a default timeout
            with server_socket:
                all_descriptors = [server_socket.fileno(), *descriptors]
                socket.send_fds(self._socket, [_INTEGER.pack(request)], all_descriptors)
            if not (reply := reply_socket.recv(_INTEGER.size)):
                raise ConnectionError("the fork server has exited")
        return int(_INTEGER.unpack(reply)[0])


def serve_requests(descriptor: int) -> int:
    """Run in the server. Return only in a child, with the descriptor of its connection."""
    for name in _PRELOADED_MODULES:
        importlib.import_module(name)
    gc.freeze()  # or a collection in a child would copy every page that holds an object
    gc.enable()
    with socket.socket(fileno=descriptor) as requests:
        requests.setblocking(True)
        while True:
            message, descriptors, _, _ = socket.recv_fds(requests, _INTEGER.size, 3)
            if not message:
                sys.exit()
            (request,) = _INTEGER.unpack(message)
            if request != _FORK_REQUEST:
                reply = _STILL_RUNNING if (code := reap_child(request)) is None else code
            else:
                try:
                    reply = fork_session()
                except OSError as error:
                    reply = -(error.errno or 1)
                if reply == 0:
                    return _initialize_child(*descriptors)
            with contextlib.suppress(OSError):  # the caller was interrupted
                os.write(descriptors[0], _INTEGER.pack(reply))
            for each in descriptors:
                os.close(each)


def fork_session() -> int:
    """Like `os.fork`, but the child leads a new session."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if pid == 0:
        os.setsid()
    return pid


def reap_child(pid: int) -> int | None:
    """Return the exit code of a child of this process, or None if it is still running."""
    try:
        reaped_pid, status = os.waitpid(pid, os.WNOHANG)
    except ChildProcessError:  # SIGCHLD is ignored; `subprocess` reports 0 too
        return 0
    return os.waitstatus_to_exitcode(status) if reaped_pid else None


def _initialize_child(reply_descriptor: int, descriptor: int, stderr_descriptor: int) -> int:
    os.dup2(stderr_descriptor, 1)  # standard output is reserved for a command's result
    os.dup2(stderr_descriptor, 2)
    os.close(stderr_descriptor)
    os.close(reply_descriptor)
    np.random.seed()  # `random` reseeds itself after a fork
    return descriptor
