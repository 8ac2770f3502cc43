"""Pickles users' classes and functions for other processes, whatever their annotations hold.

Ray pickles them again by itself, so each remedy here outlasts the call.
"""

import copyreg
import io
import sys
from annotationlib import Format, ForwardRef, get_annotations
from types import FunctionType, ModuleType
from typing import Any, TypeAliasType

import cloudpickle


def dumps(value: Any, library: ModuleType = cloudpickle) -> bytes:
    """`library` is cloudpickle, or Ray's copy of it."""

    def reducer_override(self: Any, part: Any) -> Any:
        if isinstance(part, FunctionType):
            _settle_annotations(part)
        return library.CloudPickler.reducer_override(self, part)

    pickler = type("Pickler", (library.CloudPickler,), {"reducer_override": reducer_override})
    pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


def _settle_annotations(function: FunctionType) -> None:
    """Cloudpickle evaluates them, and fails on those that only a type checker understands."""
    try:
        get_annotations(function)
    except Exception:
        function.__annotations__ = get_annotations(function, format=Format.STRING)


def _name_alone(reference: ForwardRef) -> Any:
    """As a dataclass field's type, it would take all of its module's globals along."""
    return ForwardRef, (reference.__forward_arg__,)


def _alias(alias: TypeAliasType) -> Any:
    """A `type` statement is pickled by its name, which another process may not find."""
    name, module = alias.__name__, alias.__module__ or "__main__"
    if module != "__main__" and getattr(sys.modules.get(module), name, None) is alias:
        return name
    return TypeAliasType, (name, Any)


copyreg.pickle(ForwardRef, _name_alone)
copyreg.pickle(TypeAliasType, _alias)
