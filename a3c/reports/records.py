"""What a run directory says of its results, whether or not the run has ended."""

import contextlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from a3c.config.reading import dotted
from a3c.errors import UsageError
from a3c.runs import metrics
from a3c.runs.directory import CONFIG, METRICS, SUMMARY, RunDirectory

DEEPEST = 2  # a folder of sweeps, each a folder of runs
SWEEP = "sweep.json"


class Record:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._run = RunDirectory(location)
        self.path = self._run.store.location
        self._columns: dict[str, np.ndarray] = {}

    @cached_property
    def settings(self) -> dict[str, Any]:
        """By dotted key."""
        return dotted(self._run.settings())

    @cached_property
    def summary(self) -> dict[str, Any]:
        return self._run.summary()

    @cached_property
    def lines(self) -> list[dict[str, float]]:
        """The metrics that are numbers."""
        found = (numbers(line) for line in metrics.read(self._run.store) if isinstance(line, dict))
        return [line for line in found if "steps" in line]

    def column(self, name: str) -> np.ndarray:
        """Return a metric's value in each line, or NaN."""
        if name not in self._columns:
            self._columns[name] = np.array([line.get(name, np.nan) for line in self.lines], float)
        return self._columns[name]

    @property
    def ended(self) -> bool:
        """Whether it met a stop rule, and did not break off."""
        return self.summary.get("status") in ("finished", "solved")

    @property
    def whole(self) -> bool:
        """Whether it ended, and was not stopped early."""
        return self.ended and self.summary.get("reason") != "callback"

    @property
    def status(self) -> str:
        if self.ended and not self.whole:
            return "stopped early"
        return str(self.summary.get("status", "unfinished"))

    @cached_property
    def results(self) -> dict[str, float]:
        """The newest value of each metric, then the summary's figures."""
        found: dict[str, float] = {}
        for line in self.lines:
            found |= line
        best = self.summary.get("best")
        if isinstance(best, dict) and "return_mean" in numbers(best):
            found["eval_return_mean"] = best["return_mean"]
        if "seconds" in found:
            found["train_seconds"] = found["seconds"]
        return found | numbers(self.summary)


def find(location: str | os.PathLike[str]) -> list[Record]:
    """Return the run at `location`, or else the runs below it."""
    if records := [Record(path) for path in _runs_in(os.fspath(location), DEEPEST)]:
        return records
    raise UsageError(f"There is no run or sweep at {os.fspath(location)}.")


def asked_of(records: Iterable[Record]) -> tuple[str | None, str | None]:
    """Return the `metric` and `mode` that were given, if these runs are of one sweep."""
    folders = {os.path.dirname(record.path) for record in records}
    with contextlib.suppress(ValueError, TypeError, KeyError):
        (folder,) = folders
        stored = json.loads(RunDirectory(folder or ".").store.read(SWEEP) or b"")
        metric, mode = (x if isinstance(x, str) else None for x in stored["ranked_by"])
        return metric, mode
    return None, None


def statuses(found: Iterable[str]) -> str:
    return ", ".join(f"{count} {status}" for status, count in Counter(found).most_common())


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e150  # so its square is finite too


def numbers(values: Mapping[str, Any]) -> dict[str, float]:
    return {name: value for name, value in values.items() if is_number(value)}


def _runs_in(location: str, depth: int) -> Iterator[str]:
    names = RunDirectory(location).store.names()
    if CONFIG in names and {METRICS, SUMMARY} & set(names):
        yield location
    elif depth:
        for name in names:
            if not name.startswith("."):
                yield from _runs_in(os.path.join(location, name), depth - 1)
