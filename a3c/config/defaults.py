"""Fills in the automatic settings: one set for each kind of space, never per environment."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from a3c.config import garic
from a3c.config.sections import Section
from a3c.config.settings import Config

Kind = Literal["discrete", "continuous", "images", "atari"]

Table = dict[str, tuple[Any, ...]]

KINDS: tuple[Kind, ...] = ("discrete", "continuous", "images", "atari")
# fmt: off
_ACTOR_CRITIC: Table = {
    #                        discrete continuous images  atari
    "envs_per_worker":      (8,       8,         8,      8),
    "rollout":              (8,       8,         10,     10),
    "optimizer":            ("soap",  "soap",    "adam", "adam"),
    "lr":                   (4e-3,    1e-3,      1e-3,   1e-3),
    "momentum":             (0.7,     0.0,       0.9,    0.9),
    "gamma":                (0.995,   0.99,      0.99,   0.99),
    "gae_lambda":           (0.9,     0.9,       0.9,    0.9),
    "entropy":              (0.001,   0.0,       0.01,   0.01),
    "normalize_advantages": (False,   False,     True,   True),
    "normalize_rewards":    (True,    True,      True,   False),
    "model.deep":           (False,   False,     False,  False),
    "model.scale_pixels":   (False,   False,     False,  False),
}
# Laid over that for A3C and A2C on Atari, unless the network or the optimiser is another.
PLAIN_ATARI = {
    "envs_per_worker":      32,
    "rollout":              16,
    "optimizer":            "natural",
    "lr":                   4e-3,
    "momentum":             0.5,
    "gae_lambda":           0.95,
    "entropy":              0.02,
    "model.deep":           True,
    "model.scale_pixels":   True,
}
_REINFORCE: Table = {
    "envs_per_worker":      (2,       2,         4,      4),
    "rollout":              (64,      64,        64,     64),
    "lr":                   (4e-3,    4e-3,      1e-3,   1e-3),
    "gamma":                (0.99,    0.99,      0.99,   0.99),
    "normalize_advantages": (True,    True,      True,   True),
}
_Q_ACTOR_CRITIC: Table = {
    "gamma":                (0.99,    None,      0.99,   0.99),
    "entropy":              (0.01,    None,      0.01,   0.01),
    "normalize_advantages": (True,    None,      True,   True),
}
_BC: Table = {
    "envs_per_worker":      (16,      16,        8,      8),
    "lr":                   (4e-3,    4e-3,      1e-3,   1e-3),
    "momentum":             (0.7,     0.7,       0.9,    0.9),
    "gamma":                (None,    None,      None,   None),
}
_AIRL: Table = {
    "envs_per_worker":      (16,      16,        8,      8),
    "lr":                   (4e-3,    4e-3,      5e-4,   5e-4),
    "momentum":             (0.7,     0.7,       0.9,    0.9),
    "gamma":                (0.99,    0.99,      0.99,   0.99),
    "entropy":              (0.0,     0.0,       0.0,    0.0),
    "normalize_rewards":    (True,    True,      True,   True),
}
_VALUES: Table = {
    "gamma":                (0.99,    None,      0.99,   0.99),
    "q.double":             (False,   None,      False,  False),
    "q.dueling":            ("none",  None,      "none", "none"),
    "q.loss":               ("squared", None,    "squared", "huber"),
}
_DQN: Table = _VALUES | {
    "envs_per_worker":      (8,       None,      8,      8),
    "rollout":              (1,       None,      1,      1),
    "lr":                   (1e-3,    None,      3e-4,   3e-4),
    "q.n_step":             (3,       None,      3,      3),
    "q.target_updates":     (50,      None,      250,    500),
    "q.epsilon":            (0.05,    None,      0.02,   0.01),
    "q.epsilon_steps":      (10_000,  None,      50_000, 100_000),
    "replay.size":          (100_000, None,      100_000, 1_000_000),
    "replay.batch":         (64,      None,      32,     32),
    "replay.warm_up":       (1_000,   None,      2_000,  10_000),
}
_ASYNC: Table = _VALUES | {
    "envs_per_worker":      (16,      None,      8,      8),
    "rollout":              (5,       None,      5,      5),
    "lr":                   (2e-3,    None,      5e-4,   5e-4),
    "q.n_step":             (1,       None,      1,      1),
    "q.target_updates":     (20,      None,      100,    250),
    "q.epsilon":            (0.1,     None,      0.1,    0.1),
    "q.epsilon_steps":      (50_000,  None,      200_000, 1_000_000),
}
# fmt: on


def _by_kind(table: Table, **same: Any) -> dict[str, dict[str, Any]]:
    """Turn rows into columns, and set the keys of `q` that are the `same` in all."""
    shared = {f"q.{key}": value for key, value in same.items()}
    return {kind: {k: row[i] for k, row in table.items()} | shared for i, kind in enumerate(KINDS)}


DEFAULTS = _by_kind(_ACTOR_CRITIC)
# Laid over those. `continuous` is None for a method that refuses it.
BY_METHOD = {
    "reinforce": _by_kind(_REINFORCE),
    "q-actor-critic": _by_kind(_Q_ACTOR_CRITIC),
    "dqn": _by_kind(_DQN),
    "double-dqn": _by_kind(_DQN, double=True),
    "dueling-dqn": _by_kind(_DQN, dueling="mean"),
    "async-q": _by_kind(_ASYNC),
    "async-n-step-q": _by_kind(_ASYNC, n_step=1000),
    "async-sarsa": _by_kind(_ASYNC),
    "garic": garic.DEFAULTS,
    "bc": _by_kind(_BC),
    "airl": _by_kind(_AIRL),
}

# The automatic `env_timeout` is at least this, because any `reset` or `close` may take minutes.
MIN_ENV_TIMEOUT_SECONDS = 600
FIRST_CALL_TIMEOUT_SECONDS = 1800  # for a call that has not been timed yet
# A worker should have a gradient this often, however slow the simulator.
GRADIENT_SECONDS = 4.0
SHORTEST_ROLLOUT = 4
LEAST_CLONING_UPDATES = 250  # with far fewer, the states that were seldom shown stay unlearned


@dataclass(frozen=True)
class Measured:
    """What a few steps of the environment showed."""

    kind: Kind
    step_seconds: float
    slowest_call_seconds: float
    frames: int = 1  # stacked in each image
    time_limit: int | None = None
    is_vectorized: bool = False  # so a step costs about the same for any number of environments
    wait_seconds: float = 0.0  # and CPU time, of a step that mostly waits; else both are unused
    cpu_seconds: float = 0.0
    inference_call_seconds: float = 0.0  # the part that does not grow with the batch
    inference_sample_seconds: float = 0.0
    update_seconds: float = 0.0  # of the server
    node_count: int = 1


def defaults_for(algo: str, kind: Kind) -> dict[str, Any]:
    """Return the automatic settings that depend on nothing else, by dotted key."""
    return DEFAULTS[kind] | BY_METHOD.get(algo, {}).get(kind, {})


def with_defaults(config: Config, measured: Measured) -> Config:
    defaults = choose_defaults(config, measured)
    return filled(config, {key: defaults[key] for key in defaults.keys() - config.foreign})


def choose_defaults(config: Config, measured: Measured) -> dict[str, Any]:
    """Return the automatic settings for up to two workers, by dotted key."""
    defaults = defaults_for(config.algo, measured.kind) | {
        "synchronous": config.in_rounds,
        "optimizer_epsilon": 0.1 if config.optimizer == "rmsprop" else 1e-6,
        "env_timeout": float(
            max(MIN_ENV_TIMEOUT_SECONDS, round(30 * measured.slowest_call_seconds))
        ),
    }
    plain = config.model.encoder == "auto" and config.model.memory == "none"
    if measured.kind == "atari" and config.algo in ("a3c", "a2c") and plain:
        defaults |= PLAIN_ATARI if config.optimizer in (None, "natural") else {}
    if "replay.warm_up" in defaults and config.steps:
        defaults["replay.warm_up"] = min(defaults["replay.warm_up"], config.steps // 4)
    if "q.epsilon_steps" in defaults and config.init_from:
        defaults["q.epsilon_steps"] = 0  # else it would learn from random play again
    defaults["envs_per_worker"] = config.envs_per_update or defaults["envs_per_worker"]
    env_count, defaults["rollout"] = _batch_shape(config, defaults, measured)
    defaults["envs_per_update"] = defaults["envs_per_worker"] if config.method.plays else env_count
    return defaults | {"envs_per_worker": env_count}


def idle_settings(given: Config, config: Config) -> Iterator[str]:
    """Name what was `given` in vain. A preset or `init_from` may bring it, so it is no error."""
    usual_step = Config.model_fields["policy_step"].default
    if given.policy_step != usual_step and config.optimizer != "natural":
        yield f"policy_step has no effect with optimizer={config.optimizer}."
    if given.model.deep and config.model.encoder != "auto":
        yield f"model.deep has no effect with model.encoder={config.model.encoder}."
    if given.model.scale_pixels and not config.normalize_observations:
        yield "model.scale_pixels has no effect with normalize_observations=false."


def filled[S: Section](section: S, defaults: dict[str, Any]) -> S:
    """Give each setting that is None its value in `defaults`, whose keys may be dotted."""
    for key, value in defaults.items():
        name, _, rest = key.partition(".")
        if rest:
            value = filled(getattr(section, name), {rest: value})
        if rest or getattr(section, name) is None:
            section = section.model_copy(update={name: value})
    return section


def _batch_shape(config: Config, defaults: dict[str, Any], measured: Measured) -> tuple[int, int]:
    """Halve the environments, then the rollout, until a gradient comes soon enough."""
    envs = config.envs_per_worker or defaults["envs_per_worker"]
    rollout = config.rollout or defaults["rollout"]
    if not config.method.plays:  # it never waits for the simulator
        most = config.steps // (rollout * LEAST_CLONING_UPDATES) if config.steps else envs
        return config.envs_per_worker or max(1, min(envs, most)), rollout
    is_concurrent = measured.wait_seconds > 0
    while (1 if is_concurrent else envs) * rollout * measured.step_seconds > GRADIENT_SECONDS:
        if config.envs_per_worker is None and envs > 1 and not is_concurrent:
            envs //= 2
        elif config.rollout is None and rollout > SHORTEST_ROLLOUT:
            rollout = max(SHORTEST_ROLLOUT, rollout // 2)
        else:
            break
    return envs, rollout
