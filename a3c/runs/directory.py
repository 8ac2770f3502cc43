"""A run directory: which checkpoints it has, which is best, and its summary."""

import contextlib
import json
import logging
import math
import os
import re
from collections.abc import Collection
from typing import Any

from a3c.config.methods import METHODS
from a3c.config.parsing import parse
from a3c.config.reading import to_yaml
from a3c.config.settings import Config
from a3c.errors import UsageError
from a3c.runs import checkpoint
from a3c.runs.checkpoint import MANIFEST, Checkpoint, Damaged
from a3c.runs.store import StoreError, open_store

log = logging.getLogger("a3c")

CONFIG, SUMMARY, METRICS = "config.yaml", "summary.json", "metrics.jsonl"
CHECKPOINTS, BEST = "checkpoints", "checkpoints/best.json"
_FOLDER = re.compile(r"(\d+)-step-\d+")


class RunDirectory:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.store = open_store(location)

    def check_writable(self, *, resume: bool) -> None:
        """Refuse to write over a run, or over files that only share a run's names."""
        where = self.store.location
        if self.checkpoints():
            if not resume:
                raise UsageError(
                    f"{where} holds a run. Continue it with --resume, or choose another --out."
                )
        elif self.summary().get("last_checkpoint"):
            raise Damaged(f"The checkpoints of {where} are missing.")
        elif taken := sorted({CONFIG, SUMMARY, METRICS} & set(self.store.names())):
            self._refuse_if_weightless("be resumed or written over. Choose another --out")
            raise UsageError(f"{where} holds {taken[0]}, but no run. Choose another --out.")

    def checkpoints(self) -> list[str]:
        """Return the folders of completed checkpoints, oldest first."""
        return [folder for folder in self._folders().values() if self._completed(folder)]

    def newest(self, *, optimizer: bool) -> tuple[str, Checkpoint] | None:
        """Return the newest whole checkpoint, or None only if none was ever completed."""
        damage = []
        for folder in reversed(self.checkpoints()):
            try:
                found = checkpoint.read(self.store, folder, optimizer=optimizer)
            except Damaged as error:
                damage.append(str(error))
                continue
            for message in damage:
                log.warning("%s Using %s.", message, folder)
            return folder, found
        if damage:
            raise Damaged("\n".join(damage))
        return None

    def policy(self) -> Checkpoint:
        """Return the checkpoint at this very path, or the run's best, or else its newest."""
        if MANIFEST in self.store.names():
            return checkpoint.read(self.store, ".", optimizer=False)
        if best := self.standing_best():
            try:
                return checkpoint.read(self.store, best["checkpoint"], optimizer=False)
            except Damaged as error:
                log.warning("%s Looking for the newest whole one.", error)
        if newest := self.newest(optimizer=False):
            return newest[1]
        self._refuse_if_weightless("be loaded or played. `a3c report` shows it")
        raise UsageError(f"There is no run or checkpoint at {self.store.location}.")

    def save(self, state: Checkpoint) -> str:
        """Write under a number that no earlier attempt, finished or not, has had."""
        number = max(self._folders(), default=0) + 1
        folder = f"{CHECKPOINTS}/{number:06d}-step-{state.snapshot.counters.steps}"
        try:
            checkpoint.write(self.store, folder, state)
        except StoreError:
            with contextlib.suppress(StoreError):
                self.store.delete(folder)
            raise
        return folder

    def prune(self, keep: int, spare: Collection[str | None]) -> None:
        kept = {*self.checkpoints()[-keep:], *spare, (self.best() or {}).get("checkpoint")}
        for folder in self._folders().values():
            if folder not in kept:
                self.store.delete(f"{folder}/{MANIFEST}")  # first, so none is ever half there
                self.store.delete(folder)

    def best(self) -> dict[str, Any] | None:
        """Return the best checkpoint's folder, under `checkpoint`, with its evaluation."""
        best = self._read_json(BEST)
        named = best.get("checkpoint") in self._folders().values()
        return best if named and isinstance(best.get("return_mean"), int | float) else None

    def standing_best(self) -> dict[str, Any] | None:
        """Return `best`, unless most of the training came after the last evaluation."""
        best, newest = self.best(), self.checkpoints()[-1:]
        if best and newest:
            outgrown = int(newest[0].rpartition("-")[2]) > 2 * best.get("ranked_until", math.inf)
            return None if outgrown else best
        return None

    def set_best(self, folder: str, evaluation: dict[str, Any]) -> None:
        self._write_json(BEST, {**evaluation, "checkpoint": folder})

    def forget_damaged_best(self) -> None:
        """Else its score would keep every whole checkpoint from taking its place."""
        if best := self.best():
            try:
                checkpoint.read(self.store, best["checkpoint"], optimizer=False)
            except Damaged:
                self.store.delete(BEST)

    def summary(self) -> dict[str, Any]:
        return self._read_json(SUMMARY)

    def write_summary(self, summary: dict[str, Any]) -> None:
        self._write_json(SUMMARY, summary)

    def settings(self) -> dict[str, Any]:
        """Return `config.yaml` unchecked: another version may have written it."""
        found = parse(self.store.read(CONFIG) or b"", f"{self.store.location}/{CONFIG}")
        return found if isinstance(found, dict) else {}

    def write_config(self, config: Config) -> None:
        self.store.write(CONFIG, to_yaml(config).encode())

    def _refuse_if_weightless(self, what: str) -> None:
        try:
            algo = str(self.settings().get("algo"))
        except UsageError:  # some other program's file
            return
        if algo in METHODS and METHODS[algo].family.model is None:
            raise UsageError(
                f"{self.store.location} holds a run of RLlib's {algo}, which keeps curves and a "
                f"summary for comparison, but no weights. So it cannot {what}."
            )

    def _folders(self) -> dict[int, str]:
        matches = filter(None, map(_FOLDER.fullmatch, self.store.names(CHECKPOINTS)))
        return dict(sorted((int(match[1]), f"{CHECKPOINTS}/{match[0]}") for match in matches))

    def _completed(self, folder: str) -> bool:
        return MANIFEST in self.store.names(folder)

    def _read_json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.store.read(name) or b"{}"))
        except ValueError, TypeError:
            log.warning("%s/%s is damaged, and is left aside.", self.store.location, name)
            return {}

    def _write_json(self, name: str, value: dict[str, Any]) -> None:
        self.store.write(name, json.dumps(value, indent=2).encode() + b"\n")
