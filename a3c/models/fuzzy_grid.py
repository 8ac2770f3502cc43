"""Builds a rule base where none is written: a rule for each cell of a grid over the inputs."""

import itertools
import math

import numpy as np

from a3c.config.fuzzy_words import OPEN, Label, check_distinct
from a3c.config.garic import MOST_OUTPUT_LABELS, GaricConfig
from a3c.errors import UsageError
from a3c.models.fuzzy_outputs import Reading

OUTERMOST = 1.5  # the outer labels' centres, in deviations from an input's mean
NAMES = {
    2: ["low", "high"],
    3: ["low", "middle", "high"],
    4: ["lowest", "low", "high", "highest"],
    5: ["lowest", "low", "middle", "high", "highest"],
}


def grid(settings: GaricConfig, input_count: int, action: Reading) -> GaricConfig:
    """Each rule has an output label of its own, and they all begin in the middle of the range."""
    inputs = settings.inputs or [f"x{i}" for i in range(input_count)]
    count = len(action.middle)
    outputs = settings.outputs or [f"action{i}" if count > 1 else "action" for i in range(count)]
    try:
        check_distinct(inputs + outputs)
    except ValueError as error:
        raise UsageError(f"Give both garic.inputs and garic.outputs: {error}.") from None
    sizes = _sizes(input_count, count, settings.max_rules)
    labels = {name: _partition(size) for name, size in zip(inputs, sizes, strict=True)}
    rules = []
    for number, cell in enumerate(itertools.product(*labels.values()), 1):
        conditions = (f"{name} is {label}" for name, label in zip(inputs, cell, strict=True))
        conclusions = (f"{name} is r{number}" for name in outputs)
        rules.append(f"if {' and '.join(conditions)} then {' and '.join(conclusions)}")
    for name, middle, half in zip(
        outputs, action.middle.tolist(), action.half.tolist(), strict=True
    ):
        labels[name] = {f"r{n + 1}": (middle, half, half) for n in range(len(rules))}
    built = {"inputs": inputs, "outputs": outputs, "labels": labels, "rules": rules}
    return settings.model_copy(update=built)


def _sizes(inputs: int, outputs: int, max_rules: int) -> list[int]:
    """Share out labels among the inputs, as evenly as the limits allow."""
    sizes, most = [min(NAMES)] * inputs, min(max_rules, MOST_OUTPUT_LABELS // outputs)
    if (least := math.prod(sizes)) > most:
        limit = f"garic.max_rules is {max_rules}"
        if least * outputs > MOST_OUTPUT_LABELS:
            limit = f"with {outputs:,} outputs that is over {MOST_OUTPUT_LABELS:,} output labels"
        raise UsageError(
            f"A rule base for {inputs} input(s) needs at least {least} rules, and {limit}. "
            "Write fewer in garic.rules, or use algo=a3c."
        )
    for i in itertools.cycle(range(inputs)):
        if sizes[i] == max(NAMES) or math.prod(sizes) // sizes[i] * (sizes[i] + 1) > most:
            break
        sizes[i] += 1
    return sizes


def _partition(size: int) -> dict[str, Label]:
    """Triangles that reach their neighbours' centres; the outer two are open."""
    centres, gap = np.linspace(-OUTERMOST, OUTERMOST, size).tolist(), 2 * OUTERMOST / (size - 1)
    return {
        name: (centres[i], gap if i else OPEN, gap if i < size - 1 else OPEN)
        for i, name in enumerate(NAMES[size])
    }
