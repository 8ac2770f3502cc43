"""Fits a replay into the memory that the workers have."""

from a3c.agents.replay import bytes_per_transition
from a3c.config.defaults import Measured, defaults_for, filled
from a3c.config.settings import Config
from a3c.envs.actions import ActionMap
from a3c.envs.observations import ObservationMap
from a3c.errors import UsageError
from a3c.runs.snapshot import Blueprint


def sized_replay(config: Config, blueprint: Blueprint, measured: Measured, memory: int) -> Config:
    """Refuse a replay that cannot fit in `memory`; an automatic one takes at most half of it."""
    observations = ObservationMap(blueprint.observation_space, config.model)
    each = bytes_per_transition(observations, ActionMap(blueprint.action_space), measured.frames)
    if (size := config.replay.size) is None:
        usual = defaults_for(config.algo, measured.kind)
        size = min(usual["replay.size"], memory // 2 // each)
        if size < (config.replay.batch or usual["replay.batch"]):
            raise UsageError(
                f"A transition takes {each:,} bytes, and the workers have {memory:,}: "
                "too few for a replay. Use smaller observations, or algo=async-q, which has none."
            )
        return filled(config, {"replay.size": size})
    if size * each > memory:
        raise UsageError(
            f"replay.size={size:,} needs {size * each / 1e9:,.1f} GB, and the workers have "
            f"{memory / 1e9:,.1f} GB. Lower it to at most {memory // each:,}."
        )
    return config
