"""GARIC's action-selection network: fixed rules over labels that can be tuned."""

import numpy as np
import torch
from torch import Tensor, nn

from a3c.config.fuzzy_words import OPEN, Clause, Label, folded, read_rule
from a3c.config.garic import GaricConfig, LabelsByVariable
from a3c.models.fuzzy_inference import Tables

# How far a centre moves for a step of the optimiser, in reaches of its variable. Built output
# labels begin blank and have far to go; long steps would wreck written ones.
INPUT_PACE, WRITTEN_OUTPUT_PACE, BUILT_OUTPUT_PACE = 1.0, 2.0, 8.0


class Labels(nn.Module):
    """The triangles of some variables. A variable's reach is half the span of its labels."""

    unit: Tensor

    def __init__(self, base: GaricConfig, variables: list[str], pace: float) -> None:
        super().__init__()
        columns = {folded(name): i for i, name in enumerate(variables)}
        labels = {
            (folded(variable), folded(name)): label
            for variable, own in base.labels.items()
            for name, label in own.items()
            if folded(variable) in columns
        }
        # Sorted, so that the weights mean the same in whatever order a file has its lines.
        self.index: dict[Clause, int] = {key: i for i, key in enumerate(sorted(labels))}
        rows = [[0.0 if part == OPEN else part for part in labels[key]] for key in self.index]
        centre, spreads = np.array(rows, float).T[0], np.array(rows, float).T[1:]
        column = np.array([columns[variable] for variable, _ in self.index])
        low, high = centre - spreads[0], centre + spreads[1]
        self.reach = np.ones(len(variables))
        for i in set(column):
            span = high[column == i].max() - low[column == i].min()
            self.reach[i] = max(span, spreads[:, column == i].max()) / 2
        unit = pace * self.reach[column]
        self.column, self.closed = torch.from_numpy(column), single(spreads > 0)
        self.register_buffer("unit", single(unit))
        # As a matrix, which SOAP turns: neighbouring labels have much the same gradient.
        self.centres = nn.Parameter(single(centre / unit)[:, None])
        self.log_spreads = nn.Parameter(single(np.log(np.where(spreads > 0, spreads, 1))).ravel())

    def forward(self) -> tuple[Tensor, Tensor]:
        """Return the centres [L], and the left and right spreads [2, L]."""
        return self.centres.view(-1) * self.unit, self.log_spreads.view(2, -1).exp()

    def read(self, centres: Tensor, spreads: Tensor) -> dict[Clause, Label]:
        rows = zip(self.index, centres.tolist(), *(spreads * self.closed).tolist(), strict=True)
        return {key: (centre, left or OPEN, right or OPEN) for key, centre, left, right in rows}


class Rules(nn.Module):
    def __init__(self, base: GaricConfig, *, built: bool) -> None:
        super().__init__()
        self.inputs = Labels(base, base.inputs, INPUT_PACE)
        self.outputs = Labels(
            base, base.outputs, BUILT_OUTPUT_PACE if built else WRITTEN_OUTPUT_PACE
        )
        if built:  # its weights are in other units, so they must not fit a written one's layout
            self.register_buffer("built", torch.ones(1))
        self._written = base.labels
        conditions = np.zeros((len(self.inputs.index), len(base.rules)))
        chosen = np.full((len(base.rules), len(base.outputs)), -1)
        columns = self.outputs.column.tolist()
        for row, rule in enumerate(map(read_rule, base.rules)):
            conditions[[self.inputs.index[clause] for clause in rule.conditions], row] = 1
            for label in map(self.outputs.index.__getitem__, rule.conclusions):
                chosen[row, columns[label]] = label
        self._conditions, self._concludes = single(conditions), single(chosen >= 0)
        self._chosen = torch.from_numpy(chosen.clip(0))

    def placed_inputs(self, origin: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        """Return the input labels in the observation's units, given each input's own."""
        (centre, spreads), column = self.inputs.forward(), self.inputs.column
        scale = scale[column]
        return origin[column] + centre * scale, spreads * scale

    def labels(self, origin: Tensor, scale: Tensor) -> LabelsByVariable:
        """Return the labels as they are now, under the names and in the order of the settings."""
        now = self.inputs.read(*self.placed_inputs(origin, scale))
        now |= self.outputs.read(*self.outputs.forward())
        return {
            variable: {name: now[folded(variable), folded(name)] for name in own}
            for variable, own in self._written.items()
        }

    def forward(self, origin: Tensor, scale: Tensor) -> Tables:
        centre, spreads = self.placed_inputs(origin, scale)
        left_slope, right_slope = self.inputs.closed / spreads
        peak, (left, right) = self.outputs.forward()
        lean = (right - left) / 2
        return Tables(
            self.inputs.column,
            centre,
            left_slope,
            right_slope,
            self._conditions,
            self._concludes,
            (peak + lean)[self._chosen] * self._concludes,
            lean[self._chosen] * self._concludes,
        )


def single(array: np.ndarray) -> Tensor:
    return torch.from_numpy(np.array(array, np.float32, order="C"))
