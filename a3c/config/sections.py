"""What settings are made of: numbers as people type them, and frozen groups."""

import os
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


def number(value: Any) -> Any:
    """Read `"1e6"` and `"1_000"` as numbers, and never `true` as 1."""
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, str):
        try:
            exact = Decimal(value)
        except InvalidOperation:
            raise ValueError("should be a number") from None
        whole = exact.is_finite() and exact.adjusted() < 19 and exact == int(exact)
        return int(exact) if whole else float(exact)
    return value


def _path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Location = Annotated[str | None, BeforeValidator(_path)]
Int = Annotated[int, BeforeValidator(number)]
Float = Annotated[float, BeforeValidator(number)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def chosen[T](value: T | None) -> T:
    """Return an automatic setting, which `with_defaults` must have filled in by now."""
    assert value is not None
    return value
