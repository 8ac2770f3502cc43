"""The greedy policy as one PyTorch module, from raw observations to the environment's actions.

It mirrors the NumPy of `ObservationMap`, `Inputs`, each model's `decide` and `ActionMap`, and takes
its numbers from them.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from a3c.envs.actions import ActionMap, ChoicePart, RealPart
from a3c.envs.mask_resolver import MaskResolver
from a3c.envs.observations import ObservationMap
from a3c.envs.spaces import Leaf
from a3c.models.distribution import FORBIDDEN
from a3c.models.fuzzy import FuzzyNetwork
from a3c.models.inputs import CLIP, Inputs
from a3c.models.model import Model
from a3c.models.network import Network
from a3c.models.table import Table

Decision = tuple[Tensor, Tensor]  # choices [B, K], and reals [B, M]


class Graph(nn.Module):
    """Takes each leaf of the observation, the mask if asked for, and the memory if there is one.
    Returns each leaf of the action, then the next memory. Without a mask input, it applies the
    observation's mask, if there is one."""

    def __init__(self, model: Model, *, masked: bool) -> None:
        super().__init__()
        self.model = model
        self._masked = masked
        self._mask_resolver = MaskResolver(model.observations.space, model.actions)
        self._memory = list(model.blank_state(2) or ())
        self.inputs = {
            _name("observation", leaf): torch.from_numpy(
                np.zeros((2, *leaf.shape), leaf.space.dtype)
            )
            for leaf in model.observations.leaves
        }
        if masked:
            self.inputs["action_mask"] = torch.ones(2, model.actions.logit_count, dtype=torch.bool)
        self.inputs |= dict(zip(("hidden", "cell"), self._memory, strict=False))
        self.outputs = [_name("action", leaf) for leaf in model.actions.leaves]
        self.outputs += ["next_hidden", "next_cell"][: len(self._memory)]

    def forward(self, given: list[Tensor]) -> list[Tensor]:
        model, count = self.model, len(self.model.observations.leaves)
        mask = given[count] if self._masked else _extract_mask(self._mask_resolver, given)
        state = given[count + self._masked :]
        arrays = _packed(model.observations, given[:count])
        if isinstance(model, Table):
            decision = _looked_up(model, arrays[0], mask)
        elif isinstance(model, FuzzyNetwork):
            decision = _chosen(model.actions, model(arrays[0]), mask)
        else:
            assert isinstance(model, Network)
            features = model.encoder.differentiable(
                _scaled(model.observations, model.inputs, arrays)
            )
            if model.memory:
                state = list(model.memory.cell(features, tuple(state)))
                features = torch.cat([features, state[0]], 1)
            decision = _chosen(model.actions, model.policy_head(features), mask)
        pairs = zip(model.actions.leaves, model.actions.parts, strict=True)
        return [*(_mapped(leaf, part, decision) for leaf, part in pairs), *state]


def _name(root: str, leaf: Leaf) -> str:
    return ".".join(map(str, (root, *leaf.path)))


def _constant(array: Any) -> Tensor:
    return torch.from_numpy(np.array(array))


def _dtype(dtype: Any) -> torch.dtype:
    return getattr(torch, np.dtype(dtype).name)


def _extract_mask(resolver: MaskResolver, leaves: list[Tensor]) -> Tensor | None:
    """Mirror `MaskResolver.extract_batch`."""
    if not resolver.leaf_indices:
        return None
    row_count = leaves[0].shape[0]
    entries = [leaves[index].reshape(row_count, -1).float() for index in resolver.leaf_indices]
    padded = torch.cat([torch.ones(row_count, 1), *entries], 1)
    return padded.index_select(1, _constant(resolver.entry_indices)) != 0


