"""A stack of layers that can learn from the forward passes it already made while acting."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from a3c.models import frozen
from a3c.models.backward import Backward, Dense

Layer = nn.Conv2d | Dense

JOINED_BYTES = 20 * 2**20


class Stack(nn.Module):
    """Convolutions, then dense layers, each followed by the activation.

    After `record`, each pass leaves its activations on a tape, and `replay` learns from them.
    """

    def __init__(self, layers: list[Layer], activation: str) -> None:
        super().__init__()
        self.layers = nn.ModuleList(initialised(layer, 2**0.5) for layer in layers)
        self.width = layers[-1].weight.shape[0]
        self._relu = activation == "relu"
        self._convolutions = [layer for layer in layers if isinstance(layer, nn.Conv2d)]
        self._dense = [layer for layer in layers if isinstance(layer, Dense)]
        self._tape: list[tuple[list[Tensor], list[np.ndarray]]] = []
        self._recording = False
        self._packed: list[Callable[[Tensor], Tensor]] = []
        self.frozen = False  # set once the weights will not change again
        self._quick: list[Callable[[Any], Any]] = []

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_quick": [], "_packed": []}  # they cannot be pickled

    def forward(self, x: np.ndarray) -> np.ndarray:
        if self.frozen and len(x) == 1 and self._convolutions:
            return self._forward_one(torch.from_numpy(x))
        maps = []
        if self._convolutions:
            maps.append(torch.from_numpy(x))
            with torch.no_grad():
                for convolve in self._convolvers():
                    maps.append(convolve(maps[-1]))
            x = maps[-1].numpy()
        if x.ndim == 4:  # channels-last, so nothing moves
            x = x.transpose(0, 2, 3, 1).reshape(len(x), -1)
        trace = [x]
        for dense in self._dense:
            x = dense.outputs(x)
            trace.append(np.maximum(x, 0, out=x) if self._relu else np.tanh(x, out=x))
        if self._recording:
            self._tape.append((maps, trace))
        return x

    def _convolvers(self) -> list[Callable[[Tensor], Tensor]]:
        """The weights stand still during a recording, so from its second pass they are packed."""
        if not (self._recording and self._tape and torch.backends.mkldnn.is_available()):
            return [partial(_convolve, layer) for layer in self._convolutions]
        if len(self._tape) == 1:
            pairs = zip(self._convolutions, self._tape[0][0], strict=False)
            self._packed = [frozen.convolution(layer, seen.shape) for layer, seen in pairs]
        return self._packed

    def _forward_one(self, x: Tensor) -> np.ndarray:
        if not self._quick:
            quick, seen = [], x
            for layer in self._convolutions:
                quick.append(frozen.convolution(layer, seen.shape))
                seen = quick[-1](seen)
            (dense,) = self._dense
            self._quick = [*quick, frozen.sparse(dense)]
        for convolution in self._quick[:-1]:
            x = convolution(x)
        features = self._quick[-1](x.numpy().transpose(0, 2, 3, 1).reshape(1, -1))
        return np.maximum(features, 0, out=features)

    def differentiable(self, x: Tensor) -> Tensor:
        """`forward`, in PyTorch alone."""
        for layer in self._convolutions:
            x = layer(x).relu()
        if x.dim() == 4:
            x = x.permute(0, 2, 3, 1).flatten(1)
        for dense in self._dense:
            x = dense(x).relu() if self._relu else dense(x).tanh()
        return x

    def record(self) -> None:
        self._tape.clear()
        vars(self)["_recording"] = True  # `Module.__setattr__` is slow

    def replay(self) -> tuple[np.ndarray, Backward]:
        """End the recording, and return its outputs as one batch."""
        vars(self)["_recording"] = False
        maps, traces = zip(*self._tape, strict=True)
        trace = [np.concatenate(x) if len(x) > 1 else x[0] for x in zip(*traces, strict=True)]
        return trace[-1], partial(self._backward, trace, maps)

    def _backward(
        self, trace: list[np.ndarray], maps: tuple[list[Tensor], ...], gradient: np.ndarray
    ) -> None:
        for depth, layer in reversed(list(enumerate(self._dense))):
            x, y = trace[depth : depth + 2]
            gradient = gradient * (y > 0 if self._relu else 1 - y * y)
            layer.learn(x, gradient)
            if depth or self._convolutions:
                gradient = layer.pass_back(gradient)
        done = 0
        for joined in _joined(maps) if self._convolutions else ():
            last = joined[-1].permute(0, 2, 3, 1)
            part = torch.from_numpy(gradient[done : done + len(last)]).view(last.shape)
            self._backward_through_maps(part.permute(0, 3, 1, 2), joined)
            done += len(last)

    @torch.no_grad()
    def _backward_through_maps(self, gradient: Tensor, maps: list[Tensor]) -> None:
        from a3c.models.convolutions import pass_back  # Numba takes half a second to load

        aten = torch.ops.aten
        aten.threshold_backward(gradient, maps[-1], 0, grad_input=gradient)
        plain = (0, 0), (1, 1), False, (0, 0), 1  # no padding, dilation or groups
        for depth, layer in reversed(list(enumerate(self._convolutions))):
            weight, bias = layer.weight, layer.bias
            assert bias is not None and weight.grad is not None and bias.grad is not None
            _, for_weight, for_bias = aten.convolution_backward(
                gradient, maps[depth], weight, bias.shape, layer.stride, *plain, (False, True, True)
            )
            weight.grad.add_(for_weight)
            bias.grad.add_(for_bias)
            if depth:
                gradient = pass_back(layer, gradient, maps[depth])


def _convolve(layer: nn.Conv2d, x: Tensor) -> Tensor:
    return layer.forward(x).relu_()


def _joined(passes: tuple[list[Tensor], ...]) -> Iterator[list[Tensor]]:
    """Join the maps of small passes: each call of oneDNN has a high price, but so has a copy."""
    count = max(1, JOINED_BYTES // sum(x.nbytes for x in passes[0]))
    for some in batched(passes, count, strict=False):
        by_depth = zip(*some, strict=True)
        yield [torch.cat(maps) if len(maps) > 1 else maps[0] for maps in by_depth]


def initialised[L: nn.Conv2d | nn.Linear](layer: L, gain: float) -> L:
    """Orthogonal where that is quick; large random matrices are close to it anyway."""
    assert layer.bias is not None
    if layer.weight.numel() <= 2**18:
        nn.init.orthogonal_(layer.weight, gain)
    else:
        nn.init.normal_(layer.weight, std=gain / max(layer.weight.flatten(1).shape) ** 0.5)
    nn.init.zeros_(layer.bias)
    return layer
