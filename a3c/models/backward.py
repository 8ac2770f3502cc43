"""How the parts of a network learn: each gives its output with a function that takes the loss's
gradient there, fills in its own weights' gradients, and returns the gradient at its input.

On batches as small as a rollout, autograd's bookkeeping costs as much as the arithmetic. So the
simple parts are differentiated by hand, and `traced` serves the others.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

Backward = Callable[[np.ndarray], Any]

LARGE = 2**17  # weights


class Dense(nn.Linear):
    """A linear layer in NumPy. `Flat` moves the weights, so use it only after that."""

    @cached_property
    def _values(self) -> tuple[np.ndarray, np.ndarray]:
        return self.weight.detach().numpy().T, self.bias.detach().numpy()

    @cached_property
    def _times(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        if self.weight.numel() >= LARGE:
            return large_product
        return np.dot  # `@` is slow for a single output

    @cached_property
    def _gradients(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.weight.grad is not None and self.bias.grad is not None
        return self.weight.grad.numpy(), self.bias.grad.numpy()

    def outputs(self, x: np.ndarray) -> np.ndarray:
        weight, bias = self._values
        if len(x) < len(bias) and self._times is large_product:  # it repacks its right side
            return np.add(large_product(weight.T, x.T).T, bias, order="C")
        y = self._times(x, weight)
        y += bias
        return y

    def learn(self, x: np.ndarray, gradient: np.ndarray) -> None:
        self._gradients[0][...] = self._times(gradient.T, x)
        np.matmul(_get_ones(len(x)), gradient, out=self._gradients[1])

    def pass_back(self, gradient: np.ndarray) -> np.ndarray:
        return self._times(gradient, self._values[0].T)


@lru_cache(maxsize=16)
def _get_ones(size: int) -> np.ndarray:
    return np.ones(size, np.float32)


def large_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """On the small batches of a rollout, oneDNN is twice as fast as BLAS."""
    if not torch.backends.mkldnn.is_available():
        return left @ right
    operands = torch.from_numpy(left), torch.from_numpy(right.T)
    return torch.ops.mkldnn._linear_pointwise(*operands, None, "none", [], "").numpy()


def traced(function: Callable[..., Tensor], *inputs: np.ndarray) -> tuple[np.ndarray, Backward]:
    """Run a function of tensors under autograd. Its `Backward` returns a list, one per input."""
    leaves = [torch.from_numpy(x).requires_grad_() for x in inputs]
    with torch.enable_grad():
        output = function(*leaves)

    def backward(gradient: np.ndarray) -> list[np.ndarray]:
        if output.requires_grad:  # a user's encoder may be frozen whole
            output.backward(torch.from_numpy(gradient))
        return [leaf.grad.numpy() for leaf in leaves if leaf.grad is not None]

    return output.detach().numpy(), backward
