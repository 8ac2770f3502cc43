"""Takes over the weights of a stored run, where they fit."""

from dataclasses import replace

import numpy as np

from a3c.config import reading
from a3c.config.settings import Config
from a3c.errors import UsageError
from a3c.models.layout import Layout
from a3c.models.observation_monitor import OBSERVATION_OUTLIERS
from a3c.models.reward_statistics import HISTOGRAM, RETURN, REWARD_OUTLIERS, SQUARES
from a3c.runs.directory import RunDirectory
from a3c.runs.snapshot import Blueprint, Snapshot


def warm_start(config: Config, blueprint: Blueprint, untrained: np.ndarray) -> Snapshot:
    """Return the weights and observation statistics of `init_from`."""
    assert config.init_from
    earlier = RunDirectory(config.init_from).policy()
    other = f" (algo={earlier.config.algo})" * (earlier.config.algo != config.algo)
    layout, kept = blueprint.layout, earlier.blueprint.layout.split(earlier.snapshot.weights)
    optional = ["reward.", "auxiliary."]  # the policy does without these
    if earlier.config.auxiliary.on != config.auxiliary.on:  # so the critic reads another encoder
        optional.append("critic.")
        kept = {k: v for k, v in kept.items() if not k.startswith("value_head.")}
    stored, wanted = (_without(each, *optional) for each in (earlier.blueprint, blueprint))
    check_fit(stored, wanted, f"init_from={config.init_from}{other}")
    statistics = {
        # Counted as few samples, so that they follow a simulator that has changed.
        name: moments._replace(samples=min(moments.samples, 10_000))
        for name, moments in earlier.snapshot.statistics.items()
        if name not in (HISTOGRAM, SQUARES, REWARD_OUTLIERS, OBSERVATION_OUTLIERS)
        and (config.normalize_rewards if name == RETURN else config.normalize_observations)
    }
    return Snapshot(layout.join(layout.split(untrained) | kept), statistics)


def check_fit(stored: Blueprint, wanted: Blueprint, what: str) -> None:
    stored.check_spaces(wanted.observation_space, wanted.action_space, what)
    if changes := reading.differences(stored.layout.shapes, wanted.layout.shapes):
        raise UsageError(f"{what} has another network ({changes[0]}).")


def _without(blueprint: Blueprint, *parts: str) -> Blueprint:
    shapes = {k: v for k, v in blueprint.layout.shapes.items() if not k.startswith(parts)}
    return replace(blueprint, layout=Layout(shapes))
