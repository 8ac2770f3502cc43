"""Calls from the learner to actors, none of which can block it for ever."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import ray

from a3c.config.settings import Config
from a3c.errors import Error, TrainingError
from a3c.models.layout import Layout
from a3c.runs.snapshot import Snapshot
from a3c.runtime import actors, shards
from a3c.runtime.interrupts import Interrupts
from a3c.runtime.links import Door
from a3c.runtime.team import ServerLost

Hire = Callable[..., Any]  # takes the class, the role, Ray's options and the arguments

SERVER_SECONDS, START_SECONDS = 30.0, 900.0
# A signal to the whole process group may have killed Ray already.
AFTER_SIGNAL_SECONDS = 3.0


class RemoteServer:
    """The parameter server and its shards, which stand and fall together."""

    door: Door  # for the workers, once it has started

    def __init__(self, hire: Hire, threads: int, interrupts: Interrupts) -> None:
        self._hire, self._interrupts = hire, interrupts
        # Beside the learner, so that no worker's node takes it along.
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        options = {"num_cpus": 0, "max_concurrency": threads, "label_selector": here}
        self._actor = hire(actors.ParameterServer, "parameter-server", options)
        self._shards: list[Any] = []

    def start(self, config: Config, layout: Layout, snapshot: Snapshot, shard_count: int) -> None:
        spans = shards.spans(config, layout, shard_count)
        if len(spans) > 1:
            for number, span in enumerate(spans):
                name, options = f"shard-{number}", {"num_cpus": 0, "scheduling_strategy": "SPREAD"}
                part, state = shards.part_of(layout, snapshot.optimizer, span)
                arguments = name, config, part, snapshot.weights[span], state
                self._shards.append(self._hire(actors.Shard, name, options, *arguments))
            layout = Layout({})
            snapshot = dataclasses.replace(snapshot, weights=np.zeros(1, np.float32), optimizer={})
        call = self._actor.start.remote(config, layout, snapshot, bool(self._shards))
        door, *_ = self.wait([call, *self._pings()], START_SECONDS)
        self.door = door._replace(shards=tuple(zip(self._shards, spans, strict=False)))

    def measure_update(self, config: Config, layout: Layout) -> float:
        return self.wait(self._actor.measure_update.remote(config, layout), START_SECONDS)

    def ask(self, method: str, *args: Any, **keywords: Any) -> Any:
        return self.wait([self._actor.call.remote(method, *args, **keywords), *self._pings()])[0]

    def snapshot(self) -> Snapshot:
        if not self._shards:
            return self.ask("snapshot")
        snapshot, orders = self.ask("order_snapshot")
        parts = self.wait([shard.ordered_copy.remote(orders) for shard in self._shards])
        snapshot.weights, snapshot.optimizer = shards.joined(parts)
        return snapshot

    def kill(self) -> None:
        for actor in (self._actor, *self._shards):
            with contextlib.suppress(Exception):
                ray.kill(actor)

    def _pings(self) -> list[Any]:
        return [shard.ready.remote() for shard in self._shards]

    def wait(self, call: Any, seconds: float = SERVER_SECONDS) -> Any:
        waited = 0.0  # counted, not clocked, so that a laptop may sleep
        while True:
            try:
                return ray.get(call, timeout=0.25)
            except ray.exceptions.GetTimeoutError:
                waited += 0.25
            except ray.exceptions.RayError as error:
                raise ServerLost(cause_of(error)) from None
            if waited > (AFTER_SIGNAL_SECONDS if self._interrupts.signal else seconds):
                raise ServerLost(f"It gave no answer for {waited:.0f} s.")


def outcome(call: Any) -> Any:
    """Return a finished call's result, or the exception in its place."""
    try:
        return ray.get(call)
    except ray.exceptions.RayError as error:
        return error


def is_internal_error(error: Exception) -> bool:
    """Return whether an actor failed in a3c's own code. A simulator's failure is an `EnvError`."""
    return isinstance(error, ray.exceptions.RayTaskError | TrainingError)


def cause_of(error: Exception) -> str:
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, TimeoutError):
        return (
            f"No call of the environment returned within env_timeout={error} seconds. "
            "Raise it if the simulator is that slow."
        )
    if isinstance(error, ray.exceptions.RayActorError) and not error.actor_init_failed:
        if "running low on memory" in str(error):
            return "Its process ran out of memory."
        return "Its process died: it was killed, it crashed, or its node is gone."
    prefix = "a3c failed:\n" if is_internal_error(error) else ""
    return prefix + str(error).strip()
