"""Easier versions of a task, trained on in turn. Stages count from 0; the task itself is last."""

import contextlib
import logging
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from gymnasium import Space

from a3c.config import reading, values
from a3c.config.settings import Config
from a3c.config.sparse import CurriculumConfig
from a3c.envs import building
from a3c.envs.source import EnvSource
from a3c.envs.vector import Envs, Episode
from a3c.errors import Error, about
from a3c.models.layout import Layout
from a3c.runs.snapshot import Blueprint, Counters

log = logging.getLogger("a3c")

Spaces = tuple[Space[Any], Space[Any]]


class Stage(NamedTuple):
    source: EnvSource
    env_args: dict[str, Any]  # as they are stored

    def build(self, config: Config, *arguments: Any, training: bool = False) -> Envs:
        """See `building.build`."""
        config = config.model_copy(update={"env_args": self.env_args})
        return building.build(self.source, config, *arguments, training=training)


def stored_form(section: Any) -> Any:
    """Return the settings of `curriculum` with each stage encoded as `env_args` is."""
    if not isinstance(section, Mapping) or not isinstance(section.get("stages"), list | tuple):
        return section
    return {**section, "stages": [values.encode(stage) for stage in section["stages"]]}


def resolve(config: Config, given: Mapping[str, Any], source: EnvSource) -> tuple[Stage, ...]:
    """Lay each stage over the task's `env_args`. Those that are `given` may hold objects."""
    stages = []
    for index, changes in enumerate(given.get("stages", config.curriculum.stages)):
        args = reading.merge(source.args, values.decode(changes, _name(index)))
        with about(_name(index), Error):
            stages.append(Stage(source.with_args(args), values.encode(args)))
    return tuple(stages)


def try_out(stages: Sequence[Stage], config: Config) -> list[Spaces]:
    """Play a moment of each, so that none fails hours later.

    Call it before the task is built: a simulator may not bear two of the same `env_index`.
    """
    found = []
    for index, stage in enumerate(stages):
        with about(_name(index), Error), contextlib.closing(stage.build(config)) as envs:
            building.measure(envs, 0)
            found.append((envs.observations.space, envs.actions.space))
    return found


def check_spaces(staged: Sequence[Spaces], task: Spaces) -> None:
    for index, spaces in enumerate(staged):
        Blueprint(*spaces, Layout({})).check_spaces(*task, _name(index))


def passes(settings: CurriculumConfig, stage: int, returns: list[float], new: list[float]) -> bool:
    """Add `new` ones to the stage's latest `returns`, and empty them if the stage is passed."""
    returns += new
    del returns[: -settings.episodes]
    if len(returns) < settings.episodes or fmean(returns) < settings.threshold_of(stage):
        return False
    returns.clear()
    return True


def count(
    settings: CurriculumConfig,
    counters: Counters,
    episodes: Sequence[Episode],
    stage: int,
    *,
    fair: bool,
) -> None:
    """Count episodes of `stage`, which is not the task: so they are no part of `return_mean`."""
    counters.episodes += len(episodes)
    if fair and episodes and stage == counters.stage:
        scores = [episode.score for episode in episodes]
        counters.stage += passes(settings, stage, counters.stage_returns, scores)


def figures(settings: CurriculumConfig, counters: Counters) -> dict[str, float]:
    """Return what the metrics and the summary say of the curriculum."""
    found: dict[str, float] = {"stage": counters.stage} if settings.stages else {}
    if counters.stage_returns:
        found["stage_return_mean"] = fmean(counters.stage_returns)
    return found


def warn_if_unfinished(settings: CurriculumConfig, summary: Mapping[str, Any]) -> None:
    if (
        settings.stages
        and summary["stage"] < len(settings.stages)
        and summary["status"] != "solved"
    ):
        log.warning(
            "The run ended at stage %.3g of the curriculum, and the task itself is stage %d. "
            "To go on, --resume with more steps or a lower curriculum.threshold.",
            summary["stage"],
            len(settings.stages),
        )


def _name(index: int) -> str:
    return f"curriculum.stages[{index}]"
