"""Reads fuzzy labels and rules as people write them. Case and extra spaces mean nothing."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from a3c.config.sections import number
from a3c.errors import suggest

OPEN: Literal["open"] = "open"
KEYWORDS = ("if", "is", "and", "then")
LONGEST_NAME = 40
# Labels are tuned in float32, where their products and quotients must stay finite.
SMALLEST_SPREAD, LARGEST = 1e-15, 1e15

Spread = float | Literal["open"]
Label = tuple[float, Spread, Spread]  # the centre, then how far it reaches to the left and right
Clause = tuple[str, str]  # a variable and one of its labels, both `folded`


class Rule(NamedTuple):
    conditions: list[Clause]
    conclusions: list[Clause]


def folded(text: str) -> str:
    return " ".join(text.casefold().split())


def read_name(value: Any) -> str:
    """YAML makes a number or a truth value of some names; they are text all the same."""
    if not isinstance(value, str | int | float):
        raise ValueError("should be a name")
    name = " ".join(str(value).split())
    if not 0 < len(name) <= LONGEST_NAME or not name.isprintable() or "," in name:
        raise ValueError(f"a name has 1 to {LONGEST_NAME} printable characters, and no comma")
    if set(folded(name).split()) & set(KEYWORDS):
        raise ValueError(f"a name cannot hold the words {', '.join(KEYWORDS)}")
    return name


def check_distinct(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if folded(name) in seen:
            raise ValueError(f"the name '{name}' is used twice; case does not tell names apart")
        seen.add(folded(name))


def read_label(value: Any) -> Label:
    parts = value.replace(",", " ").split() if isinstance(value, str) else value
    if not isinstance(parts, list | tuple) or len(parts) != 3:
        raise ValueError("a label is [centre, left spread, right spread]")
    centre, left, right = _number(parts[0]), _spread(parts[1], "left"), _spread(parts[2], "right")
    if centre is None:
        raise ValueError(f"the centre should be a number within ±{LARGEST:g}")
    if left == right == OPEN:
        raise ValueError("a label that is open on both sides is always true")
    return centre, left, right


def _number(value: Any) -> float | None:
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        if abs(found := float(number(value))) <= LARGEST:
            return found
    return None


def _spread(value: Any, side: str) -> Spread:
    if isinstance(value, str) and folded(value) == OPEN:
        return OPEN
    if (spread := _number(value)) is None or spread < SMALLEST_SPREAD:
        limits = f"{SMALLEST_SPREAD:g} to {LARGEST:g}"
        raise ValueError(f"the {side} spread should be '{OPEN}' or a number above 0 ({limits})")
    return spread


def read_rule(text: str) -> Rule:
    words = folded(text.replace(",", " "))
    halves = words.removeprefix("if ").split(" then ")
    if not words.startswith("if ") or len(halves) != 2:
        raise ValueError("a rule reads 'if INPUT is LABEL and ... then OUTPUT is LABEL'")
    return Rule(*([_clause(part) for part in half.split(" and ")] for half in halves))


def _clause(text: str) -> Clause:
    parts = text.split(" is ")
    if len(parts) != 2:
        hint = "; for 'or', write two rules" if " or " in text else ""
        raise ValueError(f"'{text[:80]}' should read 'VARIABLE is LABEL'{hint}")
    return parts[0], parts[1]


def check_rule(
    rule: Rule, inputs: list[str], outputs: list[str], labels: Mapping[str, Mapping[str, Label]]
) -> None:
    names = {folded(variable): list(own) for variable, own in labels.items()}
    for clauses, role, variables in zip(rule, ("input", "output"), (inputs, outputs), strict=True):
        for variable, label in clauses:
            check_known(variable, variables, f"'{variable[:80]}' is no {role}", f"{role}s")
            own = names.get(variable, [])
            problem = f"{variable} has no label '{label[:80]}'"
            if re.search(r"^not | or ", label) and label not in map(folded, own):
                raise ValueError(f"{problem}; rules know neither 'not' nor 'or'")
            check_known(label, own, problem, "labels")
    if len(dict(rule.conclusions)) < len(rule.conclusions):
        raise ValueError("a rule sets each output at most once")


def check_known(name: str, known: list[str], problem: str, kind: str) -> None:
    if folded(name) not in map(folded, known):
        listed = f" The {kind} are {', '.join(known[:12])}" if known else f" There are no {kind}"
        raise ValueError(f"{problem}.{suggest(name, known) or listed}")
