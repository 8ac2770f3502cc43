"""Tests whether two instances of a simulator in one process influence each other.

One instance repeats the same seed and actions, either alone or with calls of a second instance in
between. If the simulator is reproducible, the two trajectories must be equal. If it is not, their
distributions must be, which a rank test checks.
"""

import contextlib
import time
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from a3c.envs.actions import Action, ActionMap
from a3c.errors import EnvError, Error

# The trajectory that is compared exactly ends at MAX_STEP_COUNT or, past MIN_STEP_COUNT, at the
# target time. Shared state may take many steps to show, so a shorter one proves nothing.
MIN_STEP_COUNT, MAX_STEP_COUNT = 32, 200
TARGET_TRAJECTORY_SECONDS, MAX_TRAJECTORY_SECONDS = 0.5, 10.0
ATTEMPT_COUNT = 3
# The rank test uses many short trajectories.
SAMPLE_STEP_COUNT, NEIGHBOR_CALL_COUNT = 3, 4
MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT = 64, 256
TARGET_SAMPLING_SECONDS, MAX_SAMPLING_SECONDS = 1.0, 10.0
MAX_FEATURE_COUNT = 32
MAX_Z_SCORE = 5.0  # with about 400 statistics, a false positive in 4,000 tests

type Env = gym.Env[Any, Any]
# One row for each call: the reward, the two end flags, the observation and the action mask.
type Trajectory = list[np.ndarray]

INTERFERENCE = "its instances share state"
TOO_SLOW = "it is too slow to test for shared state"


class _Player:
    """Plays random allowed actions, and resets after an episode's end."""

    def __init__(self, env: Env, seed: int) -> None:
        self._env, self._actions, self._seed = env, ActionMap(env.action_space), seed
        self.restart_sequence()

    def restart_sequence(self) -> None:
        self._rng = np.random.default_rng(self._seed)
        self._reset_seed: int | None = self._seed
        self._needs_reset = True

    def request_reset(self) -> None:
        self._needs_reset = True

    def call_env(self) -> None:
        """Make one call of `reset` or `step`."""
        needs_reset, self._needs_reset = self._needs_reset, True
        if needs_reset:
            seed, self._reset_seed = self._reset_seed, None
            observation, info = self._env.reset(seed=seed)
            outcome: list[Any] = [0.0, False, False]
        else:
            observation, *outcome, info = self._env.step(self._sample_action())
        self._result = [outcome, observation, info.get("action_mask")]
        self._needs_reset = bool(np.any(outcome[1]) or np.any(outcome[2]))
        self._mask = None
        if self._result[-1] is not None and self._actions.logit_count and not self._needs_reset:
            self._mask = self._actions.flat_mask(self._result[-1])

    def read_result(self) -> np.ndarray:
        """Return the present contents of the objects that the last call returned."""
        return np.nan_to_num(_flatten_numbers(self._result))

    def _sample_action(self) -> Any:
        actions, choices = self._actions, None
        if actions.logit_count:
            scores = self._rng.random(actions.logit_count) + (
                0 if self._mask is None else self._mask
            )
            parts = np.split(scores, np.cumsum(actions.choice_sizes)[:-1])
            choices = np.array([[part.argmax() for part in parts]])
        reals = self._rng.uniform(-0.5, 0.5, (1, actions.real_count)).astype(np.float32)
        return actions.to_list(Action(choices, reals))[0]


class _SharedBufferError(Exception):
    """A call of one instance changed what another had returned."""


