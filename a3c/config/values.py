"""`env_args` as JSON and back, so that a stored run builds the very same simulator."""

import datetime
import math
from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from a3c.errors import UsageError

_READERS: dict[str, Callable[[Any], Any]] = {
    "$tuple": tuple,
    "$dict": dict,
    "$float": float,
    "$path": Path,
    "$date": datetime.date.fromisoformat,
    "$datetime": datetime.datetime.fromisoformat,
    "$array": lambda parts: np.array(*parts),
}


def encode(value: Any) -> Any:
    """What JSON lacks becomes {"$kind": ...}. Of any other object only the class is noted."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):
        if all(type(key) is str for key in value):
            return {key: encode(part) for key, part in value.items()}
        return {"$dict": encode(list(map(list, value.items())))}
    if type(value) in (list, tuple):
        parts = list(map(encode, value))
        return parts if isinstance(value, list) else {"$tuple": parts}
    if isinstance(value, PurePath):
        return {"$path": str(value)}
    if type(value) in (datetime.date, datetime.datetime):
        return {f"${type(value).__name__}": value.isoformat()}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"$array": [encode(value.tolist()), str(value.dtype)]}
    return {"$object": type(value).__name__}


def decode(value: Any, key: str = "env_args") -> Any:
    """Undo `encode`. What was never encoded stays the very same object."""
    if type(value) is list:
        parts = [decode(part, key) for part in value]
        return value if all(a is b for a, b in zip(parts, value, strict=True)) else parts
    if type(value) is not dict:
        return value
    if len(value) == 1:
        ((kind, content),) = value.items()
        if kind == "$object":
            raise UsageError(
                f"{key} was a Python object ({content}), which a run cannot store. "
                "Give it again, with env_args= in Python."
            )
        if kind in _READERS:
            content = decode(content, key)
            try:
                return _READERS[kind](content)
            except TypeError, ValueError:
                raise UsageError(f"{key} is not a valid {kind[1:]}.") from None
    return {name: decode(part, f"{key}.{name}") for name, part in value.items()}
