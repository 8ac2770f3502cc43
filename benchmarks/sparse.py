"""Try each remedy for a sparse reward on the chain, and print Markdown tables."""

import argparse
import logging
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import a3c
from a3c.envs.chain import END
from a3c.runs.directory import RunDirectory

SEEDS, STEPS, EPISODES = range(5), 20_000, 40
TABLE_RUNS, TABLE_EPISODES = 50, 100

POTENTIAL = {"reward.potential": "a3c.envs.chain:progress"}
TASKS = "reward_prediction", "value_replay", "pixel_control"
REMEDIES: dict[str, dict[str, Any]] = {
    "none": {},
    "goal": {"reward.goal": "a3c.envs.chain:at_end"},
    "potential": POTENTIAL,
    "curriculum": {
        "curriculum": {"stages": [{"start": cell} for cell in (15, 10, 5)], "threshold": 0.8}
    },
    **{task: {f"auxiliary.{task}": 1} for task in TASKS},
}
TABLE_REMEDIES: dict[str, dict[str, Any]] = {
    "none": {},
    "potential": POTENTIAL,
    "curriculum": {
        "curriculum.stages": [{"start": cell} for cell in range(END - 1, 0, -1)],
        "curriculum.threshold": 1,
        "curriculum.episodes": 1,
    },
}


def success(settings: dict[str, Any], out: Path) -> float:
    """Actions are drawn: an untrained greedy policy may well go right everywhere, by luck."""
    task = {"env": "a3c/SparseChainPixels-v0", "env_args.scrambled": True}
    run = a3c.train(task | settings, workers=0, evaluation={"episodes": 0}, out=out)
    return a3c.evaluate(run, episodes=EPISODES, sample=True).return_mean


def tables_that_go_right(settings: dict[str, Any], out: Path) -> int:
    task = {"env": "a3c/SparseChain-v0", "algo": "q-learning", "lr": 0.5, "workers": 0}
    run = a3c.train(task | settings, runs=TABLE_RUNS, table={"episodes": TABLE_EPISODES}, out=out)
    newest = RunDirectory(run).newest(optimizer=True)
    assert newest
    q = newest[1].snapshot.optimizer["pairs/value"][:, :END]
    return int((q[..., 1] > q[..., 0]).all(1).sum())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sparse", description=__doc__)
    parser.add_argument("remedies", nargs="*", metavar="REMEDY", help=", ".join(REMEDIES))
    parser.add_argument("--limit", type=int, default=25, help="steps in an episode, for A3C")
    parser.add_argument("--tables", action="store_true", help="Q-learning instead of A3C")
    given = parser.parse_args()
    logging.getLogger("a3c").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        if given.tables:
            print(f"| Remedy | Of {TABLE_RUNS} runs, prefer right everywhere |\n|---|--:|")
            for name in given.remedies or TABLE_REMEDIES:
                count = tables_that_go_right(TABLE_REMEDIES[name], Path(folder, name))
                print(f"| {name} | {count} |", flush=True)
            return
        print("| Remedy | Mean success | Seeds | CPU seconds a run |\n|---|--:|---|--:|")
        for name in given.remedies or REMEDIES:
            scores, seconds = [], []
            for seed in SEEDS:
                settings = {"seed": seed, "steps": STEPS, "env_args.max_episode_steps": given.limit}
                began = time.process_time()
                scores.append(success(REMEDIES[name] | settings, Path(folder, f"{name}{seed}")))
                seconds.append(time.process_time() - began)
            mean, cost = statistics.fmean(scores), statistics.median(seconds)
            each = "; ".join(f"{score:.2f}" for score in scores)
            print(f"| {name} | {mean:.2f} | {each} | {cost:.1f} |", flush=True)


if __name__ == "__main__":
    main()
