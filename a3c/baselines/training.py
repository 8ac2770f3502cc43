"""The engine of the tabular, planning and bandit methods: writes the run, and stops it."""

import contextlib
import dataclasses
import logging
import math
import time
from typing import Any

from a3c.agents.evaluation import Evaluation, solves
from a3c.baselines import judging, maps, settings
from a3c.baselines.inverse import Inverse
from a3c.baselines.learned import Learned
from a3c.baselines.planned import Planned
from a3c.baselines.problem import Problem, opened
from a3c.baselines.spreading import Spreader
from a3c.baselines.work import Work
from a3c.config.methods import PLANNING
from a3c.config.settings import Config
from a3c.config.tables import PREDICTING
from a3c.envs.isolation_probe import IsolationDecision, decide_isolation
from a3c.errors import Error, UsageError
from a3c.rewards.learned import keep_reward
from a3c.runs import checkpoint, metrics
from a3c.runs.checkpoint import Checkpoint
from a3c.runs.demos import DemosFile
from a3c.runs.directory import BEST, SUMMARY
from a3c.runs.divergence import Watch
from a3c.runs.metrics import Line, MetricsLog
from a3c.runs.snapshot import History, Snapshot
from a3c.runtime.session import Session, asks_to_stop

log = logging.getLogger("a3c")

SLICE_SECONDS = 0.1  # how long a signal may wait
LINES_BETWEEN_CHECKS = 25  # of `stop_return`; counted, not clocked, so that a run repeats


def train(session: Session) -> tuple[Config, dict[str, Any]]:
    stored, run = session.stored, session.run
    config = settings.in_force(session.job.config, stored.config if stored else None)
    if config.family is PLANNING and session.address:
        raise UsageError("Planning runs in one process, so it takes no --address.")
    job, isolation = session.job, IsolationDecision(isolate_envs=False)
    if config.family is not PLANNING:  # planning reads one instance, in this process
        isolation = decide_isolation(
            job.list_sources(), config, session.interrupts.check, detects_waiting=False
        )
    config = isolation.apply_to(config)
    with contextlib.ExitStack() as stack:
        problem = stack.enter_context(opened(config, job.source, stored, job.reward, job.stages))
        isolation.reject_untested(f"With algo={config.algo}", "Use a neural algorithm")
        isolation.log_reason()
        keep_reward(job.reward, problem.blueprint, run)
        snapshot = stored.snapshot if stored else None
        if config.demos:
            file = DemosFile(config, run, stored)
            work: Work = Inverse(
                problem, snapshot, file.fitted(problem.blueprint, problem.envs.time_limit)
            )
            file.keep()
        elif config.family is PLANNING:
            work = Planned(problem, snapshot, session.interrupts)
        else:
            spreader = Spreader(config, session.address, session.interrupts, stack)
            work = Learned(problem, snapshot, spreader, stack)
        if stored and work.finished() and run.summary().get("status") in ("finished", "solved"):
            log.info("%s is already complete.", run.store.location)
            return stored.config, run.summary()
        log.info(
            "%s %s on %s %s (%s state(s), %s action(s), %s run(s)), in %s",
            f"Resuming at step {int(work.steps()):,}:" if stored else "Training",
            config.algo,
            config.env,
            work.manner,
            *(f"{count:,}" for count in (*problem.model.shape, config.runs)),
            run.store.location,
        )
        return problem.config, _Invocation(session, problem, work).train()


