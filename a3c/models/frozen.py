"""Quicker forms of image layers whose weights stand still."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from a3c.models.backward import Dense


def convolution(layer: nn.Conv2d, shape: torch.Size) -> Callable[[Tensor], Tensor]:
    """With its ReLU, and the weights laid out once for oneDNN instead of at every call."""
    how = [0, 0], list(layer.stride), [1, 1], 1  # padding, stride, dilation and groups
    weight = torch.ops.mkldnn._reorder_convolution_weight(layer.weight, *how, list(shape))
    apply, bias = torch.ops.mkldnn._convolution_pointwise.default, layer.bias
    return lambda x: apply(x, weight, bias, *how, "relu", [], "")


def sparse(layer: Dense) -> Callable[[np.ndarray], np.ndarray]:
    """For one input, reading the weights is the cost, and after a ReLU most of them meet a zero."""
    rows, bias = layer.weight.T.contiguous(), layer.bias.numpy()
    start = torch.zeros(1, dtype=torch.int64)

    def outputs(x: np.ndarray) -> np.ndarray:
        used = np.flatnonzero(x != 0)
        indices, factors = torch.from_numpy(used), torch.from_numpy(x[0].take(used))
        return torch.embedding_bag(rows, indices, start, False, 0, False, factors)[0].numpy() + bias

    return outputs
