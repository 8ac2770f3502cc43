"""Inspects the imported modules that the user wrote, as opposed to installed libraries."""

import hashlib
import os
import pickle
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

_PLAIN_TYPES = type(None), int, float, str, bytes, list, tuple, dict, np.ndarray, os.PathLike
_LIBRARY_DIRECTORIES = tuple(
    os.path.join(directory, "")
    for directory in (os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__)))
)

# By module name, then by the name of a global or of a class attribute.
type Fingerprints = dict[str, dict[str, str]]


def iterate_user_modules() -> Iterator[ModuleType]:
    """The running script is left out."""
    for name, module in [*sys.modules.items()]:
        path = vars(module).get("__file__") if type(module) is ModuleType else None
        is_library = not path or "-packages" in path or path.startswith(_LIBRARY_DIRECTORIES)
        if not is_library and name not in ("__main__", "__mp_main__"):
            yield module


def compute_fingerprints() -> Fingerprints:
    """Summarize the data in the user's modules, to tell whether a script has changed any."""
    return {module.__name__: _fingerprint_module(module) for module in iterate_user_modules()}


def matches_fingerprints(expected: Fingerprints) -> bool:
    """Return whether the user's modules that both processes have imported hold the same data."""
    return all(expected.get(name, own) == own for name, own in compute_fingerprints().items())


def _fingerprint_module(module: ModuleType) -> dict[str, str]:
    namespaces = {"": vars(module)} | {
        name: vars(value)
        for name, value in vars(module).items()
        if isinstance(value, type) and value.__module__ == module.__name__
    }
    return {
        f"{prefix}.{name}": _fingerprint_value(value)
        for prefix, namespace in namespaces.items()
        for name, value in namespace.items()
        if name.isidentifier() and not name.startswith("__") and not isinstance(value, ModuleType)
    }


def _fingerprint_value(value: Any) -> str:
    try:
        data = pickle.dumps(value) if isinstance(value, _PLAIN_TYPES) else b""
    except Exception:
        data = b""
    return f"{type(value).__name__} {hashlib.sha256(data).hexdigest()}"
