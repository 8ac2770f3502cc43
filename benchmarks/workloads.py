"""The work that every contender is given, and how its rate is taken."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import gymnasium as gym

from benchmarks.sample_envs import WindyReach

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WARM_UP_SECONDS = 2.0
SOLVE_RETURN = 475
SOLVE_SEEDS = range(5)
SOLVE_CAP_SECONDS = 120
# What `a3c train` is given for each race to that return.
SOLVES = {
    "solve": ["cartpole"],
    "dqn-solve": ["env=CartPole-v1", "algo=dqn", f"stop_return={SOLVE_RETURN}"],
}
REPLAY_BATCH, REPLAY_SIZE = 32, 20_000


@dataclass(frozen=True)
class Workload:
    """Training on `envs` environments, with an update after every `rollout` steps of each."""

    title: str
    env: str | Callable[[], gym.Env]
    envs: int = 16
    rollout: int = 16
    atari: bool = False  # 84x84x4 frames and the Nature network; else two 64-64 tanh networks
    normalize: bool = False  # running statistics of observations and rewards
    dqn: bool = False  # one network, and each update is on a batch from a replay
    plain: bool = False  # a3c chooses the batch, the frames and the network


WORKLOADS = {
    "cartpole": Workload("CartPole-v1, 64 x 16", "CartPole-v1", envs=64),
    "atari": Workload("Pong, 16 x 5 a gradient", "PongNoFrameskip-v4", rollout=5, atari=True),
    "atari-default": Workload("Pong, a3c's Atari defaults", "PongNoFrameskip-v4", plain=True),
    "continuous": Workload("HalfCheetah-v5, normalised, 16 x 16", "HalfCheetah-v5", normalize=True),
    "dict": Workload("Dict observations, 16 x 16", WindyReach),
    "python": Workload("Acrobot-v1, 16 x 16", "Acrobot-v1"),
    "dqn": Workload("DQN, CartPole-v1, an update in 4 steps", "CartPole-v1", 4, 1, dqn=True),
    "dqn-atari": Workload(
        "DQN, Pong, an update in 4 steps", "PongNoFrameskip-v4", 4, 1, atari=True, dqn=True
    ),
}


def steady_rate(progress: Sequence[tuple[float, int]]) -> float:
    """Return steps a second from cumulative (seconds, steps) readings.

    The warm-up is counted from the first reading with any steps, which leaves start-up out.
    """
    moving = [reading for reading in progress if reading[1] > 0]
    warm = [reading for reading in moving if reading[0] >= moving[0][0] + WARM_UP_SECONDS]
    if len(warm) < 2 or warm[-1][1] == warm[0][1]:
        raise RuntimeError(f"no progress after the warm-up, in {len(progress)} readings")
    (start, first), (end, last) = warm[0], warm[-1]
    return (last - first) / (end - start)