class _Invocation:
    def __init__(self, session: Session, problem: Problem, work: Work) -> None:
        self._session, self._problem, self._work = session, problem, work
        self._run, self._config = session.run, problem.config
        self._before = session.stored.history if session.stored else History()
        self._resumed_from = int(work.steps()) if session.stored else None
        self._seconds = self._flushed_at = 0.0  # of training, in this invocation
        self._rate, self._watch = 0.0, Watch(self._config.steps)
        self._unwritten: list[Line] = []
        self._solution: Evaluation | None = None

    def train(self) -> dict[str, Any]:
        """Return the summary. However the run ends, its newest state is saved first."""
        self._save()  # first of all: a run is a folder with a checkpoint
        self._run.store.delete(SUMMARY)
        if self._config.family is PLANNING or self._config.algo in PREDICTING:
            self._run.store.delete(BEST)  # their values only get truer, whatever the score
        self._run.write_config(self._config)
        last_line = self._snapshot.optimizer.get("line_steps", self._snapshot.counters.steps)
        self._metrics = MetricsLog(self._run.store, int(last_line))
        self._watch.follow(metrics.read(self._run.store))
        try:
            reason = self._train_until_stop()
            self._report(self._work.closing_lines(), self._work.steps(), self._seconds)
            self._save_progress()
            if reason != "signal" and self._rank():
                return self._summarise("solved", "stop_return")
        except BaseException as error:
            with contextlib.suppress(Error):
                self._save_progress()
            with contextlib.suppress(Error):
                failed = isinstance(error, Exception)
                self._summarise(*(("failed", str(error)) if failed else ("interrupted", "signal")))
            raise
        if self._session.interrupts.signal:
            return self._summarise("interrupted", "signal")
        return self._summarise("finished", reason)

    def _train_until_stop(self) -> str:
        config, work, began, count = self._config, self._work, time.monotonic(), 0
        limit = config.max_seconds or math.inf
        checking = config.stop_return is not None and config.family is not PLANNING
        # Whoever may stop the run at a line gets the policy of that very line.
        most_lines = 1 if self._session.callback or checking else 1000
        while not (reason := work.finished()):
            if self._session.interrupts.signal:
                return "signal"
            if self._seconds >= limit:
                return "max_seconds"
            steps, seconds = work.steps(), self._seconds
            allowed = min(SLICE_SECONDS, config.checkpoint_seconds / 2, limit - seconds)
            lines = work.advance(allowed, most_lines)
            self._seconds = time.monotonic() - began
            self._rate = (work.steps() - steps) * config.runs / (self._seconds - seconds)
            if self._report(lines, steps, seconds):
                return "callback"
            count += len(lines)
            if checking and lines and count % LINES_BETWEEN_CHECKS == 0 and self._solved(0):
                return "stop_return"
            # A slice early, since the next one would be lost too.
            due = config.checkpoint_seconds - (self._seconds - seconds)
            if time.monotonic() - self._saved_at >= due:
                self._save_progress()
            elif self._seconds - self._flushed_at >= config.metrics_seconds:
                self._flush()
        return reason

    def _report(self, lines: list[Line], from_steps: float, from_seconds: float) -> bool:
        """Time the lines of a slice. Return whether the callback asks to stop."""
        pace = (self._seconds - from_seconds) / (self._work.steps() - from_steps or 1)
        stop = False
        for line in lines:
            seconds = from_seconds + pace * max(0, line["steps"] - from_steps)
            line["seconds"] = self._before.train_seconds + min(seconds, self._seconds)
            line["steps_per_second"] = self._rate
            self._unwritten.append(line)
            stop |= asks_to_stop(self._session.callback, line)
        return stop

    def _flush(self) -> None:
        lines, self._unwritten, self._flushed_at = self._unwritten, [], self._seconds
        if lines:
            self._metrics.write(*lines)
            self._watch.follow(lines)
            self._session.display.show(lines[-1], self._config, self._seconds)

    def _history(self) -> History:
        return dataclasses.replace(
            self._before,
            train_seconds=self._before.train_seconds + self._seconds,
            wall_seconds=self._before.wall_seconds + time.monotonic() - self._session.launched,
        )

    def _save(self) -> None:
        snapshot = self._work.snapshot()
        snapshot.masked |= bool(self._session.stored and self._session.stored.blueprint.masked)
        state = Checkpoint(self._config, self._problem.blueprint, snapshot, self._history())
        self._folder, self._snapshot = self._run.save(state), snapshot
        self._saved_steps, self._saved_at = self._work.steps(), time.monotonic()
        self._run.prune(self._config.keep_checkpoints, [])

    def _save_progress(self) -> None:
        self._flush()  # first, so that a checkpoint never lacks its lines
        if self._work.steps() > self._saved_steps:
            self._save()

    def _solved(self, seconds: float) -> bool:
        snapshot, interrupts = self._work.snapshot(), self._session.interrupts
        result = judging.played(self._problem, snapshot, seconds, interrupts)
        if result and solves(result, self._config):
            self._solution = result
        return self._solution is not None

    def _rank(self) -> bool:
        """Score the last checkpoint. Return whether it meets `stop_return`."""
        config, steps = self._config, self._snapshot.counters.steps
        if not config.ranked:
            return False
        if config.stop_return is not None and not self._solution:
            self._solved(self._ranking_seconds())
        score = judging.Score.of(self._solution) if self._solution else self._score(self._snapshot)
        if score is None:
            return False
        folder, best = self._folder, self._run.best()
        if best and best["checkpoint"] != folder and not self._solution:
            # Scored anew: its stored figure may be luck, or of other settings.
            rival = checkpoint.read(self._run.store, best["checkpoint"], optimizer=False).snapshot
            if (theirs := self._score(rival)) and theirs.beats(score):
                folder, steps, score = best["checkpoint"], rival.counters.steps, theirs
        best = {"steps": steps, "return_mean": score.return_mean, "episodes": score.episodes}
        self._run.set_best(folder, best | {"ranked_until": self._snapshot.counters.steps})
        return self._solution is not None

    def _score(self, snapshot: Snapshot) -> judging.Score | None:
        seconds, interrupts = self._ranking_seconds(), self._session.interrupts
        return judging.scored(self._problem, snapshot, seconds, interrupts)

    def _ranking_seconds(self) -> float:
        return max(judging.LEAST_SECONDS, self._config.evaluation.share * self._seconds)

    def _summarise(self, status: str, reason: str) -> dict[str, Any]:
        counters, history, runs = self._snapshot.counters, self._history(), self._config.runs
        summary: dict[str, Any] = {"status": status, "reason": reason, "runs": runs}
        summary |= {name: getattr(counters, name) for name in ("steps", "updates", "episodes")}
        summary |= self._work.results() | {
            "train_seconds": history.train_seconds,
            "wall_seconds": history.wall_seconds,
            "steps_per_second": self._saved_steps * runs / (history.train_seconds or math.inf),
            "worker_restarts": 0,
            "rejected_updates": 0,
            "resumed_from_step": self._resumed_from,
            "last_checkpoint": self._folder,
            "best": self._run.standing_best(),
        }
        summary |= self._watch.conclude()
        summary |= maps.map_entry(self._problem, self._work, self._snapshot)
        self._run.write_summary(summary)
        return summary
