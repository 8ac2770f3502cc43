"""Progress on standard error: a live display on a terminal, plain lines elsewhere."""

import logging
import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from a3c.config.methods import PLANNING
from a3c.config.settings import Config
from a3c.runs.divergence import TRUE_RETURN
from a3c.runs.metrics import Line

PLAIN_SECONDS = 5.0


class Display(logging.Handler):
    """While open, it also shows the `a3c` logger's messages, above the live line."""

    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._live: Progress | None = None
        self._printed = -PLAIN_SECONDS

    def __enter__(self) -> Display:
        log = logging.getLogger("a3c")
        self._before = log.level, log.propagate
        log.addHandler(self)
        log.setLevel(log.level or logging.INFO)
        log.propagate = False
        return self

    def __exit__(self, *_: object) -> None:
        log = logging.getLogger("a3c")
        log.removeHandler(self)
        log.setLevel(self._before[0])
        log.propagate = self._before[1]
        if self._live:
            self._live.stop()

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(record.getMessage(), emoji=False)

    def show(self, line: Line, config: Config, seconds: float) -> None:
        """`seconds` is this invocation's training time."""
        if not logging.getLogger("a3c").isEnabledFor(logging.INFO):
            return
        text = _describe(line, config, seconds)
        if self._console.is_interactive:
            if self._live is None:
                columns = BarColumn(bar_width=12), TextColumn("{task.description}")
                self._live = Progress(*columns, console=self._console, auto_refresh=False)
                self._task = self._live.add_task(text, total=config.steps)
                self._live.start()
            self._live.update(self._task, completed=line["steps"], description=text, refresh=True)
        elif time.monotonic() - self._printed >= PLAIN_SECONDS:
            self._printed = time.monotonic()
            self._console.print(text)


def _rounded(score: float) -> str:
    return f"{score:,.{1 + (abs(score) < 10)}f}"


def _describe(line: Line, config: Config, seconds: float) -> str:
    rate, mean = line["steps_per_second"], line["return_mean"]
    if not config.method.plays and "policy_loss" in line:
        return f"{line['steps']:,} steps  loss {line['policy_loss']:.4g}"
    if config.family is PLANNING:
        return f"{line['steps']:,} sweeps  value at the start {line['start_value']:.6g}"
    parts = [f"{line['steps']:,} steps", f"{rate:,.{0 if rate >= 10 else 1}f} steps/s"]
    if mean is None and "stage" in line:
        parts.append(f"stage {line['stage']:.3g}")
        mean = line.get("stage_return_mean")
    parts.append("no episode yet" if mean is None else f"return {_rounded(mean)}")
    if (true := line.get(TRUE_RETURN)) is not None:
        parts.append(f"true score {_rounded(true)}")
    left = []
    if config.steps and rate:
        left.append((config.steps - line["steps"]) * config.runs / rate)
    if config.table.episodes and line["episodes"] and rate:
        to_go = config.table.episodes / line["episodes"] - 1
        left.append(to_go * line["steps"] * config.runs / rate)
    if config.max_seconds:
        left.append(config.max_seconds - seconds)
    if left:
        parts.append(f"{timedelta(seconds=round(min(max(0, min(left)), 1e9)))} left")
    return "  ".join(parts)
