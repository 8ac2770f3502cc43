"""Imitate experts with the default settings, and print the tables of docs/imitation.md."""

import argparse
import logging
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import a3c
from a3c.baselines import planning
from a3c.envs import dynamics
from a3c.envs.source import resolve
from a3c.rewards.maxent import Soft

SEEDS = 0, 1, 2
AIRL_STEPS, BC_STEPS, NEW_AGENT_STEPS = 400_000, 100_000, 100_000
GRID = "a3c/WindyGrid-v0"
Train = Callable[..., a3c.Run]


def falling() -> gym.Env[Any, Any]:
    return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: -float(reward))


# The environment, how its expert is trained, and the returns that count as imitating it.
TASKS: dict[str, tuple[str, dict[str, Any], tuple[float, float]]] = {
    "balance": ("CartPole-v1", {"stop_return": 495}, (475, 500)),
    "swing": ("Acrobot-v1", {"stop_return": -90}, (-110, 0)),
    "fall": ("CartPole-v1", {"env": falling, "stop_return": -9.5}, (0, 11)),
}


def neural(task: str, train: Train, file: Path) -> Iterator[tuple[str, list[float], bool]]:
    env, teaching, (low, high) = TASKS[task]
    expert = a3c.record(train(**{"env": env} | teaching), file, env=env)
    yield "expert", [expert.return_mean], True
    steps = AIRL_STEPS // 8 if task == "fall" else AIRL_STEPS
    airl = [train(env=env, algo="airl", demos=file, steps=steps, seed=seed) for seed in SEEDS]
    runs = {
        "bc": [train(env=env, algo="bc", demos=file, steps=BC_STEPS, seed=seed) for seed in SEEDS],
        "airl": airl,
        "a3c on airl's reward": [
            train(env=env, reward={"from_run": run}, steps=min(steps, NEW_AGENT_STEPS), seed=seed)
            for seed, run in enumerate(airl, len(SEEDS))
        ],
    }
    for name, each in runs.items():
        returns = [a3c.evaluate(run, seed=1).return_mean for run in each]
        yield name, returns, all(low <= score <= high for score in returns)


def write_soft_optimal(env: gym.Env[Any, Any], file: Path, episodes: int, seed: int) -> None:
    """Sample the expert that maximum entropy IRL assumes: a noisy one."""
    table, horizon = dynamics.transitions_of(env), dynamics.time_limit(env) or 100
    chances = np.exp(Soft(table, 1, horizon).log_chances(table.expected_rewards()))
    rng, rows = np.random.default_rng(seed), []
    for _ in range(episodes):
        state, _info = env.reset(seed=int(rng.integers(2**31)))
        for now in chances:
            action = rng.choice(now.shape[1], p=now[state])
            after, _reward, terminated, truncated, _info = env.step(action)
            rows.append((state, action, terminated, truncated))
            state = after
            if terminated or truncated:
                break
    names = "observations", "actions", "terminated", "truncated"
    columns: dict[str, Any] = dict(zip(names, np.array(rows).T, strict=True))
    np.savez(file, **columns)


def value_difference(run: a3c.Run, env: gym.Env[Any, Any]) -> float:
    """Return what the run's policy loses of the true optimal return, as a share of that."""
    table, horizon = dynamics.transitions_of(env), dynamics.time_limit(env) or 100
    best = table.start @ Soft(table, 1, horizon).best_values(table.expected_rewards()).max(1)
    model: Any = a3c.load(run).model
    got = planning.expected_return(table, planning.greedy(model.scores, table.allowed), horizon)
    return float((best - got) / abs(best))


def tabular(train: Train, file: Path) -> Iterator[tuple[str, list[float], bool]]:
    cases = [(GRID, "noisy", 100), (GRID, "noisy", 1000), (GRID, "optimal", 20)]
    for name, kind, episodes in [*cases, ("FrozenLake-v1", "optimal", 100)]:
        env, lost = resolve(name, {}, allow_import=False).make(0), []
        for seed in SEEDS:
            if kind == "noisy":
                write_soft_optimal(env, file, episodes, seed)
            else:
                expert = train(env=name, algo="value-iteration")
                a3c.record(expert, file, episodes=episodes, seed=seed)
            lost.append(100 * value_difference(train(env=name, algo="maxent-irl", demos=file), env))
        yield f"{name}, {episodes} {kind} episodes, % lost", lost, max(lost) < 1


def main() -> int:
    """Run the benchmark; return 1 if any seed misses its mark."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.imitation", description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"{', '.join(TASKS)}, tables")
    logging.getLogger("a3c").setLevel(logging.ERROR)
    missed = False
    with tempfile.TemporaryDirectory() as folder:

        def train(**settings: Any) -> a3c.Run:
            return a3c.train(out=tempfile.mkdtemp(dir=folder), workers=0, **settings)

        for task in parser.parse_args().tasks or [*TASKS, "tables"]:
            rows = tabular if task == "tables" else partial(neural, task)
            for name, figures, met in rows(train, Path(folder, "demos.npz")):
                shown = "; ".join(f"{figure:.2f}" for figure in figures)
                print(f"| {task} | {name} | {shown} |{'' if met else ' missed'}", flush=True)
                missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
