"""Replaces the entropy from which unseeded generators are created with a seeded stream."""

import random
import sys
from typing import Any

import numpy as np
from numpy.random import bit_generator

from a3c.envs.process_state import SavedValues, create_attribute_variable

_seed_python_generator = random.Random.seed
_global_python_generator = random.seed.__self__  # type: ignore[attr-defined]


def _seed_from_stream(self: random.Random, a: Any = None, version: int = 2) -> None:
    """Stand in for `random.Random.seed`. The standard library, as in `tempfile`, keeps entropy."""
    caller_name = sys._getframe(1).f_globals.get("__name__")
    if caller_name == "random":  # the constructor
        caller_name = sys._getframe(2).f_globals.get("__name__")
    if a is None and caller_name not in sys.stdlib_module_names:
        a = random.getrandbits(128)
        vars(self)["_is_unseeded"] = True
    _seed_python_generator(self, a, version)


# The values of these process variables while a simulator is active. NumPy calls `randbits`.
SEEDED_ENTROPY: SavedValues = {
    create_attribute_variable(bit_generator, "randbits"): random.getrandbits,
    create_attribute_variable(random.Random, "seed"): _seed_from_stream,
    create_attribute_variable(random, "seed"): _seed_from_stream.__get__(_global_python_generator),
}


def is_unseeded(generator: Any) -> bool:
    """Return whether a simulator created `generator` without choosing its seed."""
    if isinstance(generator, random.Random):
        return "_is_unseeded" in vars(generator)
    is_legacy = isinstance(generator, np.random.RandomState)
    seed_sequence = (generator._bit_generator if is_legacy else generator.bit_generator).seed_seq
    entropy = getattr(seed_sequence, "entropy", None)
    return isinstance(entropy, int) and entropy >= 2**64  # entropy has 128 bits
