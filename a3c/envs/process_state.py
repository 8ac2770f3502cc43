"""Gives each simulator instance, and the calling script, its own value of process-wide state.

A value is swapped only when another owner needs the variable, so consecutive calls of one instance
cost one comparison per variable.
"""

from collections.abc import Callable, Iterable
from typing import Any

# The value of each variable while its owner is not active.
type SavedValues = dict[ProcessVariable, Any]

_script_values: SavedValues = {}


class ProcessVariable:
    """One piece of process-wide state, such as the state of a global random generator."""

    def __init__(self, get_value: Callable[[], Any], set_value: Callable[[Any], Any]) -> None:
        self.get_value, self.set_value = get_value, set_value
        self.owner = _script_values

    def transfer_ownership(self, owner: SavedValues) -> None:
        """Save the current owner's value, and load that of `owner` if it has one."""
        self.owner[self] = self.get_value()
        self.owner = owner
        if self in owner:
            self.set_value(owner.pop(self))


def acquire_variables(variables: Iterable[ProcessVariable], owner: SavedValues) -> None:
    for variable in variables:
        if variable.owner is not owner:
            variable.transfer_ownership(owner)


def is_script_active() -> bool:
    return not _script_values


def restore_script_state() -> None:
    """Load the calling script's values. Call this before control returns to the script."""
    acquire_variables([*_script_values], _script_values)


def create_attribute_variable(target: object, name: str) -> ProcessVariable:
    return ProcessVariable(
        lambda: getattr(target, name), lambda value: setattr(target, name, value)
    )
