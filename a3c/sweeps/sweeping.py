"""`a3c.sweep`: plans the trials, runs those that have not ended, and ranks them all."""

import dataclasses
import logging
import os
from typing import Any

from a3c.config import reading
from a3c.config.reading import ConfigSource, Settings
from a3c.errors import TrainingError
from a3c.reports.records import Record
from a3c.runs.progress import Display
from a3c.runtime.interrupts import Interrupts
from a3c.sweeps.directory import RANKING, STOPPED, SweepDirectory
from a3c.sweeps.plan import plan
from a3c.sweeps.ranking import Sweep, rank

log = logging.getLogger("a3c")


def sweep(
    config: ConfigSource = None,
    *,
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    **settings: Any,
) -> Sweep:
    """Train with each choice of settings and each seed, and rank the choices.

    It takes what `train` takes. A setting varies if it is given a list, a range, or text such
    as "loguniform(1e-4, 1e-2)". The sweep's own keywords are `samples`, `search_seed`, `metric`,
    `mode`, `early_stop` and `parallel`. After a stop of any kind, the same call goes on.
    """
    base = reading.read(config)
    return run(base, reading.merge(base, reading.nest(settings)), out=out, address=address)


def run(
    config: Settings, settings: Settings, *, out: str | os.PathLike[str] | None, address: str | None
) -> Sweep:
    """`config` is the part of `settings` that a preset or file gave."""
    planned = plan(config, settings)
    folder = SweepDirectory.placed(out, planned)
    location = folder.store.location
    with Display(), folder.store.exclusive():
        trials = folder.enter(planned)
        if not planned.options.early_stop:
            folder.store.delete(STOPPED)
        stopped = folder.stopped()
        counts = len(planned.candidates), len(planned.seeds)
        log.info("Sweeping %d candidate(s) x %d seed(s), in %s", *counts, location)
        if pending := [t for t in trials if t.number not in stopped and not Record(t.path).whole]:
            from a3c.sweeps import tuning

            folder.store.delete(RANKING)
            with Interrupts() as interrupts:
                tuning.run(planned, folder, trials, pending, address, interrupts)
                if interrupts.signal:
                    log.warning("Stopped. The same command goes on from here.")
                interrupts.check()
        metric, ranking = rank(planned, trials, folder.stopped())
        if not ranking[0].runs:
            raise TrainingError(f"Every trial failed. Their folders are in {location}.")
        best = folder.write_best(ranking[0].runs[0], ranking[0].settings)
        rows = list(map(dataclasses.asdict, ranking))
        folder.write_json(RANKING, {"metric": metric, "ranking": rows})
    return Sweep(location, metric, ranking, best)
