"""Builds the fastest batch that an environment offers, and measures a new environment."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from a3c.config.defaults import Kind, Measured
from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.copies import Copies
from a3c.envs.env_errors import wrap_env_errors
from a3c.envs.isolated_copies import IsolatedCopies
from a3c.envs.managed_env import InstanceId, ManagedVectorEnv
from a3c.envs.native import Native
from a3c.envs.source import EnvSource
from a3c.envs.vector import Envs

PROBE_STEPS = 5
PROBE_SECONDS = 1.0


def build(
    source: EnvSource,
    config: Config,
    indices: range = range(1),
    pulse: Callable[[], None] = lambda: None,
    *,
    training: bool = False,
) -> Envs:
    """Outside training the plain environment comes first: its seeds are what users replay."""
    if args := source.atari_args:
        from a3c.envs.atari import Atari

        with wrap_env_errors():
            return Atari(args, len(indices), config)
    if config.isolate_envs and source.has_entry("entry_point"):
        return IsolatedCopies(source, indices, config, pulse, autoreset=training)
    if not source.has_entry("entry_point") or (
        training and uses_vector_entry_point(source, config)
    ):
        instance_id = InstanceId(config.seed, indices[0])
        return Native(ManagedVectorEnv(source, instance_id, len(indices)), config.model)
    return Copies(source, indices, config, pulse, autoreset=training)


def uses_vector_entry_point(source: EnvSource, config: Config) -> bool:
    """Return whether training steps all of a worker's environments in one call."""
    if source.atari_args or config.isolate_envs:
        return False
    return source.has_entry("vector_entry_point") and source.vector_takes_args()


def seeds(count: int, *key: int) -> list[int]:
    """Return unrelated seeds for each key. ALE takes 31 bits, and adds a row's number to some."""
    return (np.random.SeedSequence([len(key), *key]).generate_state(count) >> 2).tolist()


def measure(envs: Envs, build_seconds: float) -> Measured:
    """Time a few steps of one environment."""
    resets = [_timed(lambda: envs.reset([0]))]
    steps: list[float] = []
    while len(steps) < PROBE_STEPS and sum(steps) < PROBE_SECONDS and not envs.episodes:
        steps.append(_timed(lambda: envs.step(_allowed_action(envs))))
    kind: Kind = "continuous" if envs.actions.real_count else "discrete"
    if envs.observations.images:
        kind = "atari" if envs.protocol() else "images"
    slowest = max(build_seconds, *resets, *steps)
    return Measured(kind, statistics.median_low(steps), slowest, envs.frames, envs.time_limit)


def _allowed_action(envs: Envs) -> Action:
    sizes = envs.actions.choice_sizes
    choices = np.zeros((1, len(sizes)), np.int64)
    if envs.mask is not None:
        choices[0] = [part.argmax() for part in np.split(envs.mask[0], np.cumsum(sizes)[:-1])]
    return Action(choices, np.zeros((1, envs.actions.real_count), np.float32))


def _timed(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
