"""Measure how training scales with the workers: steps and time to a score, and the server."""

import argparse
import contextlib
import logging
import math
import sys
from collections.abc import Sequence
from statistics import median
from typing import Any

from a3c.config import reading
from benchmarks.sample_envs import WaitingWrapper
from benchmarks.scale_server import print_server_costs
from benchmarks.scale_simulation import simulate_to_score
from benchmarks.scale_tasks import TASKS, train_to_score
from benchmarks.speed import describe_machine

STEP_SECONDS = 0.01  # of the simulator that waits


def format_row(name: str, label: object, values: Sequence[float], reference: float) -> str:
    def format_value(value: float) -> str:
        return "never" if value == math.inf else f"{value:,.{0 if value > 99 else 1}f}"

    ratio = median(values) / reference
    cells = name, label, format_value(median(values)), f"{ratio:.3g}"
    return f"| {' | '.join(map(str, cells))} | {'; '.join(map(format_value, values))} |"


def measure_steps(args: argparse.Namespace, name: str, **settings: Any) -> float:
    if args.part == "simulated":
        return simulate_to_score(TASKS[name], args.gradient_fraction, **settings)
    return train_to_score(TASKS[name], 0.1, **settings).steps


def measure_seconds(args: argparse.Namespace, name: str, **settings: Any) -> float:
    """A worker count of 0 stands for the default settings.

    One worker runs in this process, which is the fastest form of a serial run.
    """
    settings["env"] = WaitingWrapper
    settings["env_args"] = {"env_id": TASKS[name].env, "step_seconds": STEP_SECONDS}
    if (worker_count := settings.pop("workers")) == 1:
        settings = {"workers": 0, "envs_per_worker": 1, "isolate_envs": False} | settings
    elif worker_count:
        settings = {"workers": worker_count, "envs_per_worker": 1} | settings
    return train_to_score(TASKS[name], 4 / (worker_count or 16), **settings).seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("part", choices=["steps", "simulated", "waiting", "server"])
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--workers", nargs="+", type=int, default=[2, 16], help="0: automatic")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--gradient-fraction", type=float, default=0.5, help="for `simulated`")
    args = parser.parse_args()
    logging.getLogger("a3c").setLevel(logging.WARNING)
    print(describe_machine(), end="\n\n")
    if args.part == "server":
        return print_server_costs()
    measure, unit = (
        (measure_seconds, "Seconds") if args.part == "waiting" else (measure_steps, "Steps")
    )
    settings = reading.parse_overrides(args.settings)
    print(f"| Task | Workers | {unit} | Ratio to the first | Each seed |\n|---|--:|--:|--:|---|")
    for name in args.tasks:
        reference = None
        for worker_count in args.workers:
            with contextlib.redirect_stdout(sys.stderr):
                values = [
                    measure(args, name, workers=worker_count, seed=seed, **settings)
                    for seed in args.seeds
                ]
            reference = reference or median(values)
            print(format_row(TASKS[name].env, worker_count, values, reference), flush=True)


if __name__ == "__main__":
    main()
