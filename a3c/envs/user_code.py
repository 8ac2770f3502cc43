"""Finds the classes and modules that settings name, importing only what the user asked for."""

import importlib
import os
import sys
from types import ModuleType
from typing import Any

from a3c.errors import USER_CODE_FAILURES, SignalExit, UsageError, users_traceback


def import_module(name: str, *, allow_import: bool) -> ModuleType:
    """Import a module, looking in the current folder too."""
    if module := sys.modules.get(name):
        return module
    if not allow_import:
        raise UsageError(
            f"The run names the module '{name}', and importing it runs its code. "
            "If you trust it, pass --allow-import (allow_import=True in Python)."
        )
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except SignalExit:
        raise
    except USER_CODE_FAILURES as error:
        absent = isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")
        if absent or not name or name.startswith("."):
            hint = " Leave out the '.py'." if name.endswith(".py") else ""
            raise UsageError(
                f"No module '{name}' is installed or in the current folder.{hint}"
            ) from None
        raise UsageError(f"Importing '{name}' failed:\n{users_traceback(error)}") from None


def find(name: str, *, allow_import: bool) -> Any:
    """Return what `module:attribute` names, or None if the module lacks it."""
    module, _, path = name.partition(":")
    found: Any = import_module(module, allow_import=allow_import)
    for attribute in path.split("."):
        found = getattr(found, attribute, None)
    return found


def name_of(thing: Any) -> str:
    return f"{thing.__module__}:{thing.__qualname__}"
