"""The reward that `airl` or `maxent-irl` learned: to query, and to train a new agent on."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from a3c.config.methods import METHODS
from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.envs import demo_columns
from a3c.envs.moves import Moves
from a3c.errors import UsageError, about
from a3c.models.table import Table
from a3c.rewards.shaping import Reward
from a3c.runs import checkpoint
from a3c.runs.checkpoint import Checkpoint
from a3c.runs.directory import RunDirectory
from a3c.runs.loading import encoder_of, policy_of
from a3c.runs.snapshot import Blueprint

LEARN_ONE = [name for name, method in METHODS.items() if method.learns_reward]
COPY = "reward"  # a checkpoint's folder, in a run that trains on it


class LearnedReward:
    """`reward(observation, action)` is what a step pays. Nothing is owed after a termination."""

    def __init__(self, stored: Checkpoint, allow_import: bool, encoder: type | None) -> None:
        if (algo := stored.config.algo) not in LEARN_ONE:
            raise UsageError(f"algo={algo} learns no reward; {' and '.join(LEARN_ONE)} do.")
        self.stored, self._encoder = stored, encoder or encoder_of(stored.config, allow_import)

    def __call__(self, observation: Any, action: Any) -> float:
        return float(self.batch([observation], [action])[0])

    def batch(self, observations: Sequence[Any], actions: Sequence[Any]) -> np.ndarray:
        """Return the reward of each pair of a raw observation and an action."""
        if not 0 < len(observations) == len(actions):
            raise UsageError("Give as many actions as observations, and at least one.")
        model = self._model
        seen = model.observations.from_list(observations)
        action = demo_columns.action_from_list(model.actions, actions)
        if isinstance(model, Table):
            assert model.reward is not None and action.choices is not None
            return model.reward[model.states.numbers(seen), action.choices[:, 0]].astype(float)
        rewards: np.ndarray = model.reward.rewards(model.inputs(seen), action)
        return rewards.astype(float)

    @cached_property
    def _model(self) -> Any:
        """Built where it is used, so that only arrays travel to the workers."""
        return policy_of(self.stored, False, self._encoder).model


class FromRun:
    """The `Payer` of `reward.from_run`. A run keeps a copy, since the other may change or go."""

    def __init__(
        self, config: Config, run: RunDirectory, *, resuming: bool, allow_import: bool
    ) -> None:
        self._name, self._new = f"reward.from_run={config.reward.from_run}", not resuming
        with about(self._name):
            if resuming:
                stored = checkpoint.read(run.store, COPY, optimizer=False)
            else:
                stored = RunDirectory(chosen(config.reward.from_run)).policy()
            self._reward = LearnedReward(stored, allow_import, None)

    def __call__(self, moves: Moves) -> np.ndarray:
        with about(self._name):
            return self._reward.batch(moves.observations, moves.actions)

    def keep(self, blueprint: Blueprint, run: RunDirectory) -> None:
        stored = self._reward.stored
        stored.blueprint.check_spaces(
            blueprint.observation_space, blueprint.action_space, self._name
        )
        if self._new:
            checkpoint.write(run.store, COPY, stored)


def keep_reward(reward: Reward | None, blueprint: Blueprint, run: RunDirectory) -> None:
    """If the reward is a learned one, refuse other spaces, or else make the run's copy."""
    if reward and isinstance(reward.base, FromRun):
        reward.base.keep(blueprint, run)


def load_reward(
    run: str | os.PathLike[str], *, allow_import: bool = False, encoder: type | None = None
) -> LearnedReward:
    """Return the reward that a run of `airl` or `maxent-irl` has learned."""
    return LearnedReward(RunDirectory(run).policy(), allow_import, encoder)
