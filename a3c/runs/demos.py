"""A run's demonstrations. It keeps a copy, so that it can be resumed wherever it is."""

import logging
from pathlib import Path

from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.envs import demo_columns, demo_file
from a3c.envs.actions import ActionMap
from a3c.envs.demo_formats import read_demonstrations
from a3c.envs.demos import Demos
from a3c.envs.observations import ObservationMap
from a3c.errors import about
from a3c.runs.checkpoint import Checkpoint
from a3c.runs.directory import RunDirectory
from a3c.runs.snapshot import Blueprint

log = logging.getLogger("a3c")

COPY = "imitated.npz"


class DemosFile:
    """Read at once, so that a bad file starts no process; `fitted` when the spaces are known."""

    def __init__(self, config: Config, run: RunDirectory, stored: Checkpoint | None) -> None:
        self._config, self._run, self._name = config, run, f"demos={config.demos}"
        copy = run.store.read(COPY) if stored and stored.config.demos == config.demos else None
        if copy is not None:
            log.info("Going on with the run's copy of %s.", config.demos)
        self._new: bytes | None = None
        with about(self._name):
            if copy is None:
                self._columns, self._new = read_demonstrations(Path(chosen(config.demos)))
            else:
                self._columns = demo_file.unpacked(copy)

    def fitted(self, blueprint: Blueprint, time_limit: int | None = None) -> Demos:
        config = self._config
        observations = ObservationMap(blueprint.observation_space, config.model)
        episodic = config.method.learns_reward or config.model.memory != "none"
        with about(self._name):
            demos, warnings = demo_columns.convert_columns(
                self._columns,
                observations,
                ActionMap(blueprint.action_space),
                episodic=episodic,
                uses_termination=config.method.plays,
                time_limit=time_limit,
            )
        for warning in warnings:
            log.warning("%s: %s", self._name, warning)
        return demos

    def keep(self) -> None:
        """Call this once nothing more can be refused."""
        if self._new:
            self._run.store.write(COPY, self._new)
        self._new, self._columns = None, {}
