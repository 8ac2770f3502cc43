"""What every batch of environments has in common: mapped spaces, checks and episode scores."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Env, Space

from a3c.config.settings import ModelConfig
from a3c.envs.actions import Action, ActionMap, BadMask
from a3c.envs.moves import Moves, Payer
from a3c.envs.observations import Arrays, BadObservation, ObservationMap, without
from a3c.envs.truth import TRUE_REWARD, true_reward
from a3c.errors import EnvError

MAX_INFO_KEYS = 100


class Episode(NamedTuple):
    score: float
    length: int
    info: dict[str, float]
    true_score: float | None = None  # the sum of `true_reward`; NaN if some was no number


@dataclass(slots=True)
class Step:
    """One step of B environments. Those that ended have been reset, or will be by a filler."""

    reward: np.ndarray
    terminated: np.ndarray  # nothing follows, so the return stops here
    ended: np.ndarray  # the episode is over, by termination or time limit
    final: Arrays | None = None  # what the rows that ended by time limit saw last
    final_mask: np.ndarray | None = None  # and the actions that they were allowed there
    filler: np.ndarray | None = None  # rows that only reset, or wait for a reset, in this step


class Envs(ABC):
    """`observation` and `mask` always hold what the next action answers."""

    observation: Arrays
    mask: np.ndarray | None = None
    gave_masks = False
    gave_truth = False
    time_limit: int | None = None
    frames = 1  # in each image, all but the newest being those of the step before
    # Set before a reset, this replaces each `Step.reward`; episodes keep the environment's score.
    payer: Payer | None = None
    # Only with a payer: raw copies of `observation`, and of what the last step reached.
    _raw: list[Any]
    _reached: list[Any]

    def __init__(
        self,
        count: int,
        observation_space: Space[Any],
        action_space: Space[Any],
        model: ModelConfig,
    ) -> None:
        self.count = count
        self.observations = ObservationMap(without(observation_space, model.ignore), model)
        self.actions = ActionMap(action_space)
        self.episodes: list[Episode] = []
        self._scores, self._true_scores = np.zeros((2, count))
        self._clock = 0
        self._began = np.zeros(count, np.int64)

    def reset(self, seeds: Sequence[int]) -> None:
        self._scores[:] = self._true_scores[:] = 0
        self._began[:] = self._clock
        with report_bad_data():
            self._reset(seeds)

    def step(self, action: Action) -> Step:
        try:  # a `with` would cost a tenth of a fast environment's step
            return self._paid_step(action, self.payer) if self.payer else self._step(action)
        except BadObservation, BadMask:
            with report_bad_data():
                raise

    def wait_until_ready(self) -> bool:
        """Block until a row's next step is not a wait for its reset. Return whether it blocked.

        This may replace `observation` and `mask`, so read them afterwards.
        """
        return False

    def unfinished(self, row: int) -> Episode:
        true_score = float(self._true_scores[row]) if self.gave_truth else None
        return Episode(
            float(self._scores[row]), self._clock - int(self._began[row]), {}, true_score
        )

    def plain(self) -> Env[Any, Any] | None:
        """Return the first environment, if it is a plain one."""
        return None

    def protocol(self) -> dict[str, Any]:
        """Settings that a score must be quoted with."""
        return {}

    def film(self) -> float:
        """Prepare for `picture`, before a reset. Return the steps in a second of play."""
        return 30

    @abstractmethod
    def picture(self) -> Any:
        """Return what the first environment renders."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _reset(self, seeds: Sequence[int]) -> None: ...

    @abstractmethod
    def _step(self, action: Action) -> Step: ...

    def _paid_step(self, action: Action, payer: Payer) -> Step:
        began, step = self._raw, self._step(action)
        actions = self.actions.to_list(action)
        moves = Moves(began, actions, self._reached, step.terminated, step.reward)
        if step.filler is None:
            step.reward = payer(moves)
        elif len(rows := np.flatnonzero(~step.filler)):
            step.reward[rows] = payer(moves.only(rows))
        return step

    def _score(
        self, reward: np.ndarray, rows: Sequence[int], info_of: Callable[[int], Mapping[str, Any]]
    ) -> None:
        """Add raw rewards, and close the episodes of `rows`."""
        if not isfinite(reward.sum()):
            raise EnvError("The environment returned a reward that is NaN or infinite.")
        self._scores += reward
        self._clock += 1
        for row in rows:
            score, length, _, true_score = self.unfinished(row)
            self.episodes.append(Episode(score, length, _numbers(info_of(row)), true_score))
            self._begin_episode(row)

    def _begin_episode(self, row: int) -> None:
        self._scores[row], self._true_scores[row], self._began[row] = 0, 0, self._clock

    def _note_truth(self, infos: Iterable[Mapping[str, Any]]) -> None:
        """Call it before `_score`. A `Step` never holds these, so no agent can learn from them."""
        for row, info in enumerate(infos):
            if TRUE_REWARD in info:
                self._true_scores[row] += true_reward(info[TRUE_REWARD])
                self.gave_truth = True

    def _masks(self, infos: Sequence[Mapping[str, Any]]) -> np.ndarray | None:
        masks = None
        for row, info in enumerate(infos):
            if (mask := info.get("action_mask")) is not None and self.actions.logit_count:
                if masks is None:
                    masks = np.ones((len(infos), self.actions.logit_count), bool)
                self.gave_masks = True
                masks[row] = self.actions.flat_mask(mask)
        return masks


@contextlib.contextmanager
def report_bad_data() -> Iterator[None]:
    """Attribute an observation or a mask that does not fit its space to the environment."""
    try:
        yield
    except (BadObservation, BadMask) as error:
        raise EnvError(f"The environment returned bad data. {error}") from None


def _numbers(info: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
    found: dict[str, float] = {}
    for key, value in info.items():
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, int | float | np.integer | np.floating | np.bool_):
            if isfinite(value) and len(found) < MAX_INFO_KEYS:
                found[f"{prefix}{key}"] = float(value)
        elif isinstance(value, dict) and prefix.count("/") < 3:
            found |= _numbers(value, f"{prefix}{key}/")
    return found
