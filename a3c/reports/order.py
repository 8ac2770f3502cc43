"""Which of two sets of runs is the better. Sweeps and reports both go by this."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from a3c.config.methods import METHODS, TABLES
from a3c.reports.figures import estimate
from a3c.reports.records import Record

_PREDICTING = [
    name for name, x in METHODS.items() if x.family is TABLES and "exploration" not in x.settings
]
_NEVER_PLAYING = [name for name, x in METHODS.items() if not x.plays]


@dataclass(frozen=True)
class Criterion:
    metric: str
    sign: int  # 1 if a higher `metric` is better, else -1
    racing: bool  # whether all stop at one `stop_return`

    @classmethod
    def of(
        cls,
        settings: Sequence[Mapping[str, Any]],
        runs: Sequence[Record],
        metric: str | None,
        mode: str | None,
    ) -> Criterion:
        """Choose what the user left open. `runs` is empty until there are results."""
        targets = [each.get("stop_return") for each in settings]
        racing = all(target is not None and target == targets[0] for target in targets)
        if not metric:
            # Racers all score about their target, and a fixed policy whatever is learned of it.
            predicting = all(each.get("algo") in _PREDICTING for each in settings)
            measured = predicting and (not runs or any("rms_error" in x.results for x in runs))
            metric = "steps" if racing else "rms_error" if measured else "return_mean"
            if all(each.get("algo") in _NEVER_PLAYING for each in settings):
                metric = "policy_loss"
        costs = metric == "steps" or metric.endswith(("seconds", "error", "loss"))
        return cls(metric, -1 if (mode or ("min" if costs else "max")) == "min" else 1, racing)

    def place(self, runs: Sequence[Record]) -> tuple[float, float]:
        """Return a key that sorts the better runs first."""
        solved = sum(run.status == "solved" for run in runs) / len(runs) if runs else 0
        # Among those that never solved, the steps only repeat the limit.
        if self.metric == "steps" and not solved and (score := estimate(runs, "return_mean")):
            return 0, -score.mean
        score = estimate(runs, self.metric)
        return -solved * self.racing, -self.sign * score.mean if score else math.inf
