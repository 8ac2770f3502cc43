"""Runs any number of the product's workers and its server in one process, on a virtual clock."""

import contextlib
import dataclasses
import heapq
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from a3c.agents.policy import Policy
from a3c.config import reading
from a3c.config.batch_plan import BatchPlanner
from a3c.config.settings import Config
from a3c.models.model import build_model
from a3c.models.threads import limited_threads
from a3c.runtime import planning
from a3c.runtime.evaluator import Evaluator
from a3c.runtime.inline import DirectLink
from a3c.runtime.interrupts import Interrupts
from a3c.runtime.messages import Stop, WorkerId
from a3c.runtime.server import ParameterServer
from a3c.runtime.worker import Worker
from benchmarks.scale_tasks import ScoreCheck, Task

MIN_CHECK_STEPS = 1000
JITTER = 0.2  # the relative standard deviation of each duration


def simulate_to_score(task: Task, gradient_fraction: float, **settings: Any) -> float:
    """Return the steps to the score, with a core for each worker.

    A worker spends `gradient_fraction` of its time on gradients, and the rest on rollouts.
    """
    settings = reading.nest({"env": task.env, "steps": task.steps} | settings)
    job = planning.plan(settings, None, allow_import=True)
    with contextlib.closing(Evaluator()) as evaluator:
        measured, blueprint, snapshot = evaluator.probe(job)
    config = BatchPlanner(job.config, measured).create_plan(worker_count := settings["workers"])
    job = dataclasses.replace(job, config=config)
    server = ParameterServer(config, blueprint.layout, snapshot)
    worker_ids = [WorkerId(slot, 1) for slot in range(worker_count)]
    server.admit(worker_ids)
    link, rng = DirectLink(server, Interrupts()), np.random.default_rng(config.seed)
    phases = [
        _iterate_phases(Worker(job, link, worker_id, 1), link, gradient_fraction, config)
        for worker_id in worker_ids
    ]
    events = sorted((rng.random(), slot) for slot in range(worker_count))
    check, next_check_steps = ScoreCheck(task), MIN_CHECK_STEPS
    with limited_threads(1), contextlib.suppress(Stop):
        while check.steps == math.inf:
            time, slot = events[0]
            heapq.heapreplace(events, (time + next(phases[slot]) * rng.lognormal(0, JITTER), slot))
            if (steps := server.counters.steps) >= next_check_steps and check.is_due(steps):
                next_check_steps, snapshot = steps + MIN_CHECK_STEPS, server.snapshot()
                model = build_model(blueprint.observation_space, blueprint.action_space, config)
                model.restore(blueprint.layout, snapshot.weights, snapshot.statistics)
                check.check_policy(Policy(model, config, steps))
    return check.steps


def _iterate_phases(
    worker: Worker, link: DirectLink, gradient_fraction: float, config: Config
) -> Iterator[float]:
    """Do the work of each phase, then yield its duration."""
    while not config.refresh_weights:
        yield 1
        worker.step()
    while True:
        rollout = worker.collect()
        yield 1 - gradient_fraction
        push = worker.compute_refreshed_gradient(rollout)
        yield gradient_fraction
        if push:
            link.send(push)
