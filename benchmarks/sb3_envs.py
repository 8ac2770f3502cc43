"""The ways that Stable-Baselines3 can step a workload's environments."""

from typing import Any, Literal

import gymnasium as gym
import numpy as np
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnv,
    VecFrameStack,
    VecNormalize,
)
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from benchmarks.workloads import Workload

Stepping = Literal["dummy", "subproc", "native"]


class NativeVecEnv(VecEnv):
    """Give SB3 a Gymnasium vector environment, as we use; it has no adapter of its own.

    Only fit for timing: the filler step after an episode's end is passed on as a transition.
    """

    def __init__(self, envs: gym.vector.VectorEnv) -> None:
        self.envs = envs
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> np.ndarray:
        return self.envs.reset(seed=0)[0]

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        obs, reward, terminated, truncated, _ = self.envs.step(self.actions)
        return obs, reward, terminated | truncated, [{}] * self.num_envs

    def close(self) -> None:
        self.envs.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.envs, attr_name)] * self.num_envs

    def _unsupported(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a native vector environment has no separate copies")

    set_attr = env_method = env_is_wrapped = _unsupported


def make_envs(work: Workload, stepping: Stepping) -> VecEnv:
    """Return the workload's environments: in a loop, a process each, or natively vectorised."""
    kind = SubprocVecEnv if stepping == "subproc" else DummyVecEnv
    if work.atari and stepping == "native":
        from ale_py.vector_env import AtariVectorEnv

        return NativeVecEnv(AtariVectorEnv("pong", work.envs))
    if work.atari:
        # The prefix makes each subprocess import ale_py, which registers the games.
        return VecFrameStack(make_atari_env(f"ale_py:{work.env}", work.envs, vec_env_cls=kind), 4)
    if stepping == "native":
        envs = NativeVecEnv(gym.make_vec(work.env, work.envs, "vector_entry_point"))
    else:
        envs = make_vec_env(work.env, work.envs, vec_env_cls=kind)
    return VecNormalize(envs) if work.normalize else envs
