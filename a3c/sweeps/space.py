"""Finds the settings that are to vary, and the values that each may take."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

import numpy as np

from a3c.config.parsing import parse
from a3c.config.reading import Settings
from a3c.config.sections import Section, number
from a3c.config.settings import Config
from a3c.errors import UsageError, suggest

MOST_TRIALS = 10_000
DIGITS = 6  # of a drawn number, so that it can be read and typed

Path = tuple[Any, ...]  # to a nested setting
_FORMS = "grid", "range", "choice", "uniform", "loguniform", "randint"


@dataclass(frozen=True)
class Grid:
    values: list[Any]


@dataclass(frozen=True)
class Draw:
    sample: Callable[[np.random.Generator], Any]


Axes = dict[Path, Grid | Draw]


def axes_of(settings: Settings, config: Settings) -> Axes:
    """`config` is the part of `settings` that a preset or file gave."""
    # A config that varies nothing is one for `a3c train`, and means here what it means there.
    plain = _leaves(config)
    if any(_axis(path, value) for path, value in plain.items()):
        plain = {}
    axes: Axes = {}
    for path, value in _leaves(settings).items():
        if axis := _axis(path, value):
            axes[path] = axis
        elif _ambiguous(path, value) and plain.get(path) != value:
            raise UsageError(
                f"{name(path)} could be one value or several. To try each, write grid(a, b); "
                "to pass it whole, write grid([a, b]) or grid('a,b')."
            )
    return axes


def name(path: Path) -> str:
    return ".".join(map(str, path))


def put(settings: Mapping[Any, Any], path: Path, value: Any) -> Settings:
    head, rest = path[0], path[1:]
    return {**settings, head: put(settings[head], rest, value) if rest else value}


def _leaves(settings: Mapping[Any, Any], above: Path = ()) -> dict[Path, Any]:
    found: dict[Path, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, Mapping) and value.keys() != {"grid_search"}
        found |= _leaves(value, (*above, key)) if nested else {(*above, key): value}
    return found


def _axis(path: Path, value: Any) -> Grid | Draw | None:
    key = name(path)
    if isinstance(value, Mapping):  # `ray.tune.grid_search`
        return _grid(key, value["grid_search"])
    if type(value).__module__ == "ray.tune.search.sample":
        return Draw(lambda rng: value.sample(random_state=rng))
    if isinstance(value, range):
        return _grid(key, value)
    takes = _takes(path)
    if isinstance(value, str) and (call := re.match(r"\s*(\w+)\s*\(", value)):
        if call[1] in _FORMS:
            return _called(key, call[1], value[call.end() :].strip())
        if "one" in takes and value.endswith(")"):
            hint = suggest(call[1], _FORMS) or f" There are {', '.join(_FORMS)}."
            raise UsageError(f"{key}: there is no {call[1]}(...).{hint}")
    if isinstance(value, list | tuple | np.ndarray):
        values = value.tolist() if isinstance(value, np.ndarray) else value
        lists = "list" in takes and any(isinstance(each, list | tuple) for each in values)
        return _grid(key, values) if takes == {"one"} or lists else None
    if isinstance(value, str) and "," in value and "one" in takes:
        if re.search(r",0\d", value):
            raise UsageError(f"{key}={value}: commas part the values. Write 1e6, or 0.001.")
        return _grid(key, _listed(key, value))
    return None


def _ambiguous(path: Path, value: Any) -> bool:
    takes = _takes(path)
    if isinstance(value, list):
        return len(value) > 1 and takes in ({"anything"}, {"one", "list"})
    return isinstance(value, str) and "," in value and takes == {"anything"}


def _takes(path: Path) -> set[str]:
    """Return what a setting's type admits: "one" value, a "list", a "mapping" or "anything"."""
    kind: Any = Config
    for key in path:
        if isinstance(kind, type) and issubclass(kind, Section):
            kind = kind.model_fields[key].annotation if key in kind.model_fields else float
    return _admitted(kind)


def _admitted(kind: Any) -> set[str]:
    origin, parts = get_origin(kind), [x for x in get_args(kind) if x is not NoneType]
    if origin is UnionType:
        return {each for part in parts for each in _admitted(part)}
    if origin is dict:
        return {"anything" if parts[1] is Any else "mapping"}
    return {"list" if origin is list else "one"}


def _listed(key: str, text: str) -> list[Any]:
    found = parse(f"[{text}]".encode(errors="replace"), key)
    return found if isinstance(found, list) else []


def _grid(key: str, values: Any) -> Grid:
    if not len(values := values[: MOST_TRIALS + 1]):
        raise UsageError(f"{key} has no values to try.")
    return Grid(list(values))


def _called(key: str, form: str, rest: str) -> Grid | Draw:
    if not rest.endswith(")"):
        raise UsageError(f"{key}: {form}( is not closed. Within braces, put it in quotes.")
    arguments = _listed(key, rest[:-1])
    if form in ("grid", "choice"):
        grid = _grid(key, arguments)
        return grid if form == "grid" else Draw(lambda rng: arguments[rng.integers(len(arguments))])
    whole = form in ("range", "randint")
    try:
        bounds = [_bound(argument, whole=whole) for argument in arguments]
        if form == "range":
            return _grid(key, range(*bounds))
        low, high = bounds
        if low >= high or (form == "loguniform" and low <= 0):
            raise ValueError
    except UsageError:
        raise
    except ValueError, TypeError:
        usage = {"range": "(n) or (start, stop, step)", "loguniform": "(low, high), 0 < low < high"}
        raise UsageError(
            f"{key}: {form} takes {'whole ' * whole}numbers: "
            f"{usage.get(form, '(low, high), low < high')}."
        ) from None
    if whole:
        return Draw(lambda rng: int(rng.integers(low, high)))

    def real(rng: np.random.Generator) -> float:
        share = rng.random()
        drawn = low + share * (high - low) if form == "uniform" else low * (high / low) ** share
        return min(max(float(f"{drawn:.{DIGITS}g}"), low), high)

    return Draw(real)


def _bound(argument: Any, *, whole: bool) -> Any:
    value = number(argument)
    if not math.isfinite(value) or abs(value) >= 2**63 or (whole and value != int(value)):
        raise ValueError
    return int(value) if whole else value
