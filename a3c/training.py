"""`a3c.train`: what every method's run begins and ends with."""

import logging
import math
import os
import shlex
import time
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

from a3c.config import reading
from a3c.config.reading import ConfigSource
from a3c.config.settings import Config
from a3c.envs.source import FROM_PYTHON
from a3c.errors import UsageError
from a3c.importing import uncollected
from a3c.rewards import curriculum
from a3c.rewards.learned import FromRun
from a3c.rewards.shaping import Reward
from a3c.runs.checkpoint import Checkpoint
from a3c.runs.directory import RunDirectory
from a3c.runs.placement import place
from a3c.runs.progress import Display
from a3c.runtime import planning
from a3c.runtime.interrupts import Interrupts
from a3c.runtime.session import Callback, Session

log = logging.getLogger("a3c")


@dataclass(frozen=True)
class Run(os.PathLike[str]):
    """A run that has ended. It stands for its path, as in `a3c.load(run)`."""

    path: str
    config: Config
    summary: dict[str, Any]

    def __fspath__(self) -> str:
        return self.path


def train(
    config: ConfigSource = None,
    *,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    address: str | None = None,
    callback: Callback | None = None,
    allow_import: bool = False,
    **settings: Any,
) -> Run:
    """Train from a preset, a YAML file or a mapping. Further keywords are settings.

    `address` is the HOST:PORT of a Ray cluster's head; with none, a private Ray is started.
    `callback` gets each line of metrics, and stops the run by returning True. After Ctrl-C or
    SIGTERM a checkpoint is written, and then KeyboardInterrupt or SystemExit is raised.
    """
    launched = time.monotonic()
    given = reading.overlaid(reading.read(config), reading.nest(settings))
    if resume and out is None:
        raise UsageError("--resume needs --out, the run to continue.")
    run = RunDirectory(place(out, given.get("env")))
    with Display() as display, run.store.exclusive():
        run.check_writable(resume=resume)
        folder, stored = (resume and run.newest(optimizer=True)) or (None, None)
        if resume and not stored and "env" not in given:
            raise UsageError(f"There is no run at {run.store.location}, and no env to start one.")
        job = planning.plan(given, stored, allow_import=allow_import)
        run.forget_damaged_best()
        if stored and (rule := _completed_by(run, stored, job.config)):
            log.info("%s is already complete; to go on, change %s.", run.store.location, rule)
            return Run(run.store.location, stored.config, run.summary())
        if job.config.reward.from_run:
            base = FromRun(job.config, run, resuming=bool(stored), allow_import=allow_import)
            job = replace(job, reward=replace(job.reward or Reward(None, None), base=base))

        with Interrupts() as interrupts:
            session = Session(
                job, run, folder, stored, address, callback, display, interrupts, launched
            )
            with uncollected():
                engine = resolve_name(job.config.family.engine)
            in_force, summary = engine(session)
            if interrupts.signal and summary.get("last_checkpoint"):
                log.warning(
                    "Saved at step %s. Continue with: %s",
                    f"{summary['steps']:,}",
                    _how_to_resume(run, in_force),
                )
            interrupts.check()
            curriculum.warn_if_unfinished(in_force.curriculum, summary)
    return Run(run.store.location, in_force, summary)


def _completed_by(run: RunDirectory, stored: Checkpoint, config: Config) -> str | None:
    """Return the stop rule that the run has met, going by checkpoints that are still whole."""
    status, best = run.summary().get("status"), run.best()
    if status == "solved" and config.stop_return is not None:
        return "stop_return" if best and best["return_mean"] >= config.stop_return else None
    reached = stored.snapshot.counters.steps >= (config.steps or math.inf)
    return "steps" if status in ("finished", "solved") and reached else None


def _how_to_resume(run: RunDirectory, config: Config) -> str:
    code = "".join([config.env, config.model.encoder, *config.reward.functions])
    if FROM_PYTHON in code:
        return "the same call and resume=True"
    leave = " --allow-import" if ":" in code else ""
    return f"a3c train --resume --out {shlex.quote(run.store.location)}{leave}"
