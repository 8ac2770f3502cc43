"""Draws fuzzy labels before and after tuning."""

import os
import warnings
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from a3c.config.fuzzy_words import OPEN, Label
from a3c.config.garic import LabelsByVariable
from a3c.errors import UsageError
from a3c.runs.outputs import replacing

FORMATS = ".png", ".svg", ".pdf"
MOST_VARIABLES = 32
MOST_NAMED = 10  # labels of one variable; there are no more colours to tell them apart


def plot(before: LabelsByVariable, after: LabelsByVariable, path: str | os.PathLike[str]) -> None:
    variables = [variable for variable, own in after.items() if own]
    if len(variables) > MOST_VARIABLES:
        raise UsageError(f"{len(variables)} variables are over the plot's limit, {MOST_VARIABLES}.")
    # Names are the user's text, in which $ starts no formula.
    plain: Any = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}
    with replacing(path, *FORMATS) as file, matplotlib.rc_context(plain), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((11, 0.4 + 1.9 * len(variables)), layout="constrained")
        rows = figure.subplots(len(variables), 2, sharex="row", sharey=True, squeeze=False)
        rows[0][0].set_title("before")
        rows[0][1].set_title("after")
        for variable, (left, right) in zip(variables, rows, strict=True):
            _draw_row(left, right, before[variable], after[variable])
            left.set_ylabel(variable)
        figure.savefig(file)


def _draw_row(left: Axes, right: Axes, before: dict[str, Label], after: dict[str, Label]) -> None:
    corners = [x for label in (*before.values(), *after.values()) for x in _corners(label)]
    margin = 0.15 * (max(corners) - min(corners))
    low, high = min(corners) - margin, max(corners) + margin
    named = len(after) <= MOST_NAMED
    for axes, labels in ((left, before), (right, after)):
        for label in labels.values():
            x, y = list(_corners(label)), [0, 1, 0]
            for side, edge, spread in ((0, low, label[1]), (2, high, label[2])):
                if spread == OPEN:
                    x[side], y[side] = edge, 1
            axes.plot(x, y, color=None if named else "C0", alpha=1 if named else 0.2)
        axes.set(xlim=(low, high), ylim=(0, 1.05))
    if named:
        right.legend(right.lines, after, loc="center left", bbox_to_anchor=(1, 0.5), fontsize=7)


def _corners(label: Label) -> tuple[float, float, float]:
    centre, left, right = (0.0 if part == OPEN else float(part) for part in label)
    return centre - left, centre, centre + right
