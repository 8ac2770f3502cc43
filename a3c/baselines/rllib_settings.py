"""Turns our settings into RLlib's."""

import logging
from operator import attrgetter
from pkgutil import resolve_name
from typing import Any

from a3c.config.defaults import Measured, filled, with_defaults
from a3c.config.sections import chosen, number
from a3c.config.settings import Config
from a3c.errors import UsageError, suggest

log = logging.getLogger("a3c")

_CLASSES = {"ppo": "ppo:PPOConfig", "appo": "appo:APPOConfig", "impala": "impala:IMPALAConfig"}

# The defaults that differ from A3C's, whose own are for small batches and another optimiser.
_ADAM = {"optimizer": "adam", "momentum": 0.9, "gamma": 0.99, "gae_lambda": 0.95}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "ppo": _ADAM | {"lr": 5e-4, "synchronous": True, "normalize_advantages": True},
    "appo": _ADAM | {"lr": 1e-3, "synchronous": False, "normalize_advantages": False},
    "impala": _ADAM | {"lr": 1e-3, "synchronous": False, "normalize_advantages": False},
}
_ROLLOUTS = {"ppo": 128, "appo": 32, "impala": 32}
_NEVER = "init_from", "shards", "max_staleness"

# RLlib's settings that ours decide, or that the counting here relies on.
_OURS = {
    "env": "env",
    "env_config": "env_args",
    "seed": "seed",
    "lr": "lr",
    "gamma": "gamma",
    "lambda_": "gae_lambda",
    "entropy_coeff": "entropy",
    "vf_loss_coeff": "value_weight",
    "grad_clip": "max_grad_norm",
    "num_env_runners": "workers",
    "num_envs_per_env_runner": "envs_per_worker",
    "rollout_fragment_length": "rollout",
    "train_batch_size": "rollout",
    "num_cpus_per_env_runner": "resources",
    "num_gpus_per_env_runner": "resources",
    "model": "model",
    "model_config": "model",
    "evaluation_interval": "evaluation",
    "lr_schedule": "lr_schedule",
    "entropy_coeff_schedule": "entropy_schedule",
    "observation_filter": "normalize_observations",
    "momentum": "momentum",
    "epsilon": "optimizer_epsilon",
    "optimizer": None,
    "opt_type": None,
    "decay": None,
    "num_learners": None,
    "evaluation_num_env_runners": None,
    "num_aggregator_actors_per_learner": None,
    "gym_env_vectorize_mode": None,
}
_COUNTS = "train_batch_size_per_learner", "minibatch_size", "num_epochs"
_RETIRED = -1  # RLlib's default for a setting that it still takes, and no longer reads


def check(config: Config) -> None:
    """Refuse a setting that would have no effect, since the run would then mislead."""
    defaults = _DEFAULTS[config.algo]
    fixed = dict.fromkeys(_NEVER) | {
        key: defaults[key] for key in ("optimizer", "synchronous", "normalize_advantages")
    }
    for key, only in (fixed | {"model.scale_pixels": False}).items():
        if (value := attrgetter(key)(config)) not in (None, only):
            raise UsageError(f"RLlib's {config.algo} cannot do {key}={value}.")
    if ":" in config.model.encoder:
        raise UsageError(f"RLlib's {config.algo} takes only the built-in encoders.")
    _further(config)


def with_rllib_defaults(config: Config, measured: Measured) -> Config:
    usual = with_defaults(config, measured)
    slow = usual.envs_per_worker == 1 and config.envs_per_worker is None  # so batches stay short
    rollout = {} if slow else {"rollout": _ROLLOUTS[config.algo]}
    return with_defaults(filled(config, _DEFAULTS[config.algo] | rollout), measured)


