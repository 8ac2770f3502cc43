"""The settings of the value methods."""

from typing import Any, Literal

from pydantic import Field

from a3c.config.sections import Float, Int, Section

# The methods that are named for a setting, each with the value that would undo it.
NAMED_FOR: dict[str, dict[str, Any]] = {
    "double-dqn": {"double": False},
    "dueling-dqn": {"dueling": "none"},
    "async-n-step-q": {"n_step": 1},
}


class QConfig(Section):
    double: bool | None = Field(
        None, description="Automatic: the trained network picks the action that the target values"
    )
    dueling: Literal["none", "mean", "max"] | None = Field(
        None, description="Automatic: Q = V + A - mean(A), or - max(A)"
    )
    n_step: Int | None = Field(
        None, ge=1, le=1000, description="Automatic: rewards summed before the target's value"
    )
    loss: Literal["squared", "huber"] | None = Field(
        None, description="Automatic: `huber` is steadier, but undervalues rare large rewards"
    )
    target_updates: Int | None = Field(
        None, ge=1, description="Automatic: updates between refreshes of the target network"
    )
    epsilon: Float | None = Field(
        None, ge=0, le=1, description="Automatic: last chance of a random action; the first is 1"
    )
    epsilon_steps: Int | None = Field(
        None, ge=0, description="Automatic: steps over which that chance falls"
    )


class ReplayConfig(Section):
    size: Int | None = Field(
        None, ge=1, description="Automatic: transitions kept, by all workers together"
    )
    batch: Int | None = Field(
        None, ge=1, le=65536, description="Automatic: replayed transitions in an update"
    )
    warm_up: Int | None = Field(
        None, ge=0, description="Automatic: transitions gathered before the first gradient"
    )
