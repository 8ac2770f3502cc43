"""Puts together the runs that differ only in their seed, and names each group."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from a3c.config.methods import OWN_SETTINGS
from a3c.reports.figures import Estimate, assignments, estimate, written
from a3c.reports.order import Criterion
from a3c.reports.records import Record, asked_of

KEYS_ALWAYS_NAMED = 3  # further ones only where two labels would be the same
# These say how a run is kept and watched, not what it learns.
_INCIDENTAL = {"seed", "dashboard", "env_timeout", "wait_seconds", "restarts_per_minute"}
_INCIDENTAL |= {"checkpoint_seconds", "keep_checkpoints", "metrics_seconds"}
_OUTCOME = "steps", "episodes", "return_mean", "eval_return_mean"


@dataclass
class Group:
    settings: dict[str, Any]
    records: list[Record]
    label: str = ""

    @cached_property
    def counted(self) -> list[Record]:
        """A run that was cut short would drag down the means, and a repeat is no new sample."""
        outcomes = {
            repr([run.settings.get("seed"), *map(run.results.get, _OUTCOME)]): run
            for run in [run for run in self.records if run.whole] or self.records
        }
        return list(outcomes.values())

    def estimate(self, metric: str) -> Estimate | None:
        return estimate(self.counted, metric)


def by_environment(records: Sequence[Record]) -> dict[str, list[Group]]:
    """Return each environment's groups, best first."""
    found: defaultdict[str, dict[str, Group]] = defaultdict(dict)
    for record in records:
        settings = {key: x for key, x in record.settings.items() if key not in _INCIDENTAL}
        if not record.lines:  # it never came to choose its automatic settings
            settings = {key: x for key, x in settings.items() if x is not None}
        groups = found[written(settings.get("env"))]
        identity = assignments(sorted(settings.items(), key=lambda pair: pair[0]))
        groups.setdefault(identity, Group(settings, [])).records.append(record)
    for groups in found.values():
        _label(list(groups.values()))
    return {env: _ordered(list(groups.values())) for env, groups in found.items()}


def criterion_of(groups: Sequence[Group]) -> Criterion:
    runs = [record for group in groups for record in group.records]
    return Criterion.of([group.settings for group in groups], runs, *asked_of(runs))


def differing(groups: Sequence[Group]) -> list[str]:
    """Return the settings that two groups both have, with different values; `algo` first."""
    values: defaultdict[str, set[str]] = defaultdict(set)
    for group in groups:
        for key, value in group.settings.items():
            values[key].add(repr(value))
    for key in values:  # a free-form setting differs from its absence too
        if key.startswith(("env_args.", "rllib.")) and any(key not in g.settings for g in groups):
            values[key].add("")
    keys = [key for key, seen in values.items() if len(seen) > 1]
    return sorted(keys, key=lambda key: (key != "algo", key.partition(".")[0] not in OWN_SETTINGS))


def _label(groups: Sequence[Group]) -> None:
    """Name each by its method, and by settings in which it differs from others of that method."""
    by_method: defaultdict[str, list[Group]] = defaultdict(list)
    for group in groups:
        group.label = written(group.settings.get("algo"))
        by_method[group.label].append(group)
    for alike in by_method.values():
        for number, key in enumerate(differing(alike)):
            uses = Counter(group.label for group in alike)
            for group in alike:
                if key in group.settings and (number < KEYS_ALWAYS_NAMED or uses[group.label] > 1):
                    group.label += " " + assignments([(key, group.settings[key])])


def _ordered(groups: list[Group]) -> list[Group]:
    place = criterion_of(groups).place
    return sorted(groups, key=lambda x: (not any(run.whole for run in x.records), place(x.counted)))
