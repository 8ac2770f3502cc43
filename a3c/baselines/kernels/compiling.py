"""The two ways in which a kernel is compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

# Without `_nrt`, arrays are not reference-counted, which would cost more than the arithmetic.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]


def inlined[F: Callable[..., Any]](function: F) -> F:
    """For a function that only other kernels call."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def entry[F: Callable[..., Any]](function: F) -> F:
    """For one that Python calls. Numba's cache watches only its own file, so its name says more."""
    function.__qualname__ += f"_{_DIGEST}"
    return njit(cache=True, **_OPTIONS)(function)
