"""Early stopping: Tune's ASHA judges each candidate on its first seed."""

from collections.abc import Iterable
from statistics import fmean
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler

from a3c.config.settings import Config
from a3c.runs.metrics import Line
from a3c.sweeps.plan import Plan

MILESTONES = 25, 50  # percent of a trial
JUDGED_SHARE = 0.2  # of the training so far: a table's line may be of a single episode


def progress(config: Config, line: Line) -> float:
    limits = {
        "steps": config.steps,
        "seconds": config.max_seconds,
        "episodes": config.table.episodes,
    }
    shares = (line.get(key, 0) / limit for key, limit in limits.items() if limit)
    return 100 * max(shares, default=0)


class Milestones:
    """Picks out the lines of metrics that lead up to each milestone."""

    def __init__(self, config: Config, earlier: Iterable[Line] = ()) -> None:
        self._config, self._passed = config, 0
        self._lines: list[Line] = []
        for line in earlier:
            self.stretch(line)

    def stretch(self, line: Line) -> list[Line]:
        """Return the latest lines if this one is the first after a milestone, else none."""
        percent = progress(self._config, line)
        passed = sum(percent >= each for each in MILESTONES)
        if self._passed == len(MILESTONES) or percent >= 100:
            return []
        self._lines.append(line)
        if passed <= self._passed:
            return []
        self._passed, start = passed, (1 - JUDGED_SHARE) * percent
        return [each for each in self._lines if progress(self._config, each) >= start]


class Judge:
    """Tune would keep its scheduler in a pickle; this one learns its past from the runs."""

    def __init__(self, plan: Plan) -> None:
        # While trials race to `stop_return`, the one with the higher return is ahead.
        criterion = plan.criterion()
        racing = criterion.metric in ("steps", "seconds", "train_seconds", "wall_seconds")
        self.judged = False
        self.metric, self._sign = (
            ("return_mean", 1) if racing else (criterion.metric, criterion.sign)
        )
        self._asha: Any = ASHAScheduler(
            time_attr="percent",
            metric="score",
            mode="max",
            grace_period=MILESTONES[0],
            reduction_factor=2,
            max_t=MILESTONES[-1] + 1,
            stop_last_trials=False,
        )

    def recall(self, number: int, config: Config, lines: Iterable[Line]) -> None:
        for stretch in filter(None, map(Milestones(config).stretch, lines)):
            self.stops(number, config, stretch)

    def stops(self, number: int, config: Config, stretch: list[Line]) -> bool:
        """Whether the candidate is in the worse half of those that got as far before it."""
        scores = [line[self.metric] for line in stretch if line.get(self.metric) is not None]
        if not scores:
            return False
        self.judged = True
        trial = SimpleNamespace(trial_id=number)
        self._asha.on_trial_add(None, trial)
        result = {"percent": progress(config, stretch[-1]), "score": self._sign * fmean(scores)}
        return self._asha.on_trial_result(None, trial, result) == self._asha.STOP
