"""Stable-Baselines3's DQN as a contender."""

import gymnasium as gym
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from benchmarks.sb3_envs import Stepping, make_envs
from benchmarks.sb3_peer import FOREVER, Stopwatch, speed_up
from benchmarks.workloads import (
    REPLAY_BATCH,
    REPLAY_SIZE,
    SOLVE_RETURN,
    WARM_UP_SECONDS,
    WORKLOADS,
    steady_rate,
)

GLANCE_STEPS = 1024


def throughput(
    workload: str, seconds: float, stepping: Stepping = "dummy", threads: int | None = None
) -> float:
    """Return the steps trained on per second, with an update after each step of all copies."""
    work = WORKLOADS[workload]
    envs = make_envs(work, stepping)
    model = DQN(
        "CnnPolicy" if work.atari else "MlpPolicy",
        envs,
        buffer_size=REPLAY_SIZE,
        batch_size=REPLAY_BATCH,
        train_freq=work.rollout,
        policy_kwargs=speed_up(threads) if threads else {},
        device="cpu",
    )
    if work.atari and threads:
        model.policy.to(memory_format=torch.channels_last)
    stopwatch = Stopwatch(WARM_UP_SECONDS + seconds)
    model.learn(FOREVER, stopwatch, log_interval=None)
    envs.close()
    return steady_rate(stopwatch.progress)


class UntilGreedySolves(BaseCallback):
    """a3c's rule: glance at one greedy episode, and if that passes, play 20."""

    def __init__(self) -> None:
        super().__init__()
        self.one, self.many = (make_vec_env("CartPole-v1", count) for count in (1, 20))

    def _on_step(self) -> bool:
        return self.num_timesteps % GLANCE_STEPS != 0 or any(
            evaluate_policy(self.model, envs, envs.num_envs)[0] < SOLVE_RETURN
            for envs in (self.one, self.many)
        )


def solve(seed: int, recipe: str) -> None:
    """Train on CartPole until it is solved."""
    policy = speed_up(threads=1)
    if recipe == "zoo":  # the figures of the RL Zoo's entry, whose schedule is for 50,000 steps
        env, falling, settings = gym.make("CartPole-v1"), 8_000, {"batch_size": 64}
        settings |= {"learning_rate": 2.3e-3, "target_update_interval": 10}
        settings |= {"train_freq": 256, "gradient_steps": 128, "exploration_final_eps": 0.04}
        policy["net_arch"] = [256, 256]
    else:  # as near to our defaults as SB3 goes
        env, falling, settings = make_vec_env("CartPole-v1", 8), 10_000, {"batch_size": 64}
        settings |= {"learning_rate": 1e-3, "target_update_interval": 400, "n_steps": 3}
        settings |= {"train_freq": 1, "exploration_final_eps": 0.05}
    DQN(
        "MlpPolicy",
        env,
        buffer_size=100_000,
        learning_starts=1_000,
        exploration_fraction=falling / FOREVER,
        policy_kwargs=policy,
        seed=seed,
        device="cpu",
        **settings,
    ).learn(FOREVER, UntilGreedySolves(), log_interval=None)
