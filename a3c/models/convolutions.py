"""The way back through a convolution that reads the output of a ReLU.

oneDNN's own is up to three times slower with a stride and few channels. Here one product gives
each patch's gradient, and a compiled pass adds the patches up.
"""

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from a3c.models.backward import large_product


def pass_back(layer: nn.Conv2d, gradient: Tensor, seen: Tensor) -> Tensor:
    """Return the gradient before the ReLU that gave `seen`. All maps lie channels-last."""
    at_output, weight, inputs = (
        x.detach().permute(0, 2, 3, 1).contiguous().numpy() for x in (gradient, layer.weight, seen)
    )
    filters, kernel, _, channels = weight.shape
    patches = large_product(at_output.reshape(-1, filters), weight.reshape(filters, -1))
    result, rows = np.empty_like(inputs), (*inputs.shape[:2], -1)
    patches = patches.reshape(*at_output.shape[:3], kernel, -1)
    _add_up(patches, layer.stride[0], channels, inputs.reshape(rows), result.reshape(rows))
    return torch.from_numpy(result).permute(0, 3, 1, 2)


@njit(cache=True)
def _add_up(
    patches: np.ndarray, stride: int, channels: int, inputs: np.ndarray, result: np.ndarray
) -> None:
    count, height, width, kernel, run = patches.shape
    for image in range(count):
        result[image] = 0
        for i in range(height):
            for row in range(kernel):
                line = result[image, i * stride + row]
                for j in range(width):
                    part, into = patches[image, i, j, row], line[j * stride * channels :]
                    for at in range(run):
                        into[at] += part[at]
        summed, seen = result[image].ravel(), inputs[image].ravel()
        for at in range(len(summed)):
            summed[at] = summed[at] if seen[at] > 0 else np.float32(0)
