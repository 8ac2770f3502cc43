"""Ranks a sweep's candidates by their trials' run folders."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from a3c.errors import UsageError, suggest
from a3c.reports.figures import Estimate, estimate, written
from a3c.reports.records import Record, statuses
from a3c.sweeps.directory import Trial
from a3c.sweeps.plan import Plan


@dataclass(frozen=True)
class Standing:
    """One candidate's result. `margin` is half the 95% interval of `mean`, over the seeds."""

    settings: dict[str, Any]  # those that the sweep varied
    label: str
    mean: float | None
    margin: float | None
    statuses: list[str]  # of each seed
    runs: list[str]  # the folders of the trials that ended


@dataclass(frozen=True)
class Sweep(os.PathLike[str]):
    """A sweep that has ended. It stands for its path, as in `a3c.report(sweep)`."""

    path: str
    metric: str
    ranking: list[Standing]  # best first
    best_config: str  # the path of a file for `a3c train`

    def __fspath__(self) -> str:
        return self.path

    def table(self) -> str:
        rows = [("rank", written(self.metric), "trials", "settings")]
        for rank, each in enumerate(self.ranking, 1):
            score = "-" if each.mean is None else str(Estimate(each.mean, each.margin))
            rows.append((str(rank), score, statuses(each.statuses), each.label))
        a, b, c = (max(len(row[column]) for row in rows) for column in range(3))
        return "\n".join(f"{row[0]:>{a}}  {row[1]:<{b}}  {row[2]:<{c}}  {row[3]}" for row in rows)


def rank(plan: Plan, trials: Sequence[Trial], stopped: set[int]) -> tuple[str, list[Standing]]:
    """Return the metric, and the candidates. One that lacks a seed, or its end, follows."""
    records: defaultdict[int, list[Record]] = defaultdict(list)
    for trial in trials:
        records[trial.number].append(Record(trial.path))
    results = [run for runs in records.values() for run in runs if run.ended]
    criterion = plan.criterion(results)
    metric = criterion.metric
    _check_metric(metric, results)
    ranked = []
    for number, candidate in {trial.number: trial.candidate for trial in trials}.items():
        runs = records[number]
        ended = [run for run in runs if run.ended]
        score = estimate(ended, metric)
        whole = number not in stopped and all(r.ended and metric in r.results for r in runs)
        skipped = "skipped" if number in stopped else "unfinished"
        found = [run.status if run.summary else skipped for run in runs]
        mean, margin = score or (None, None)
        paths = [run.path for run in ended]
        standing = Standing(candidate.varied, candidate.label, mean, margin, found, paths)
        ranked.append(((not ended, not whole, *criterion.place(ended), number), standing))
    return metric, [standing for _, standing in sorted(ranked, key=lambda pair: pair[0])]


def _check_metric(metric: str, ended: list[Record]) -> None:
    known = sorted({name for run in ended for name in run.results})
    if ended and metric not in known:
        hint = suggest(metric, known)
        raise UsageError(
            f"No trial has a value for metric={metric}.{hint} They have {', '.join(known)}. "
            "Repeat the command with one of these as metric=; no trial is run again."
        )
