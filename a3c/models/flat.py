"""Keeps a network's weights and gradients in one flat array each, so a push is one copy."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from a3c.models.buffers import allocate_buffers
from a3c.models.device import usable
from a3c.models.encoders import Encoder
from a3c.models.layout import Layout


class Flat:
    """A user's frozen weights and float buffers are in it too, with a gradient of zero."""

    def __init__(
        self,
        network: nn.Module,
        memory: Callable[[int], np.ndarray] = allocate_buffers,
        device: str = "cpu",
    ) -> None:
        encoders = [module for module in network.modules() if isinstance(module, Encoder)]
        where = usable(device)
        self._copies = [encoder.move_to(where) for encoder in encoders] if where else []
        tensors: dict[str, Tensor] = dict(network.named_parameters())
        tensors |= {name: x for name, x in network.named_buffers() if x.is_floating_point()}
        self.layout = Layout({name: tuple(tensor.shape) for name, tensor in tensors.items()})
        self.weights, self.gradient = memory(self.layout.size)
        weights, gradients = self.layout.split(self.weights), self.layout.split(self.gradient)
        for name, tensor in tensors.items():
            weights[name][...] = tensor.detach().numpy()
            tensor.data = torch.from_numpy(weights[name])
            if tensor.requires_grad:
                tensor.grad = torch.from_numpy(gradients[name])

    def load(self, weights: np.ndarray) -> None:
        np.copyto(self.weights, weights)
        for each in self._copies:
            each.refresh()
