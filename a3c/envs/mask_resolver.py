"""Determines the action mask of an inference request, for `act`, serving and export alike."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from a3c.envs.actions import ActionMap, BadMask
from a3c.envs.mask_keys import ALTERNATIVE_MASK_KEYS, MASK_KEY, find_mask_key
from a3c.envs.spaces import assemble, leaves
from a3c.errors import UsageError


class MissingMaskError(UsageError):
    """A policy that was trained with masks was asked to act without one."""

    def __init__(self, message: str | None = None) -> None:
        super().__init__(
            message
            or "This policy was trained with action masks, so its outputs for forbidden actions "
            "are untrained. Pass action_mask, or action_mask=True to allow every action."
        )


class MaskResolver:
    """`observation_space` is the policy's, so it lacks the keys of `model.ignore`.

    If it holds a mask, `leaf_indices` lists the mask's leaves, and `entry_indices` maps each logit
    to an entry of `[True, *those leaves, flattened]`. Index 0 serves action parts with no mask.
    """

    def __init__(self, observation_space: Space[Any], actions: ActionMap) -> None:
        self._actions = actions
        self._key: str | None = None
        self._ignored_keys: list[str] = []
        self.leaf_indices: list[int] = []
        self.entry_indices = np.zeros(0, np.int64)
        if not isinstance(observation_space, spaces.Dict) or not actions.logit_count:
            return
        keys = MASK_KEY, *ALTERNATIVE_MASK_KEYS
        self._ignored_keys = [key for key in keys if key not in observation_space.spaces]
        if key := find_mask_key(observation_space, actions):
            self._index_entries(observation_space, key)

    def resolve(self, observation: Any, action_mask: Any) -> np.ndarray | None:
        """Return `action_mask` flattened, or else the observation's mask, or else None."""
        if action_mask is not None:
            return self._actions.flat_mask(action_mask)
        if not isinstance(observation, Mapping):
            return None
        if self._key is not None and self._key in observation:
            return self._actions.flat_mask(observation[self._key])
        for key in self._ignored_keys:
            value = observation.get(key)
            if value is not None and (key == MASK_KEY or self._is_mask(value)):
                return self._actions.flat_mask(value)
        return None

    def is_ignored(self, key: str) -> bool:
        """Return whether `key` names a mask that is not part of the observation space."""
        return key in self._ignored_keys

    def extract_batch(self, leaf_batches: Sequence[np.ndarray]) -> np.ndarray | None:
        """Return [rows, logits] from a batch of each observation leaf, if the space has a mask."""
        if not self.leaf_indices:
            return None
        row_count = len(leaf_batches[0])
        entries = [leaf_batches[index].reshape(row_count, -1) != 0 for index in self.leaf_indices]
        return np.hstack([np.ones((row_count, 1), bool), *entries])[:, self.entry_indices]

    def _index_entries(self, observation_space: spaces.Dict, key: str) -> None:
        all_leaves = leaves(observation_space, "observation")
        leaf_indices = [index for index, leaf in enumerate(all_leaves) if leaf.path[0] == key]
        # Flatten a mask whose entries are numbered from 2; a part with no mask is filled with 1.
        numbered, offset = [], 2
        for leaf in (all_leaves[index] for index in leaf_indices):
            numbered.append(np.arange(offset, offset + leaf.size).reshape(leaf.shape))
            offset += leaf.size
        try:
            numbers = self._actions.flatten_mask_values(
                assemble(observation_space[key], iter(numbered))
            )
        except BadMask:  # a stored policy may have read this entry as an ordinary feature
            return
        self._key, self.leaf_indices = key, leaf_indices
        self.entry_indices = numbers.astype(np.int64) - 1

    def _is_mask(self, value: Any) -> bool:
        try:
            entries = self._actions.flatten_mask_values(value)
        except BadMask:
            return False
        return bool(((entries >= 0) & (entries <= 1)).all())
