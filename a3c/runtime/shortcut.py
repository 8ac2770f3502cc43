"""A direct line from a worker to a parameter server on the same node.

A Ray call costs about as much as a small rollout. Here messages go over a Unix socket in a
private folder, and the gradient and the weights lie in memory that both processes see.
"""

import contextlib
import mmap
import os
import pickle
import tempfile
import threading
from collections.abc import Callable
from multiprocessing.connection import Client, Connection, Listener
from multiprocessing.heap import Arena
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any

import numpy as np

from a3c.runtime.messages import Push, Reply, Stop, WorkerId

# Takes a method's name, its message, and where to put the weights. None means: stop.
Answer = Callable[[str, Any, np.ndarray], Any]


def listen(folder: str, answer: Answer) -> str:
    """Serve each worker on a thread of its own, and return the address."""
    address = os.path.join(tempfile.mkdtemp(prefix="a3c", dir=folder), "s")
    listener = Listener(address, backlog=4096)

    def accept() -> None:
        while True:
            threading.Thread(target=_serve, args=(listener.accept(), answer), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return address


def _serve(connection: Connection, answer: Answer) -> None:
    with connection, contextlib.suppress(EOFError, OSError):  # the learner sees to a lost worker
        weights = gradient = np.empty(0, np.float32)
        while True:
            method, message = pickle.loads(connection.recv_bytes())
            if method == "memory":
                with open(recv_handle(connection), "r+b") as file:
                    weights, gradient = _rows(mmap.mmap(file.fileno(), 0))
                continue
            if method in ("push", "send"):
                message = _decode_push(message, gradient)
            reply = answer(method, message, weights)
            if method == "send":
                continue
            if isinstance(reply, Reply):
                reply = vars(reply) | {"weights": None}  # they are in the shared memory
            connection.send_bytes(pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))


class ShortcutLink:
    """Call `memory` before `pull` or `push`, and compute the gradient there."""

    def __init__(self, address: str) -> None:
        try:
            self._connection = Client(address)
        except OSError:
            raise Stop from None

    def memory(self, size: int) -> np.ndarray:
        arena = Arena(2 * 4 * size)
        self._memory = _rows(arena.buffer)
        try:
            self._connection.send(("memory", None))
            send_handle(self._connection, arena.fd, 0)
        except OSError:
            raise Stop from None
        return self._memory

    def pull(self, worker: WorkerId) -> Reply:
        return self._ask("pull", worker)

    def refresh(self, worker: WorkerId) -> Reply:
        return self._ask("refresh", worker)

    def send(self, push: Push) -> None:
        self._write_request("send", _encode_push(push))

    def push(self, push: Push) -> Reply:
        return self._ask("push", _encode_push(push))

    def pulse(self, worker: WorkerId) -> None:
        self._ask("pulse", worker)

    def target(self, worker: WorkerId) -> np.ndarray:
        return self._ask("target", worker)

    def _write_request(self, method: str, message: Any) -> None:
        with contextlib.suppress(OSError):  # the next read fails too
            self._connection.send_bytes(pickle.dumps((method, message), pickle.HIGHEST_PROTOCOL))

    def _ask(self, method: str, message: Any) -> Any:
        self._write_request(method, message)
        try:
            reply = pickle.loads(self._connection.recv_bytes())
        except EOFError, OSError:
            reply = None  # the learner will notice, and say what comes next
        if reply is None:
            raise Stop
        return Reply(**reply | {"weights": self._memory[0]}) if isinstance(reply, dict) else reply


def _encode_push(push: Push) -> dict[str, Any]:
    """Return the fields as built-in types, which pickle several times faster than classes."""
    return vars(push) | {"worker": tuple(push.worker), "gradient": push.gradient is not None}


def _decode_push(fields: dict[str, Any], gradient: np.ndarray) -> Push:
    push = Push(**fields)
    push.worker = WorkerId(*push.worker)
    push.gradient = gradient if push.gradient else None
    return push


def _rows(buffer: Any) -> np.ndarray:
    return np.frombuffer(buffer, np.float32).reshape(2, -1)
