"""Changes the process's environment variables for a while."""

import contextlib
import os
from collections.abc import Iterator, Mapping


@contextlib.contextmanager
def variables_set(values: Mapping[str, str]) -> Iterator[None]:
    """Set these, and afterwards undo every change. Enter before Ray starts its threads.

    To add a variable, glibc moves its list, and a thread that is reading the old one crashes.
    Removing one or changing its value is safe. So this must not clear the list and fill it again,
    as `mock.patch.dict` does: gRPC's threads outlive `ray.shutdown`, and go on reading.
    """
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before.items() - os.environ.items())
