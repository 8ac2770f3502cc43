"""The settings of GARIC, its rule base among them."""

from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from a3c.config import fuzzy_words as words
from a3c.config.fuzzy_words import Label, folded
from a3c.config.sections import Float, Int, Section
from a3c.errors import suggest

MOST_INPUTS = 8
# Within these, a rule base that is built and then printed fits the limit on a config's size.
MOST_RULES, MOST_OUTPUT_LABELS = 512, 2048

_BOTH = {"envs_per_worker": 16, "rollout": 16, "lr": 4e-3, "momentum": 0.0}
_BOTH |= {"normalize_advantages": True}
# Laid over the defaults for the kind of space.
DEFAULTS: dict[str, dict[str, Any]] = {
    "discrete": _BOTH | {"gamma": 0.99},
    "continuous": _BOTH | {"gamma": 0.97},
}


def _names(value: Any) -> Any:
    """Take `angle, spin` for `[angle, spin]`."""
    return value.split(",") if isinstance(value, str) else [] if value is None else value


def _lines(value: Any) -> Any:
    """Take a block of text for a list of its lines."""
    if isinstance(value, str):
        return [line for line in value.splitlines() if line.strip()[:1] not in ("", "#")]
    return [] if value is None else value


def _distinct_keys(value: Any) -> Any:
    if isinstance(value, dict):
        words.check_distinct(map(str, value))
    return {} if value is None else value


def _text(value: Any) -> Any:
    """YAML makes a mapping of a rule with a colon in it."""
    if isinstance(value, dict):
        return " ".join(f"{key}: {rest}" for key, rest in value.items())
    return value


def _checked_rule(text: str, info: ValidationInfo) -> str:
    text = " ".join(text.split())
    rule = words.read_rule(text)
    if {"inputs", "outputs", "labels"} <= info.data.keys():  # else their own faults are reported
        words.check_rule(rule, info.data["inputs"], info.data["outputs"], info.data["labels"])
    return text


Name = Annotated[str, BeforeValidator(words.read_name)]
Names = Annotated[list[Name], BeforeValidator(_names)]
Labels = Annotated[
    dict[Name, Annotated[Label, BeforeValidator(words.read_label)]], BeforeValidator(_distinct_keys)
]
LabelsByVariable = dict[str, dict[str, Label]]


class GaricConfig(Section):
    inputs: Names = Field([], description="Names of the observation's numbers, in order")
    outputs: Names = Field(
        [], description="Names of the action's numbers, or of each Discrete action, in order"
    )
    labels: Annotated[dict[Name, Labels], BeforeValidator(_distinct_keys)] = Field(
        {}, description="By variable and name: `[centre, left spread, right spread]`"
    )
    rules: Annotated[
        list[Annotated[str, BeforeValidator(_text), AfterValidator(_checked_rule)]],
        BeforeValidator(_lines),
    ] = Field(
        [],
        validate_default=True,
        description="`if angle is high and ... then force is low`, or none to build them",
    )
    max_rules: Int = Field(256, ge=2, le=MOST_RULES, description="Most rules that are built")
    noise: Float = Field(
        0.4, gt=0, le=100, description="Exploration, as a share of half the span of output labels"
    )

    @field_validator("inputs", "outputs")
    @classmethod
    def _check_names(cls, names: list[str], info: ValidationInfo) -> list[str]:
        words.check_distinct([*info.data.get("inputs", []), *names])
        return names

    @field_validator("labels")
    @classmethod
    def _check_labels(cls, labels: dict[str, Labels], info: ValidationInfo) -> dict[str, Labels]:
        if not {"inputs", "outputs"} <= info.data.keys():
            return labels
        inputs, outputs = info.data["inputs"], info.data["outputs"]
        count = 0
        for variable, own in labels.items():
            problem = f"'{variable}' is in neither garic.inputs nor garic.outputs"
            words.check_known(variable, inputs + outputs, problem, "variables")
            count += len(own)
            for name, label in own.items():
                if words.OPEN in label and folded(variable) in map(folded, outputs):
                    raise ValueError(f"{variable}.{name} is an output's, so it cannot be open")
        if count > (most := MOST_OUTPUT_LABELS + MOST_RULES):
            raise ValueError(f"{count:,} labels are over the limit of {most:,}")
        return labels

    @field_validator("rules", mode="before")
    @classmethod
    def _check_count(cls, rules: Any) -> Any:
        if isinstance(lines := _lines(rules), list) and len(lines) > MOST_RULES:
            raise ValueError(f"{len(lines):,} rules are over the limit of {MOST_RULES}")
        return rules

    @model_validator(mode="after")
    def _check_used(self) -> GaricConfig:
        """Else a slip in the name of a label that is being changed would only add another."""
        read = map(words.read_rule, self.rules)
        used = {clause for rule in read for clause in rule.conditions + rule.conclusions}
        for variable, own in self.labels.items():
            known = [label for name, label in used if name == folded(variable)]
            for name in own:
                if folded(name) not in known:
                    hint = suggest(name, known)
                    raise ValueError(f"no rule uses labels.{variable}.{name}.{hint}".rstrip("."))
        return self

    @field_validator("rules")
    @classmethod
    def _check_complete(cls, rules: list[str], info: ValidationInfo) -> list[str]:
        if info.data.get("labels") and not rules:
            raise ValueError("labels need rules; give neither to have both built")
        concluded = {name for rule in rules for name, _ in words.read_rule(rule).conclusions}
        for name in info.data.get("outputs", []) if rules else []:
            if folded(name) not in concluded:
                raise ValueError(f"no rule sets the output '{name}'")
        return rules
