"""A job's environment as numbered states and actions, and the table that it starts from."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from a3c.agents.evaluation import step_cap
from a3c.baselines.bins import with_bins
from a3c.config.defaults import filled
from a3c.config.methods import BANDITS
from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.config.tables import PREDICTING
from a3c.envs import building, fit
from a3c.envs.dynamics import Env
from a3c.envs.moves import Payer
from a3c.envs.process_state import restore_script_state
from a3c.envs.source import EnvSource
from a3c.envs.table_observations import exclude_observation_mask
from a3c.envs.vector import Envs
from a3c.errors import UsageError
from a3c.models.table import Table
from a3c.rewards import curriculum
from a3c.rewards.shaping import Reward
from a3c.runs.checkpoint import Checkpoint
from a3c.runs.directory import RunDirectory
from a3c.runs.snapshot import Blueprint


@dataclass(frozen=True)
class Problem:
    config: Config  # with nothing left to fill in
    source: EnvSource
    env: Env
    envs: Envs  # the same one, as policies play it
    model: Table  # without weights
    earlier: Table | None  # from `init_from`
    payer: Payer | None
    stages: tuple[curriculum.Stage, ...]

    @property
    def blueprint(self) -> Blueprint:
        spaces = self.model.observations.space, self.model.actions.space
        return Blueprint(*spaces, self.model.layout, self.envs.gave_masks)

    def episode_cap(self, longest: int = 0) -> int:
        return step_cap(self.envs, self.config.evaluation.max_steps, longest)


@contextlib.contextmanager
def opened(
    config: Config,
    source: EnvSource,
    stored: Checkpoint | None,
    reward: Reward | None = None,
    stages: tuple[curriculum.Stage, ...] = (),
) -> Iterator[Problem]:
    if source.atari_args or not source.has_entry("entry_point"):
        raise UsageError(f"algo={config.algo} cannot play Atari or a vector environment.")
    staged = curriculum.try_out(stages, config)
    payer = partial(reward, gamma=chosen(config.gamma)) if reward else None
    with contextlib.closing(building.build(source, config)) as envs:
        env = chosen(envs.plain())
        envs.payer = payer
        building.measure(envs, 0)  # a broken environment or reward is best explained there
        envs.payer = None
        restore_script_state()
        spaces = envs.observations.space, envs.actions.space
        curriculum.check_spaces(staged, spaces)
        origin = stored or (RunDirectory(config.init_from).policy() if config.init_from else None)
        exclude_observation_mask(
            envs, config.model, origin.blueprint.observation_space if origin else None
        )
        spaces = envs.observations.space, envs.actions.space
        fit.check(config.algo, envs.observations, envs.actions)
        what = "The run to resume" if stored else f"init_from={config.init_from}"
        if origin:
            origin.blueprint.check_spaces(*spaces, what)
        if config.family is not BANDITS:
            bins = origin.config.table.model_dump(include={"bins", "low", "high"}) if origin else {}
            table = with_bins(filled(config.table, bins), envs, config.seed)
            if changed := [key for key, value in bins.items() if getattr(table, key) != value]:
                raise UsageError(f"{what} has another table.{changed[0]}: {bins[changed[0]]}.")
            config = config.model_copy(update={"table": table})

        earlier = None
        if origin and not stored:
            _check_start(config.algo, origin.config, what)
            earlier = Table(*spaces, config)
            earlier.restore(origin.blueprint.layout, origin.snapshot.weights, {})
        yield Problem(config, source, env, envs, Table(*spaces, config), earlier, payer, stages)


def _check_start(algo: str, origin: Config, what: str) -> None:
    """A table's scores are Q only where its method learns Q."""
    if algo == "value-iteration":  # it takes the states' values, and any will do
        return
    if origin.algo in PREDICTING and not origin.init_from:
        raise UsageError(
            f"{what} values the random policy, so it has no greedy action and no Q for "
            f"algo={algo}. Leave out init_from."
        )
    takes_policy = algo in (*PREDICTING, "policy-iteration", origin.algo)
    if origin.algo in (*PREDICTING, "gradient-bandit") and not takes_policy:
        raise UsageError(f"{what} is a run of {origin.algo}, which has no Q for algo={algo}.")
