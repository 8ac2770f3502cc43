"""The team as Ray actors."""

import contextlib
import dataclasses
import logging
import math
import os
import sys
import time
import uuid
from collections.abc import Callable
from typing import Any

import ray

from a3c import pickling
from a3c.agents.evaluation import Evaluation
from a3c.config.batch_plan import TUNED_WORKER_COUNT, BatchPlanner
from a3c.config.defaults import FIRST_CALL_TIMEOUT_SECONDS, MIN_ENV_TIMEOUT_SECONDS, Measured
from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.envs.env_errors import EnvTimeoutError
from a3c.envs.isolation_probe import IsolationDecision
from a3c.errors import EnvError, TrainingError, UsageError
from a3c.models.layout import Layout
from a3c.runs.checkpoint import Checkpoint
from a3c.runs.metrics import Line
from a3c.runs.snapshot import Blueprint, Snapshot
from a3c.runtime import actors, cluster
from a3c.runtime.capacity import Needs, free_resources, local_resources
from a3c.runtime.crew import Crew
from a3c.runtime.gauges import Gauges
from a3c.runtime.interrupts import Interrupts
from a3c.runtime.messages import Job, Status
from a3c.runtime.remote import RemoteServer, cause_of, is_internal_error
from a3c.runtime.remote_evaluator import PENDING, RemoteEvaluator
from a3c.runtime.replanning import Replanner
from a3c.runtime.restarts import RestartBudget
from a3c.runtime.shards import shard_count
from a3c.runtime.team import ServerLost

log = logging.getLogger("a3c")

POLL_SECONDS = 0.1
PROBE_ATTEMPTS = 2
# After training: for a worker to leave its current call, and for everything after a signal.
STOP_TIMEOUT_SECONDS, INTERRUPTED_TIMEOUT_SECONDS = 60.0, 10.0
START_NOTICE_SECONDS, CLOSE_NOTICE_SECONDS = 30.0, 10.0


