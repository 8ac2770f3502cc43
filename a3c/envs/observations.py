"""The one mapping from raw observations to the arrays that a network reads."""

import contextlib
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from a3c.config.settings import ModelConfig
from a3c.envs.bundles import Column, bundles
from a3c.envs.spaces import MAX_FEATURES, Leaf, categories, leaves
from a3c.errors import UsageError, suggest

# A batch: one float vector [B, numbers + flags + choices], then each image as [B, C, H, W].
Arrays = list[np.ndarray]

SMALLEST_IMAGE = 16  # a smaller grid is read as plain numbers


class BadObservation(UsageError):
    """An observation that does not fit its space."""


class ObservationMap:
    """Sorts a space's leaves into numbers (Box), flags (MultiBinary), choices and images."""

    def __init__(self, space: Space[Any], model: ModelConfig) -> None:
        self.space = space
        self.leaves = leaves(space, "observation")
        self._channels = model.channels
        boxes = [leaf for leaf in self.leaves if isinstance(leaf.space, spaces.Box)]
        self.images = [leaf for leaf in boxes if self._is_image(leaf)]
        numbers = [leaf for leaf in boxes if not self._is_image(leaf)]
        flags = [leaf for leaf in self.leaves if isinstance(leaf.space, spaces.MultiBinary)]
        discrete = spaces.Discrete, spaces.MultiDiscrete
        choices = [leaf for leaf in self.leaves if isinstance(leaf.space, discrete)]

        self.vector_leaves = numbers + flags + choices
        self.number_count = sum(leaf.size for leaf in numbers)
        self.plain_count = self.number_count + sum(leaf.size for leaf in flags)
        self.choice_sizes = [int(n) for leaf in choices for n in categories(leaf.space)[1]]
        self.feature_count = self.plain_count + sum(self.choice_sizes)
        if not self.feature_count and not self.images:
            raise UsageError("The observation space is empty.")
        if self.feature_count > MAX_FEATURES:
            raise UsageError(
                f"The observation makes {self.feature_count:,} inputs; "
                f"the limit is {MAX_FEATURES:,} beside images."
            )
        self._width = self.plain_count + len(self.choice_sizes)
        # In float32 a timestamp would lose its seconds before its mean is taken off.
        wide = any(np.dtype(leaf.space.dtype).itemsize == 8 for leaf in numbers)
        self.precision = np.float64 if wide else np.float32
        self._shapes = [leaf.shape for leaf in self.leaves]
        position = {leaf.path: i for i, leaf in enumerate(self.leaves)}
        self._image_positions = [position[leaf.path] for leaf in self.images]
        self.columns: list[Column] = []
        begin = 0
        for leaf in self.vector_leaves:
            first = categories(leaf.space)[0] if isinstance(leaf.space, discrete) else None
            self.columns.append((position[leaf.path], slice(begin, begin + leaf.size), first))
            begin += leaf.size
        self._bundles = bundles(self.leaves, self.columns)

    def image_shape(self, leaf: Leaf) -> tuple[int, ...]:
        """Return (channels, height, width)."""
        return self.channels_first(np.empty((1, *leaf.shape), np.uint8)).shape[1:]

    def from_list(self, observations: Sequence[Any]) -> Arrays:
        if self._bundles:  # what does not fit exactly is forgiven or explained below
            with contextlib.suppress(LookupError, TypeError, ValueError, BadObservation):
                vector = np.empty((len(observations), self._width), self.precision)
                for bundle in self._bundles:
                    bundle.fill(vector, observations)
                images = [_fit(leaf, self._stack(leaf, observations)) for leaf in self.images]
                return self._checked(vector, images, [])
        return self._pack([self._stack(leaf, observations) for leaf in self.leaves])

    def from_batch(self, batch: Any) -> Arrays:
        """Map what a vector environment returns: the space's structure, holding batches."""
        return self._pack([np.asarray(leaf.pick(batch)) for leaf in self.leaves])

    @staticmethod
    def _stack(leaf: Leaf, observations: Sequence[Any]) -> np.ndarray:
        try:
            return np.array([leaf.pick(o) for o in observations] if leaf.path else observations)
        except LookupError, TypeError, ValueError:
            raise BadObservation(
                f"{leaf.named('observation')} is missing or does not fit {leaf.space}."
            ) from None

    def _pack(self, parts: list[np.ndarray]) -> Arrays:
        for i, (part, shape) in enumerate(zip(parts, self._shapes, strict=True)):
            if part.shape[1:] != shape or part.dtype.kind not in "fiub":
                parts[i] = _fit(self.leaves[i], part)
        count = len(parts[0])
        vector = np.empty((count, self._width), self.precision)
        for position, columns, first in self.columns:
            part = parts[position]
            part = part.reshape(count, columns.stop - columns.start)
            vector[:, columns] = part if first is None else part - first
        return self._checked(vector, [parts[i] for i in self._image_positions], parts)

    def _checked(self, vector: np.ndarray, images: Arrays, parts: Arrays) -> Arrays:
        """`parts`, by leaf, serve to name the one at fault."""
        if self.choice_sizes:
            picked = vector[:, self.plain_count :]
            if (picked < 0).any() or (picked >= self.choice_sizes).any():
                raise BadObservation(f"The observation is outside its space, {self.space}.")
        arrays = [vector]
        for image in map(self.channels_first, images):
            arrays.append(image.astype(np.uint8 if image.dtype == np.uint8 else np.float32))
        for array in arrays:
            if array.dtype != np.uint8 and not np.isfinite(array).all():
                raise BadObservation(f"{self._first_not_finite(parts)} holds NaN or infinity.")
        return arrays

    def _first_not_finite(self, parts: list[np.ndarray]) -> str:
        for leaf, part in zip(self.leaves, parts, strict=False):
            if not (np.abs(part) <= np.finfo(np.float32).max).all():
                return f"The {leaf.named('observation')}"
        return "The observation"

    def _is_image(self, leaf: Leaf) -> bool:
        rank = len(leaf.shape)
        if rank in (3, 4) or (rank == 2 and leaf.space.dtype == np.uint8):
            return min(self.image_shape(leaf)[1:]) >= SMALLEST_IMAGE
        return False

    def channels_first(self, batch: Any, library: ModuleType = np) -> Any:
        """View [B, H, W], or [B, (frames,) H, W, C] in either order, as [B, C, H, W]."""
        if batch.ndim == 3:
            return batch[:, None]
        last = batch.shape[-1] < batch.shape[-3]
        if self._channels == "last" or (self._channels == "auto" and last):
            batch = library.moveaxis(batch, -1, -3)
        if batch.ndim == 5:
            batch = batch.reshape(batch.shape[0], -1, *batch.shape[-2:])
        return batch


def concatenate(batches: Sequence[Arrays]) -> Arrays:
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


def _fit(leaf: Leaf, part: np.ndarray) -> np.ndarray:
    """Forgive axes of length one, such as a bare number for Box(1,); refuse the rest."""
    name = leaf.named("observation")
    if part.dtype.kind not in "fiub":
        raise BadObservation(f"The {name} is not made of numbers; its space is {leaf.space}.")
    if [n for n in part.shape[1:] if n != 1] != [n for n in leaf.shape if n != 1]:
        raise BadObservation(f"The {name} has shape {part.shape[1:]}; its space has {leaf.shape}.")
    return part.reshape(len(part), *leaf.shape)


def without(space: Space[Any], ignored: list[str]) -> Space[Any]:
    """Drop the keys of `model.ignore` from a Dict space."""
    if not ignored:
        return space
    parts = space.spaces if isinstance(space, spaces.Dict) else {}
    for key in ignored:
        if key not in parts:
            raise UsageError(
                f"model.ignore: the observation has no key '{key}'.{suggest(key, map(str, parts))}"
            )
    return spaces.Dict([(key, part) for key, part in parts.items() if key not in ignored])
