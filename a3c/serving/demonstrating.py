"""Writes what a policy sees and does as demonstrations."""

import dataclasses
from pathlib import Path

import numpy as np

from a3c.agents.evaluation import Evaluation
from a3c.agents.policy import Policy
from a3c.agents.rollout import joined_actions, joined_masks
from a3c.envs import demo_columns, demo_file
from a3c.envs.actions import Action
from a3c.envs.demos import Demos
from a3c.envs.observations import Arrays, concatenate
from a3c.errors import UsageError
from a3c.runs.loading import Stage

FULLEST = 0.9  # of the limit on a file, so that what is written can be read


class _Noting(Policy):
    def __init__(self, policy: Policy) -> None:
        super().__init__(policy.model, policy.config, policy.steps)
        self.notes: list[tuple[Arrays, np.ndarray | None, Action]] = []
        self._bytes = 0

    def decide(self, arrays: Arrays, mask: np.ndarray | None, *, sample: bool) -> Action:
        action = super().decide(arrays, mask, sample=sample)
        self.notes.append((arrays, mask, action))
        self._bytes += sum(x.nbytes for x in (*arrays, mask, *action) if x is not None)
        if self._bytes > FULLEST * demo_file.MOST_BYTES:
            raise UsageError(
                f"{len(self.notes):,} steps fill the {demo_file.MOST_BYTES / 1e9:g} GB that "
                "demonstrations may take. Ask for fewer episodes, or set max_steps."
            )
        return action


def write(
    path: Path, stage: Stage, episodes: int, seed: int, sample: bool, max_steps: int | None
) -> Evaluation:
    noting, envs = _Noting(stage.policy), stage.envs
    result, steps = dataclasses.replace(stage, policy=noting).play(
        episodes, seed, sample, max_steps
    )
    capped = {}  # so far, by the number of episodes played
    for _ in steps:
        capped[result.episodes] = result.capped
    seen, masks, actions = zip(*noting.notes, strict=True)
    terminated, ended = np.zeros((2, len(seen)), bool)
    lasts = np.cumsum(result.lengths) - 1
    terminated[lasts], ended[lasts] = np.diff([*capped.values()]) == 0, True
    shown = Demos(
        envs.observations,
        envs.actions,
        concatenate(seen),
        joined_actions(actions),
        joined_masks([(mask, 1) for mask in masks]),
        terminated,
        ended,
    )
    np.savez_compressed(path, **demo_columns.columns_of(shown))  # type: ignore[arg-type]
    return result
