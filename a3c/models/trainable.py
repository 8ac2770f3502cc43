"""A model that workers train by gradients."""

from typing import Any

import numpy as np
import torch
from gymnasium import Space
from torch import nn

from a3c.config.settings import Config
from a3c.errors import UsageError
from a3c.models.flat import Flat
from a3c.models.inputs import Inputs
from a3c.models.layout import Layout
from a3c.models.model import Model
from a3c.models.moments import Statistics
from a3c.models.stack import Stack


class Trainable(Model, nn.Module):
    """`Flat` moves the weights once the model is built, so take NumPy views only on first use."""

    def __init__(
        self, observation_space: Space[Any], action_space: Space[Any], config: Config
    ) -> None:
        super().__init__(observation_space, action_space, config)
        self.inputs = Inputs(self.observations, by_pixel=bool(config.model.scale_pixels))

    def restore(self, layout: Layout, weights: np.ndarray, statistics: Statistics) -> None:
        flat = Flat(self)
        if flat.layout != layout:
            raise UsageError("The stored weights do not fit the model that the settings describe.")
        flat.load(weights)
        self.inputs.use(statistics)
        self.requires_grad_(False)
        for module in self.modules():
            if isinstance(module, Stack):
                module.frozen = torch.backends.mkldnn.is_available()
