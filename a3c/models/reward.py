"""What AIRL learns beside the policy: a reward g(s, a), and a potential h(s)."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from a3c.envs.actions import Action, ActionMap
from a3c.envs.observations import Arrays
from a3c.models.backward import Dense
from a3c.models.encoders import BuiltIn, Custom
from a3c.models.stack import initialised

# Labels are this far from 0 and 1, which keeps the reward finite where only one side has been.
SMOOTHING = 0.02
LOWEST_LOGIT = math.log(SMOOTHING / (1 - SMOOTHING))
WIDTH = 64
REAL_GAIN = 4.0  # else a real action is lost among the state's many features
GAIN = 10.0  # a lone number would otherwise move by only `lr` in an update

Backward = Callable[[np.ndarray, np.ndarray, np.ndarray], None]


class RewardNetwork(nn.Module):
    def __init__(self, encoder: BuiltIn | Custom, actions: ActionMap) -> None:
        super().__init__()
        self.encoder, self._actions = encoder, actions
        sizes = np.array(actions.choice_sizes, np.int64)
        self._offsets = encoder.width + sizes.cumsum() - sizes
        inputs = encoder.width + actions.logit_count + actions.real_count
        self.hidden = initialised(Dense(inputs, WIDTH), 2**0.5)
        # An image's many features drown a choice, and g is then slow to tell which suits which.
        wide = encoder.width > WIDTH
        if wide:
            of_choices = self.hidden.weight.detach()[:, encoder.width :][:, : actions.logit_count]
            of_choices *= math.sqrt(encoder.width)
        self.head = initialised(Dense(WIDTH, 1), 1.0 if wide else 0.01)
        self.potential = initialised(Dense(encoder.width, 1), 0.01)
        self.constants = nn.Parameter(torch.zeros(2))

    def levels(self) -> np.ndarray:
        """Return the discriminator's logit for the absorbing state that follows a termination,
        and the policy's mean log-probability of its own actions."""
        return GAIN * self.constants.detach().numpy()

    def raw(self, inputs: Arrays, action: Action) -> np.ndarray:
        """Return g."""
        joined = self._joined(self.encoder.forward(inputs), action)
        return self.head.outputs(np.maximum(self.hidden.outputs(joined), 0))[:, 0]

    def rewards(self, inputs: Arrays, action: Action) -> np.ndarray:
        """Return g for a new agent, less the absorbing state's: nothing is owed after an ending.

        g holds the log pi that the discriminator takes off. Its usual size would be a wage for
        going on, and its depth at the actions of a beginner a reason to give up at once.
        """
        absorbing, usual = self.levels().tolist()
        return np.maximum(self.raw(inputs, action) - usual, LOWEST_LOGIT) - absorbing

    def traced(self, inputs: Arrays, action: Action) -> tuple[np.ndarray, np.ndarray, Backward]:
        """`inputs` are N states, then N that followed. Return g [N], h [2N], and a function that
        turns the loss's gradient at those and at `levels` into the weights' gradients."""
        self.encoder.record()
        self.encoder.forward(inputs)
        features, into_encoder = self.encoder.replay()
        count, width = len(features) // 2, features.shape[1]
        joined = self._joined(features[:count], action)
        hidden = np.maximum(self.hidden.outputs(joined), 0)

        def backward(at_g: np.ndarray, at_h: np.ndarray, at_levels: np.ndarray) -> None:
            assert self.constants.grad is not None
            self.constants.grad.numpy()[:] = GAIN * at_levels
            at_g, at_h = (x[:, None].astype(np.float32) for x in (at_g, at_h))
            self.head.learn(hidden, at_g)
            self.potential.learn(features, at_h)
            at_hidden = self.head.pass_back(at_g) * (hidden > 0)
            self.hidden.learn(joined, at_hidden)
            gradient = self.potential.pass_back(at_h)
            gradient[:count] += self.hidden.pass_back(at_hidden)[:, :width]
            into_encoder(gradient)

        return self.head.outputs(hidden)[:, 0], self.potential.outputs(features)[:, 0], backward

    def _joined(self, features: np.ndarray, action: Action) -> np.ndarray:
        choices, reals = self._actions.as_taken(action)
        joined = np.zeros((len(features), self.hidden.in_features), np.float32)
        joined[:, : features.shape[1]] = features
        if choices is not None:
            joined[np.arange(len(joined))[:, None], choices + self._offsets] = 1
        if reals is not None:
            joined[:, -reals.shape[1] :] = REAL_GAIN * reals
        return joined
