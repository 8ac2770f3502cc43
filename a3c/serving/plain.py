"""Observations, masks and actions as plain JSON, for requests written by hand."""

from typing import Any

import numpy as np
from google.protobuf import json_format
from gymnasium import Space, spaces

from a3c.envs.spaces import Leaf
from a3c.errors import UsageError


def rows_of(value: Any, name: str, *, batch: bool) -> list[Any]:
    """Return what a protobuf Value holds for each observation."""
    try:
        content: Any = json_format.MessageToDict(value)
    except ValueError, json_format.Error:
        raise UsageError(f"The {name} holds NaN or infinity.") from None
    if batch and not isinstance(content, list):
        raise UsageError(f"In a batch, the {name} must be a list with one entry for each row.")
    return content if batch else [content]


def keyed(value: Any, space: Space[Any], name: str, *, extra_keys: bool) -> Any:
    """Give objects the keys of their Dict space: JSON writes an integer key as text."""
    if isinstance(space, spaces.Dict) and isinstance(value, dict):
        keys = {str(key): key for key in space.spaces}
        if not extra_keys and (unknown := sorted(value.keys() - keys.keys())):
            raise UsageError(f"The {name} has the key {unknown[0]!r}, which its space lacks.")
        return {
            key: keyed(value[text], space[key], name, extra_keys=extra_keys)
            for text, key in keys.items()
            if text in value
        }
    if isinstance(space, spaces.Tuple) and isinstance(value, list) and len(value) == len(space):
        pairs = zip(value, space.spaces, strict=True)
        return tuple(keyed(one, part, name, extra_keys=extra_keys) for one, part in pairs)
    return value


def stacked(leaf: Leaf, observations: list[Any]) -> np.ndarray:
    """Return one part of every observation. JSON has no integers, so whole numbers count."""
    name = leaf.named("observation")
    try:
        array = np.array([_pick(leaf, observation) for observation in observations])
    except LookupError, TypeError, ValueError:
        raise UsageError(f"The {name} is missing or does not fit {leaf.space}.") from None
    dtype = np.dtype(leaf.space.dtype)
    if dtype.kind == "f" or array.dtype.kind not in "fiu":
        return array
    with np.errstate(invalid="ignore"):
        whole = array.astype(dtype)
    if (whole != array).any():
        raise UsageError(f"The {name} holds {array[whole != array][0]}, which is no {dtype}.")
    return whole


def _pick(leaf: Leaf, value: Any) -> Any:
    for key in leaf.path:
        if isinstance(value, list):  # `keyed` left it so: it is of the wrong length or kind
            raise TypeError
        value = value[key]
    return value


def write(action: Any, value: Any) -> None:
    """Fill a protobuf Value."""
    json_format.ParseDict(_jsonable(action), value)


def _jsonable(action: Any) -> Any:
    if isinstance(action, dict):
        return {str(key): _jsonable(part) for key, part in action.items()}
    if isinstance(action, tuple | list):
        return list(map(_jsonable, action))
    return action.tolist()
