"""The actor that Tune gives trials to, one after another. It calls `a3c.train` for each."""

import contextlib
import os
import queue
import sys
import threading
from dataclasses import dataclass
from typing import Any

import cloudpickle
from ray import tune

import a3c
from a3c.config.reading import Settings
from a3c.envs.source import register
from a3c.errors import Error, users_traceback
from a3c.reports.records import Record
from a3c.runs.directory import RunDirectory
from a3c.runs.metrics import Line
from a3c.runtime.guardian import guard_simulators
from a3c.runtime.interrupts import interrupt
from a3c.runtime.worker_logs import limit_worker_logs
from a3c.sweeps.directory import SweepDirectory, Trial
from a3c.sweeps.stopping import Milestones
from a3c.sweeps.watchdog import Watchdog

PULSE_SECONDS = 0.5  # Tune can stop a trial only between two results


@dataclass(frozen=True)
class Orders:
    """What the calling process hands to every runner."""

    trials: bytes  # pickled, to be opened once the user's modules can be found
    sweep: str
    early_stop: bool
    registrations: dict[str, bytes]
    folder: str
    import_path: list[str]


class Runner(tune.Trainable):
    """Tune asks for one result at a time, so the training is on a thread of its own."""

    def setup(self, config: dict[str, Any], orders: Orders) -> None:  # type: ignore[override]
        limit_worker_logs()
        guard_simulators()
        os.chdir(orders.folder)
        sys.path += [folder for folder in orders.import_path if folder not in sys.path]
        register(orders.registrations)
        self._orders, self._sweep = orders, SweepDirectory(orders.sweep)
        self._trials: list[tuple[Trial, Settings]] = cloudpickle.loads(orders.trials)
        self._thread: threading.Thread | None = None
        self._hung = False

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        return True

    def step(self) -> dict[str, Any]:
        if self._hung:  # Tune has the cause by now, and nothing else ends a thread
            os._exit(1)
        if self._thread is None:
            self._results: queue.Queue[dict[str, Any]] = queue.Queue()
            self._judged, self._waiting = threading.Semaphore(0), False
            arguments = self._trials[self.config["index"]]
            self._thread = threading.Thread(target=self._work, args=arguments, daemon=True)
            self._thread.start()
            self._watchdog = Watchdog(self._thread, arguments[0])
        if self._waiting:  # Tune has dealt with a result before it asks for the next
            self._judged.release()
        result = {}
        with contextlib.suppress(queue.Empty):
            result = self._results.get(timeout=PULSE_SECONDS)
        if not result and (cause := self._watchdog.hang()):
            result, self._hung = {"failure": cause}, True
        self._waiting = "stretch" in result
        return result

    def cleanup(self) -> None:
        thread, self._thread = self._thread, None
        while thread and thread.is_alive():
            if self._watchdog.hang():
                os._exit(1)
            interrupt(thread)
            self._judged.release()
            thread.join(0.1)

    def _work(self, trial: Trial, settings: Settings) -> None:
        failure = None
        try:
            if trial.number not in self._sweep.stopped():
                self._train(trial, settings)
        except Error as error:
            failure = str(error)
        except BaseException as error:  # a simulator may even call `exit`
            failure = users_traceback(error)
        self._results.put({"done": True, "failure": failure})

    def _train(self, trial: Trial, settings: Settings) -> None:
        config, run = trial.candidate.config, RunDirectory(trial.path)
        resume = _ready_to_resume(run)
        milestones = Milestones(config, Record(trial.path).lines)
        deadline = resume and config.max_seconds  # else it would have its time twice

        def watch(line: Line) -> bool:
            stop = False
            if self._orders.early_stop and (stretch := milestones.stretch(line)):
                self._results.put({"stretch": stretch})
                self._judged.acquire()
                stop = trial.number in self._sweep.stopped()
            return stop or bool(deadline and line["seconds"] >= deadline)

        callback = watch if self._orders.early_stop or deadline else None  # it slows a table
        summary = a3c.train(settings, out=trial.path, resume=resume, callback=callback).summary
        if summary["reason"] == "callback" and trial.number not in self._sweep.stopped():
            run.write_summary(summary | {"reason": "max_seconds" if deadline else "steps"})


def _ready_to_resume(run: RunDirectory) -> bool:
    """A trial that broke off with no checkpoint starts again."""
    if run.checkpoints():
        return True
    if run.store.names():
        with run.store.exclusive():
            for name in run.store.names():
                run.store.delete(name)
    return False
