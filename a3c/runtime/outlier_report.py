"""Reports the outliers that workers left out of the statistics, in the trainer's process."""

import logging

from a3c.models.moments import Statistics
from a3c.models.observation_monitor import OBSERVATION_OUTLIERS
from a3c.models.reward_statistics import REWARD_OUTLIERS

log = logging.getLogger("a3c")

_MESSAGES = {
    OBSERVATION_OUTLIERS: "An observation outlier (%.3g from the mean) was clipped and left out of "
    "the statistics. The metric observation_outliers counts them.",
    REWARD_OUTLIERS: "A reward outlier (magnitude %.3g) was clipped; rewards of that magnitude "
    "count in full if they recur. The metric reward_outliers counts the clipped ones.",
}


def select_outliers(statistics: Statistics) -> Statistics:
    """Return the moments of the outliers' magnitudes, by metric name."""
    return {name: statistics[name] for name in _MESSAGES if name in statistics}


class OutlierReport:
    """Logs one line for each kind of outlier."""

    def __init__(self, initial_statistics: Statistics) -> None:
        self._initial_counts = {
            k: x.samples for k, x in select_outliers(initial_statistics).items()
        }
        self._logged_names: set[str] = set()

    def report_outliers(self, statistics: Statistics) -> dict[str, int]:
        """Log the kinds that are new in this invocation, and return the nonzero counts."""
        outliers = select_outliers(statistics)
        for name, moments in outliers.items():
            is_new = moments.samples > self._initial_counts.get(name, 0)
            if is_new and name not in self._logged_names:
                self._logged_names.add(name)
                log.warning(_MESSAGES[name], float(moments.mean))
        return {name: int(moments.samples) for name, moments in outliers.items()}
