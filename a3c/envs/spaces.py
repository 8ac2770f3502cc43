"""Walks nested Gymnasium spaces, and writes them as JSON."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from a3c.errors import UsageError

LeafSpace = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary  # type: ignore[type-arg]
MAX_FEATURES = 1_000_000


class Leaf(NamedTuple):
    path: tuple[str | int, ...]
    space: LeafSpace
    lengths: tuple[int | None, ...] = ()  # of each Tuple along the path; None for a Dict

    def pick(self, value: Any) -> Any:
        """Return this leaf's part of a nested value."""
        for key, length in zip(self.path, self.lengths, strict=True):
            if length is not None and len(value) != length:
                raise ValueError(f"Expected a tuple of {length} parts, not {len(value)}.")
            value = value[key]
        return value

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(int, self.space.shape or ()))

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def named(self, root: str) -> str:
        return _name(root, self.path)


def leaves(space: Space[Any], root: str, path: tuple[str | int, ...] = ()) -> list[Leaf]:
    """List a space's arrays in order. `root` names the space in the refusal of any other kind."""
    if isinstance(space, LeafSpace):
        return [Leaf(path, space)]
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        ignorable = root == "observation" and path and isinstance(path[0], str)
        hint = f" Leave it out with model.ignore=[{path[0]}]." if ignorable else ""
        raise UsageError(
            f"The {_name(root, path)} space is a {type(space).__name__}, which has no fixed size. "
            f"Use Box, Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of them.{hint}"
        )
    for key in space.spaces if isinstance(space, spaces.Dict) else ():
        if not isinstance(key, str | int | np.integer):
            raise UsageError(f"The {_name(root, path)} has the key {key!r}; use text or integers.")
    parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
    length = len(space) if isinstance(space, spaces.Tuple) else None
    found = [leaf for key, part in parts for leaf in leaves(part, root, (*path, key))]
    return [leaf._replace(lengths=(length, *leaf.lengths)) for leaf in found]


def assemble(space: Space[Any], values: Iterator[Any]) -> Any:
    """Nest one value per leaf in the space's structure: the inverse of `Leaf.pick`."""
    if isinstance(space, spaces.Dict):
        return {key: assemble(part, values) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(part, values) for part in space.spaces)
    return next(values)


def categories(space: LeafSpace) -> tuple[np.ndarray, np.ndarray]:
    """Return the first value and the number of values of each entry of an integer space."""
    if isinstance(space, spaces.Discrete):
        return np.array([space.start]), np.array([space.n], np.int64)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start.ravel(), space.nvec.ravel().astype(np.int64)
    if isinstance(space, spaces.MultiBinary):
        size = int(np.prod(space.shape))
        return np.zeros(size, np.int8), np.full(size, 2)
    low, high = space.low.ravel(), space.high.ravel()
    return low, high.astype(np.int64) - low.astype(np.int64) + 1


def structure(space: Space[Any]) -> list[Any]:
    """Return what two spaces must share for one network to serve both."""
    return [
        (leaf.path, leaf.shape)
        if isinstance(leaf.space, spaces.Box)
        else (leaf.path, leaf.shape, [part.tolist() for part in categories(leaf.space)])
        for leaf in leaves(space, "space")
    ]


def to_json(space: Space[Any]) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        keys = [key if isinstance(key, str) else int(key) for key in space.spaces]
        return {"type": "Dict", "parts": [[key, to_json(space[key])] for key in keys]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [to_json(part) for part in space.spaces]}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    fields: dict[str, Any]
    if isinstance(space, spaces.Discrete):
        fields = {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    elif isinstance(space, spaces.MultiDiscrete):
        fields = {"type": "MultiDiscrete", "n": space.nvec.tolist(), "start": space.start.tolist()}
    else:
        assert isinstance(space, spaces.Box)
        bounds = {"low": _bound(space.low), "high": _bound(space.high)}
        fields = {"type": "Box", "shape": list(map(int, space.shape)), **bounds}
    return fields | {"dtype": str(space.dtype)}


def from_json(data: dict[str, Any]) -> Space[Any]:
    match data["type"]:
        case "Dict":
            return spaces.Dict([(key, from_json(part)) for key, part in data["parts"]])
        case "Tuple":
            return spaces.Tuple([from_json(part) for part in data["parts"]])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], dtype=data["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["n"], start=data["start"], dtype=data["dtype"])
    shape, dtype = tuple(data["shape"]), data["dtype"]
    low, high = (
        np.broadcast_to(np.array(data[side], dtype), int(np.prod(shape))).reshape(shape).copy()
        for side in ("low", "high")
    )
    return spaces.Box(low, high, shape, dtype)


def _bound(bound: np.ndarray) -> list[Any]:
    """One number stands for equal bounds. JSON has no infinity, so that is text."""
    flat = bound.ravel()
    values = flat[:1] if (flat == flat[:1]).all() else flat
    return [str(value) if value in (np.inf, -np.inf) else value for value in values.tolist()]


def _name(root: str, path: tuple[str | int, ...]) -> str:
    return root + "".join(f"[{key!r}]" for key in path)
