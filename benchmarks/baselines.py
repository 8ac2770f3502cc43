"""Time the tabular and bandit methods beside their peers, and print a Markdown table."""

import logging
import sys
import tempfile
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

import a3c
from a3c.baselines import planning
from a3c.envs.classics import OpenGrid
from benchmarks import baselines_peers as peers
from benchmarks import measure
from benchmarks.speed import TURNS, describe_machine

PROCESS_LIMIT_SECONDS = 100
SMALL_JOB = "env=FrozenLake-v1", "algo=q-learning", "steps=1e5"
GRID = {"slip": 0.2, "move_cost": 0.01}

Figures = dict[str, float]  # by contender, the first being ours


def trained(config: str | None = None, **settings: Any) -> tuple[dict[str, Any], float]:
    """Return the summary, and the seconds of the whole call."""
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        run = a3c.train(config, out=out, workers=0, **settings)
        return run.summary, time.perf_counter() - start


def rate(measured: tuple[int, float]) -> float:
    return measured[0] / measured[1]


def taxi() -> Figures:
    summary, whole = trained(env="Taxi-v3", algo="q-learning", lr=peers.LR, steps=50_000_000)
    return {
        "a3c, training": summary["steps_per_second"],
        "a3c, whole call": summary["steps"] / whole,
        "Gymnasium loop": rate(peers.gymnasium_loop(60_000)),
    }


def testbed() -> Figures:
    summary, whole = trained("testbed")
    return {
        "a3c, training": summary["steps_per_second"],
        "a3c, whole call": summary["steps"] * summary["runs"] / whole,
        "vectorised NumPy": rate(peers.numpy_testbed(summary["runs"], summary["steps"])),
        "MABWiser, 3 runs": rate(peers.mabwiser_testbed(3, summary["steps"])),
    }


def value_iteration() -> Figures:
    table, start = OpenGrid(100, 100, **GRID).transitions, time.perf_counter()
    ours = planning.value_iteration(table, peers.GAMMA).values
    seconds = time.perf_counter() - start
    theirs, their_seconds = peers.mdptoolbox_values(table, planning.TOLERANCE)
    np.testing.assert_allclose(ours, theirs, atol=1e-7)
    return {"a3c": 1000 * seconds, "pymdptoolbox, sparse, sweeps alone": 1000 * their_seconds}


def small_job() -> Figures:
    with tempfile.TemporaryDirectory() as out:
        ours, _ = measure.run(["a3c", "train", *SMALL_JOB, "--out", out], PROCESS_LIMIT_SECONDS)
    return {
        "a3c": 1000 * ours,
        "import torch, start Ray": 1000 * in_new_process("torch_and_ray")[0],
    }


def torch_and_ray() -> None:
    """Our Ray starts sooner than a plain `ray.init()`: it has no dashboard."""
    start = time.perf_counter()
    import torch  # noqa: F401

    from a3c.runtime import local_ray

    with local_ray.started():
        print("result", time.perf_counter() - start)


def million_states() -> None:
    grid = GRID | {"rows": 1000, "columns": 1000}
    summary, whole = trained(env="a3c/OpenGrid-v0", env_args=grid, algo="value-iteration")
    assert summary["converged"]
    # Not `getrusage`, which starts from the parent's peak.
    with open("/proc/self/status") as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    print("result", peak * 1024 / 1e9, whole, summary["steps"])


def in_new_process(function: str) -> list[float]:
    _, output = measure.run(["benchmarks.baselines", function], PROCESS_LIMIT_SECONDS)
    for line in output.splitlines():
        if line.startswith("result "):
            return list(map(float, line.split()[1:]))
    raise measure.TrialFailed(f"{function} gave no result in {PROCESS_LIMIT_SECONDS} s")


def rows(title: str, trial: Callable[[], Figures]) -> list[str]:
    """Ratios are to each peer: of our training, and of the whole call where that is shown."""
    turns = [trial() for _ in range(TURNS)]
    medians = {name: median(turn[name] for turn in turns) for name in turns[0]}
    ours = [figure for name, figure in medians.items() if name.startswith("a3c")]
    lines = []
    for name, figure in medians.items():
        ratios = [figure / mine if title.endswith("ms") else mine / figure for mine in ours]
        cells = (
            "" if lines else title,
            name,
            f"{figure:,.0f}",
            "" if name.startswith("a3c") else "; ".join(f"{ratio:,.2f}x" for ratio in ratios),
            "; ".join(f"{turn[name]:,.0f}" for turn in turns),
        )
        lines.append(f"| {' | '.join(cells)} |")
    return lines


def main() -> None:
    trained("testbed", runs=2)  # compiles, or loads what is cached
    trained("cliff-walking", runs=1)
    trained("gridworld")
    print(describe_machine(), end="\n\n")
    print("| Workload | Contender | Median | Our speed over theirs | Each run |")
    print("|---|---|--:|--:|---|")
    for title, trial in {
        "Q-learning on Taxi, steps/s": taxi,
        "10-armed testbed, 2,000 x 1,000, pulls/s": testbed,
        "Value iteration, 10,000 states, ms": value_iteration,
        "A small job, whole process, ms": small_job,
    }.items():
        print("\n".join(rows(title, trial)), flush=True)
    gigabytes, seconds, sweeps = in_new_process("million_states")
    detail = f"{sweeps:,.0f} sweeps; {seconds:.0f} s in all"
    print(f"| Value iteration, a million states, peak GB | a3c | {gigabytes:.2f} | | {detail} |")


if __name__ == "__main__":
    logging.getLogger("a3c").setLevel(logging.WARNING)
    {"torch_and_ray": torch_and_ray, "million_states": million_states}.get(sys.argv[-1], main)()
