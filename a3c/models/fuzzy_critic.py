"""GARIC's action-evaluation network."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from a3c.config.settings import ModelConfig
from a3c.models.backward import Dense
from a3c.models.stack import Stack, initialised


class Critic(nn.Module):
    """v = b.x + c.y: the head reads the inputs x as well as the last hidden layer y."""

    def __init__(self, inputs: int, model: ModelConfig) -> None:
        super().__init__()
        layers = [Dense(*sizes) for sizes in pairwise([inputs, *model.hidden])]
        self.hidden = Stack([*layers], model.activation)
        self.head = initialised(Dense(inputs + self.hidden.width, 1), 0.1)

    def forward(self, x: Tensor) -> Tensor:
        y = self.hidden.differentiable(x)
        return self.head.forward(torch.cat([x, y], 1))[:, 0]

    def values(self, x: np.ndarray) -> np.ndarray:
        """`forward` in NumPy, which is quicker where no gradient is needed."""
        return self.head.outputs(np.concatenate([x, self.hidden.forward(x)], 1))[:, 0]
