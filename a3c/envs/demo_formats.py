"""Detects the format of a demonstration file or directory, and converts it to .npz."""

from pathlib import Path

from a3c.envs import demo_file
from a3c.envs.demo_file import Columns
from a3c.envs.demo_names import OBSERVATIONS
from a3c.errors import UsageError

HDF5_SIGNATURE, PICKLE_SIGNATURE = b"\x89HDF\r\n\x1a\n", b"\x80"
MINARI_FILES = "main_data.hdf5", "data/main_data.hdf5"


def read_demonstrations(path: Path) -> tuple[Columns, bytes]:
    """Return the columns, and a self-contained .npz file that holds them."""
    path = path.expanduser()
    if not path.is_file() and Path(f"{path}.npz").is_file():  # np.savez adds the suffix
        path = Path(f"{path}.npz")
    path = next((path / name for name in MINARI_FILES if (path / name).is_file()), path)
    try:
        if path.is_dir() or path.suffix == ".arrow":
            from a3c.envs.demo_arrow import read_arrow

            columns = read_arrow(path)
        elif _read_signature(path) == HDF5_SIGNATURE or path.suffix in (".h5", ".hdf5"):
            from a3c.envs.demo_hdf5 import read_hdf5

            columns = read_hdf5(path)
        else:
            columns = demo_file.unpacked(data := path.read_bytes())
            if OBSERVATIONS not in columns or columns[OBSERVATIONS].dtype.kind != "U":
                return columns, data
            from a3c.envs.demo_images import read_images

            columns[OBSERVATIONS] = read_images(columns[OBSERVATIONS], path.parent)
    except OSError as error:
        raise UsageError(f"It cannot be read: {error.strerror}.") from None
    data = demo_file.serialize_columns(columns)
    del columns
    return demo_file.unpacked(data), data  # the same code path as a resumed run


def _read_signature(path: Path) -> bytes:
    """Return the first bytes of the file, after checking that it may be read."""
    if not path.is_file():
        raise UsageError("There is no such file. `a3c record RUN demos.npz` writes one.")
    if path.stat().st_size > demo_file.MOST_BYTES:
        raise UsageError(f"It is over the limit of {demo_file.MOST_BYTES / 1e9:g} GB.")
    with path.open("rb") as file:
        signature = file.read(len(HDF5_SIGNATURE))
    if signature.startswith(PICKLE_SIGNATURE):
        raise UsageError(
            "It is a pickle, which is never loaded because it can run code. "
            "Load it yourself, and save its arrays with np.savez."
        )
    return signature
