"""Reads the like parts of a Dict or Tuple together, since one by one they cost a call each."""

from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from a3c.envs.spaces import Leaf

Column = tuple[int, slice, np.ndarray | None]  # a leaf's position, its place, and its first values


class Bundle:
    """Leaves of one parent, kind, shape and type."""

    def __init__(self, leaves: Sequence[Leaf], columns: Sequence[Column]) -> None:
        members = [leaves[position] for position, _, _ in columns]
        one = members[0]
        self._parent = one._replace(path=one.path[:-1], lengths=one.lengths[:-1])
        self._length = one.lengths[-1]
        self._pick = itemgetter(*(leaf.path[-1] for leaf in members))
        self._shape = (len(members), *one.shape) if len(members) > 1 else one.shape
        places = np.r_[tuple(place for _, place, _ in columns)]
        whole = slice(columns[0][1].start, columns[-1][1].stop)
        self._places = whole if len(places) == whole.stop - whole.start else places
        firsts = [first for _, _, first in columns if first is not None]
        self._first = np.concatenate(firsts) if firsts else None

    def fill(self, vector: np.ndarray, observations: Sequence[Any]) -> None:
        """Raise LookupError, TypeError or ValueError unless they fit exactly."""
        if self._parent.path:
            observations = [self._parent.pick(each) for each in observations]
        if self._length is not None and set(map(len, observations)) != {self._length}:
            raise ValueError
        part = np.array(list(map(self._pick, observations)))
        if part.shape[1:] != self._shape or part.dtype.kind not in "fiub":
            raise ValueError
        part = part.reshape(len(part), -1)
        vector[:, self._places] = part if self._first is None else part - self._first


def bundles(leaves: Sequence[Leaf], columns: Sequence[Column]) -> list[Bundle]:
    """Return none for a space that is not nested."""
    alike = defaultdict(list)
    for column in columns:
        if (leaf := leaves[column[0]]).path:
            alike[leaf.path[:-1], type(leaf.space), leaf.shape, leaf.space.dtype].append(column)
    return [Bundle(leaves, members) for members in alike.values()]
