"""Reads demonstrations saved by Hugging Face `datasets`, as the `imitation` library saves them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from a3c.envs.demo_file import Columns, check_unpacked_size
from a3c.envs.demo_names import (
    ACTIONS,
    EPISODE_DONES,
    OBSERVATIONS,
    OPTIONAL_COLUMNS,
    SPLIT_INDICES,
    select_columns,
)
from a3c.errors import UsageError


def read_arrow(path: Path) -> Columns:
    """Read a table with a row for each episode, as in `imitation`, or a row for each step."""
    files = _list_data_files(path)
    check_unpacked_size(sum(file.stat().st_size for file in files))
    try:
        table = pa.Table.from_batches(list(_read_batches(files))) if files else None
        if table is None:
            raise UsageError(
                "The directory has no data-*.arrow files (Hugging Face's save_to_disk) and no "
                "main_data.hdf5 (Minari)."
            )
        return _convert_table(table)
    except UsageError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UsageError(f"It is not a valid Arrow dataset: {error}") from None


def _list_data_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / "dataset_dict.json").is_file():
        splits = sorted(split.parent.name for split in path.glob("*/state.json"))
        if "train" not in splits and len(splits) != 1:
            raise UsageError(f"It has the splits {splits}. Give the directory of one of them.")
        path /= "train" if "train" in splits else splits[0]
    # Older releases wrote `dataset.arrow`. Other Arrow files in the directory are caches.
    return sorted(path.glob("data-*.arrow")) or list(path.glob("dataset.arrow"))


def _read_batches(files: list[Path]) -> Iterator[Any]:
    byte_count = 0
    for file in files:
        with file.open("rb") as stream:
            for batch in pa.ipc.open_stream(stream):
                batch.validate(full=True)
                byte_count += batch.nbytes
                check_unpacked_size(byte_count)
                yield batch


def _convert_table(table: Any) -> Columns:
    has_episode_rows = "acts" in table.column_names and EPISODE_DONES in table.column_names
    selected = select_columns([*table.column_names, *[SPLIT_INDICES] * has_episode_rows])
    columns: Columns = {}
    row_counts: dict[str, np.ndarray] = {}
    for name, canonical in selected.items():
        if canonical in OPTIONAL_COLUMNS or (has_episode_rows and canonical == SPLIT_INDICES):
            continue
        array = _get_storage(table[name].combine_chunks())
        if has_episode_rows and canonical != EPISODE_DONES:
            row_counts[canonical] = _get_list_lengths(name, array)
            array = array.flatten()
        columns |= _convert_array(canonical, array)
    if has_episode_rows:
        extra_rows = row_counts[OBSERVATIONS] - row_counts[ACTIONS]
        if (extra_rows != 1).any() and extra_rows.any():
            index = (extra_rows != 1).argmax()
            raise UsageError(
                f"Episode {index:,} has {row_counts[OBSERVATIONS][index]:,} observations for "
                f"{row_counts[ACTIONS][index]:,} actions; expected one more than the actions."
            )
        columns[SPLIT_INDICES] = row_counts[ACTIONS].cumsum()[:-1]
    return columns


def _get_storage(array: Any) -> Any:
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def _is_list(array: Any) -> bool:
    return isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def _get_list_lengths(name: str, array: Any) -> np.ndarray:
    if not _is_list(array) or array.null_count:
        raise UsageError(f"'{name}' must hold a list in every row; its type is {array.type}.")
    return pc.list_value_length(array).to_numpy().astype(np.int64)


def _convert_array(name: str, array: Any) -> Columns:
    """Convert nested lists to one NumPy array, and a struct to one for each field."""
    array, shape = _get_storage(array), [len(array)]
    if isinstance(array, pa.StructArray):
        columns: Columns = {}
        for field, child in zip(array.type, array.flatten(), strict=True):
            columns |= _convert_array(f"{name}/{field.name}", child)
        return columns
    while _is_list(array):
        lengths = np.unique(_get_list_lengths(name, array))
        if len(lengths) > 1:
            raise UsageError(f"The rows of '{name}' differ in length: {lengths[:5].tolist()}.")
        shape.append(int(lengths.max(initial=0)))
        array = _get_storage(array.flatten())
    is_numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    if array.null_count or not any(check(array.type) for check in is_numeric):
        raise UsageError(f"'{name}' holds nulls or {array.type}; expected numbers.")
    return {name: array.to_numpy(zero_copy_only=False).reshape(shape)}
