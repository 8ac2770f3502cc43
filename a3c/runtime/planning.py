"""Works out what a run is to do, refusing what it cannot before any process is started."""

from functools import reduce
from operator import attrgetter, getitem

import gymnasium as gym

from a3c.config import reading, values
from a3c.config.defaults import filled
from a3c.config.reading import Settings
from a3c.config.settings import Config
from a3c.envs import source, user_code
from a3c.errors import UsageError
from a3c.rewards import curriculum, shaping
from a3c.runs.checkpoint import Checkpoint
from a3c.runs.directory import RunDirectory
from a3c.runtime.messages import Job

# What the stored weights, statistics and optimiser state depend on.
FIXED = {"env", "env_args", "algo", "model", "atari", "optimizer", "reward"}
FIXED |= {"normalize_observations", "normalize_rewards", "baseline", "garic", "q.dueling"}
FIXED |= {"curriculum.stages", "model.deep", "model.scale_pixels"}


def plan(given: Settings, stored: Checkpoint | None, *, allow_import: bool) -> Job:
    """Lay the given settings over those of the checkpoint that is being resumed."""
    base: Settings = {}
    if stored:
        base = reading.remove_planned_values(
            stored.config.model_dump(exclude=stored.config.foreign)
        )
        if stored.history.automatic_workers:
            base["workers"] = None
    settings = reading.merge(base, given)
    env, env_args = settings.get("env"), values.decode(settings.get("env_args", {}))
    settings["env_args"] = values.encode(env_args)
    if callable(env) or isinstance(env, gym.Env):
        settings["env"] = source.python_name(env)
    encoder = None
    if isinstance(model := settings.get("model"), dict) and isinstance(model.get("encoder"), type):
        encoder = model["encoder"]
        settings["model"] = model | {"encoder": user_code.name_of(encoder)}
    if "reward" in settings:
        settings["reward"] = shaping.with_names(settings["reward"])
    if "curriculum" in settings:
        settings["curriculum"] = curriculum.stored_form(settings["curriculum"])
    config = reading.validate(settings)
    if stored:
        config = _resumable(config, stored.config)
    elif config.init_from:  # the policy that is fine-tuned brings its own architecture
        config = _inheriting(settings, config, RunDirectory(config.init_from).policy().config)

    # What the user names is imported; what only a stored run names needs leave.
    env_source = source.resolve(env, env_args, allow_import=allow_import or "env" in given)
    if encoder is None and ":" in config.model.encoder:
        from a3c.models.encoders import find_encoder

        named = "encoder" in given.get("model", {})
        encoder = find_encoder(config.model.encoder, allow_import=allow_import or named)
    reward = shaping.resolve(config, given.get("reward", {}), allow_import=allow_import)
    stages = curriculum.resolve(config, given.get("curriculum", {}), env_source)
    return Job(config, env_source, encoder, reward, stages)


def _inheriting(settings: Settings, config: Config, earlier: Config) -> Config:
    if earlier.family.model != config.family.model:
        raise UsageError(
            f"init_from is a run of algo={earlier.algo}, and no start for {config.algo}."
        )
    kept = {"model", "atari", "normalize_observations", "garic", "auxiliary"} - config.foreign
    inherited = earlier.model_dump(include=kept)
    if config.algo == earlier.algo:
        inherited |= earlier.model_dump(include={"q": {"dueling"}, "baseline": True})
    if "garic" in kept:
        given = config.garic.model_dump(exclude_unset=True, exclude={"noise"})
        if reading.merge(inherited["garic"], given) != inherited["garic"]:
            raise UsageError(
                "init_from brings that run's tuned labels, so the rule base cannot change with it. "
                "To change it, edit what `a3c rules RUN` prints, and train from that alone."
            )
    return reading.validate(reading.merge(inherited, settings))


def _resumable(config: Config, stored: Config) -> Config:
    config = filled(config, {key: attrgetter(key)(stored) for key in FIXED})
    before, after = (_fixed(each) for each in (stored, config))
    if changes := reading.differences(before, after):
        raise UsageError(
            f"A resumed run keeps its environment, method and model ({'; '.join(changes)}). "
            "To build on it with other settings, start a new run with init_from=RUN."
        )
    return config


def _fixed(config: Config) -> Settings:
    settings = config.model_dump()
    return {key: reduce(getitem, key.split("."), settings) for key in sorted(FIXED)}
