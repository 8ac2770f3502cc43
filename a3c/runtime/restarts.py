"""Decides when failures are bad luck, and when they are the run's end."""

import logging
import time
from collections import Counter, deque

from a3c.errors import EnvError, TrainingError

log = logging.getLogger("a3c")

FUTILE_STREAK = 5


class RestartBudget:
    """A rate, so a long run may have any number; and a streak, for what can never work."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._recent: deque[tuple[float, str]] = deque()
        self._streaks: Counter[str] = Counter()
        self._shown: set[str] = set()

    def spend(self, who: str, cause: str, *, futile: bool, workers: int) -> None:
        """Note that `who` failed, having done nothing of use if `futile`. Raise at a limit."""
        now = time.monotonic()
        self._recent.append((now, f"{who}: {cause}"))
        while self._recent[0][0] < now - 60:
            self._recent.popleft()
        self._streaks[who] = self._streaks[who] + 1 if futile else 0
        log.warning("%s: %s", who.capitalize(), self._once(cause))
        if self._streaks[who] >= FUTILE_STREAK:
            kind = EnvError if cause.startswith("The environment") else TrainingError
            raise kind(f"Giving up: {who} failed {FUTILE_STREAK} times in a row. {_gist(cause)}")
        if len(self._recent) > self._per_minute * -(-max(1, workers) // 8):
            raise TrainingError(
                f"Giving up after {len(self._recent)} failure(s) in a minute "
                f"(restarts_per_minute={self._per_minute}). First, {_gist(self._recent[0][1])}"
            )

    def _once(self, cause: str) -> str:
        """Give a traceback the first time only; its message may differ from case to case."""
        where = "".join(line for line in cause.splitlines() if line.startswith("  File "))
        seen = where in self._shown
        self._shown.add(where)
        return _gist(cause) if seen else cause


def _gist(cause: str) -> str:
    """Return the first line, and of a traceback the one that names the exception."""
    first, *rest = cause.splitlines()
    frames = [i for i, line in enumerate(rest) if line.startswith("  File ")]
    ending = [line for line in rest[frames[-1] :] if line[:1] != " "] if frames else rest[-1:]
    return " ".join([first, *ending[:1]])
