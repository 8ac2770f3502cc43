"""What GARIC learns, in one process and repeatably, as Markdown tables."""

import argparse
import contextlib
import dataclasses
import logging
import statistics
import sys
import tempfile
from typing import Any
from unittest import mock

import numpy as np

import a3c
from a3c.agents.garic import Garic
from a3c.config.methods import METHODS
from a3c.envs.tasks.garic_cartpole import BALANCED_STEPS
from benchmarks.speed import describe_machine

FIRST_SEED = 10  # lower ones had a part in choosing the settings
EVALUATION_SEED = 1000
FAILS_WITHIN = 500


def labels(**variables: dict[str, list[Any]]) -> dict[str, Any]:
    return {"garic": {"labels": variables}}


DETUNINGS = {
    "force `zero` moved to 5 N": labels(force={"zero": [5, 1, 1]}),
    "forces `medium` and `minus medium` swapped": labels(
        force={"medium": [-10, 6, 5], "minus medium": [10, 5, 6]}
    ),
    "three angle labels moved by 0.15 rad": labels(
        angle={
            "negative": [-0.15, "open", 0.3],
            "zero": [0.15, 0.3, 0.3],
            "positive": [0.45, 0.3, "open"],
        }
    ),
}
OTHER_POLE = {"a pole of 2 m and 3 kg": {"env_args": {"half_length": 1.0, "pole_mass": 3.0}}}
NO_RULES = {"CartPole-v1": (150_000, 475), "Pendulum-v1": (300_000, -250)}  # steps and target


class Signed(Garic):
    """The paper's tuning rule: it also multiplies by the sign of dv/dF, which it takes to be
    that of (v[t] - v[t-1]) / (F[t] - F[t-1])."""

    _before = None

    def _credit(self, reinforcement, real, value, outputs):
        last_value, last_outputs = self._before or (value[:1], outputs[:1])
        self._before = value[-1:], outputs[-1:]
        change = np.diff(value, axis=0, prepend=last_value)[..., None]
        # 0 counts as positive: else blank rules, whose F never changes, could not begin to learn.
        sign = np.where(change * np.diff(outputs, axis=0, prepend=last_outputs) < 0, -1, 1)
        return sign * super()._credit(reinforcement, real, value, outputs)


def trained(config: str | None, form: str, play: dict[str, int], **settings: Any) -> a3c.Evaluation:
    """Play the last policy of a run, so that no luck among its checkpoints counts."""
    method = METHODS["garic"]
    if form == "signed":
        method = dataclasses.replace(method, agent="benchmarks.garic:Signed")
    with (
        tempfile.TemporaryDirectory() as out,
        contextlib.redirect_stdout(sys.stderr),
        mock.patch.dict(METHODS, garic=method),
    ):
        run = a3c.train(config, workers=0, out=out, evaluation={"episodes": 0}, **settings)
        return a3c.evaluate(run, seed=EVALUATION_SEED + settings["seed"], **play)


def balanced_steps(settings: dict[str, Any], seed: int, form: str = "plain", **more: Any) -> int:
    play = {"episodes": 1, "max_steps": BALANCED_STEPS}
    return trained("garic-cartpole", form, play, seed=seed, **settings, **more).lengths[0]


def balancing(cases: dict[str, dict[str, Any]], form: str, seeds: range) -> bool:
    print(f"\n| Start ({form}) | Steps untrained | Balanced | Others last |")
    print("|---|--:|--:|---|", flush=True)
    met = True
    for name, settings in cases.items():
        before = [balanced_steps(settings, seed, steps=1, lr=0) for seed in seeds]
        after = [balanced_steps(settings, seed, form) for seed in seeds]
        failures = [steps for steps in after if steps < BALANCED_STEPS]
        met &= max(before) <= FAILS_WITHIN and len(failures) <= len(seeds) / 10
        balanced = f"{len(seeds) - len(failures)} of {len(seeds)}"
        print(
            f"| {name} | {min(before)} to {max(before)} | {balanced} "
            f"| {', '.join(map(str, failures))} |",
            flush=True,
        )
    return met


def from_no_rules(form: str, seeds: range) -> bool:
    print(f"\n| No rules ({form}) | Steps | Median | Target | Seeds |")
    print("|---|--:|--:|--:|---|", flush=True)
    met = True
    for env, (steps, target) in NO_RULES.items():
        settings = {"env": env, "algo": "garic", "steps": steps}
        returns = [
            trained(None, form, {"episodes": 20}, seed=seed, **settings).return_mean
            for seed in seeds
        ]
        met &= (median := statistics.median(returns)) >= target
        each = ", ".join(f"{x:.0f}" for x in returns)
        print(f"| {env} | {steps:,} | {median:.0f} | {target} | {each} |", flush=True)
    return met


def signed(seeds: range) -> bool:
    """This form is measured for comparison, and has no target."""
    balancing(DETUNINGS, "signed", seeds)
    from_no_rules("signed", seeds)
    return True


PARTS = {  # each with its number of seeds
    "detuned": (lambda seeds: balancing(DETUNINGS, "plain", seeds), 10),
    "other-pole": (lambda seeds: balancing(OTHER_POLE, "plain", seeds), 10),
    "no-rules": (lambda seeds: from_no_rules("plain", seeds), 5),
    "signed": (signed, 3),
}


def main() -> int:
    """Run the benchmark; return 1 if a target is missed."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.garic", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: {', '.join(PARTS)}")
    names = parser.parse_args().parts or list(PARTS)
    if unknown := [name for name in names if name not in PARTS]:
        parser.error(f"unknown part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    logging.getLogger("a3c").setLevel(logging.WARNING)
    print(describe_machine())
    met = [
        measure(range(FIRST_SEED, FIRST_SEED + count))
        for measure, count in map(PARTS.__getitem__, names)
    ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
