"""This library's side of the throughput workloads."""

import tempfile
from typing import Any

import a3c
from benchmarks.workloads import (
    CORES,
    REPLAY_BATCH,
    REPLAY_SIZE,
    WARM_UP_SECONDS,
    WORKLOADS,
    steady_rate,
)


def throughput(workload: str, seconds: float, **overrides: Any) -> float:
    """Return the steps trained on per second, with a worker on each core."""
    progress: list[tuple[float, int]] = []

    def record_progress(line: dict[str, Any]) -> bool:
        """Return True, which ends the run, once `seconds` have passed after the warm-up."""
        if line["steps"]:
            progress.append((line["seconds"], line["steps"]))
        return bool(progress) and line["seconds"] > progress[0][0] + WARM_UP_SECONDS + seconds

    with tempfile.TemporaryDirectory() as out:
        a3c.train(
            steps=None,
            metrics_seconds=1,
            evaluation={"episodes": 0},
            out=out,
            callback=record_progress,
            **_settings(workload) | overrides,
        )
    return steady_rate(progress)


def settings_in_force(workload: str) -> a3c.Config:
    """Return a workload's settings with the defaults filled in."""
    brief = {"workers": 0, "steps": 1, "evaluation": {"episodes": 0}}
    with tempfile.TemporaryDirectory() as out:
        return a3c.train(_settings(workload) | brief, out=out).config


def _settings(workload: str) -> dict[str, Any]:
    work = WORKLOADS[workload]
    if work.plain:
        return {"env": work.env, "workers": CORES}
    if work.atari or work.dqn:
        # Each worker makes its own gradient, so each takes the peers' whole batch.
        workers, envs = CORES, work.envs
    else:
        workers = max(n for n in range(1, CORES + 1) if work.envs % n == 0)
        envs = work.envs // workers
    if work.atari:
        settings = {"model": {"encoder": "nature"}, "atari": {"size": 84}}
    else:
        settings = {"model": {"hidden": [64, 64]}}
    if work.dqn:  # SB3's optimiser and targets too
        settings |= {"algo": "dqn", "optimizer": "adam", "q": {"n_step": 1}}
        settings["replay"] = {"size": REPLAY_SIZE, "batch": REPLAY_BATCH, "warm_up": 100}
    if work.normalize:
        settings |= {"normalize_observations": True, "normalize_rewards": True}
    batch = {"workers": workers, "envs_per_worker": envs, "rollout": work.rollout}
    return {"env": work.env} | batch | settings
