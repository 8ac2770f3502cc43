"""Writes a traced state or action as the environment knows it, in values that JSON takes."""

import json
from typing import Any

import numpy as np

from a3c.audits.playing import WIDEST_STATE
from a3c.envs.actions import Action
from a3c.envs.dynamics import grid_of
from a3c.envs.vector import Envs


def state_name(envs: Envs, state: np.ndarray) -> Any:
    observations = envs.observations
    if observations.plain_count + len(observations.choice_sizes) > WIDEST_STATE:
        return f"observation {int(state.sum()) % 2**32:08x}"
    parts: dict[tuple[str | int, ...], Any] = {}
    for leaf, (_, columns, first) in zip(
        observations.vector_leaves, observations.columns, strict=True
    ):
        values = state[columns] + (0 if first is None else first)
        short = [int(x) if x.is_integer() else float(f"{x:.5g}") for x in values.tolist()]
        parts[leaf.path] = np.array(short, object).reshape(leaf.shape).tolist()
    for leaf, checksum in zip(observations.images[::-1], state[::-1], strict=False):
        parts[leaf.path] = f"image {int(checksum):08x}"
    return parts[()] if () in parts else {".".join(map(str, k)): v for k, v in parts.items()}


def action_name(envs: Envs, action: Action) -> Any:
    taken = envs.actions.to_list(action)[0]
    if (env := envs.plain()) and (grid := grid_of(env)):
        return grid.moves[taken]
    return json.loads(json.dumps(taken, default=lambda array: array.tolist(), skipkeys=True))
