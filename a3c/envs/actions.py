"""The one mapping from a network's actions to the environment's, and of action masks."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from a3c.envs.spaces import MAX_FEATURES, Leaf, assemble, categories, leaves
from a3c.errors import UsageError

WIDEST_CHOICE = 32  # an integer Box with more values is drawn as a real and rounded


class Action(NamedTuple):
    """A batch of actions as the network draws them. A kind that the space lacks is None."""

    choices: np.ndarray | None  # [B, K], counted from 0
    reals: np.ndarray | None  # [B, M], where -1 and 1 stand for the bounds


class BadMask(UsageError):
    """An action mask that does not fit the action space."""


class ChoicePart:
    def __init__(self, leaf: Leaf, begin: int) -> None:
        first, self.sizes = categories(leaf.space)
        self.first = first.astype(np.int64)
        self.columns = slice(begin, begin + leaf.size)
        self._shape, self._dtype = leaf.shape, leaf.space.dtype

    def __call__(self, action: Action) -> np.ndarray:
        assert action.choices is not None
        values = (action.choices[:, self.columns] + self.first).astype(self._dtype, copy=False)
        return values.reshape(len(values), *self._shape)


class RealPart:
    def __init__(self, leaf: Leaf, begin: int) -> None:
        assert isinstance(leaf.space, spaces.Box)
        self._space, self._shape = leaf.space, leaf.shape
        self.columns = slice(begin, begin + leaf.size)
        self.whole = leaf.space.dtype is not None and leaf.space.dtype.kind != "f"
        low, high = (side.ravel().astype(np.float64) for side in (leaf.space.low, leaf.space.high))
        # The largest value of a type is a common way to write "no bound".
        endless = 2**31 - 1 if self.whole else 1e30
        bounded = (np.abs(low) < endless) & (np.abs(high) < endless)
        near_low, near_high = np.where(bounded, low, 0), np.where(bounded, high, 0)
        self.middle = np.where(bounded, (near_low + near_high) / 2, np.clip(0, low, high))
        self.half = np.where(bounded, (near_high - near_low) / 2, 1)
        largest = 2.0**62 if self.whole else float(np.finfo(str(leaf.space.dtype)).max)
        self.low, self.high = low.clip(-largest, largest), high.clip(-largest, largest)

    def __call__(self, action: Action) -> np.ndarray:
        assert action.reals is not None
        values = action.reals[:, self.columns] * self.half + self.middle
        values = np.fmin(np.fmax(values, self.low), self.high)  # unlike clip, lets no NaN by
        values = values.reshape(len(values), *self._shape)
        if self.whole:
            return np.rint(values).astype(self._space.dtype).clip(self._space.low, self._space.high)
        return values.astype(self._space.dtype)

    def reals(self, values: np.ndarray) -> np.ndarray:
        """The inverse of a call, for [B, size] of the environment's values."""
        reals: np.ndarray = (values - self.middle) / np.where(self.half > 0, self.half, 1)
        return reals.astype(np.float32)


class ActionMap:
    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        self.leaves = leaves(space, "action")
        self.parts: list[ChoicePart | RealPart] = []
        self.choice_sizes: list[int] = []
        self.real_count = 0
        for leaf in self.leaves:
            if _is_choice(leaf):
                self.parts.append(part := ChoicePart(leaf, len(self.choice_sizes)))
                self.choice_sizes += part.sizes.tolist()
            else:
                self.parts.append(RealPart(leaf, self.real_count))
                self.real_count += leaf.size
        self.logit_count = sum(self.choice_sizes)
        outputs = len(self.choice_sizes) * max(self.choice_sizes, default=0) + self.real_count
        if not 0 < outputs <= MAX_FEATURES:
            raise UsageError(f"The action needs {outputs:,} outputs, not 1 to {MAX_FEATURES:,}.")
        self._nested = isinstance(space, spaces.Dict | spaces.Tuple)

    def real_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the environment's values for reals of 0, and how far a real of 1 moves them."""
        reals = [part for part in self.parts if isinstance(part, RealPart)]
        return np.concatenate([r.middle for r in reals]), np.concatenate([r.half for r in reals])

    def as_taken(self, action: Action) -> Action:
        """Clip and round the reals, as happens on their way to the environment."""
        if action.reals is None:
            return action
        parts = [part for part in self.parts if isinstance(part, RealPart)]
        reals = [part.reals(part(action).reshape(len(action.reals), -1)) for part in parts]
        return Action(action.choices, np.concatenate(reals, 1))

    def to_batch(self, action: Action) -> Any:
        """Return what a vector environment takes."""
        return assemble(self.space, (part(action) for part in self.parts))

    def to_list(self, action: Action) -> list[Any]:
        """Return one action for each row."""
        columns = []
        for leaf, part in zip(self.leaves, self.parts, strict=True):
            values = part(action)
            scalar_box = values.ndim == 1 and isinstance(leaf.space, spaces.Box)
            columns.append([np.asarray(v) for v in values] if scalar_box else list(values))
        if not self._nested:
            return columns[0]
        return [assemble(self.space, iter(row)) for row in zip(*columns, strict=True)]

    def flat_mask(self, mask: Any) -> np.ndarray:
        """Return [logits] booleans, from one flat array or from parts nested like the space.

        `True` allows every action.
        """
        if mask is True or mask is np.True_:
            return np.ones(self.logit_count, bool)
        return self.flatten_mask_values(mask) != 0

    def flatten_mask_values(self, mask: Any) -> np.ndarray:
        """Return the mask's entries as [logits] floats, or raise `BadMask`."""
        try:
            flat = np.concatenate([*_mask_parts(mask, self.space)]).astype(np.float32)
        except LookupError, TypeError, ValueError:
            raise BadMask(f"The action_mask does not fit {self.space}.") from None
        if len(flat) != self.logit_count:
            raise BadMask(
                f"The action_mask has {len(flat)} entries; {self.space} has {self.logit_count}."
            )
        if np.isnan(flat).any():
            raise BadMask("The action_mask holds NaN or null; it should hold 0 and 1.")
        return flat


def _is_choice(leaf: Leaf) -> bool:
    space = leaf.space
    if not isinstance(space, spaces.Box):
        return True
    if space.dtype is None or space.dtype.kind == "f":
        return False
    return bool((space.high.astype(float) - space.low.astype(float) < WIDEST_CHOICE).all())


def _mask_parts(mask: Any, space: Space[Any]) -> Iterator[np.ndarray]:
    """Yield a flat array for each part. `None` allows all of a part, as in Gymnasium."""
    nested = isinstance(mask, tuple | list) and not all(map(np.isscalar, mask))
    if isinstance(mask, Mapping) and isinstance(space, spaces.Dict):
        pairs = [(mask.get(key), part) for key, part in space.items()]
    elif nested and isinstance(space, spaces.Tuple):
        pairs = list(zip(mask, space.spaces, strict=True))
    elif nested and isinstance(space, spaces.MultiDiscrete):
        parts = [spaces.MultiDiscrete(n) if n.ndim else spaces.Discrete(n) for n in space.nvec]
        pairs = list(zip(mask, parts, strict=True))
    else:
        yield np.ravel(mask)
        return
    for one, part in pairs:
        size = sum(categories(x.space)[1].sum() for x in leaves(part, "action") if _is_choice(x))
        flat = np.ones(size) if one is None else np.concatenate([*_mask_parts(one, part)])
        if len(flat) != size:
            raise ValueError
        yield flat
