"""The learner: takes snapshots, writes the run, and decides when to stop."""

import contextlib
import dataclasses
import logging
import math
import time
from statistics import fmean
from typing import Any

from a3c.config.batch_plan import describe_plan
from a3c.config.settings import Config
from a3c.errors import Error, TrainingError
from a3c.rewards import curriculum
from a3c.runs.checkpoint import Checkpoint
from a3c.runs.directory import SUMMARY, RunDirectory
from a3c.runs.divergence import Watch
from a3c.runs.metrics import MetricsLog
from a3c.runs.progress import Display
from a3c.runs.snapshot import Snapshot
from a3c.runtime.interrupts import Interrupts
from a3c.runtime.messages import Job, Status
from a3c.runtime.outlier_report import OutlierReport
from a3c.runtime.ranking import Ranking
from a3c.runtime.session import Callback, asks_to_stop
from a3c.runtime.team import ServerLost, Team

log = logging.getLogger("a3c")

# The learner's own copy is all that survives the server, so it is refreshed often.
SNAPSHOT_SECONDS = 1.0
SNAPSHOT_SHARE = 0.1  # of the learner's time; the server stops only for one copy
LEAST_PATIENCE_SECONDS = 120.0  # with the last evaluation


@dataclasses.dataclass
class Learner:
    team: Team
    job: Job
    run: RunDirectory
    state: Checkpoint  # its snapshot is the newest that the learner has
    saved: str | None  # the folder that `state` was read from, when resuming
    display: Display
    interrupts: Interrupts
    callback: Callback | None
    launched: float

    def __post_init__(self) -> None:
        self._config, self._history = self.job.config, self.state.history
        self._before = dataclasses.replace(self._history)
        self._first_step = self.state.snapshot.counters.steps
        self._resumed_from = self._first_step if self.saved else None
        self._ranking = Ranking(self.team, self.run, self._config)
        self._watch = Watch(self._config.steps)
        self._outlier_report = OutlierReport(self.state.snapshot.statistics)
        self._began: float | None = None
        self._seconds = 0.0  # of training, in this invocation
        self._last_line = 0.0, self._first_step
        self._saved_steps = self._first_step
        self._saved_at = self._snapshot_due = time.monotonic()

    def train(self) -> dict[str, Any]:
        """Return the summary. However the run ends, its newest state is saved first."""
        # First of all: a run is a folder with a checkpoint, and a resume reads the settings there.
        self._save(self.state.snapshot)
        self.run.store.delete(SUMMARY)
        self.run.write_config(self._config)
        self._metrics = MetricsLog(self.run.store, self._first_step)
        try:
            reason = self._train_until_stop()
            self._save_last()
            if reason != "signal":
                self._rank_last()
            if self.interrupts.signal:
                reason = "signal"
        except BaseException as error:
            stopped = isinstance(error, KeyboardInterrupt | SystemExit)
            self.callback = None
            try:
                self._save_last()
            except Error as also:
                if str(also) != str(error):
                    log.error("%s", also)
            with contextlib.suppress(Error):
                self._summarise(*(("interrupted", "signal") if stopped else ("failed", str(error))))
            raise
        if self._ranking.solved:
            self._ranking.confirm(self.state.snapshot.counters.steps)
            return self._summarise("solved", "stop_return")
        return self._summarise("interrupted" if reason == "signal" else "finished", reason)

    def _train_until_stop(self) -> str:
        while True:
            try:
                self._history.incarnation += 1
                self.team.start(self.job, self.state)
                while not (reason := self._turn()):
                    pass
                return reason
            except ServerLost as lost:
                if self.interrupts.signal:
                    return "signal"
                self.team.replace_server(str(lost))
                self._history.server_restarts += 1
                self._last_line = self._seconds, self.state.snapshot.counters.steps

    def _turn(self) -> str | None:
        """Let a moment pass. Return the reason to stop, if there is one."""
        config = self._config
        self.team.advance()
        if self.interrupts.signal:
            return "signal"
        if plan := self.team.update_plan():
            self._adopt_plan(plan)
        line_due = self._clock() - self._last_line[0] >= config.metrics_seconds
        status = self.team.status(drain=line_due)
        now = time.monotonic()
        if self._began is None and status.seconds:
            self._began = now - status.seconds
        self._seconds = self._clock()
        if status.failure:
            raise TrainingError(status.failure)
        if line_due and self._report(status):
            return "callback"
        if self._ranking.solved:
            return "stop_return"
        if status.finished:
            self._snapshot()
            return "steps"
        if self._seconds >= (config.max_seconds or math.inf):
            return "max_seconds"

        promising = self._ranking.promising(status.counters)
        interval = SNAPSHOT_SECONDS if status.endangered else config.checkpoint_seconds
        due = promising or now - self._saved_at >= interval
        glance = not due and self._ranking.curious(self._seconds)
        if due or glance or now >= self._snapshot_due:
            self._snapshot()
        if glance:
            self._ranking.glance(self.state.snapshot, self._save)
        elif due and self.state.snapshot.counters.steps > self._saved_steps:
            folder = self._save(self.state.snapshot)
            if promising or self._ranking.affordable(self._seconds):
                self._ranking.begin(folder, self.state.snapshot, self._seconds)
        return None

    def _adopt_plan(self, config: Config) -> None:
        self._config = self.state.config = config
        self.job = dataclasses.replace(self.job, config=config)
        self.run.write_config(config)
        log.info("The batch is now planned for %s.", describe_plan(config))

    def _clock(self) -> float:
        return 0.0 if self._began is None else time.monotonic() - self._began

    def _snapshot(self) -> None:
        start = time.monotonic()
        self.state.snapshot = self.team.snapshot()
        took = time.monotonic() - start
        self._snapshot_due = start + max(SNAPSHOT_SECONDS, took / SNAPSHOT_SHARE)

    def _save(self, snapshot: Snapshot) -> str:
        self._note_times()
        self.saved = self.run.save(dataclasses.replace(self.state, snapshot=snapshot))
        self._saved_steps, self._saved_at = snapshot.counters.steps, time.monotonic()
        self.run.prune(self._config.keep_checkpoints, [self._ranking.folder])
        return self.saved

    def _save_last(self) -> None:
        status = None
        with contextlib.suppress(ServerLost):
            self.team.stop()
            self._snapshot()
            status = self.team.status(drain=True)
        if self.state.snapshot.counters.steps > self._saved_steps:
            self._save(self.state.snapshot)
        if status and status.counters.steps > self._last_line[1]:
            self._seconds = max(self._seconds, status.seconds)
            self._report(status)

    def _rank_last(self) -> None:
        """Else an early checkpoint would stay the best for want of a rival."""
        ranking, snapshot = self._ranking, self.state.snapshot
        if ranking.solved or not self.saved or not (snapshot.counters.episodes or self.run.best()):
            return
        allowed = ranking.begin(self.saved, snapshot, self._history.train_seconds)
        patience = max(LEAST_PATIENCE_SECONDS, self._history.train_seconds)
        limit = patience if self._config.stop_return is None else math.inf
        with contextlib.suppress(ServerLost):
            if not self._await_ranking(2 * allowed):
                log.info("Evaluating the last checkpoint; it is saved, and Ctrl-C skips this.")
                if not self._await_ranking(limit):
                    log.warning("The last checkpoint stays unranked: an episode takes too long.")

    def _await_ranking(self, seconds: float) -> bool:
        until = time.monotonic() + seconds
        while self._ranking.folder and not self.interrupts.signal:
            if time.monotonic() > until:
                return False
            self.team.advance()
        return True

    def _report(self, status: Status) -> bool:
        """Write a line of metrics. Return whether the callback asks to stop."""
        counters, (last_seconds, last_steps) = status.counters, self._last_line
        self._last_line = self._seconds, counters.steps
        line = {
            "steps": counters.steps,
            "seconds": self._before.train_seconds + self._seconds,
            "steps_per_second": _rate(counters.steps - last_steps, self._seconds - last_seconds),
            **counters.returns(),
            **curriculum.figures(self._config.curriculum, counters),
            "length_mean": fmean(counters.recent_lengths) if counters.recent_lengths else None,
            "episodes": counters.episodes,
            "updates": counters.updates,
            "rejected_updates": sum(counters.rejected.values()),
            "workers": status.members,
            "worker_restarts": self._history.worker_restarts,
            "server_restarts": self._history.server_restarts,
            "checkpoint_age": time.monotonic() - self._saved_at,
            **self._outlier_report.report_outliers(status.outliers),
        }
        figures, self._ranking.figures = status.figures | self._ranking.figures, {}
        line |= {name: value for name, value in figures.items() if math.isfinite(value)}
        self._metrics.write(line)
        self._watch.check(counters.trend, line)
        self.team.publish(line)
        self.display.show(line, self._config, self._seconds)
        return asks_to_stop(self.callback, line)

    def _note_times(self) -> None:
        self._history.train_seconds = self._before.train_seconds + self._seconds
        self._history.wall_seconds = self._before.wall_seconds + time.monotonic() - self.launched

    def _summarise(self, status: str, reason: str) -> dict[str, Any]:
        self._note_times()
        counters, history = self.state.snapshot.counters, self._history
        summary = {
            "status": status,
            "reason": reason,
            "steps": counters.steps,
            "updates": counters.updates,
            "episodes": counters.episodes,
            **counters.returns(),
            **curriculum.figures(self._config.curriculum, counters),
            "train_seconds": history.train_seconds,
            "wall_seconds": history.wall_seconds,
            "steps_per_second": _rate(counters.steps, history.train_seconds),
            "worker_restarts": history.worker_restarts,
            "server_restarts": history.server_restarts,
            "rejected_updates": sum(counters.rejected.values()),
            "rejected_by_cause": counters.rejected,
            **self._outlier_report.report_outliers(self.state.snapshot.statistics),
            "resumed_from_step": self._resumed_from,
            "last_checkpoint": self.saved,
            "best": self.run.standing_best(),
            **self._watch.conclude(counters.trend),
        }
        self.run.write_summary(summary)
        return summary


def _rate(steps: int, seconds: float) -> float:
    return steps / seconds if seconds > 0 else 0.0
