"""Run a contender in a fresh process and turn what it prints into a figure."""

import contextlib
import json
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.contenders import OURS, Contender
from benchmarks.workloads import SOLVE_CAP_SECONDS, SOLVES

ROOT = Path(__file__).parent.parent
START_UP_LIMIT_SECONDS = 120


class TrialFailed(Exception):
    """A contender gave no figure."""


def run(arguments: list[str], limit: float, python: str = sys.executable) -> tuple[float, str]:
    """Run `python -m ARGUMENTS`; return its wall time (infinite past `limit`) and its output."""
    if not os.path.exists(python):
        raise TrialFailed(f"there is no {python}; run `make bench-setup`")
    # A file, since a pipe would stay open for as long as any grandchild lives.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        start = time.perf_counter()
        command = [python, "-m", *arguments]
        child = subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log, start_new_session=True)
        try:
            code, wall = child.wait(limit), time.perf_counter() - start
        except subprocess.TimeoutExpired:
            code, wall = 0, math.inf
        finally:
            # Whatever it left running would slow the next contender.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        log.seek(0)
        output = log.read()
    if code:
        print(output[-3000:], file=sys.stderr)
        raise TrialFailed(f"exit status {code}")
    return wall, output


def trial(contender: Contender, function: str, **kwargs: Any) -> list[str]:
    """Return the arguments that call one of a contender's functions."""
    return ["benchmarks.trial", contender.module, function, json.dumps(kwargs | contender.options)]


def throughput(contender: Contender, workload: str, seconds: float) -> float:
    """Measure steps a second."""
    limit = START_UP_LIMIT_SECONDS + seconds
    arguments = trial(contender, "throughput", workload=workload, seconds=seconds)
    _, output = run(arguments, limit, contender.python)
    if not (result := re.search(r"^result (\S+)$", output, re.MULTILINE)):
        raise TrialFailed(f"no result within {limit:.0f} s")
    return float(result[1])


def solve(contender: Contender, workload: str, seed: int) -> float:
    """Measure the wall time of a whole process that solves CartPole; infinite past the cap."""
    if contender != OURS:
        return run(trial(contender, "solve", seed=seed), SOLVE_CAP_SECONDS)[0]
    return train_until_solved([*SOLVES[workload], f"seed={seed}"])


def train_until_solved(words: list[str], cap: float = SOLVE_CAP_SECONDS) -> float:
    """Return the wall time of `a3c train WORDS`, from start to exit; infinite past the cap."""
    with tempfile.TemporaryDirectory() as out:
        wall, _ = run(["a3c", "train", *words, "--out", out], cap)
        if math.isfinite(wall):
            summary = next(Path(out).rglob("summary.json"), None)
            status = json.loads(summary.read_text())["status"] if summary else "no summary.json"
            if status != "solved":
                raise TrialFailed(f"it ended unsolved ({status})")
    return wall


def show_seconds(seconds: float) -> str:
    return f"{seconds:.1f} s" if math.isfinite(seconds) else f"> {SOLVE_CAP_SECONDS} s (capped)"
