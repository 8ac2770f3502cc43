"""The network of the value methods. The policy head gives Q, or with dueling the advantages A."""

from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space

from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.observations import Arrays
from a3c.models.backward import Backward
from a3c.models.encoders import EncoderClass
from a3c.models.network import Network


class QNetwork(Network):
    """The best action is that of the largest output in every form, so acting needs no V."""

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        config: Config,
        custom: EncoderClass | None = None,
    ) -> None:
        super().__init__(observation_space, action_space, config, custom)
        self.twin = partial(QNetwork, observation_space, action_space, config, custom)
        self._dueling, self._epsilon = config.q.dueling, chosen(config.q.epsilon)

    def _value_outputs(self, config: Config) -> tuple[int, bool]:
        return int(config.q.dueling != "none"), False

    def decide(
        self, arrays: Arrays, mask: np.ndarray | None, state: Any, rng: np.random.Generator | None
    ) -> tuple[Action, None]:
        outputs, _ = self.outputs(arrays, None)
        if rng:
            outputs = explored(outputs, self._epsilon, rng)
        return self.distribution.choose(outputs, mask), None

    def q(self, inputs: Arrays) -> np.ndarray:
        """Return [B, actions] for inputs that are already scaled."""
        encoder, _, head = self._acting
        features = encoder.forward(inputs)
        outputs = head.outputs(features)
        if self._dueling == "none":
            return outputs
        return dueling(self.value_head.outputs(features), outputs, self._dueling)

    def replay_q(self) -> tuple[np.ndarray, Backward]:
        """Return Q for every pass since `encoder.record`, ready to learn from."""
        if self._dueling == "none":
            return self.replay_outputs()
        advantage, value, through_heads = self.replay([], None, np.empty(0))

        def backward(at_q: np.ndarray) -> None:
            at_value = at_q.sum(1, keepdims=True)
            if self._dueling == "mean":
                at_advantage = at_q - at_value / at_q.shape[1]
            else:
                at_advantage = at_q.copy()
                at_advantage[np.arange(len(at_q)), advantage.argmax(1)] -= at_value[:, 0]
            through_heads(at_advantage, at_value)

        return dueling(value, advantage, self._dueling), backward


def dueling(value: np.ndarray, advantage: np.ndarray, form: str | None) -> np.ndarray:
    """Return Q = V + A - mean(A), or - max(A) (Wang et al. 2016)."""
    base = advantage.mean(1) if form == "mean" else advantage.max(1)
    return value + advantage - base[:, None]


def explored(outputs: np.ndarray, epsilon: float, rng: np.random.Generator) -> np.ndarray:
    """Make a share `epsilon` of the rows random, so that their best allowed action is uniform."""
    draws = rng.random((len(outputs), 1 + outputs.shape[1]))
    return np.where(draws[:, :1] < epsilon, draws[:, 1:], outputs)
