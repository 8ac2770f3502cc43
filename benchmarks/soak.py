"""Kill a run's actors at random, 100 times, and check that it still solves its task."""

import contextlib
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter

import psutil

import a3c
from a3c.runs.directory import RunDirectory
from benchmarks.speed import describe_machine

ENV, SOLVED = "LunarLander-v3", 200
KILLS, MEAN_PAUSE_SECONDS = 100, 2.5
ROLES = {"Worker": 6, "ParameterServer": 2, "Evaluator": 1}  # and how often each is chosen


def actors(learner: psutil.Process, role: str) -> list[psutil.Process]:
    found = []
    for process in learner.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if " ".join(process.cmdline()).startswith(f"ray::{role}"):
                found.append(process)
    return found


def kill_at_random(learner: psutil.Popen, run: RunDirectory) -> Counter[str]:
    rng, killed = random.Random(0), Counter[str]()
    while learner.poll() is None and killed.total() < KILLS:
        time.sleep(MEAN_PAUSE_SECONDS * rng.uniform(0.6, 1.4))
        (role,) = rng.choices(list(ROLES), list(ROLES.values()))
        if run.checkpoints() and (victims := actors(learner, role)):
            with contextlib.suppress(psutil.NoSuchProcess):
                rng.choice(victims).kill()
                killed[role] += 1
    return killed


def main() -> int:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "a3c", "train", f"env={ENV}", "steps=null", "--out", out]
        learner, run = psutil.Popen(command, stdout=subprocess.DEVNULL), RunDirectory(out)
        try:
            killed = kill_at_random(learner, run)
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                learner.send_signal(signal.SIGINT)
            learner.wait()
        loaded = [a3c.load(f"{out}/{folder}") for folder in run.checkpoints()]
        score, summary = a3c.evaluate(out, seed=1000).return_mean, run.summary()
    print(describe_machine())
    print(f"{killed.total()} kills {dict(killed)} in {summary['train_seconds']:.0f} s")
    print(f"{summary['status']} at {summary['steps']:,} steps; {len(loaded)} checkpoints load")
    print(f"{ENV}: return {score:.1f} over 20 episodes; solved is {SOLVED}")
    return int(killed.total() < KILLS or summary["status"] != "interrupted" or score < SOLVED)


if __name__ == "__main__":
    sys.exit(main())
