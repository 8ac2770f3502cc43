"""The network that A3C would use, as an RLlib module."""

import math
from typing import Any

import numpy as np
import torch
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.models.catalog import Catalog
from ray.rllib.core.rl_module.apis import (
    TARGET_NETWORK_ACTION_DIST_INPUTS,
    TargetNetworkAPI,
    ValueFunctionAPI,
)
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from a3c.baselines.rllib_env import Codec
from a3c.config.settings import ModelConfig
from a3c.envs.actions import Action
from a3c.envs.observations import Arrays
from a3c.models.encoders import BuiltIn
from a3c.models.stack import initialised

FORBIDDEN_LOGIT = -1e8  # finite, so that entropies and divergences are too

Batch = dict[str, Any]


class Encoder(nn.Module):
    """The layers of `BuiltIn`, run by autograd."""

    def __init__(self, codec: Codec, model: ModelConfig) -> None:
        super().__init__()
        built, observations = BuiltIn(codec.observations, model), codec.observations
        self._widths, self._first = codec.widths, 0 if observations.feature_count else 1
        self._shapes = [(), *map(observations.image_shape, observations.images)][self._first :]
        self.stacks, self.join, self.width = built.stacks, built.join, built.width

    def forward(self, observation: Tensor) -> Tensor:
        inputs = observation.split(self._widths, 1)[self._first : -1]
        parts = list(map(_through, self.stacks, inputs, self._shapes, strict=True))
        return self.join(torch.cat(parts, 1)).relu() if self.join else parts[0]


def _through(stack: Any, x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A flat image is channels-last."""
    if shape:
        x = x.unflatten(1, (*shape[1:], shape[0])).permute(0, 3, 1, 2)
    return stack.differentiable(x)


class Actor(nn.Module):
    """Gives what RLlib's distributions read: masked logits, means, then log deviations."""

    def __init__(self, codec: Codec, model: ModelConfig) -> None:
        super().__init__()
        self._logits, self._reals = codec.actions.logit_count, codec.actions.real_count
        self.encoder = Encoder(codec, model)
        self.head = initialised(nn.Linear(self.encoder.width, self._logits + self._reals), 0.01)
        first = torch.full((self._reals,), math.log(model.initial_std))
        self.log_std = nn.Parameter(first) if self._reals else None

    def forward(self, observation: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder(observation)
        logits, means = self.head(features).split([self._logits, self._reals], 1)
        allowed = observation[:, observation.shape[1] - self._logits :]
        parts = [logits.masked_fill(allowed == 0, FORBIDDEN_LOGIT)]
        if self.log_std is not None:
            parts += [means, self.log_std.expand_as(means)]
        return torch.cat(parts, 1), features


class Module(TorchRLModule, ValueFunctionAPI, TargetNetworkAPI):
    def setup(self) -> None:
        given: Any = self.model_config
        codec, model = given["codec"], given["model"]
        self.actor = Actor(codec, model)
        self.critic = None if codec.observations.images else Encoder(codec, model)
        self.value_head = initialised(nn.Linear(self.actor.encoder.width, 1), 1.0)
        self.action_dist_cls = Catalog._get_dist_cls_from_action_space(
            codec.action_space, framework="torch"
        )

    def _forward(self, batch: Batch, **_: Any) -> Batch:
        return {"action_dist_inputs": self.actor(batch["obs"])[0]}

    def _forward_train(self, batch: Batch, **_: Any) -> Batch:
        outputs, features = self.actor(batch["obs"])
        judged = self.critic(batch["obs"]) if self.critic else features
        return {"action_dist_inputs": outputs, "embeddings": judged}

    def compute_values(self, batch: Batch, embeddings: Any = None) -> Tensor:
        if embeddings is None:
            embeddings = (self.critic or self.actor.encoder)(batch["obs"])
        return self.value_head(embeddings)[:, 0]

    def make_target_networks(self) -> None:
        self.target = make_target_network(self.actor)

    def get_target_network_pairs(self) -> list[tuple[Any, Any]]:
        return [(self.actor, self.target)]

    def forward_target(self, batch: Batch) -> Batch:
        return {TARGET_NETWORK_ACTION_DIST_INPUTS: self.target(batch["obs"])[0]}


class Greedy:
    """Plays an actor's most likely actions, as `play_episode` asks of a policy."""

    def __init__(self, actor: Actor, codec: Codec) -> None:
        self.actor, self._codec = actor, codec

    def reset(self, seed: int | None = None) -> None:
        """There is no memory to clear."""

    @torch.no_grad()
    def decide(self, arrays: Arrays, mask: np.ndarray | None, *, sample: bool) -> Action:
        actions = self._codec.actions
        outputs, _ = self.actor(torch.from_numpy(self._codec.encode(arrays, mask))[None])
        *logits, means, _ = outputs.split([*actions.choice_sizes, *[actions.real_count] * 2], 1)
        choices = np.array([[int(part.argmax()) for part in logits]], np.int64)
        return Action(choices, means.numpy())
