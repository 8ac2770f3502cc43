"""`a3c.rules`: a run's tuned rule base, as settings that `train` accepts back."""

import io
import math
import os
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq

from a3c.config.defaults import Kind, Measured, with_defaults
from a3c.config.fuzzy_words import OPEN, Label, Spread
from a3c.config.garic import GaricConfig, LabelsByVariable
from a3c.config.settings import Config
from a3c.errors import UsageError
from a3c.models.fuzzy import FuzzyNetwork
from a3c.models.fuzzy_rules import Rules
from a3c.runs.directory import RunDirectory
from a3c.runs.loading import policy_of

DIGITS = 6  # of a label's narrower spread; float32 holds little more
# These say where and from what one run was trained, not what the controller is or how it learns.
OF_ONE_RUN = {"init_from", "workers", "synchronous", "shards", "resources", "env_timeout"}


@dataclass(frozen=True)
class TunedRules:
    """`config` is for `a3c.train`, and holds the tuned labels; `before` has the untuned ones."""

    config: dict[str, Any]
    before: LabelsByVariable

    @property
    def after(self) -> LabelsByVariable:
        return self.config["garic"]["labels"]

    def to_yaml(self, *, ascii_only: bool = False) -> str:
        """With `ascii_only`, other characters are written as YAML escapes."""
        garic = self.config["garic"]
        labels = {
            variable: {name: _in_one_line(label) for name, label in own.items()}
            for variable, own in self.after.items()
        }
        names = {key: _in_one_line(garic[key]) for key in ("inputs", "outputs")}
        yaml, text = YAML(), io.StringIO()
        yaml.allow_unicode = not ascii_only
        yaml.width = 10_000  # a rule to a line
        yaml.dump(self.config | {"garic": garic | names | {"labels": labels}}, text)
        return f"# A label is [centre, left spread, right spread].\n{text.getvalue()}"

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw each variable's labels before and after tuning, into a PNG, SVG or PDF file."""
        from a3c.runs.label_plot import plot

        plot(self.before, self.after, path)


def rules(run: str | os.PathLike[str]) -> TunedRules:
    """Return the rule base of a GARIC run's best policy, or of the checkpoint at this path."""
    stored = RunDirectory(run).policy()
    if stored.config.algo != "garic":
        raise UsageError(
            f"{os.fspath(run)} was trained with algo={stored.config.algo}; only garic has rules."
        )
    network = policy_of(stored, False, None).model
    assert isinstance(network, FuzzyNetwork)
    settings = _chosen(stored.config, "continuous" if network.actions.real_count else "discrete")
    settings["garic"] = network.base.model_dump(exclude_defaults=True, exclude={"max_rules"})
    settings["garic"]["labels"] = _rounded(network.labels(tuned=True))
    # The noise is a share of the labels' span, which tuning changes.
    span = Rules(GaricConfig(**settings["garic"]), built=False).outputs.reach
    settings["garic"]["noise"] = float(f"{(network.noise / span).mean():.3g}")
    return TunedRules(settings, _rounded(network.labels(tuned=False)))


def _chosen(config: Config, kind: Kind) -> dict[str, Any]:
    """Return the settings that are not what `train` would take anyway."""
    blank = with_defaults(Config(env="", algo=config.algo), Measured(kind, 0, 0))
    mine, usual = (
        each.model_dump(mode="json", exclude_defaults=True, exclude=OF_ONE_RUN | {"garic"})
        for each in (config, blank)
    )
    return {key: value for key, value in mine.items() if key == "algo" or value != usual.get(key)}


def _rounded(labels: LabelsByVariable) -> LabelsByVariable:
    return {
        variable: {name: _round(label) for name, label in own.items()}
        for variable, own in labels.items()
    }


def _round(label: Label) -> Label:
    centre, *spreads = label
    narrower = min(float(spread) for spread in spreads if spread != OPEN)
    places = DIGITS - 1 - math.floor(math.log10(narrower))

    def spread(value: Spread) -> Spread:
        return OPEN if value == OPEN else float(f"{value:.{DIGITS}g}")

    return float(f"{round(centre, places):.9g}") + 0.0, spread(label[1]), spread(label[2])


def _in_one_line(values: Any) -> CommentedSeq:
    sequence = CommentedSeq(values)
    sequence.fa.set_flow_style()
    return sequence
