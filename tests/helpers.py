"""Shared by the tests: in-process parts, and real `a3c` processes."""

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import psutil

from a3c.config import reading
from a3c.config.batch_plan import BatchPlanner
from a3c.runs import metrics
from a3c.runs.directory import RunDirectory
from a3c.runtime import planning
from a3c.runtime.evaluator import Evaluator
from a3c.runtime.inline import DirectLink
from a3c.runtime.interrupts import Interrupts
from a3c.runtime.messages import WorkerId
from a3c.runtime.server import ParameterServer
from a3c.runtime.worker import Worker

ROOT = Path(__file__).parent.parent
QUICK = "dashboard=false", "metrics_seconds=0.2", "evaluation.episodes=2"
ENDLESS = "train", "env=CartPole-v1", "steps=null", "workers=2", *QUICK, "--out", "run"
RAW = {"normalize_observations": False, "normalize_rewards": False, "normalize_advantages": False}


def make_workers(count=1, **settings):
    """Return a server and its workers, in this process."""
    job = planning.plan(reading.nest(settings), None, allow_import=True)
    with contextlib.closing(Evaluator()) as evaluator:
        measured, blueprint, snapshot = evaluator.probe(job)
    job = dataclasses.replace(job, config=BatchPlanner(job.config, measured).create_plan(count))
    server = ParameterServer(job.config, blueprint.layout, snapshot)
    ids = [WorkerId(slot, 1) for slot in range(count)]
    server.admit(ids)
    return server, *(Worker(job, DirectLink(server, Interrupts()), me, 1) for me in ids)


def newest(run):
    return RunDirectory(run).newest(optimizer=True)[1]


def lines(run):
    return metrics.read(RunDirectory(run).store)


def steps(run):
    return max((line["steps"] for line in lines(run)), default=0)


def summary(run):
    return json.loads(Path(run, "summary.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def wait_for(condition, seconds=90):
    until = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < until, f"still not so after {seconds} s"
        time.sleep(0.05)
    return result


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Command:
    """An `a3c` process in a group of its own, and every process that it starts."""

    def __init__(self, *words, cwd, program=(sys.executable, "-m", "a3c"), env=None):
        self._mark = uuid.uuid4().hex
        self._out, self._err = (Path(cwd, f"{self._mark}.{kind}") for kind in ("out", "err"))
        self._seen = set()
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                [*program, *map(str, words)],
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env=os.environ | {"PYTHONPATH": str(ROOT), "TEST_MARK": self._mark} | (env or {}),
                start_new_session=True,
            )
        self.pid = self.process.pid

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text()

    def wait(self, seconds=120):
        return self.process.wait(seconds)

    def until(self, condition, seconds=90):
        def holds():
            assert self.process.poll() is None, self.stderr
            return condition()

        return wait_for(holds, seconds)

    def family(self):
        """Orphans too: they keep our session, or the mark in their environment."""
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if (
                    os.getsid(process.pid) == self.pid
                    or process.environ().get("TEST_MARK") == self._mark
                ):
                    self._seen.add(process)
        return [process for process in self._seen if alive(process)]

    def actors(self, title):
        found = []
        for process in self.family():
            with contextlib.suppress(psutil.Error):
                if " ".join(process.cmdline()).startswith(f"ray::{title}"):
                    found.append(process)
        return found

    def leaves_nothing(self):
        wait_for(lambda: not self.family(), 15)

    def end(self):
        for process in self.family():
            with contextlib.suppress(psutil.Error):
                process.kill()
        self.process.wait()
