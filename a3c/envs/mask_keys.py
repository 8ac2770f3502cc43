"""Finds the entry of a Dict observation that holds the action mask."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from a3c.envs.actions import ActionMap

MASK_KEY = "action_mask"
# These can name other data (RLlib's `avail_actions` holds embeddings), so their space is checked.
ALTERNATIVE_MASK_KEYS = "action_masks", "valid_avail_actions_mask", "avail_actions"


def find_mask_key(observation_space: Space[Any], actions: ActionMap) -> str | None:
    """Return the key of the action mask in `observation_space`, or None if it has none."""
    if not isinstance(observation_space, spaces.Dict) or not actions.logit_count:
        return None
    subspaces = observation_space.spaces
    if MASK_KEY in subspaces:
        return MASK_KEY
    for key in ALTERNATIVE_MASK_KEYS:
        if key in subspaces and _count_binary_entries(subspaces[key]) == actions.logit_count:
            return key
    return None


def _count_binary_entries(space: Space[Any]) -> int:
    """Return the size of `space` if its entries can be read as booleans, and otherwise 0."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        subspaces = space.values() if isinstance(space, spaces.Dict) else space.spaces
        return sum(map(_count_binary_entries, subspaces))
    is_binary = (
        isinstance(space, spaces.MultiBinary)
        or (isinstance(space, spaces.MultiDiscrete) and (space.nvec == 2).all())
        or (isinstance(space, spaces.Box) and (space.low >= 0).all() and (space.high <= 1).all())
    )
    return int(np.prod(space.shape or ())) if is_binary else 0