class IndependenceTest:
    """The constructor records the reference. Call `check_reproducibility` next, before a second
    instance exists."""

    def __init__(self, env: Env) -> None:
        self._player = _Player(env, seed=1)
        self._reference: Trajectory = []
        self.is_too_slow = self._has_failed = False
        for _ in range(ATTEMPT_COUNT):  # a simulator may fail at random
            self._reference = max(self._reference, self._record_reference(), key=len)
            if self.is_too_slow:
                return
            if len(self._reference) > MIN_STEP_COUNT:
                break
        if len(self._reference) <= SAMPLE_STEP_COUNT:
            raise EnvError(f"The environment failed within {SAMPLE_STEP_COUNT} steps of a reset.")

    @property
    def reference_bytes(self) -> int:
        return sum(row.nbytes for row in self._reference)

    def check_reproducibility(self) -> None:
        self._is_reproducible = not self._has_failed and self._matches_reference(
            neighbor_call_count=0
        )

    def find_dependence(self, second_env: Env) -> str | None:
        """Return the reason to isolate the instances, or None if they are independent."""
        self._neighbor = _Player(second_env, seed=2)
        is_slow = self._call_seconds * MIN_STEP_COUNT > TARGET_TRAJECTORY_SECONDS
        try:
            if not self._is_reproducible:
                return self._compare_distributions()
            for _ in range(1 if is_slow else ATTEMPT_COUNT):  # it may have rare unseeded events
                if self._matches_reference(neighbor_call_count=1):
                    return None
        except _SharedBufferError:
            return "its instances share an observation buffer"
        return INTERFERENCE

    def _record_reference(self) -> Trajectory:
        """The first reset is not timed, since it may include the simulator's start-up."""
        self._player.restart_sequence()
        trajectory: Trajectory = []
        with contextlib.suppress(Error):
            self._player.call_env()
            trajectory.append(self._player.read_result())
            start_time = time.monotonic()
            for step_count in range(1, MAX_STEP_COUNT + 1):
                self._player.call_env()
                trajectory.append(self._player.read_result())
                seconds = time.monotonic() - start_time
                self._call_seconds = seconds / step_count
                if step_count >= MIN_STEP_COUNT and seconds > TARGET_TRAJECTORY_SECONDS:
                    break
                if step_count > 1 and self._call_seconds * MIN_STEP_COUNT > MAX_TRAJECTORY_SECONDS:
                    self.is_too_slow = True
                    break
            return trajectory
        self._has_failed = True
        return trajectory

    def _matches_reference(self, neighbor_call_count: int) -> bool:
        trajectory = self._record_trajectory(len(self._reference), neighbor_call_count)
        return len(trajectory) == len(self._reference) and all(
            map(np.array_equal, trajectory, self._reference, strict=True)
        )

    def _record_trajectory(self, call_count: int, neighbor_call_count: int) -> Trajectory:
        """The trajectory ends early if the tested instance fails."""
        trajectory: Trajectory = []
        self._player.restart_sequence()
        if neighbor_call_count:
            self._neighbor.request_reset()
        with contextlib.suppress(Error):
            while len(trajectory) < call_count:
                self._player.call_env()
                trajectory.append(self._player.read_result())
                for _ in range(neighbor_call_count if len(trajectory) < call_count else 0):
                    with contextlib.suppress(Error):
                        self._neighbor.call_env()
                if neighbor_call_count and (trajectory[-1] != self._player.read_result()).any():
                    raise _SharedBufferError
        return trajectory

    def _compare_distributions(self) -> str | None:
        call_count = 1 + SAMPLE_STEP_COUNT
        sample_seconds = self._call_seconds * call_count * (1 + NEIGHBOR_CALL_COUNT / 2)
        if MIN_SAMPLE_COUNT * sample_seconds > MAX_SAMPLING_SECONDS:
            return TOO_SLOW
        rng = np.random.default_rng(0)  # a fixed alternation could match a period of the simulator
        is_interleaved: list[bool] = []
        trajectories: list[Trajectory] = []
        start_time = time.monotonic()
        while len(trajectories) < MIN_SAMPLE_COUNT or (
            len(trajectories) < MAX_SAMPLE_COUNT
            and time.monotonic() - start_time < TARGET_SAMPLING_SECONDS
        ):
            if time.monotonic() - start_time > 2 * MAX_SAMPLING_SECONDS:  # its resets are slow
                return TOO_SLOW
            is_interleaved.append(bool(rng.integers(2)))
            neighbor_call_count = NEIGHBOR_CALL_COUNT * is_interleaved[-1]
            trajectories.append(self._record_trajectory(call_count, neighbor_call_count))
        is_complete = np.array([len(each) == call_count for each in trajectories])
        if is_complete.mean() < 0.75:
            return "it fails when a second instance is used"
        labels = np.array(is_interleaved)[is_complete]
        samples = [each for each in trajectories if len(each) == call_count]
        z_score = compute_max_z_score(_compute_features(samples), labels)
        return INTERFERENCE if z_score > MAX_Z_SCORE else None


def compute_max_z_score(features: np.ndarray, labels: np.ndarray) -> float:
    """Return the largest Mann-Whitney z-score of the columns of `features` [N, F], between the
    rows whose `labels` [N] are true and the others."""
    scores = _standardize_columns(_compute_ranks(features)).T @ _standardize_columns(
        labels.astype(float)
    )
    return float(np.abs(scores).max() / np.sqrt(len(labels)))


def _compute_features(trajectories: list[Trajectory]) -> np.ndarray:
    """Return [N, F]: each call's values, their changes, and their relation to the next call's.

    A shared state that is drawn anew at each step changes no value's distribution, but it breaks
    the relation between an observation and the next reward.
    """
    width = min(len(row) for trajectory in trajectories for row in trajectory)
    values = np.array([[_reduce_row(row[:width]) for row in each] for each in trajectories])
    centered = _standardize_columns(_compute_ranks(values.reshape(len(values), -1))).reshape(
        values.shape
    )
    earlier, later = centered[:, :-1], centered[:, 1:]
    with_reward = earlier * later[:, :, :1]
    parts = values, np.abs(np.diff(values, axis=1)), earlier * later, with_reward
    return np.concatenate([part.reshape(len(values), -1) for part in parts], axis=1)


def _reduce_row(row: np.ndarray) -> np.ndarray:
    """Keep the reward and the end flags, and reduce a long observation to sums over blocks."""
    if len(row) <= MAX_FEATURE_COUNT:
        return row
    block_starts = np.linspace(3, len(row), MAX_FEATURE_COUNT - 3, endpoint=False).astype(int)
    return np.add.reduceat(row, [0, 1, 2, *block_starts])


def _compute_ranks(features: np.ndarray) -> np.ndarray:
    """Return twice the mid-rank of each entry within its column."""
    ranks = np.empty(features.shape)
    for index, column in enumerate(features.T):
        ordered = np.sort(column)
        ranks[:, index] = ordered.searchsorted(column) + ordered.searchsorted(column, "right")
    return ranks


def _standardize_columns(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(0)) / np.maximum(values.std(0), 1e-12)


def _flatten_numbers(value: Any) -> np.ndarray:
    """Return the numbers in a nested value. Anything else, such as text, is left out."""
    if isinstance(value, Mapping):
        value = [*value.values()]
    if isinstance(value, list | tuple):
        return np.concatenate([np.empty(0), *map(_flatten_numbers, value)])
    array = np.asarray(value)
    return array.ravel().astype(float) if array.dtype.kind in "biuf" else np.empty(0)
