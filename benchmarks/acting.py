"""Time one action for one observation, beside SB3's `predict`, and print a Markdown table."""

import logging
import statistics
import tempfile
import timeit
from functools import partial

from stable_baselines3 import A2C

import a3c
from benchmarks.sb3_envs import make_envs
from benchmarks.sb3_peer import speed_up
from benchmarks.speed import describe_machine
from benchmarks.workloads import CORES, WORKLOADS

TURNS, CALLS = 9, 200
NATURE = {"model": {"encoder": "nature"}, "atari": {"size": 84}}


def microseconds(workload: str) -> list[list[float]]:
    """Return our median and SB3's, with one thread and with all. They take turns."""
    work = WORKLOADS[workload]
    envs = make_envs(work, "native" if work.atari else "dummy")
    with tempfile.TemporaryDirectory() as out:
        settings = {"steps": 200, "workers": 0, "evaluation": {"episodes": 0}, "out": out}
        policy = a3c.load(a3c.train(env=work.env, **settings, **(NATURE if work.atari else {})))
    kind = "CnnPolicy" if work.atari else "MultiInputPolicy" if workload == "dict" else "MlpPolicy"
    model, observation = A2C(kind, envs, device="cpu"), policy.observation_space.sample()
    calls = (
        partial(policy.act, observation),
        partial(model.predict, observation, deterministic=True),
    )
    results = []
    for threads in (1, CORES):
        speed_up(threads)
        turns = [[timeit.timeit(call, number=CALLS) for call in calls] for _ in range(TURNS)]
        results.append([1e6 * statistics.median(each) / CALLS for each in zip(*turns, strict=True)])
    return results


if __name__ == "__main__":
    logging.getLogger("a3c").setLevel(logging.WARNING)
    print(describe_machine(), end="\n\n")
    print("| Network | `policy.act` | SB3's `predict` | Our speed over theirs |\n|---|--:|--:|--:|")
    for name in ("cartpole", "continuous", "dict", "atari"):
        ours, theirs = map(min, zip(*microseconds(name), strict=True))
        title = WORKLOADS[name].title.split(",")[0]
        print(f"| {title} | {ours:,.0f} µs | {theirs:,.0f} µs | {theirs / ours:.2f}x |", flush=True)
