"""The settings of the tabular and bandit methods."""

from typing import Annotated, Any, Literal

from pydantic import Field

from a3c.config.methods import BANDITS, METHODS, PLANNING, SPARSE, TABLES
from a3c.config.sections import Float, Int, Section

Exploration = Literal[
    "uniform",
    "epsilon-greedy",
    "boltzmann",
    "utility",
    "counter",
    "counter-decay",
    "counter-error",
    "selective-attention",
    "recency",
    "vdbe",
    "vdbe-softmax",
]
Bins = Annotated[Int, Field(ge=1, le=1_000_000)]

TOLERANCE = 1e-10
BINS = "table.bins table.low table.high"
PREDICTING = "td0", "monte-carlo-prediction", "policy-evaluation"

_EPSILON, _TEMPERATURE = {"table.epsilon": 0.1}, {"table.temperature": 1.0}
_EXPLOITATION, _SIGMA = {"table.exploitation": 1.0}, {"table.sigma": 1.0}
_BY_RULE: dict[str, dict[str, Any]] = {
    "uniform": {},
    "epsilon-greedy": _EPSILON,
    "boltzmann": _TEMPERATURE,
    "utility": _EPSILON | _TEMPERATURE,
    "counter": _EXPLOITATION,
    "counter-decay": _EXPLOITATION | {"table.decay": 0.99999},
    "counter-error": _EXPLOITATION | {"table.error_weight": 1.0},
    "selective-attention": {},
    "recency": _EXPLOITATION,
    "vdbe": _SIGMA,
    "vdbe-softmax": _SIGMA | _TEMPERATURE,
}
_ALWAYS = """env env_args algo seed init_from steps stop_return max_seconds evaluation exploration
    checkpoint_seconds keep_checkpoints metrics_seconds threads dashboard lr_schedule
    isolate_envs"""
_LEARNING = "runs workers lr resources wait_seconds model.ignore table.episodes table.compiled"


class TableConfig(Section):
    episodes: Int | None = Field(
        None, ge=1, lt=2**62, description="Stop each run after these, and draw curves by episode"
    )
    initial: Float = Field(0, description="Every value at the start")
    epsilon: Float | None = Field(
        None, ge=0, le=1, description="Automatic: chance of an exploring action, 0.1"
    )
    temperature: Float | None = Field(
        None, gt=0, description="Automatic: of the Boltzmann draw, in units of value, 1"
    )
    exploitation: Float | None = Field(
        None, ge=0, description="Automatic: weight of Q in the counter and recency rules, 1"
    )
    decay: Float | None = Field(
        None, gt=0, le=1, description="Automatic: what a step leaves of each count, 0.99999"
    )
    error_weight: Float | None = Field(
        None, ge=0, description="Automatic: weight of value changes in `counter-error`, 1"
    )
    sigma: Float | None = Field(
        None, gt=0, description="Automatic: VDBE explores while values change by about this, 1"
    )
    rehearsals: Int | None = Field(
        None, ge=0, le=100_000, description="Automatic: Dyna-Q's updates from its model a step, 10"
    )
    tolerance: Float | None = Field(
        None, gt=0, description="Automatic: planning ends when no value moves by this, 1e-10"
    )
    bins: Bins | list[Bins] | None = Field(
        None, description="Automatic: bins for all, or for each, of a Box's numbers"
    )
    low: list[Float] | None = Field(None, description="Automatic: where each number's bins begin")
    high: list[Float] | None = Field(None, description="Automatic: where they end")
    compiled: bool = Field(True, description="`false` steps even an environment that is a table")


class BanditConfig(Section):
    epsilon: Float | None = Field(
        None, ge=0, le=1, description="Automatic: chance of a random arm; 0.1, or 0 with `ucb`"
    )
    initial: Float = Field(0, description="Every arm's value at the start; high is optimistic")
    ucb: Float = Field(0, ge=0, description="Weight of the upper confidence bound; 0 for none")


def automatic(algo: str, exploration: str) -> dict[str, Any]:
    """Return the values of a method's automatic settings."""
    if algo == "bandit":
        return {"bandit.epsilon": 0.1}
    if algo == "gradient-bandit":
        return {"lr": 0.1}
    values: dict[str, Any] = {"gamma": 0.99}
    if algo == "maxent-irl":
        return values
    if METHODS[algo].family is PLANNING:
        values["table.tolerance"] = TOLERANCE
    if algo == "dyna-q":
        values["table.rehearsals"] = 10
    if "exploration" in METHODS[algo].settings:
        values |= _BY_RULE.get(exploration, {})
    return values


def read_by(algo: str, exploration: str) -> set[str]:
    """Return the settings and whole sections that a method reads; none if it is of another kind."""
    if algo == "maxent-irl":
        return {*_ALWAYS.split(), "demos", "gamma"}
    own = {
        PLANNING: "",
        TABLES: f"{_LEARNING} table.initial {BINS}",
        BANDITS: f"{_LEARNING} bandit baseline",
    }.get(METHODS[algo].family)
    if own is None:
        return set()
    sparse = SPARSE & METHODS[algo].settings
    return {*f"{_ALWAYS} {own}".split(), *sparse, *automatic(algo, exploration)}
