"""What the learner asks of the other roles, wherever they run."""

from collections.abc import Callable
from typing import Protocol

from a3c.agents.evaluation import Evaluation
from a3c.config.batch_plan import BatchPlanner
from a3c.config.defaults import Measured
from a3c.config.settings import Config
from a3c.envs.isolation_probe import IsolationDecision
from a3c.models.layout import Layout
from a3c.runs.checkpoint import Checkpoint
from a3c.runs.metrics import Line
from a3c.runs.snapshot import Blueprint, Snapshot
from a3c.runtime.messages import Job, Status


class ServerLost(Exception):
    """The parameter server is gone."""


class Team(Protocol):
    def decide_isolation(self, job: Job) -> IsolationDecision:
        """Determine `isolate_envs`, on a node that has the simulator."""

    def probe(self, job: Job) -> tuple[Measured, Blueprint, Snapshot]:
        """Look at the environment, and return untrained weights."""

    def worker_count(self) -> int: ...

    def plan_batch(self, planner: BatchPlanner, layout: Layout) -> Config:
        """Settle the number of workers, and return the complete settings for them."""

    def update_plan(self) -> Config | None:
        """Follow workers that have joined or left. Return the settings if they have changed."""

    def memory(self) -> int:
        """Return the bytes that all workers together may use."""

    def start(self, job: Job, state: Checkpoint) -> None:
        """Start training from a snapshot; again, after `replace_server`."""

    def replace_server(self, cause: str) -> None: ...

    def advance(self) -> None:
        """Let a moment of training and evaluation pass."""

    def status(self, *, drain: bool) -> Status: ...

    def snapshot(self) -> Snapshot: ...

    def publish(self, line: Line) -> None:
        """Show metrics to whoever watches the cluster."""

    def stop(self) -> None:
        """Accept no more gradients."""

    def evaluate(
        self, snapshot: Snapshot, seconds: float, done: Callable[[Evaluation | None], None]
    ) -> None:
        """Replace any evaluation under way. `advance` calls `done`, with None on a failure."""

    def close(self) -> None: ...
