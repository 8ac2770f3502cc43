"""`a3c.load` and `a3c.evaluate`: a stored policy at work, with no Ray."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from a3c.agents.evaluation import Evaluation, play_episode, step_cap
from a3c.agents.policy import Policy
from a3c.config import values
from a3c.config.settings import Config
from a3c.envs import building, source
from a3c.envs.table_observations import exclude_observation_mask
from a3c.envs.vector import Envs
from a3c.errors import UsageError
from a3c.models.model import build_model
from a3c.models.threads import limited_threads
from a3c.runs.checkpoint import Checkpoint
from a3c.runs.directory import RunDirectory


def load(
    run: str | os.PathLike[str], *, allow_import: bool = False, encoder: type | None = None
) -> Policy:
    """Return a run's best policy, or that of the checkpoint at this path.

    `encoder` supplies a custom encoder's class where its stored name cannot be imported.
    """
    return policy_of(RunDirectory(run).policy(), allow_import, encoder)


def evaluate(
    run: str | os.PathLike[str],
    *,
    episodes: int = 20,
    seed: int = 0,
    sample: bool = False,
    env: str | Callable[..., Any] | None = None,
    env_args: dict[str, Any] | None = None,
    max_steps: int | None = None,
    allow_import: bool = False,
    encoder: type | None = None,
) -> Evaluation:
    """Play whole episodes, greedily unless `sample`, in the run's environment or in `env`."""
    with staged(run, env, env_args, allow_import, encoder) as stage:
        result, steps = stage.play(episodes, seed, sample, max_steps)
        for _ in steps:
            pass
    return result


@dataclass(frozen=True)
class Stage:
    """A stored policy, and an environment that it fits."""

    policy: Policy
    envs: Envs
    name: str
    longest_in_training: int

    def play(
        self, episodes: int, seed: int, sample: bool, max_steps: int | None
    ) -> tuple[Evaluation, Iterator[None]]:
        """Return a result, and an iterator that fills it, pausing at each state on the way."""
        if episodes < 1 or seed < 0 or (max_steps is not None and max_steps < 1):
            raise UsageError("episodes and max_steps must be at least 1, and seed at least 0.")
        policy, envs = self.policy, self.envs
        given = max_steps or policy.config.evaluation.max_steps
        cap = step_cap(envs, given, self.longest_in_training)
        protocol = {"env": self.name, "seed": seed, "sampled": sample, "max_steps": cap}
        result = Evaluation(protocol=protocol | envs.protocol())

        def steps() -> Iterator[None]:
            while result.episodes < episodes:
                yield from play_episode(policy, envs, result, seed=seed, cap=cap, sample=sample)
                yield

        return result, steps()


@contextlib.contextmanager
def staged(
    run: str | os.PathLike[str],
    env: str | Callable[..., Any] | None = None,
    env_args: dict[str, Any] | None = None,
    allow_import: bool = False,
    encoder: type | None = None,
    *,
    rendering: bool = False,
) -> Iterator[Stage]:
    stored = RunDirectory(run).policy()
    config = stored.config
    name = env if isinstance(env, str) else source.python_name(env) if env else config.env
    # Another id would not know the stored keywords; an object is taken for the same simulator.
    from_python = any(each.startswith(source.FROM_PYTHON) for each in (name, config.env))
    same = from_python or name.rpartition(":")[2] == config.env.rpartition(":")[2]
    args = values.decode((config.env_args if same else {}) | (env_args or {}))
    recipe = source.resolve(env or config.env, args, allow_import=allow_import or bool(env))
    policy = policy_of(stored, allow_import, encoder)
    recipe = recipe.rendering() if rendering else recipe
    envs = building.build(recipe, config.model_copy(update={"env_args": args}))
    with contextlib.closing(envs), limited_threads(config.threads):
        exclude_observation_mask(envs, config.model, stored.blueprint.observation_space)
        stored.blueprint.check_spaces(envs.observations.space, envs.actions.space, "The policy")
        if envs.actions.choice_sizes != policy.model.actions.choice_sizes:
            raise UsageError(f"The policy cannot act in {envs.actions.space}.")
        yield Stage(policy, envs, name, stored.snapshot.counters.longest_episode)


def encoder_of(config: Config, allow_import: bool) -> type | None:
    if ":" not in config.model.encoder:
        return None
    from a3c.models.encoders import find_encoder  # PyTorch, which a table does without

    return find_encoder(config.model.encoder, allow_import=allow_import)


def policy_of(stored: Checkpoint, allow_import: bool, encoder: type | None) -> Policy:
    config, blueprint, snapshot = stored.config, stored.blueprint, stored.snapshot
    encoder = encoder or encoder_of(config, allow_import)
    model = build_model(blueprint.observation_space, blueprint.action_space, config, encoder)
    model.restore(blueprint.layout, snapshot.weights, snapshot.statistics)
    return Policy(model, config, snapshot.counters.steps, masked=blueprint.masked)