def translated(config: Config, measured: Measured) -> Any:
    """Return RLlib's checked config, as yet with no environment and no module."""
    batch = chosen(config.envs_per_worker) * chosen(config.rollout)
    settings: dict[str, Any] = {
        "lr": _schedule(config, chosen(config.lr), config.lr_schedule),
        "entropy_coeff": _schedule(config, chosen(config.entropy), config.entropy_schedule),
        "gamma": config.gamma,
        "lambda_": config.gae_lambda,
        "vf_loss_coeff": config.value_weight,
        "grad_clip": config.max_grad_norm,
        "grad_clip_by": "global_norm",
        "num_env_runners": config.workers,
        "num_envs_per_env_runner": config.envs_per_worker,
        "rollout_fragment_length": config.rollout,
        "num_learners": 0,  # this process learns
        "normalize_actions": False,  # our own mapping rescales and clips
        "restart_failed_env_runners": False,
        "sample_timeout_s": patience(config, measured),
        "log_sys_usage": False,
    }
    if config.algo == "ppo":
        batch *= config.workers or 1
        settings |= {
            "num_epochs": 4 if measured.kind in ("images", "atari") else 10,
            "minibatch_size": min(batch, 256),
            "clip_param": 0.2,
            "use_kl_loss": False,
            "vf_clip_param": float("inf"),
        }
    else:  # by default the learner polls, which takes a whole core, and reports every 10 s
        settings |= {"timeout_s_sampler_manager": 0.02, "min_time_s_per_iteration": 0.25}
        if config.gae_lambda != _ADAM["gae_lambda"]:  # not refused: a preset may have set it
            log.warning("RLlib's %s uses V-trace, so gae_lambda has no effect.", config.algo)
    settings["train_batch_size_per_learner"] = batch
    theirs = _blank(config).update_from_dict(settings | _further(config))
    try:
        theirs.validate()
    except (ValueError, TypeError) as error:
        cause = str(error).partition("\nTo suppress")[0]
        raise UsageError(f"RLlib refuses these settings: {cause}") from None
    return theirs


def patience(config: Config, measured: Measured) -> float:
    """How long a worker may take over its rollouts, of which two may be under way."""
    steps = 2 * chosen(config.envs_per_worker) * chosen(config.rollout)
    return chosen(config.env_timeout) + 3 * steps * measured.step_seconds


def _blank(config: Config) -> Any:
    return resolve_name(f"ray.rllib.algorithms.{_CLASSES[config.algo]}")()


def _schedule(config: Config, start: float, schedule: str) -> Any:
    if schedule == "constant" or config.steps is None or not start:
        return start
    return [[0, start], [config.steps, 0.0]]


def _further(config: Config) -> dict[str, Any]:
    """Return `config.rllib`, checked: RLlib itself takes any key without a word."""
    known = {key: value for key, value in vars(_blank(config)).items() if key[0] != "_"}
    known = {key: x for key, x in known.items() if x != _RETIRED} | dict.fromkeys(_COUNTS, 1)
    further = {}
    for key, value in config.rllib.items():
        if (name := "lambda_" if key == "lambda" else key) in _OURS:
            instead = f"Set {_OURS[name]} instead." if _OURS[name] else "It cannot be changed."
            raise UsageError(f"a3c sets rllib.{key} itself. {instead}")
        if key not in known:
            raise UsageError(f"RLlib's {config.algo} has no rllib.{key}.{suggest(key, known)}")
        further[key] = _like(known[key], value, key)
        whole_batch = key == "minibatch_size" and value is None
        if key in _COUNTS and not whole_batch and not (type(x := further[key]) is int and x > 0):
            raise UsageError(f"rllib.{key} should be a whole number above 0 (got {value!r}).")
    if further.keys() & {"kl_coeff", "kl_target"}:  # else they would have no effect
        further.setdefault("use_kl_loss", True)
    return further


def _like(default: Any, value: Any, key: str) -> Any:
    if isinstance(default, bool) and not isinstance(value, bool):
        raise UsageError(f"rllib.{key} should be true or false (got {value!r}).")
    if type(default) not in (int, float) or value is None:
        return value
    try:
        exact = float(number(value))
    except ValueError, TypeError:
        raise UsageError(f"rllib.{key} should be a number (got {value!r}).") from None
    return int(exact) if isinstance(default, int) and exact.is_integer() else exact
