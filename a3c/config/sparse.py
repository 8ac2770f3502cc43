"""The settings that help when a reward is sparse."""

from typing import Any

from pydantic import Field, field_validator, model_validator

from a3c.config.sections import Float, Int, Location, Section

FUNCTIONS = "goal", "potential"


class RewardConfig(Section):
    goal: str | None = Field(
        None, description="`module:function`; learn from 1 where it is true of the observation"
    )
    potential: str | None = Field(
        None, description="`module:function`; add the discounted rise in its value to the reward"
    )
    from_run: Location = Field(
        None, description="A run of `airl` or `maxent-irl`; learn from the reward that it learned"
    )

    @property
    def functions(self) -> list[str]:
        return [name for key in FUNCTIONS if (name := getattr(self, key))]

    @model_validator(mode="after")
    def _check_one_base(self) -> RewardConfig:
        if self.goal and self.from_run:
            raise ValueError("takes goal or from_run; each replaces the environment's reward")
        return self

    @field_validator(*FUNCTIONS)
    @classmethod
    def _check_name(cls, name: str | None) -> str | None:
        if name is not None and not all(name.partition(":")):
            raise ValueError("should name a function, as module:function")
        return name


class CurriculumConfig(Section):
    stages: list[dict[str, Any]] = Field(
        [], max_length=1000, description="Changes to `env_args`, trained on in turn before the task"
    )
    threshold: Float | list[Float] | None = Field(
        None, description="The mean return that passes a stage; one for all, or one for each"
    )
    episodes: Int = Field(20, ge=1, le=10_000, description="Latest episodes in that mean")

    def threshold_of(self, stage: int) -> float:
        assert self.threshold is not None
        return self.threshold[stage] if isinstance(self.threshold, list) else self.threshold

    @model_validator(mode="after")
    def _check_together(self) -> CurriculumConfig:
        if not self.stages and self.model_dump(exclude_defaults=True):
            raise ValueError("needs stages, a list of changes to env_args")
        if self.stages and self.threshold is None:
            raise ValueError("needs a threshold, the mean return that passes a stage")
        if isinstance(self.threshold, list) and len(self.threshold) != len(self.stages):
            raise ValueError(
                f"has {len(self.stages)} stage(s), but {len(self.threshold)} thresholds"
            )
        return self


class AuxiliaryConfig(Section):
    reward_prediction: Float = Field(
        0, ge=0, description="Weight of predicting the next reward's sign from three observations"
    )
    value_replay: Float = Field(0, ge=0, description="Weight of the critic's error on old rollouts")
    pixel_control: Float = Field(
        0, ge=0, description="Weight of learning which actions change each part of an image"
    )

    @property
    def on(self) -> bool:
        return bool(self.reward_prediction or self.value_replay or self.pixel_control)