def _packed(observations: ObservationMap, leaves: list[Tensor]) -> list[Tensor]:
    count, precision = leaves[0].shape[0], _dtype(observations.precision)
    columns = []
    for position, _, first in observations.columns:
        part = leaves[position]  # each step that is traced takes the exporter a while
        part = part if part.dim() == 2 else part.reshape(count, -1)
        if first is not None and first.any():
            part = part.long() - _constant(first.astype(np.int64))
        columns.append(part if part.dtype == precision else part.to(precision))
    vector = torch.cat(columns, 1) if columns else torch.zeros(count, 0)
    by_path = {leaf.path: x for leaf, x in zip(observations.leaves, leaves, strict=True)}
    images = (by_path[leaf.path].float() for leaf in observations.images)
    return [vector, *(observations.channels_first(image, torch) for image in images)]


def _scaled(observations: ObservationMap, inputs: Inputs, arrays: list[Tensor]) -> list[Tensor]:
    packed, plain = arrays[0], observations.plain_count
    columns = [packed[:, :plain]] if plain else []
    if inputs.numbers is not None:
        mean, scale = map(_constant, inputs.numbers)
        columns = [((columns[0] - mean) * scale).clamp(-CLIP, CLIP)]
    if sizes := observations.choice_sizes:
        source = plain + np.repeat(np.arange(len(sizes)), sizes)
        values = np.concatenate([np.arange(size) for size in sizes])
        columns.append(packed.index_select(1, _constant(source)).long() == _constant(values))
    scaled = [torch.cat([column.float() for column in columns], 1) if columns else packed]
    for image, (*flat, clip) in zip(arrays[1:], inputs.images, strict=True):
        channels, height, width = image.shape[1:]
        mean, factor = (
            _constant(x.reshape(height, width, channels).transpose(2, 0, 1).copy()) for x in flat
        )
        scaled.append(((image - mean) * factor).clamp(-clip, clip))
    return scaled


def _chosen(actions: ActionMap, outputs: Tensor, mask: Tensor | None) -> Decision:
    sizes, reals = np.array(actions.choice_sizes), outputs[:, actions.logit_count :]
    if not len(sizes):
        return reals, reals
    logits = outputs[:, : actions.logit_count]
    if mask is not None:
        logits = torch.where(mask, logits, FORBIDDEN)
    # A short choice repeats its last option, and of equals the first is taken.
    grid = (sizes.cumsum() - sizes)[:, None] + np.minimum(
        np.arange(sizes.max()), sizes[:, None] - 1
    )
    return logits.index_select(1, _constant(grid.ravel())).reshape(-1, *grid.shape).argmax(2), reals


def _looked_up(table: Table, vector: Tensor, mask: Tensor | None) -> Decision:
    states, choices = table.states, table.choices
    if states.blind:
        rows = torch.zeros(vector.shape[0], dtype=torch.int64)
    else:
        digits = ((vector.double() - _constant(states.low)) * _constant(states.scale)).floor()
        digits = torch.minimum(digits.clamp(min=0), _constant(states.sizes - 1.0))
        rows = (digits * _constant(states.strides * 1.0)).sum(1).long()
    scores = _constant(table.scores).index_select(0, rows)
    if mask is not None:
        entries = mask.float().index_select(1, _constant(choices.mask_entries.ravel()))
        allowed = entries.reshape(-1, *choices.mask_entries.shape).amin(2)
        scores = torch.where(allowed >= allowed.amax(1, keepdim=True), scores, -torch.inf)
    return _constant(choices.parts).index_select(0, scores.argmax(1)), scores


def _mapped(leaf: Leaf, part: ChoicePart | RealPart, decision: Decision) -> Tensor:
    if isinstance(part, ChoicePart):
        values = decision[0][:, part.columns] + _constant(part.first)
    else:
        values = decision[1][:, part.columns].double() * _constant(part.half) + _constant(
            part.middle
        )
        values = torch.minimum(torch.maximum(values, _constant(part.low)), _constant(part.high))
        values = values.round() if part.whole else values
    return values.reshape(-1, *leaf.shape).to(_dtype(leaf.space.dtype))
