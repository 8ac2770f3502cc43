"""Encoders turn scaled observations into one vector of features."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from a3c.config.settings import ModelConfig
from a3c.envs import user_code
from a3c.envs.observations import Arrays, ObservationMap, concatenate
from a3c.envs.spaces import assemble, categories
from a3c.errors import UsageError, users_traceback
from a3c.models.backward import Backward, Dense, traced
from a3c.models.device import OnDevice
from a3c.models.stack import Layer, Stack, initialised

EncoderClass = Callable[[Space[Any]], nn.Module]
Convolutions = list[tuple[int, int, int]]  # filters, kernel, stride

PUBLISHED: dict[str, tuple[Convolutions, int]] = {
    "a3c": ([(16, 8, 4), (32, 4, 2)], 256),
    "nature": ([(32, 8, 4), (64, 4, 2), (64, 3, 1)], 512),
}


class Encoder(nn.Module):
    """After `record`, `replay` returns the features of every pass, ready to learn from."""

    width: int

    def move_to(self, device: torch.device) -> OnDevice:
        """Hand the three calls over to a copy, which must be refreshed when the weights change."""
        there = OnDevice(self, device)
        vars(self).update(forward=there.forward, record=there.record, replay=there.replay)
        return there


class BuiltIn(Encoder):
    """One stack for the vector and one for each image, joined by a layer if there are several."""

    def __init__(self, observations: ObservationMap, model: ModelConfig) -> None:
        super().__init__()
        if model.encoder in PUBLISHED and not observations.images:
            raise UsageError(f"model.encoder={model.encoder} needs images; use auto or mlp.")
        stacks = [_image_stack(observations.image_shape(x), model) for x in observations.images]
        self._first_input = 0 if observations.feature_count else 1
        if observations.feature_count:
            stacks.insert(0, _dense_stack(observations.feature_count, model))
        self._stacks = stacks
        self.stacks = nn.ModuleList(stacks)
        joined = sum(stack.width for stack in stacks)
        self.join = initialised(nn.Linear(joined, 256), 2**0.5) if len(stacks) > 1 else None
        self.width = 256 if self.join else joined

    def forward(self, inputs: Arrays) -> np.ndarray:
        if len(self._stacks) == 1:
            return self._stacks[0].forward(inputs[self._first_input])
        pairs = zip(self._stacks, inputs[self._first_input :], strict=True)
        parts = [torch.from_numpy(stack.forward(x)) for stack, x in pairs]
        return self.joined(*parts).detach().numpy()

    def differentiable(self, inputs: list[Tensor]) -> Tensor:
        """`forward`, in PyTorch alone."""
        pairs = zip(self._stacks, inputs[self._first_input :], strict=True)
        parts = [stack.differentiable(x) for stack, x in pairs]
        return self.joined(*parts) if self.join else parts[0]

    def record(self) -> None:
        for stack in self._stacks:
            stack.record()

    def replay(self) -> tuple[np.ndarray, Backward]:
        if len(self._stacks) == 1:
            return self._stacks[0].replay()
        parts, into_stacks = zip(*(stack.replay() for stack in self._stacks), strict=True)
        features, through_join = traced(self.joined, *parts)

        def backward(gradient: np.ndarray) -> None:
            for into_stack, part in zip(into_stacks, through_join(gradient), strict=True):
                into_stack(part)

        return features, backward

    def joined(self, *parts: Tensor) -> Tensor:
        assert self.join is not None
        return self.join(torch.cat(parts, 1)).relu()


class Custom(Encoder):
    """A user's module, which gets tensors nested like the observation space."""

    def __init__(self, observations: ObservationMap, build: EncoderClass) -> None:
        super().__init__()
        self._map = observations
        self._widths = [
            int(categories(leaf.space)[1].sum())
            if isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete)
            else leaf.size
            for leaf in observations.vector_leaves
        ]
        self._tape: list[Arrays] | None = None
        try:
            self.module = build(observations.space).eval()
            tried = {count: self.differentiable(self._blank(count)) for count in (1, 2)}
        except Exception as error:
            raise UsageError(f"model.encoder raised:\n{users_traceback(error)}") from None
        for count, features in tried.items():
            if not isinstance(features, Tensor) or features.dim() != 2 or len(features) != count:
                raise UsageError(
                    "model.encoder must return [batch, features], for a batch of 1 too."
                )
        self.width = features.shape[1]

    def _blank(self, count: int) -> list[Tensor]:
        images = [torch.zeros(count, *self._map.image_shape(x)) for x in self._map.images]
        return [torch.zeros(count, self._map.feature_count), *images]

    @torch.no_grad()
    def forward(self, inputs: Arrays) -> np.ndarray:
        if self._tape is not None:
            self._tape.append(inputs)
        # Copies, since the module may change its input in place.
        return self.differentiable([torch.tensor(x) for x in inputs]).numpy()

    def differentiable(self, inputs: list[Tensor]) -> Tensor:
        # Users call `.view`, which channels-last memory would refuse.
        parts = {x.path: i.contiguous() for x, i in zip(self._map.images, inputs[1:], strict=True)}
        columns = inputs[0].split(self._widths, 1) if self._widths else ()
        for leaf, part in zip(self._map.vector_leaves, columns, strict=True):
            shape = leaf.shape if isinstance(leaf.space, spaces.Box | spaces.MultiBinary) else [-1]
            parts[leaf.path] = part.reshape(part.shape[0], *shape).contiguous()
        nested = assemble(self._map.space, (parts[leaf.path] for leaf in self._map.leaves))
        return self.module(nested)

    def record(self) -> None:
        self._tape = []

    def replay(self) -> tuple[np.ndarray, Backward]:
        tape, self._tape = self._tape or [], None
        return traced(lambda: self.differentiable(list(map(torch.from_numpy, concatenate(tape)))))


def find_encoder(name: str, *, allow_import: bool) -> type:
    found = user_code.find(name, allow_import=allow_import)
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise UsageError(f"model.encoder: {name} is not a torch.nn.Module class that can be found.")
    return found


def _dense_stack(inputs: int, model: ModelConfig) -> Stack:
    return Stack([Dense(*pair) for pair in pairwise([inputs, *model.hidden])], model.activation)


def _image_stack(shape: tuple[int, ...], model: ModelConfig) -> Stack:
    channels, height, width = shape
    if model.encoder == "mlp":
        return _dense_stack(channels * height * width, model)
    convolutions, units = PUBLISHED.get(model.encoder) or (_fitted(height, width, model), 256)
    layers: list[Layer] = []
    for filters, kernel, stride in convolutions:
        if min(height, width) < kernel:
            raise UsageError(
                f"Images of {shape[1]}x{shape[2]} are too small for model.encoder={model.encoder}."
            )
        layers.append(nn.Conv2d(channels, filters, kernel, stride))
        channels, height, width = filters, *((n - kernel) // stride + 1 for n in (height, width))
    return Stack([*layers, Dense(channels * height * width, units)], "relu")


def _fitted(height: int, width: int, model: ModelConfig) -> Convolutions:
    """Shrink any image to about 100 positions in at least two layers; if `deep`, to about 20."""
    convolutions: Convolutions = []
    while min(height, width) >= 4 and (len(convolutions) < 2 or height * width > 128):
        stride = 4 if not convolutions and min(height, width) >= 64 else 2
        convolutions.append((32 if convolutions else 16, 2 * stride, stride))
        height, width = height // stride - 1, width // stride - 1
    return convolutions + [(64, 3, 2)] * bool(model.deep and min(height, width) >= 3)
