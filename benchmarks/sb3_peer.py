"""Stable-Baselines3's A2C as a contender."""

import time
from collections import deque
from statistics import fmean
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from benchmarks.sb3_envs import Stepping, make_envs
from benchmarks.workloads import SOLVE_RETURN, WARM_UP_SECONDS, WORKLOADS, steady_rate

FOREVER = 10**12
FUSED_ADAM = {"optimizer_class": torch.optim.Adam, "optimizer_kwargs": {"fused": True}}


class Stopwatch(BaseCallback):
    """Take a reading after each update, and stop after `seconds`."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.seconds = seconds
        self.progress: list[tuple[float, int]] = []

    def _on_rollout_start(self) -> None:
        self.progress.append((time.perf_counter(), self.model.num_timesteps))

    def _on_step(self) -> bool:
        return len(self.progress) < 2 or self.progress[-1][0] < self.progress[1][0] + self.seconds


class UntilSolved(BaseCallback):
    """Stop when the last 100 episodes average the target.

    With `greedy`, use a3c's rule instead: once the last 20 do, 20 greedy episodes must too.
    """

    def __init__(self, greedy: bool) -> None:
        super().__init__()
        window = 20 if greedy else 100
        self.greedy, self.returns = greedy, deque([0.0] * window, maxlen=window)

    def _on_step(self) -> bool:
        for done in self.locals["dones"].nonzero()[0]:
            self.returns.append(self.locals["infos"][done]["episode"]["r"])
            if fmean(self.returns) >= SOLVE_RETURN and (not self.greedy or self._plays_well()):
                return False
        return True

    def _plays_well(self) -> bool:
        return evaluate_policy(self.model, make_vec_env("CartPole-v1", 20), 20)[0] >= SOLVE_RETURN


def speed_up(threads: int) -> dict[str, Any]:
    """Apply the PyTorch settings that SB3 leaves to its user, and return the policy's."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.distributions.Distribution.set_default_validate_args(False)
    return dict(FUSED_ADAM)


def throughput(
    workload: str, seconds: float, stepping: Stepping = "dummy", threads: int | None = None
) -> float:
    """Return the steps trained on per second. With `threads` unset, PyTorch is left as it is."""
    work = WORKLOADS[workload]
    policy_kwargs = speed_up(threads) if threads else {}
    envs = make_envs(work, stepping)
    is_dict = isinstance(envs.observation_space, gym.spaces.Dict)
    policy = "CnnPolicy" if work.atari else "MultiInputPolicy" if is_dict else "MlpPolicy"
    model = A2C(policy, envs, n_steps=work.rollout, policy_kwargs=policy_kwargs, device="cpu")
    if work.atari and threads:
        model.policy.to(memory_format=torch.channels_last)
    stopwatch = Stopwatch(WARM_UP_SECONDS + seconds)
    model.learn(FOREVER, stopwatch, log_interval=None)
    envs.close()
    return steady_rate(stopwatch.progress)


def solve(seed: int, envs: int = 8, tuned: bool = False, greedy: bool = False) -> None:
    """Train on CartPole until it is solved, with SB3's defaults or with our settings."""
    settings, scaling = {}, {}
    if tuned:
        settings = {"n_steps": 16, "learning_rate": 3e-3, "gae_lambda": 0.95}
        settings["policy_kwargs"] = speed_up(threads=1)
        # This wraps SB3's Monitor, so the returns that it reports stay unscaled.
        scaling["wrapper_class"] = lambda env: gym.wrappers.TransformReward(env, lambda r: 0.05 * r)
    vec = make_vec_env("CartPole-v1", envs, seed=seed, **scaling)
    model = A2C("MlpPolicy", vec, seed=seed, device="cpu", **settings)
    model.learn(FOREVER, UntilSolved(greedy), log_interval=None)
