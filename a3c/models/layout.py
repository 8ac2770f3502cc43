"""Where each named tensor lies in a flat array."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import prod

import numpy as np


@dataclass(frozen=True)
class Layout:
    shapes: dict[str, tuple[int, ...]]

    @property
    def size(self) -> int:
        return sum(map(prod, self.shapes.values()))

    def split(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Return views. Our own convolutions lie channels-last, as their inputs do."""
        views = {}
        for name, span in self.spans().items():
            part, shape = flat[span], self.shapes[name]
            if len(shape) == 4 and name.removeprefix("reward.").startswith("encoder.stacks."):
                views[name] = np.moveaxis(part.reshape(shape[0], *shape[2:], shape[1]), 3, 1)
            else:
                views[name] = part.reshape(shape)
        return views

    def spans(self) -> dict[str, slice]:
        ends = [0, *accumulate(map(prod, self.shapes.values()))]
        return {name: slice(*pair) for name, pair in zip(self.shapes, pairwise(ends), strict=True)}

    def matrices(self) -> list[tuple[str, slice, int]]:
        """Return the name, place and number of rows of each layer's weights."""
        spans, shapes = self.spans(), self.shapes.items()
        return [(name, spans[name], s[0]) for name, s in shapes if len(s) > 1 and 0 not in s]

    def join(self, tensors: Mapping[str, np.ndarray]) -> np.ndarray:
        flat = np.empty(self.size, np.float32)
        for name, view in self.split(flat).items():
            view[...] = tensors[name].reshape(view.shape)
        return flat
