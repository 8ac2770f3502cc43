"""Finds the episodes in demonstration columns, and aligns other columns with the steps."""

from dataclasses import dataclass

import numpy as np

from a3c.envs.demo_file import Columns
from a3c.envs.demo_names import (
    DONES,
    EPISODE_DONES,
    EPISODE_IDS,
    EPISODE_RETURNS,
    EPISODE_STARTS,
    SPLIT_INDICES,
    TERMINATED,
    TRUNCATED,
)
from a3c.errors import UsageError


@dataclass(frozen=True)
class EpisodeBoundaries:
    """One flag for each step, as the file records them."""

    done: np.ndarray  # false at the last step if the last episode is unfinished
    terminated: np.ndarray  # unless `records_truncation`, this includes time limits
    records_ends: bool
    records_truncation: bool

    def get_flags(self, time_limit: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Return `terminated` and `ended`, inferring truncation from `time_limit` if needed."""
        terminated, ended = self.terminated.copy(), self.done.copy()
        if time_limit and self.records_ends and not self.records_truncation:
            # Early D4RL files have no flag at all where the time limit ended an episode.
            starts = np.flatnonzero(np.r_[True, ended[:-1]])
            step_numbers = np.arange(1, len(ended) + 1) - starts[ended.cumsum() - ended]
            at_limit = step_numbers % time_limit == 0
            terminated &= ~at_limit
            ended |= at_limit
        ended[-1] = True
        return terminated, ended

    def drop_final_rows(self, name: str, array: np.ndarray) -> np.ndarray:
        """Drop the row after each episode, or the one after the last step, if `array` has them."""
        step_count, done_count = len(self.done), int(self.done.sum())
        extra_count = len(array) - step_count if array.ndim else 0
        if extra_count <= 0:
            return array
        if extra_count == done_count == 1 and not self.done[-1]:
            raise UsageError(
                f"'{name}' has {len(array):,} rows, and there are {step_count:,} actions. The "
                "extra row may follow the finished episode or the unfinished one. Remove it."
            )
        if extra_count in (done_count, done_count + (not self.done[-1])):
            return array[np.arange(step_count) + self.done.cumsum() - self.done]
        return array[:-1] if extra_count == 1 else array


def find_episode_boundaries(columns: Columns, step_count: int) -> EpisodeBoundaries:
    terminated, truncated, done = (
        read_flags(name, columns[name], (step_count,)) if name in columns else None
        for name in (TERMINATED, TRUNCATED, DONES)
    )
    unset = np.zeros(step_count, bool)
    if SPLIT_INDICES in columns:
        ended, done = _read_split_indices(columns, step_count)
    else:
        if done is None:
            done = _read_episode_starts(columns, step_count)
        if done is None and (terminated is None or truncated is None):
            done = _read_episode_ids(columns, step_count)
        ended = unset if done is None else done
    records_ends = terminated is not None or done is not None
    records_truncation = truncated is not None or (terminated is not None and done is not None)
    truncated = unset if truncated is None else truncated
    if terminated is None:
        terminated = unset if done is None else done & ~truncated
    ended = ended | terminated | truncated
    return EpisodeBoundaries(ended, terminated, records_ends, records_truncation)


def read_flags(name: str, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return `array` as booleans of `shape`, from any numeric type and any axes of length 1."""
    if (
        array.dtype.kind not in "fiub"
        or array.shape[:1] != shape[:1]
        or array.size != np.prod(shape)
    ):
        raise UsageError(f"'{name}' is {array.dtype} of shape {array.shape}, not {shape} flags.")
    if (invalid := (array != 0) & (array != 1)).any():
        index = np.unravel_index(invalid.argmax(), invalid.shape)
        raise UsageError(
            f"Row {index[0]:,} of '{name}' has {array[index]}, which is neither 0 nor 1."
        )
    return array.reshape(shape).astype(bool)


def _read_split_indices(columns: Columns, step_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return which steps are the last of an episode, and which of those finished it."""
    indices = columns[SPLIT_INDICES].ravel()
    if indices.dtype.kind not in "fiu" or not (
        (np.diff(np.r_[0, indices, step_count]) > 0).all() and (indices % 1 == 0).all()
    ):
        raise UsageError(f"'{SPLIT_INDICES}' must be increasing integers in 1..{step_count - 1:,}.")
    last_steps = np.r_[indices.astype(np.int64), step_count] - 1
    ended, done = np.zeros((2, step_count), bool)
    ended[last_steps] = True
    done[last_steps] = read_flags(EPISODE_DONES, columns[EPISODE_DONES], last_steps.shape)
    return ended, done


def _read_episode_starts(columns: Columns, step_count: int) -> np.ndarray | None:
    if (array := columns.get(EPISODE_STARTS)) is None:
        return None
    if array.shape[:1] == (step_count + 1,):
        return read_flags(EPISODE_STARTS, array, (step_count + 1,))[1:]
    done = np.append(read_flags(EPISODE_STARTS, array, (step_count,))[1:], False)
    # Stable Baselines stores a return for each finished episode.
    done[-1] = EPISODE_RETURNS in columns and columns[EPISODE_RETURNS].size == done.sum() + 1
    return done


def _read_episode_ids(columns: Columns, step_count: int) -> np.ndarray | None:
    ids = columns.get(EPISODE_IDS)
    if ids is None or ids.size != step_count:
        return None
    ids = ids.ravel()
    done = np.append(ids[1:] != ids[:-1], False)
    if done.sum() + 1 != len(np.unique(ids)):
        raise UsageError(f"'{EPISODE_IDS}' shows interleaved episodes. Sort the rows by episode.")
    return done
