"""The network of the neural methods: an encoder, a head for actions, and one for values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import Space

from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.observations import Arrays, concatenate
from a3c.models.auxiliary import AuxiliaryHeads
from a3c.models.backward import Backward, Dense, traced
from a3c.models.distribution import Distribution
from a3c.models.encoders import BuiltIn, Custom, EncoderClass
from a3c.models.memory import Memory, State
from a3c.models.reward import RewardNetwork
from a3c.models.stack import initialised
from a3c.models.trainable import Trainable


class Network(Trainable):
    """Policy and value share the encoder, unless it is a small, plain one for vectors."""

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        config: Config,
        custom: EncoderClass | None = None,
    ) -> None:
        super().__init__(observation_space, action_space, config)
        model = config.model
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)
            self.encoder = self._new_encoder(config, custom)
            width = self.encoder.width
            self.memory = Memory(width, model.memory_size) if model.memory == "lstm" else None
            values, apart = self._value_outputs(config)
            aided = config.auxiliary.on
            apart = apart and not (custom or self.memory or self.observations.images or aided)
            self.critic = BuiltIn(self.observations, model) if apart else None
            self.distribution = Distribution(self.actions, model.initial_std)
            width = (self.memory or self.encoder).width
            self.policy_head = initialised(Dense(width, self.distribution.width), 0.01)
            if values:
                self.value_head = initialised(Dense(width, values), _value_gain(values, config))
            parts = self.observations, self.actions, self.encoder.width, width
            self.auxiliary = AuxiliaryHeads(config.auxiliary, *parts) if aided else None
            self.reward = None
            if config.method.learns_reward:
                self.reward = RewardNetwork(self._new_encoder(config, custom), self.actions)

        # A plain attribute for the acting loop, which nn.Module's look-ups would slow.
        self._acting = self.encoder, self.memory, self.policy_head

    def _new_encoder(self, config: Config, custom: EncoderClass | None) -> BuiltIn | Custom:
        seen = self.observations
        return Custom(seen, custom) if custom else BuiltIn(seen, config.model)

    def _value_outputs(self, config: Config) -> tuple[int, bool]:
        """Return the width of the value head, and whether it is worth an encoder of its own."""
        if config.algo == "q-actor-critic":
            return 1 + self.actions.logit_count, True
        return int(config.baseline), config.baseline

    def decide(
        self, arrays: Arrays, mask: np.ndarray | None, state: Any, rng: np.random.Generator | None
    ) -> tuple[Action, State | None]:
        outputs, state = self.outputs(arrays, state)
        if rng:
            outputs = outputs + self.distribution.noise(rng, len(outputs))
        return self.distribution.choose(outputs, mask), state

    def blank_state(self, count: int) -> State | None:
        return self.memory.blank(count) if self.memory else None

    def outputs(self, arrays: Arrays, state: State | None) -> tuple[np.ndarray, State | None]:
        """Take one step: return what the distribution reads, and the memory's next state."""
        encoder, memory, head = self._acting
        features = encoder.forward(self.inputs(arrays))
        if memory and state:
            features, state = memory.step(features, state)
        return head.outputs(features), state

    def values(self, arrays: Arrays, state: State | None = None) -> np.ndarray:
        """Return [B, 1] for V, and for a Q critic a further column for each action."""
        features = (self.critic or self.encoder).forward(self.inputs(arrays))
        if self.memory and state:
            features, _ = self.memory.step(features, state)
        return self.value_head.outputs(features)

    def record_features(self, arrays: Arrays) -> None:
        """Start a new recording for `replay`, with one pass over `arrays`."""
        self.encoder.record()
        self.encoder.forward(self.inputs(arrays))

    def replay(
        self, observations: list[Arrays], state: State | None, ended: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray, np.ndarray], None]]:
        """Return the outputs and values of the steps since `encoder.record`, and a function
        that turns the loss's gradient at those two into the weights' gradients."""
        features, into_encoder = self.encoder.replay()
        if self.memory and state:
            unroll = partial(self.memory.unroll, state=state, ended=ended)
            features, through_memory = traced(unroll, features)
        judged = features
        if critic := self.critic:
            critic.record()
            critic.forward(self.inputs(concatenate(observations)))
            judged, into_critic = critic.replay()

        def backward(at_outputs: np.ndarray, at_values: np.ndarray) -> None:
            self.policy_head.learn(features, at_outputs)
            self.value_head.learn(judged, at_values)
            gradient = self.policy_head.pass_back(at_outputs)
            from_values = self.value_head.pass_back(at_values)
            if critic:
                into_critic(from_values)
            else:
                gradient += from_values
            into_encoder(through_memory(gradient)[0] if state else gradient)

        return self.policy_head.outputs(features), self.value_head.outputs(judged), backward

    def replay_outputs(self) -> tuple[np.ndarray, Backward]:
        """`replay`, for a network with neither memory nor a value head."""
        features, into_encoder = self.encoder.replay()
        head = self.policy_head

        def backward(at_outputs: np.ndarray) -> None:
            head.learn(features, at_outputs)
            into_encoder(head.pass_back(at_outputs))

        return head.outputs(features), backward


def _value_gain(values: int, config: Config) -> float:
    if values > 1:  # a policy that follows Q would settle on its random first differences
        return 0.01
    # The long steps of `natural` in the encoder would shake a value that read it in full.
    return 0.1 if config.optimizer == "natural" else 1.0
