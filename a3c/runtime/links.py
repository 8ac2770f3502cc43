"""A worker's ways to the parameter server and its shards."""

import contextlib
import dataclasses
import pickle
from typing import Any, NamedTuple

import numpy as np
import ray

from a3c.models.buffers import allocate_buffers
from a3c.runtime.messages import ELSEWHERE, Push, Reply, ServerLink, Stop, WorkerId
from a3c.runtime.shortcut import ShortcutLink

# Ray passes bytes far faster than objects, but large arrays with fewer copies.
PICKLE_BELOW_BYTES = 90_000


class Door(NamedTuple):
    """Where a parameter server is."""

    actor: Any
    node: str
    address: str  # of its socket on that node
    shards: tuple[tuple[Any, slice], ...] = ()

    def link(self, *, uses_combiner: bool = False) -> ServerLink:
        """`uses_combiner` applies only to a worker on another node than the server's."""
        node = ray.get_runtime_context().get_node_id()
        if uses_combiner and node != self.node:
            return ShortcutLink(self._get_combiner_address(node))
        link = ShortcutLink(self.address) if node == self.node else RemoteLink(self.actor)
        return ShardedLink(link, self.shards) if self.shards else link

    def _get_combiner_address(self, node: str) -> str:
        combiner = _results(self.actor.get_combiner.remote(self, node))
        with contextlib.suppress(Stop):
            if address := _results(combiner.get_address.remote()):
                return address
        _results(self.actor.remove_combiner.remote(node, combiner))
        raise Stop  # the worker is started again, and then gets a new combiner


class RemoteLink:
    def __init__(self, server: Any) -> None:
        self._server = server
        self._pending_calls: list[Any] = []  # an asynchronous server takes them in order

    def memory(self, size: int) -> np.ndarray:
        return allocate_buffers(size)

    def pull(self, worker: WorkerId) -> Reply:
        return self._ask("pull", worker)

    def refresh(self, worker: WorkerId) -> Reply:
        return self._ask("refresh", worker)

    def send(self, push: Push) -> None:
        self._pending_calls.append(self._server.serve.remote("send", packed(push, push.gradient)))

    def push(self, push: Push) -> Reply:
        return self._ask("push", packed(push, push.gradient))

    def pulse(self, worker: WorkerId) -> None:
        self._ask("pulse", worker)

    def target(self, worker: WorkerId) -> np.ndarray:
        return self._ask("target", worker)

    def _ask(self, method: str, message: Any) -> Any:
        calls, self._pending_calls = self._pending_calls, []
        answer = unpacked(_results([*calls, self._server.serve.remote(method, message)])[-1])
        if answer is None:
            raise Stop
        return answer


class ShardedLink:
    """The steps are described in `shards.py`."""

    def __init__(self, server: ServerLink, shards: tuple[tuple[Any, slice], ...]) -> None:
        self._server, self._shards = server, shards
        self.pulse = server.pulse
        self._settled = 0

    def memory(self, size: int) -> np.ndarray:
        self._server.memory(1)
        self._memory = allocate_buffers(size)
        return self._memory

    def pull(self, worker: WorkerId) -> Reply:
        return self._with_weights(self._server.pull(worker))

    def refresh(self, worker: WorkerId) -> Reply:
        return self._with_weights(self._server.refresh(worker))

    def send(self, push: Push) -> None:
        self._server.send(self._upload_gradient(push))

    def push(self, push: Push) -> Reply:
        return self._with_weights(self._server.push(self._upload_gradient(push)))

    def target(self, worker: WorkerId) -> np.ndarray:
        return np.concatenate(_results([shard.target.remote() for shard, _ in self._shards]))

    def _upload_gradient(self, push: Push) -> Push:
        if (gradient := push.gradient) is not None:
            whose = push.worker, push.sequence
            _results([shard.leave.remote(*whose, gradient[span]) for shard, span in self._shards])
            push = dataclasses.replace(push, gradient=ELSEWHERE)
        push.settled = self._settled
        return push

    def _with_weights(self, reply: Reply) -> Reply:
        parts = _results([shard.weights.remote(reply.orders) for shard, _ in self._shards])
        reply.weights = np.concatenate(parts, out=self._memory[0])
        self._settled = reply.orders[-1][0] if reply.orders else self._settled
        return reply


def packed(message: Any, array: Any) -> Any:
    large = isinstance(array, np.ndarray) and array.nbytes >= PICKLE_BELOW_BYTES
    return message if large else pickle.dumps(message, pickle.HIGHEST_PROTOCOL)


def unpacked(message: Any) -> Any:
    return pickle.loads(message) if isinstance(message, bytes) else message


def _results(calls: Any) -> Any:
    try:
        return ray.get(calls)
    except ray.exceptions.RayActorError, ray.exceptions.ObjectLostError:
        raise Stop from None  # the learner will notice, and say what comes next
