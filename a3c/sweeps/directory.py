"""A sweep's folder: its list of candidates, and one ordinary run for each trial."""

import hashlib
import itertools
import json
import os
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from a3c.config.reading import dump_yaml
from a3c.errors import UsageError
from a3c.reports.records import SWEEP
from a3c.runs.directory import RunDirectory
from a3c.runs.placement import place, slug
from a3c.runs.store import open_store
from a3c.sweeps.plan import Candidate, Plan

FORMAT = 1
RANKING, BEST, STOPPED = "ranking.json", "best.yaml", "stopped"


@dataclass(frozen=True)
class Trial:
    number: int  # its candidate's, which it keeps when the sweep is widened
    candidate: Candidate
    seed: int
    path: str


class SweepDirectory:
    def __init__(self, location: str) -> None:
        self.store = open_store(location)

    @classmethod
    def placed(cls, out: str | os.PathLike[str] | None, plan: Plan) -> SweepDirectory:
        """With no `out`, the same command finds its unfinished sweep, but never an old result."""
        if out is not None:
            return cls(place(out, None))
        whole = json.dumps([[each.identity for each in plan.candidates], plan.seeds])
        digest = hashlib.sha256(whole.encode()).hexdigest()[:8]
        stem = f"runs/sweep-{slug(plan.candidates[0].given['env'])}-{digest}"
        folders = (cls(place(f"{stem}-{number}", None)) for number in itertools.count(1))
        return next(each for each in folders if RANKING not in each.store.names())

    def enter(self, plan: Plan) -> list[Trial]:
        """Write down the plan, which may add to the one that is there. Return its trials.

        Every candidate's first seed comes before any second one.
        """
        identities, seeds = self._stored()
        wanted = {each.identity: each for each in plan.candidates}
        if set(identities) - wanted.keys() or set(seeds) - set(plan.seeds):
            raise UsageError(
                f"{self.store.location} holds a sweep of other settings. It can be repeated, "
                "or given more values, samples or seeds. Otherwise choose another --out."
            )
        identities = list(dict.fromkeys([*identities, *wanted]))
        seeds = list(dict.fromkeys([*seeds, *plan.seeds]))
        candidates = list(map(json.loads, identities))
        head = {"format": FORMAT, "ranked_by": [plan.options.metric, plan.options.mode]}
        self.write_json(SWEEP, head | {"seeds": seeds, "candidates": candidates})
        return [
            Trial(number, wanted[identity], seed, self.path(f"{number:03d}-seed-{seed}"))
            for seed in seeds
            for number, identity in enumerate(identities, 1)
        ]

    def path(self, name: str) -> str:
        return os.path.join(self.store.location, name)

    def stop(self, number: int) -> None:
        self.store.write(f"{STOPPED}/{number:03d}", b"")

    def stopped(self) -> set[int]:
        """Return the numbers of the candidates that were stopped early."""
        return {int(name) for name in self.store.names(STOPPED) if name.isdecimal()}

    def write_best(self, run: str, varied_keys: Container[str]) -> str:
        """A tuned `envs_per_worker` is written as `envs_per_update`, for any number of workers."""
        settings = RunDirectory(run).settings()
        if (planned := settings.get("planned")) and "envs_per_worker" in varied_keys:
            planned.pop("envs_per_update", None)
            planned["envs_per_worker"] = settings["envs_per_worker"]
            env_count = settings["envs_per_worker"] // settings["rollout_threads"]
            settings["envs_per_update"] = env_count * (settings["gradients_per_update"] or 1)
        self.store.write(BEST, dump_yaml(settings).encode())
        return self.path(BEST)

    def write_json(self, name: str, value: Any) -> None:
        self.store.write(name, json.dumps(value, indent=2).encode() + b"\n")

    def _stored(self) -> tuple[list[str], list[int]]:
        where, data = self.store.location, self.store.read(SWEEP)
        if data is None:
            if taken := [name for name in self.store.names() if not name.startswith(".")]:
                raise UsageError(f"{where} holds {taken[0]}, but no sweep. Choose another --out.")
            return [], []
        try:
            stored = json.loads(data)
            identities = [json.dumps(each, sort_keys=True) for each in stored["candidates"]]
            seeds, readable = list(map(int, stored["seeds"])), stored["format"] == FORMAT
        except ValueError, TypeError, KeyError:
            readable = False
        if not readable:
            raise UsageError(f"{where}/{SWEEP} is damaged, or of a newer version of a3c.")
        return identities, seeds
