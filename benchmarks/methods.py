"""Time every method's defaults to CartPole's pass mark, and print a Markdown table."""

import argparse
import math
import statistics
import sys

from a3c.config.methods import METHODS
from benchmarks import measure
from benchmarks.speed import describe_machine
from benchmarks.workloads import SOLVE_RETURN, SOLVE_SEEDS

LIMIT_SECONDS, LEAST_SOLVED = 90, 4
VARIANTS = [
    *(name for name, method in METHODS.items() if method.agent and "demos" in method.foreign),
    "dueling-dqn q.dueling=max",
    "reinforce baseline=false",
]


def seconds(variant: str, seed: int) -> float:
    words = ["env=CartPole-v1", f"stop_return={SOLVE_RETURN}", f"seed={seed}"]
    try:
        return measure.train_until_solved([*words, *f"algo={variant}".split()], LIMIT_SECONDS)
    except measure.TrialFailed:
        return math.inf


def main() -> int:
    """Run the benchmark; return 1 if a method passes on too few seeds."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.methods", description=__doc__)
    parser.add_argument("variants", nargs="*", metavar="METHOD", help="default: all")
    print(describe_machine(), end="\n\n")
    print(f"| `algo=` | Solved in {LIMIT_SECONDS} s | Median | Seeds |")
    print("|---|--:|--:|---|", flush=True)
    missed = False
    for variant in parser.parse_args().variants or VARIANTS:
        times = [seconds(variant, seed) for seed in SOLVE_SEEDS]
        solved = sum(map(math.isfinite, times))
        missed |= solved < LEAST_SOLVED
        each = "; ".join(f"{time:.1f}" if math.isfinite(time) else "no" for time in times)
        median = statistics.median(times)
        print(f"| `{variant}` | {solved} of {len(times)} | {median:.1f} s | {each} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
