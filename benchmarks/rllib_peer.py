"""RLlib's IMPALA as a contender: the nearest thing to A3C that RLlib still has."""

import time
from typing import Any

import gymnasium as gym
import torch
from ray.rllib.algorithms.impala import IMPALA, IMPALAConfig
from ray.rllib.algorithms.impala.torch.impala_torch_learner import IMPALATorchLearner
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.wrappers.atari_wrappers import wrap_atari_for_new_api_stack
from ray.tune import register_env
from torch import nn

from a3c.runtime import local_ray
from benchmarks.workloads import CORES, WARM_UP_SECONDS, WORKLOADS, steady_rate

MLP = {"fcnet_hiddens": [64, 64], "fcnet_activation": "tanh", "vf_share_layers": False}


class NatureModule(TorchRLModule, ValueFunctionAPI):
    """The Nature network. RLlib's stock model cannot share the dense layer between the heads."""

    def setup(self) -> None:
        self.body = nn.Sequential(
            *(nn.Conv2d(4, 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU()),
            *(nn.Conv2d(64, 64, 3), nn.ReLU(), nn.Flatten(), nn.Linear(3136, 512), nn.ReLU()),
        ).to(memory_format=torch.channels_last)
        self.policy, self.value = nn.Linear(512, int(self.action_space.n)), nn.Linear(512, 1)

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, torch.Tensor]:
        return {"action_dist_inputs": self.policy(self._embed(batch["obs"]))}

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, torch.Tensor]:
        hidden = self._embed(batch["obs"])
        return {"action_dist_inputs": self.policy(hidden), "embeddings": hidden}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> torch.Tensor:
        return self.value(self._embed(batch["obs"]) if embeddings is None else embeddings)[:, 0]

    def _embed(self, obs: torch.Tensor) -> torch.Tensor:
        # ALE's vector environment gives bytes, channels first; RLlib's wrappers floats, last.
        return self.body(obs / 255 if obs.dtype == torch.uint8 else obs.permute(0, 3, 1, 2))


class CountingLearner(IMPALATorchLearner):
    """Count the steps that reach the loss. RLlib's own count adds a padding step per rollout."""

    def compute_loss_for_module(self, *, batch: dict[str, Any], **kwargs: Any) -> torch.Tensor:
        self.metrics.log_value("real_steps", int(batch["loss_mask"].sum()), reduce="lifetime_sum")
        return super().compute_loss_for_module(batch=batch, **kwargs)


def make_pong(context: dict[str, Any]) -> gym.Env | gym.vector.VectorEnv:
    """Return one game in RLlib's wrappers or, when asked for several, ALE's vector environment."""
    if "num_envs" not in context:
        env = gym.make(f"ale_py:{WORKLOADS['atari'].env}")
        return wrap_atari_for_new_api_stack(env, dim=84, framestack=4)
    from ale_py.vector_env import AtariVectorEnv

    return AtariVectorEnv("pong", context["num_envs"])


def throughput(
    workload: str,
    seconds: float,
    runners: int = 2,
    learners: int = 1,
    native: bool = False,
    threads: int | None = None,
    wait: float = 0.0,
) -> float:
    """Return the steps trained on per second. The defaults are IMPALA's own."""
    work = WORKLOADS[workload]
    if threads:
        torch.set_num_threads(threads)
    register_env("pong", make_pong)
    model = {"rl_module_spec": RLModuleSpec(NatureModule)} if work.atari else {"model_config": MLP}
    config = (
        IMPALAConfig()
        .environment("pong" if work.atari else work.env)
        .env_runners(
            num_env_runners=runners,
            num_envs_per_env_runner=work.envs // max(runners, 1),
            rollout_fragment_length=work.rollout,
            gym_env_vectorize_mode="vector_entry_point" if native else "sync",
        )
        .learners(num_learners=learners, learner_class=CountingLearner)
        .training(
            train_batch_size_per_learner=work.envs * work.rollout,
            num_epochs=1,
            timeout_s_sampler_manager=wait,  # at 0 the driver polls, and takes a whole core
        )
        .rl_module(**model)
        .reporting(min_time_s_per_iteration=1)
    )
    # Ray's CPUs are only bookkeeping, and with too few RLlib would wait for ever.
    with local_ray.started(num_cpus=max(CORES, runners + learners)):
        return _rate(config.build_algo(), seconds)


def _rate(algorithm: IMPALA, seconds: float) -> float:
    progress: list[tuple[float, int]] = []
    while not progress or progress[-1][0] < progress[0][0] + WARM_UP_SECONDS + seconds:
        if steps := algorithm.train().get("learners", {}).get("real_steps"):
            progress.append((time.perf_counter(), int(steps)))
    algorithm.stop()
    return steady_rate(progress)
