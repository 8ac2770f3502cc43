"""`workers=0`: one worker, the server and the evaluator in this process, taking turns."""

import contextlib
import time
from collections.abc import Callable

import psutil

from a3c.agents.evaluation import Evaluation
from a3c.config.batch_plan import BatchPlanner
from a3c.config.defaults import Measured
from a3c.config.settings import Config
from a3c.envs.isolation_probe import IsolationDecision, decide_isolation
from a3c.envs.process_state import restore_script_state
from a3c.models.buffers import allocate_buffers
from a3c.models.device import usable
from a3c.models.layout import Layout
from a3c.models.threads import limited_threads
from a3c.runs.checkpoint import Checkpoint
from a3c.runs.metrics import Line
from a3c.runs.snapshot import Blueprint, Snapshot
from a3c.runtime.evaluator import Evaluator
from a3c.runtime.interrupts import Interrupts
from a3c.runtime.messages import Job, Push, Reply, Status, Stop, WorkerId
from a3c.runtime.server import ParameterServer
from a3c.runtime.worker import Worker

TURN_SECONDS = 0.05


class DirectLink:
    def __init__(self, server: ParameterServer, interrupts: Interrupts) -> None:
        self._server, self._interrupts = server, interrupts
        self.memory, self.pull, self.target = allocate_buffers, server.pull, server.target
        self.send, self.refresh = server.receive, server.refresh

    def push(self, push: Push) -> Reply:
        self.send(push)
        return self.refresh(push.worker)

    def pulse(self, worker: WorkerId) -> None:
        if self._interrupts.signal:
            raise Stop


class InlineTeam:
    """Nothing is restarted here: a failure surfaces at once, where a debugger can see it."""

    def __init__(self, job: Job, interrupts: Interrupts) -> None:
        usable(job.config.device)
        self._interrupts = interrupts
        self._closing = contextlib.ExitStack()
        self._closing.enter_context(limited_threads(job.config.threads))
        self._evaluator = Evaluator()
        self._closing.callback(self._evaluator.close)
        self._worker: Worker | None = None
        self._done: Callable[[Evaluation | None], None] | None = None

    def decide_isolation(self, job: Job) -> IsolationDecision:
        return decide_isolation(job.list_sources(), job.config, self._interrupts.check)

    def probe(self, job: Job) -> tuple[Measured, Blueprint, Snapshot]:
        return self._evaluator.probe(job)

    def worker_count(self) -> int:
        return 0

    def plan_batch(self, planner: BatchPlanner, layout: Layout) -> Config:
        return planner.create_plan(0)

    def update_plan(self) -> None:
        """The one worker never leaves."""

    def memory(self) -> int:
        return psutil.virtual_memory().available

    def start(self, job: Job, state: Checkpoint) -> None:
        self._job, me = job, WorkerId(0, 0)
        self._server = ParameterServer(job.config, state.blueprint.layout, state.snapshot)
        self._server.admit([me])
        with contextlib.suppress(Stop):
            link = DirectLink(self._server, self._interrupts)
            self._worker = Worker(job, link, me, state.history.incarnation)
            self._closing.callback(self._worker.close)

    def replace_server(self, cause: str) -> None:
        raise AssertionError("a server in this process cannot be lost")

    def advance(self) -> None:
        try:
            self._advance()
        finally:
            restore_script_state()

    def _advance(self) -> None:
        if done := self._done:
            if result := self._evaluator.advance():
                self._done = None
                done(result)
            return
        until = time.monotonic() + TURN_SECONDS
        with contextlib.suppress(Stop):
            while self._worker and not self._server.finished and time.monotonic() < until:
                self._worker.step()

    def status(self, *, drain: bool) -> Status:
        return self._server.status(drain=drain)

    def snapshot(self) -> Snapshot:
        return self._server.snapshot()

    def publish(self, line: Line) -> None:
        """There is no cluster to watch."""

    def stop(self) -> None:
        self._server.stop()

    def evaluate(
        self, snapshot: Snapshot, seconds: float, done: Callable[[Evaluation | None], None]
    ) -> None:
        self._evaluator.begin(self._job, snapshot, seconds)
        self._done = done

    def close(self) -> None:
        self._closing.close()
