"""Reads HDF5 demonstrations: D4RL's flat layout, or Minari's group for each episode."""

import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from a3c.envs.demo_file import Columns, check_unpacked_size
from a3c.envs.demo_names import (
    ACTIONS,
    OPTIONAL_COLUMNS,
    TERMINATED,
    TRUNCATED,
    select_columns,
)
from a3c.errors import UsageError

_EPISODE_GROUP = re.compile(r"episode_(\d+)")
_TUPLE_INDEX = re.compile(r"(?<=/)_index_(?=\d)")


def read_hdf5(path: Path) -> Columns:
    try:
        with h5py.File(path, "r", locking=False) as file:
            matches = filter(None, map(_EPISODE_GROUP.fullmatch, file))
            names = [match[0] for match in sorted(matches, key=lambda match: int(match[1]))]
            if not names:
                datasets = _select_datasets(file)
                check_unpacked_size(sum(dataset.nbytes for dataset in datasets.values()))
                return {name: np.asarray(dataset[()]) for name, dataset in datasets.items()}
            episodes, byte_count = [], 0
            for name in names:
                datasets = _select_datasets(_get_local_group(file, name))
                byte_count += sum(dataset.nbytes for dataset in datasets.values())
                check_unpacked_size(byte_count)
                episodes.append(_read_episode(name, datasets))
        return _concatenate_episodes(episodes)
    except UsageError:
        raise
    except (OSError, RuntimeError, LookupError, TypeError, ValueError) as error:
        raise UsageError(f"It is not a valid HDF5 file of demonstrations: {error}") from None


def _get_local_group(file: Any, name: str) -> Any:
    is_link = not isinstance(file.get(name, getlink=True), h5py.HardLink)
    if is_link or not isinstance(file[name], h5py.Group):
        raise UsageError(f"'{name}' is not a group stored in this file.")
    return file[name]


def _select_datasets(group: Any) -> dict[str, Any]:
    """Return the datasets that are used, by canonical name, without reading them."""
    names: list[str] = []
    group.visit(names.append)  # follows no link to another file
    names = [name for name in names if group.get(name, getclass=True) is h5py.Dataset]
    selected = {}
    for name, canonical in select_columns(names).items():
        dataset = group[name]
        if dataset.is_virtual or dataset.external:
            raise UsageError(f"'{name}' refers to other files, which are not read.")
        if dataset.dtype.kind in "fiub":
            selected[_TUPLE_INDEX.sub("", canonical)] = dataset
        elif "/" not in name and canonical not in OPTIONAL_COLUMNS:  # a key may be in model.ignore
            raise UsageError(f"'{name}' holds text or encoded images, not an array of numbers.")
    return selected


def _read_episode(episode_name: str, datasets: dict[str, Any]) -> Columns:
    """Return one row for each step, with the last step marked as the end of the episode."""
    step_count = next((len(x) for name, x in datasets.items() if name.startswith(ACTIONS)), 0)
    columns = {}
    for name, dataset in datasets.items():
        if dataset.shape[:1] in ((step_count,), (step_count + 1,)):
            columns[name] = dataset[:step_count]
        elif name not in OPTIONAL_COLUMNS:
            raise UsageError(
                f"'{episode_name}/{name}' has shape {dataset.shape} for {step_count:,} actions."
            )
    truncated = columns.setdefault(TRUNCATED, np.zeros(step_count, bool))
    if not columns.get(TERMINATED, truncated)[-1:].any():
        truncated[-1:] = True
    return columns


def _concatenate_episodes(episodes: list[Columns]) -> Columns:
    for episode in episodes:
        if different := episode.keys() ^ episodes[0].keys():
            raise UsageError(f"Only some episodes have '{min(different)}'.")
    return {name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]}
