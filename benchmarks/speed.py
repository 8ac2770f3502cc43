"""Time this library and its peers, one fresh process after another, and print a Markdown table."""

import argparse
import math
import platform
import re
import sys
from importlib import metadata
from pathlib import Path
from statistics import median

from benchmarks import measure
from benchmarks.contenders import CONTENDERS, EMULATOR, OURS, Contender
from benchmarks.workloads import (
    CORES,
    SOLVE_CAP_SECONDS,
    SOLVE_RETURN,
    SOLVE_SEEDS,
    SOLVES,
    WORKLOADS,
)

LIBRARIES = ["a3c-ray", "torch", "ray", "stable-baselines3", "gymnasium", "ale-py", "mujoco"]
SOLVE_TITLE = f"CartPole-v1 to {SOLVE_RETURN}, whole process"
TURNS = 3

Results = dict[str, list[float | None]]  # by contender; None is a failure


def describe_machine() -> str:
    """Name the processor, the cores and the library versions."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text() if cpuinfo.exists() else "")
    versions = [f"Python {platform.python_version()}"]
    for name in LIBRARIES:
        try:
            versions.append(f"{name} {metadata.version(name)}")
        except metadata.PackageNotFoundError:
            versions.append(f"{name} not installed")
    return f"{model[1] if model else platform.machine()}, {CORES} cores; {', '.join(versions)}"


def attempt(workload: str, contender: Contender, seconds: float, seed: int) -> float | None:
    """Measure once. A failure is a row of the table like any other."""
    try:
        if workload in SOLVES:
            value = measure.solve(contender, workload, seed)
        else:
            value = measure.throughput(contender, workload, seconds)
    except measure.TrialFailed as error:
        print(f"{workload}: {contender.name} failed: {error}", file=sys.stderr)
        return None
    print(f"{workload}: {contender.name}: {value:,.1f}", file=sys.stderr)
    return value


def compare(workload: str, seconds: float) -> Results:
    """Take turns, since a machine's speed drifts. A peer far behind another is measured once."""
    results: Results = {contender.name: [] for contender in CONTENDERS[workload]}
    racing = CONTENDERS[workload]
    for turn in SOLVE_SEEDS if workload in SOLVES else range(TURNS):
        for contender in racing:
            results[contender.name].append(attempt(workload, contender, seconds, turn))
        if workload not in SOLVES:
            first = {c.name: results[c.name][0] or 0 for c in racing if c not in (OURS, EMULATOR)}
            bar = 0.7 * max(first.values(), default=0)
            racing = [c for c in racing if first.get(c.name, bar) >= bar]
    return results


def rows(workload: str, results: Results) -> list[str]:
    """Return a workload's lines of the table. The ratio to the fastest peer is bold."""
    solving = workload in SOLVES
    show = measure.show_seconds if solving else "{:,.0f}".format
    medians = {name: median(values) for name, values in results.items() if None not in values}
    ratios = {
        name: min(value, SOLVE_CAP_SECONDS) / ours if solving else ours / value
        for name, value in medians.items()
        if name != OURS.name and (ours := medians.get(OURS.name))
    }
    share = ratios.pop(EMULATOR.name, None)
    lines = []
    for name, values in results.items():
        title = (
            "DQN, " * ("dqn" in workload) + SOLVE_TITLE
            if solving
            else f"{WORKLOADS[workload].title}, steps/s"
        )
        ratio = f"{ratios[name]:.2f}x" if name in ratios else ""
        if ratio and ratios[name] == min(ratios.values()):
            ratio = f"**{ratio}**"
        cells = (
            title if name == OURS.name else "",
            name,
            show(medians[name]) if name in medians else "**failed**",
            f"{share:.0%}" if share and name == EMULATOR.name else ratio,
            "; ".join("failed" if value is None else show(value) for value in values),
        )
        lines.append(f"| {' | '.join(cells)} |")
    return lines


def main() -> int:
    """Run the benchmark; return 1 if any contender failed."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    choices = ", ".join(CONTENDERS)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"default: {choices}")
    parser.add_argument("--seconds", type=float, default=4, help="timed after warm-up (default: 4)")
    args = parser.parse_args()
    if unknown := [name for name in args.workloads if name not in CONTENDERS]:
        parser.error(f"unknown workload {unknown[0]!r}; choose from {choices}")
    if not 3 <= args.seconds < math.inf:
        parser.error("--seconds must be at least 3: progress is read about once a second")

    print(describe_machine(), end="\n\n")
    print("| Workload | Contender | Median | Our speed over theirs | Each run |")
    print("|---|---|--:|--:|---|")
    failed = False
    for workload in args.workloads or CONTENDERS:
        results = compare(workload, args.seconds)
        failed |= any(None in values for values in results.values())
        print("\n".join(rows(workload, results)), flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
