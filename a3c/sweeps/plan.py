"""Lists and checks everything that a sweep will try, before any of it starts."""

import itertools
import json
import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import Field, ValidationError

from a3c.baselines import rllib_settings
from a3c.config import reading
from a3c.config.methods import BANDITS, METHODS, OWN_SETTINGS, PLANNING, RLLIB, TABLES
from a3c.config.reading import Settings
from a3c.config.sections import Int, Section
from a3c.config.settings import Config
from a3c.config.values import encode
from a3c.errors import UsageError, suggest
from a3c.reports.figures import assignments
from a3c.reports.order import Criterion
from a3c.reports.records import Record
from a3c.runtime import planning
from a3c.sweeps import space
from a3c.sweeps.space import MOST_TRIALS, Draw, Grid

DEFAULT_SAMPLES = 10
WITHOUT_WORKERS = TABLES, PLANNING, BANDITS


class Options(Section):
    """The keys that belong to the sweep, not to its trials."""

    samples: Int | None = Field(None, ge=1, le=MOST_TRIALS)
    search_seed: Int = Field(0, ge=0)
    metric: str | None = None
    mode: Literal["max", "min"] | None = None
    early_stop: bool = False
    parallel: Int | None = Field(None, ge=1, le=4096)


@dataclass(frozen=True)
class Candidate:
    """One choice of settings, which is tried with every seed."""

    given: Settings  # may hold Python objects
    config: Config
    varied: dict[str, Any]

    @property
    def identity(self) -> str:
        """The same however the values were spelled."""
        stored = self.config.model_dump(mode="json", exclude_unset=True, exclude={"seed"})
        return json.dumps(stored, sort_keys=True)

    @property
    def label(self) -> str:
        return assignments(self.varied.items()) or "the settings as given"


@dataclass(frozen=True)
class Plan:
    candidates: list[Candidate]
    seeds: list[int]
    options: Options
    registrations: dict[str, bytes]  # see `EnvSource`

    def criterion(self, runs: Sequence[Record] = ()) -> Criterion:
        settings = [dict(each.config) for each in self.candidates]
        return Criterion.of(settings, runs, self.options.metric, self.options.mode)


def plan(config: Settings, settings: Settings) -> Plan:
    """`config` is the part of `settings` that a preset or file gave."""
    options = _options({key: settings[key] for key in Options.model_fields if key in settings})
    settings, config = (
        {key: value for key, value in each.items() if key not in Options.model_fields}
        for each in (settings, config)
    )
    for key in settings.keys() - Config.model_fields.keys():
        if not suggest(key, Config.model_fields) and (hint := suggest(key, Options.model_fields)):
            raise UsageError(f"Unknown setting '{key}'.{hint}")
    if not (axes := space.axes_of(settings, config)):
        raise UsageError("Nothing varies. Give a setting several values: lr=1e-3,3e-3 seed=0,1,2.")
    seeds = axes.pop(("seed",), Grid([settings.get("seed", 0)]))
    if isinstance(seeds, Draw):
        raise UsageError("Every candidate gets the same seeds. Write seed=0,1,2 or seed=range(3).")
    choices = _choices(axes, options, len(seeds.values))

    trials = [_with(settings, choice) | {"seed": 0} for choice in choices]
    # `algo=a3c,sarsa exploration=...` varies the second for the methods that have it.
    owned = {key for trial in trials for key in _own_settings(trial)}
    candidates: dict[str, Candidate] = {}
    objects: dict[str, list[int]] = {}
    for trial, choice in zip(trials, choices, strict=True):
        foreign = (OWN_SETTINGS & owned) - _own_settings(trial)
        given = {key: value for key, value in trial.items() if key not in foreign}
        job = planning.plan(given, None, allow_import=True)
        _check(job.config, options)
        candidate = Candidate(given, job.config, _varied(job.config, choice))
        candidates.setdefault(candidate.identity, candidate)
        chosen = (value for path, value in choice.items() if path[0] not in foreign)
        opaque = [id(value) for value in chosen if "$object" in str(encode(value))]
        if objects.setdefault(candidate.identity, opaque) != opaque:
            raise UsageError(
                f"Several Python objects would be stored as {candidate.label}. Use functions or "
                "classes of different names, or vary plain values under env_args."
            )
    if options.samples and not any(isinstance(axis, Draw) for axis in axes.values()):
        raise UsageError("samples needs a setting that is drawn, such as lr=loguniform(1e-4, 0.1).")
    checked = [reading.validate({"env": "", "seed": seed}).seed for seed in seeds.values]
    unique = list(dict.fromkeys(checked))
    return Plan(list(candidates.values()), unique, options, job.source.registrations)


def _check(config: Config, options: Options) -> None:
    if options.early_stop and not (config.steps or config.max_seconds or config.table.episodes):
        raise UsageError("early_stop needs steps or max_seconds, to know how far a trial is.")
    if config.family is RLLIB:
        rllib_settings.check(config)
    if config.family in WITHOUT_WORKERS:
        from a3c.baselines.settings import in_force  # Numba takes half a second to load

        in_force(config, None)


def _varied(config: Config, paths: Iterable[space.Path]) -> dict[str, Any]:
    """Return the checked values of these settings, where the method has them."""
    stored = reading.dotted(config.model_dump(mode="json", exclude_unset=True))
    return {
        key: value
        for path in paths
        for key, value in stored.items()
        if f"{key}.".startswith(f"{space.name(path)}.")
    }


def _options(given: Settings) -> Options:
    try:
        return Options.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        raise UsageError(f"{problem['loc'][0]}: {message} (got {problem['input']!r}).") from None


def _choices(axes: space.Axes, options: Options, seeds: int) -> list[dict[space.Path, Any]]:
    """Return every point of the grid with every random sample."""
    grids = {path: axis.values for path, axis in axes.items() if isinstance(axis, Grid)}
    draws = {path: axis for path, axis in axes.items() if isinstance(axis, Draw)}
    samples = (options.samples or DEFAULT_SAMPLES) if draws else 1
    if samples * seeds * math.prod(map(len, grids.values())) > MOST_TRIALS:
        raise UsageError(f"The sweep has more trials than the limit of {MOST_TRIALS:,}.")
    choices = []
    for sample in range(samples):
        # A stream for each sample and setting, so more samples leave the earlier ones as they were.
        drawn = {
            path: draw.sample(np.random.default_rng([options.search_seed, sample, _number(path)]))
            for path, draw in draws.items()
        }
        points = itertools.product(*grids.values())
        choices += [dict(zip(grids, point, strict=True)) | drawn for point in points]
    return choices


def _number(path: space.Path) -> int:
    return zlib.crc32(space.name(path).encode(errors="replace"))


def _with(settings: Settings, choice: dict[space.Path, Any]) -> Settings:
    for path, value in choice.items():
        settings = space.put(settings, path, value)
    return settings


def _own_settings(trial: Settings) -> set[str]:
    method = METHODS.get(str(trial.get("algo", Config.model_fields["algo"].default)))
    return method.settings if method else set()
