"""The engine of the neural methods: workers, a parameter server and a learner."""

import contextlib
import dataclasses
import logging
from typing import Any

from a3c.agents.replay import wait_before_learning
from a3c.config.batch_plan import MAX_ENV_COUNT, BatchPlanner, describe_plan
from a3c.config.defaults import Measured, filled, idle_settings
from a3c.config.settings import Config
from a3c.envs.fit import check_images, misplaced_labels
from a3c.envs.isolation_probe import IsolationDecision
from a3c.rewards.learned import keep_reward
from a3c.runs.checkpoint import Checkpoint
from a3c.runs.demos import DemosFile
from a3c.runs.directory import RunDirectory
from a3c.runs.snapshot import History
from a3c.runtime.interrupts import Interrupts
from a3c.runtime.learner import Learner
from a3c.runtime.messages import Job
from a3c.runtime.replay_size import sized_replay
from a3c.runtime.session import Session
from a3c.runtime.team import Team
from a3c.runtime.warm_start import check_fit, warm_start

log = logging.getLogger("a3c")


def train(session: Session) -> tuple[Config, dict[str, Any]]:
    job, run, interrupts = session.job, session.run, session.interrupts
    file = DemosFile(job.config, run, session.stored) if job.config.demos else None
    with contextlib.closing(_team(job, interrupts, session.address, run.store.location)) as team:
        if job.config.thread_count > 1:  # threads never call a simulator themselves
            job = dataclasses.replace(job, config=filled(job.config, {"isolate_envs": True}))
        isolation = team.decide_isolation(job)
        measured, state = _starting_state(team, job, session.stored, isolation)
        isolation.log_reason()
        keep_reward(job.reward, state.blueprint, run)
        if file:
            job = dataclasses.replace(job, demos=file.fitted(state.blueprint, measured.time_limit))
            file.keep()
        log.info("%s", _announcement(run, state, resumed=session.stored is not None))
        learner = Learner(
            team,
            dataclasses.replace(job, config=state.config),
            run,
            state,
            session.folder,
            session.display,
            interrupts,
            session.callback,
            session.launched,
        )
        summary = learner.train()
        return state.config, summary


def _team(job: Job, interrupts: Interrupts, address: str | None, location: str) -> Team:
    if job.config.workers == 0:
        from a3c.runtime.inline import InlineTeam

        return InlineTeam(job, interrupts)
    from a3c.runtime.distributed import RayTeam

    return RayTeam(job, interrupts, address, location)


def _starting_state(
    team: Team, job: Job, stored: Checkpoint | None, isolation: IsolationDecision
) -> tuple[Measured, Checkpoint]:
    config = isolation.apply_to(job.config)
    measured, blueprint, snapshot = team.probe(dataclasses.replace(job, config=config))
    slowest_seconds = max(measured.slowest_call_seconds, isolation.slowest_call_seconds)
    measured = dataclasses.replace(
        measured,
        slowest_call_seconds=slowest_seconds,
        wait_seconds=isolation.wait_seconds,
        cpu_seconds=isolation.cpu_seconds,
    )
    if "replay" not in config.foreign:
        config = sized_replay(config, blueprint, measured, team.memory())
    requested = config.model_copy(update={"workers": team.worker_count()})
    max_env_count = config.envs_per_worker or MAX_ENV_COUNT
    if isolation.isolate_envs or isolation.failure:
        max_env_count = isolation.limit_env_count(requested, max_env_count, team.memory())
    config = team.plan_batch(BatchPlanner(config, measured, max_env_count), blueprint.layout)
    history = History()
    if stored:
        check_fit(stored.blueprint, blueprint, "The run to resume")
        snapshot, history = stored.snapshot, stored.history
    elif config.init_from:
        snapshot = warm_start(config, blueprint, snapshot.weights)
    if "replay" not in config.foreign and (stored or config.init_from):
        wait = wait_before_learning(config, snapshot.counters.steps)
        log.info("The replay is not saved, so learning goes on after %s steps.", f"{wait:,}")
    doubts = [*misplaced_labels(config.garic, blueprint.observation_space, blueprint.action_space)]
    if not stored:  # or the automatic settings would count as given
        check_images(config, blueprint.observation_space)
        doubts += idle_settings(job.config, config)
    for doubt in doubts:
        log.warning("%s", doubt)
    history.automatic_workers = job.config.workers is None
    return measured, Checkpoint(config, blueprint, snapshot, history)


def _announcement(run: RunDirectory, state: Checkpoint, *, resumed: bool) -> str:
    config = state.config
    verb = f"Resuming at step {state.snapshot.counters.steps:,}:" if resumed else "Training"
    return (
        f"{verb} {config.algo} on {config.env} with {describe_plan(config)}, "
        f"in {run.store.location}"
    )
