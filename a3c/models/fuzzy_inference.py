"""Fuzzy inference on a batch, written once for NumPy, which acts, and PyTorch, which learns."""

from types import ModuleType
from typing import Any, NamedTuple

SOFTMIN = 10.0


class Tables(NamedTuple):
    """A rule base of L input labels, R rules and O outputs, as arrays or as tensors."""

    column: Any  # [L]: the input that each label describes
    centre: Any  # [L]
    left_slope: Any  # [L]: 1 / spread, and 0 on an open side
    right_slope: Any
    conditions: Any  # [L, R]: 1 where the rule names the label
    concludes: Any  # [R, O]: 1 where the rule sets the output
    foot: Any  # [R, O]: the middle of the output label's base
    lean: Any  # [R, O]: how far that is from its centre


def infer(library: ModuleType, tables: Tables, observation: Any) -> Any:
    """Return the outputs [B, O] for observations [B, N]; 0 where no rule fires."""
    column, centre, left_slope, right_slope, conditions, concludes, foot, lean = tables
    below = centre - observation[:, column]
    membership = 1 - library.maximum(below * left_slope, -below * right_slope)
    membership = library.where(membership > 0, membership, 0.0)
    share = library.exp(-SOFTMIN * membership)
    strength = ((membership * share) @ conditions) / (share @ conditions)
    total = strength @ concludes
    # A rule proposes the middle of its label's cut at its strength: foot - strength * lean.
    return (strength @ foot - (strength * strength) @ lean) / (total + (total == 0))
