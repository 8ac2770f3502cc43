"""What `a3c.train` hands to a method's engine."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from a3c.envs.process_state import restore_script_state
from a3c.errors import UsageError
from a3c.runs.checkpoint import Checkpoint
from a3c.runs.directory import RunDirectory
from a3c.runs.metrics import Line
from a3c.runs.progress import Display
from a3c.runtime.interrupts import Interrupts
from a3c.runtime.messages import Job

Callback = Callable[[Line], Any]


def asks_to_stop(callback: Callback | None, line: Line) -> bool:
    """Only True does: a callback may return what `file.write` gave it."""
    restore_script_state()
    answer = callback and callback(dict(line))
    return answer is True or answer is np.True_


@dataclass(frozen=True)
class Session:
    """One invocation of a run, whose directory is locked by now.

    An engine takes this, writes the run, and returns the settings in force and the summary.
    """

    job: Job
    run: RunDirectory
    folder: str | None  # that `stored` was read from
    stored: Checkpoint | None  # when resuming
    address: str | None
    callback: Callback | None
    display: Display
    interrupts: Interrupts
    launched: float  # by `time.monotonic`

    def __post_init__(self) -> None:
        if self.address and self.job.config.workers == 0:
            raise UsageError("workers=0 trains in this process, so it takes no --address.")
