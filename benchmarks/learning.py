"""Train with the defaults on Ray, and print each task's evaluated return as a Markdown table."""

import argparse
import contextlib
import logging
import statistics
import sys
import tempfile
from dataclasses import dataclass, field
from typing import Any

import a3c
from benchmarks.speed import describe_machine

SEEDS = range(3)
EPISODES = 20
EVALUATION_SEED = 1000  # not the episodes that ranked the checkpoints


@dataclass(frozen=True)
class Task:
    env: str
    steps: int
    target: float | None = None  # None for a task that had no part in choosing the defaults
    settings: dict[str, Any] = field(default_factory=dict)


MEMORY = {"model.memory": "lstm"}
NO_MISSION = {"model.ignore": ["mission"]}  # it is text
TASKS = {
    "acrobot": Task("Acrobot-v1", 500_000, -83),
    "lander-short": Task("LunarLander-v3", 200_000, 156),
    "lander": Task("LunarLander-v3", 1_000_000, 200),
    "pendulum": Task("Pendulum-v1", 1_000_000, -163),
    "hopper": Task("Hopper-v5", 1_000_000, 1466),
    "cheetah": Task("HalfCheetah-v5", 1_000_000, 3041),
    "hidden": Task("benchmarks.sample_envs:hidden_cartpole", 2_000_000, 400, MEMORY),
    "door-key": Task("minigrid:MiniGrid-DoorKey-5x5-v0", 300_000, settings=NO_MISSION),
    "lava-gap": Task("minigrid:MiniGrid-LavaGapS7-v0", 300_000, settings=NO_MISSION),
    "repeat": Task("popgym:popgym-RepeatPreviousEasy-v0", 1_000_000, settings=MEMORY),
}


def score(task: Task, seed: int) -> float:
    """Return the mean return of the policy that `a3c.load` gives."""
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(sys.stderr):
        run = a3c.train(
            env=task.env, steps=task.steps, seed=seed, out=out, dashboard=False, **task.settings
        )
        result = a3c.evaluate(run, episodes=EPISODES, seed=EVALUATION_SEED, env=task.env)
    return result.return_mean


def main() -> int:
    """Run the benchmark; return 1 if a median misses its target."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.learning", description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"default: {', '.join(TASKS)}")
    names = parser.parse_args().tasks or list(TASKS)
    if unknown := [name for name in names if name not in TASKS]:
        parser.error(f"unknown task {unknown[0]!r}; choose from {', '.join(TASKS)}")
    logging.getLogger("a3c").setLevel(logging.WARNING)

    print(describe_machine(), end="\n\n")
    print("| Environment | Steps | Median | Target | Seeds |")
    print("|---|--:|--:|--:|---|", flush=True)
    missed = False
    for task in map(TASKS.__getitem__, names):
        returns = [score(task, seed) for seed in SEEDS]
        median = statistics.median(returns)
        missed |= task.target is not None and median < task.target
        print(
            f"| {task.env} | {task.steps:,} | {median:.4g} | {task.target or ''} "
            f"| {', '.join(f'{x:.4g}' for x in returns)} |",
            flush=True,
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