class RayTeam:
    _probed = False
    _start_notice_time = math.inf
    _planner: BatchPlanner | None = None
    _cached_worker_counts = 0, 0  # the workers that fit, and how many of them to use
    _counted: tuple[object, int] = None, 0

    def __init__(self, job: Job, interrupts: Interrupts, address: str | None, run: str) -> None:
        self._job, self._interrupts, self._gauges = job, interrupts, Gauges(run)
        self._closing = contextlib.ExitStack()
        _check_sendable(job)
        self._own_ray, config = cluster.is_private(address), job.config
        if self._own_ray and config.device != "cpu":  # Ray counts GPUs that PyTorch cannot use too
            from a3c.models import device

            device.usable(config.device)
        try:
            open_dashboard = self._closing.enter_context(
                cluster.connected(
                    address, interrupts, config.threads, resources=local_resources(config)
                )
            )
            self._nodes = self._closing.enter_context(contextlib.closing(cluster.Nodes()))
            self._hire()
            if config.dashboard:
                open_dashboard()
        except BaseException:
            self._closing.close()
            raise

    def _hire(self) -> None:
        """Start every actor at once: their imports are most of the start-up."""
        config = self._job.config
        self._run_id = uuid.uuid4().hex[:6]
        self._hired, self._job_workers = 0, config.workers
        self._needs = Needs.of(config, own_ray=self._own_ray)
        self._room = self._room_now()
        if self._own_ray and self._room < (config.workers or 1):
            raise UsageError(self._needs.shortage(config.workers or 1, self._nodes.resources))
        self._crowded = not self._own_ray and not self._needs.room(free_resources())
        self._budget = RestartBudget(config.restarts_per_minute)
        self._evaluator = RemoteEvaluator(
            lambda: self._simulator_host(actors.Evaluator, "evaluator")
        )
        self._crew = Crew(lambda role: self._simulator_host(actors.Worker, role), self._budget)
        self._crew.grow_to(config.workers or self._room or 1)
        # A synchronous server has a thread for each worker that waits for its round to end.
        self._most_workers = self._crew.size if self._own_ray else max(256, self._crew.size)
        self._server: RemoteServer | None = None
        self._spare_server = self._hire_server()
        self._ray_answers, self._deserted = True, False

    def _wait_for_room(self, found: Callable[[], object]) -> None:
        """The actors are in Ray's queue by now, so an autoscaler knows of them."""
        config = self._job.config
        until = time.monotonic() + config.wait_seconds
        log.info("Waiting up to %g s for room on the cluster.", config.wait_seconds)
        while not found():
            self._interrupts.check()
            if time.monotonic() > until:
                shortage = self._needs.shortage(1, free_resources())
                raise UsageError(f"{shortage} If nodes are on their way, raise wait_seconds.")
            self._poll()

    def decide_isolation(self, job: Job) -> IsolationDecision:
        if self._crowded:
            self._wait_for_room(lambda: self._crew.placed or self._room_now() > self._room)
        self._start_notice_time = time.monotonic() + START_NOTICE_SECONDS
        return self._call_evaluator("decide_isolation", job)

    def probe(self, job: Job) -> tuple[Measured, Blueprint, Snapshot]:
        result = self._call_evaluator("probe", job)
        self._probed = True
        self._step_seconds = result[0].step_seconds
        self._stop_timeout = max(STOP_TIMEOUT_SECONDS, 2 * result[0].slowest_call_seconds)
        return result

    def _call_evaluator(self, method: str, job: Job) -> Any:
        """Return the result of a start-up call, which is retried on a new actor if it fails."""
        failures = 0
        while isinstance(result := self._call_evaluator_once(method, job), Exception):
            if isinstance(result, UsageError):
                raise result
            if self._evaluator.lost_unborn():  # Ray may go on trying a node that has just died
                self._budget.spend("the evaluator", cause_of(result), futile=False, workers=1)
            elif (failures := failures + 1) == PROBE_ATTEMPTS or isinstance(
                result, TimeoutError | EnvTimeoutError
            ):
                raise (TrainingError if is_internal_error(result) else EnvError)(cause_of(result))
            self._evaluator.replace()
        return result

    def _call_evaluator_once(self, method: str, job: Job) -> Any:
        self._evaluator.ask(method, job)
        while (result := self._poll()) is PENDING:
            self._interrupts.check()
            if time.monotonic() > self._start_notice_time:
                log.info("Waiting for the environment to start; it is tested and timed first.")
                self._start_notice_time = math.inf
        return result

    def worker_count(self) -> int:
        return self._crew.size

    def plan_batch(self, planner: BatchPlanner, layout: Layout) -> Config:
        if self._job_workers is None and self._crew.size > TUNED_WORKER_COUNT:
            with contextlib.suppress(ServerLost):  # `start` then fails too, and it is replaced
                seconds = self._spare_server.measure_update(planner.create_plan(1), layout)
                measured = dataclasses.replace(planner.measured, update_seconds=seconds)
                planner = dataclasses.replace(planner, measured=measured)
        self._planner = planner
        if self._job_workers is None:
            self._crew.shrink_to(self._count_useful_workers())
        return planner.create_plan(self._count_active_workers() or self._crew.size)

    def update_plan(self) -> Config | None:
        if not (replan := self._replanner.update_plan(self._count_active_workers())):
            return None
        self._job = dataclasses.replace(self._job, config=replan.config)
        self._crew.set_job(self._job, restarts_workers=replan.restarts_workers)
        return replan.config

    def _count_active_workers(self) -> int:
        return min(self._crew.size, self._room_now())

    def _count_useful_workers(self) -> int:
        """Return the automatic `workers`: those that fit, unless fewer would train as fast."""
        available_count = max(1, min(self._room_now(), self._most_workers))
        if self._planner is None:
            return available_count
        if available_count != self._cached_worker_counts[0]:
            node_count = max(1, len(self._nodes.with_cpus))
            measured = dataclasses.replace(self._planner.measured, node_count=node_count)
            planner = dataclasses.replace(self._planner, measured=measured)
            count, reason = planner.choose_worker_count(available_count)
            self._cached_worker_counts = available_count, count
            if reason:
                log.info("Using %d of %d possible workers: %s.", count, available_count, reason)
        return self._cached_worker_counts[1]

    def memory(self) -> int:
        def usable() -> int:
            return self._needs.memory(self._nodes.resources, self._crew.size)

        while not (memory := usable()):  # the workers' nodes have left since the probe
            self._wait_for_room(usable)
        return memory

    def _room_now(self) -> int:
        """Counted once for each look at the nodes, not at every poll."""
        if (nodes := self._nodes.resources) is not self._counted[0]:
            self._counted = nodes, self._needs.room(nodes)
        return self._counted[1]

    def start(self, job: Job, state: Checkpoint) -> None:
        self._job, self._replanner = job, Replanner(chosen(self._planner), job.config)
        layout, one_node = state.blueprint.layout, len(self._nodes.resources) == 1
        config = job.config.model_copy(update={"workers": self._crew.size})
        count = shard_count(config, layout.size, self._step_seconds, one_node=one_node)
        self._spare_server.start(job.config, layout, state.snapshot, count)
        self._server = self._spare_server
        if shards := len(self._server.door.shards):
            log.info("The weights are spread over %d shards.", shards)
        if job.config.synchronous:  # the first round must have everyone, to be repeatable
            until = time.monotonic() + 60
            while self._crew.placed < min(self._crew.size, self._room) and time.monotonic() < until:
                self._interrupts.check()
                self.advance()
        self._crew.serve(job, self._server, state.history)

    def replace_server(self, cause: str) -> None:
        self._spare_server.kill()
        self._server = None
        self._crew.stand_by()
        self._budget.spend("the parameter server", cause, futile=False, workers=self._crew.size)
        self._spare_server = self._hire_server()

    def advance(self) -> None:
        result = self._poll()
        if result is PENDING:
            return
        if result is None:
            self._evaluator.ask("advance")
            return
        if isinstance(result, Exception):
            workers = self._crew.size
            self._budget.spend("the evaluator", cause_of(result), futile=False, workers=workers)
            self._evaluator.replace()
            result = None
        self._evaluated(result)

    def status(self, *, drain: bool) -> Status:
        status: Status = self._ask(RemoteServer.ask, "status", drain=drain)
        self._crew.watch(status)
        status.endangered = self._nodes.head_falters
        if self._deserted != (deserted := bool(status.seconds and not status.members)):
            self._deserted = deserted
            if deserted and not self._room_now():
                log.warning("No node has room for a worker. Training goes on when one joins.")
        return status

    def snapshot(self) -> Snapshot:
        return self._ask(RemoteServer.snapshot)

    def publish(self, line: Line) -> None:
        self._gauges.publish(line)

    def stop(self) -> None:
        self._crew.finish()
        self._ask(RemoteServer.ask, "stop")

    def evaluate(
        self, snapshot: Snapshot, seconds: float, done: Callable[[Evaluation | None], None]
    ) -> None:
        self._evaluated = done
        self._evaluator.ask(
            "begin", self._job, dataclasses.replace(snapshot, optimizer={}), seconds
        )

    def close(self) -> None:
        """Wait for the environments to close, then end the actors."""
        with self._closing:
            if self._ray_answers and self._probed:
                with contextlib.suppress(ServerLost):
                    if self._server:
                        self.stop()
                self._evaluator.ask("close")
                self._close_envs()
            if not self._own_ray and self._nodes.head_answers:
                self._crew.kill()
                self._evaluator.kill()
                self._spare_server.kill()

    def _close_envs(self) -> None:
        """`close` gets the long timeout. A worker that is hung in a step gets the short one."""
        start_time, is_logged = time.monotonic(), False
        close_timeout = max(MIN_ENV_TIMEOUT_SECONDS, self._job.config.env_timeout or 0)
        actors_by_call = {call: actor for actor, call in self._crew.list_placed_workers()}
        calls = [*actors_by_call, self._evaluator.call]
        while calls:
            done, calls = ray.wait(calls, timeout=POLL_SECONDS)
            calls += [actors_by_call[x].close_envs.remote() for x in done if x in actors_by_call]
            elapsed_seconds = time.monotonic() - start_time
            timeout = INTERRUPTED_TIMEOUT_SECONDS if self._interrupts.signal else close_timeout
            if elapsed_seconds > timeout or not self._nodes.head_answers:
                return
            if elapsed_seconds > self._stop_timeout:
                calls = [call for call in calls if call not in actors_by_call]
            if elapsed_seconds > CLOSE_NOTICE_SECONDS and not is_logged:
                log.info("Waiting for the environments to close; Ctrl-C skips this.")
                is_logged = True

    def _ask(self, question: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        if self._server is None:
            raise ServerLost("It never started.")
        try:
            return question(self._server, *args, **keywords)
        except ServerLost:
            self._ray_answers = not self._interrupts.signal
            raise

    def _poll(self) -> Any:
        """Wait a moment for any call to end. Return the evaluator's answer, if it has one."""
        self._nodes.check()
        if self._job_workers is None:
            self._crew.grow_to(self._count_useful_workers())
        calls = self._crew.calls() + ([self._evaluator.call] if self._evaluator.call else [])
        if not calls:
            time.sleep(POLL_SECONDS)
            return PENDING
        before = time.monotonic()
        done, _ = ray.wait(calls, timeout=POLL_SECONDS)
        if self._interrupts.signal:  # actors that the same signal killed are no failure
            return PENDING
        self._crew.collect(done)
        timeout = self._job.config.env_timeout or FIRST_CALL_TIMEOUT_SECONDS
        return self._evaluator.answer(done, time.monotonic() - before, timeout)

    def _hire_server(self) -> RemoteServer:
        config = self._job.config
        threads = self._most_workers + 2 if config.in_rounds else 1
        return RemoteServer(self._actor, threads, self._interrupts)

    def _simulator_host(self, kind: type, role: str) -> Any:
        options = self._needs.options(learns=kind is actors.Worker)
        if kind is actors.Evaluator and not options["resources"] and not options["num_gpus"]:
            # A head that takes no workers may lack the simulator.
            able = [ray.get_runtime_context().get_node_id(), *self._nodes.with_cpus]
            options["label_selector"] = {"ray.io/node-id": f"in({','.join(able)})"}
        import_path = [os.path.abspath(folder) for folder in sys.path]
        return self._actor(kind, role, options, role, self._job.config.threads, import_path)

    def _actor(self, kind: type, role: str, options: dict[str, Any], *args: Any) -> Any:
        self._hired += 1
        name = f"{role} ({self._run_id}-{self._hired})"
        return (
            ray.remote(kind).options(name=name, enable_task_events=False, **options).remote(*args)
        )


def _check_sendable(job: Job) -> None:
    try:
        pickling.dumps(job, ray.cloudpickle)
    except Exception as error:
        raise UsageError(
            f"The environment, encoder or reward cannot be sent to the workers: {error}. "
            "Create such objects inside it, or train with workers=0."
        ) from None
