"""Keeps libraries from advancing the calling script's `random` generator."""

import contextlib
import random
from collections.abc import Iterator


@contextlib.contextmanager
def preserve_random_state() -> Iterator[None]:
    """Undo the draws made inside. Importing Rich and starting or stopping Ray make some."""
    state = random.getstate()
    try:
        yield
    finally:
        random.setstate(state)
