"""Caps the threads of every maths library: with one process per core, more only collide."""

import contextlib
import sys
from collections.abc import Iterator

from threadpoolctl import threadpool_limits


@contextlib.contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """Only libraries that are imported by now are capped."""
    with contextlib.ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        with threadpool_limits(count):
            yield
