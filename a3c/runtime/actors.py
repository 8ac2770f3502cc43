"""The Ray edge: thin actors around the plain server, worker and evaluator."""

import contextlib
import gc
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import ray
from threadpoolctl import threadpool_limits

from a3c.config.settings import Config
from a3c.errors import Error
from a3c.importing import uncollected
from a3c.models.layout import Layout
from a3c.runs.snapshot import Snapshot
from a3c.runtime import guardian, shards, shortcut
from a3c.runtime.combiner import Combiner
from a3c.runtime.links import Door, packed, unpacked
from a3c.runtime.messages import Job, Stop, WorkerId
from a3c.runtime.worker_logs import limit_worker_logs

TITLE_SECONDS = 2.0


@contextlib.contextmanager
def _lasting() -> Iterator[None]:
    """The process is ours, so what is imported need never be searched for garbage."""
    with uncollected():
        yield
        gc.freeze()


@contextlib.contextmanager
def _live_title(name: str, steps: Callable[[], int]) -> Iterator[None]:
    """The dashboard reads an actor's `repr` only once, but its process title again and again."""
    ended = threading.Event()

    def show() -> None:
        last = steps()
        while not ended.wait(TITLE_SECONDS):
            rate, last = (steps() - last) / TITLE_SECONDS, steps()
            title = f"ray::{name}: {last:,} steps, {rate:,.0f}/s"
            ray._raylet.setproctitle(title)  # type: ignore[attr-defined]

    threading.Thread(target=show, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _listen_on_node(answer: shortcut.Answer) -> str:
    context = ray.get_runtime_context()
    return shortcut.listen(os.path.join(context.get_temp_dir(), context.get_session_name()), answer)


class ParameterServer:
    """One thread per waiting worker; one lock around the server. `None` answers mean: stop."""

    def __init__(self) -> None:
        with _lasting():
            from a3c.runtime import optimizers, server

            optimizers.warm_up()
        self._new_server = server.ParameterServer
        self._combiners: dict[str, Any] = {}  # by node
        self._changed = threading.Condition()
        self._threads = threadpool_limits(1)

    def __repr__(self) -> str:
        return "parameter server"

    def start(self, config: Config, layout: Layout, snapshot: Snapshot, sharded: bool) -> Door:
        self._server = self._new_server(
            config, layout, snapshot, shards.Ledger() if sharded else None
        )
        self._size, self._target_period = len(snapshot.weights), config.q.target_updates
        context = ray.get_runtime_context()
        return Door(context.current_actor, context.get_node_id(), _listen_on_node(self._answer))

    def measure_update(self, config: Config, layout: Layout) -> float:
        from a3c.runtime.optimizers import measure_update_seconds

        return measure_update_seconds(config, layout)

    def get_combiner(self, door: Door, node: str) -> Any:
        """This actor owns the combiners, so they end with it."""
        if node not in self._combiners:
            weight_count = door.shards[-1][1].stop if door.shards else self._size
            arguments = door, self.call("admit_combiner"), weight_count, self._target_period
            options = {"num_cpus": 0, "label_selector": {"ray.io/node-id": node}}
            actor_class = ray.remote(GradientCombiner).options(enable_task_events=False, **options)
            self._combiners[node] = actor_class.remote(*arguments)
        return self._combiners[node]

    def remove_combiner(self, node: str, combiner: Any) -> None:
        if self._combiners.get(node) == combiner:
            del self._combiners[node]

    def call(self, method: str, *args: Any, **keywords: Any) -> Any:
        """Serve the learner."""
        with self._changed:
            self._changed.notify_all()
            return getattr(self._server, method)(*args, **keywords)

    def serve(self, method: str, message: Any) -> Any:
        """Serve a worker on another node."""
        weights = np.empty(self._size, np.float32)
        reply = self._answer(method, unpacked(message), weights)
        return packed(reply, weights)

    def _answer(self, method: str, message: Any, weights: np.ndarray) -> Any:
        server = self._server
        with self._changed, contextlib.suppress(Stop):
            if method == "pulse":
                server.pulse(message)
                return True
            if method == "target":
                return server.target(message)
            if method == "send":
                server.receive(message)
                return True
            if method in ("pull", "refresh"):
                reply = getattr(server, method)(message)
            else:
                server.receive(message)
                if server.finished or not server.waiting(message.worker):
                    self._changed.notify_all()
                self._changed.wait_for(lambda: not server.waiting(message.worker))
                reply = server.refresh(message.worker)
            np.copyto(weights, reply.weights)
            reply.weights = weights
            return reply
        return None


class GradientCombiner:
    def __init__(self, door: Door, *arguments: Any) -> None:
        self._address: str | None = None  # unless it has lost the server
        with contextlib.suppress(Stop):
            self._combiner = Combiner(door.link(), *arguments)
            self._address = _listen_on_node(self._combiner.answer_request)
            threading.Thread(target=self._exchange_until_stopped, daemon=True).start()

    def __repr__(self) -> str:
        return "gradient combiner"

    def get_address(self) -> str | None:
        return self._address

    def _exchange_until_stopped(self) -> None:
        try:
            while True:
                self._combiner.exchange_batch()
        except Stop:
            self._address = None
        except BaseException:
            traceback.print_exc()
            os._exit(1)  # so that it is replaced


class Shard:
    def __init__(self, name: str, *part: Any) -> None:
        with _lasting():
            self._shard = shards.Shard(*part)
        self._name, self._threads = name, threadpool_limits(1)

    def __repr__(self) -> str:
        return self._name

    def leave(self, *args: Any) -> None:
        self._shard.leave(*args)

    def weights(self, *args: Any) -> np.ndarray:
        return self._shard.weights(*args)

    def target(self) -> np.ndarray:
        return self._shard.target()

    def ordered_copy(self, *args: Any) -> Any:
        return self._shard.ordered_copy(*args)

    def ready(self) -> None:
        """Answers while the actor lives."""


class _SimulatorHost:
    def __init__(self, role: str, threads: int, import_path: list[str]) -> None:
        self._role = role
        limit_worker_logs()
        guardian.guard_simulators()
        sys.path += [folder for folder in import_path if folder not in sys.path]
        with _lasting():
            import torch

            from a3c.agents import actor_critic  # noqa: F401
            from a3c.models.threads import limited_threads
            from a3c.runtime import evaluator, rollout_threads  # noqa: F401

        self._threads = limited_threads(threads)
        self._threads.__enter__()  # for the life of the process
        torch.set_flush_denormal(True)

    def __repr__(self) -> str:
        return self._role

    def ready(self) -> None:
        """Answers once the actor is placed and has done its imports."""


class Worker(_SimulatorHost):
    _rollout_threads: Any = None

    def run(self, job: Job, door: Door, me: WorkerId, server_incarnation: int) -> Error | None:
        """Train until told to stop. An error is returned, so that Ray does not rewrap it."""
        from a3c.runtime import rollout_threads, worker

        config = job.config
        uses_combiner = bool(config.refresh_weights) and (config.gradients_per_update or 1) > 1

        def create_worker(index: int) -> worker.Worker:
            thread_id = WorkerId(config.list_thread_slots(me.slot)[index], me.incarnation)
            return worker.Worker(
                job, door.link(uses_combiner=uses_combiner), thread_id, server_incarnation
            )

        self.close_envs()
        threads = rollout_threads.RolloutThreads(create_worker, config.thread_count)
        self._rollout_threads = threads
        try:
            with _live_title(f"Worker {me.slot}", threads.count_steps):
                threads.run_until_stopped()
        except Error as error:
            self.close_envs()
            return error
        return None

    def close_envs(self) -> None:
        """A call of its own, so that the trainer can tell a slow `close` from a hung step."""
        if self._rollout_threads:
            self._rollout_threads.close_envs()


class Evaluator(_SimulatorHost):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        from a3c.runtime import evaluator

        self._evaluator = evaluator.Evaluator()

    def call(self, method: str, *args: Any) -> Any:
        try:
            return getattr(self._evaluator, method)(*args)
        except Error as error:
            return error
