"""Reads and writes the .npz file of demonstrations, which has a row for each step."""

import io
import zipfile
from typing import Any

import numpy as np

from a3c.envs.demo_names import OPTIONAL_COLUMNS, select_columns
from a3c.errors import UsageError

MOST_BYTES = 2 * 10**9

Columns = dict[str, np.ndarray]


def unpacked(data: bytes) -> Columns:
    """Return the arrays that are used, by canonical name. Others, such as infos, are not read."""
    columns = {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            check_unpacked_size(sum(entry.file_size for entry in archive.infolist()))
            entries = {entry.removesuffix(".npy"): entry for entry in archive.namelist()}
            for name, canonical in select_columns(entries).items():
                with archive.open(entries[name]) as file:
                    array = _read_array(file)
                if array is not None:
                    columns[canonical] = array
                elif canonical not in OPTIONAL_COLUMNS:
                    raise UsageError(
                        f"'{name}' holds Python objects, which are never loaded. Join the episodes "
                        "into one array of numbers, and save each key of a Dict by itself, as "
                        f"'{name}.KEY'."
                    )
    except UsageError:
        raise
    except Exception:  # zipfile, zlib and NumPy's reader raise errors of a dozen kinds
        raise UsageError("It is not an .npz file as np.savez writes one, or is damaged.") from None
    return columns


def serialize_columns(columns: Columns) -> bytes:
    """Return an .npz file that `unpacked` reads back."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **columns)
    check_unpacked_size(buffer.tell())
    return buffer.getvalue()


def check_unpacked_size(byte_count: int) -> None:
    if byte_count > MOST_BYTES:
        raise UsageError(f"It unpacks to more than the limit of {MOST_BYTES / 1e9:g} GB.")


def _read_array(file: Any) -> np.ndarray | None:
    """Return None for an array of pickled objects."""
    try:
        array: np.ndarray = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        if "Object arrays" not in str(error):
            raise
        return None
    return array.astype(array.dtype.newbyteorder("="), copy=False)
