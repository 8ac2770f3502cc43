"""Writes a file that a user asked for whole, or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from a3c.errors import UsageError


@contextlib.contextmanager
def replacing(file: str | os.PathLike[str], *endings: str) -> Iterator[Path]:
    """Yield a path to write. It becomes `file`, which must have one of the endings, on success."""
    path = Path(file).expanduser()
    if path.suffix.lower() not in endings:
        raise UsageError(f"The file's name must end in {' or '.join(endings)}, unlike '{file}'.")
    try:
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        with tempfile.TemporaryDirectory(prefix=".a3c", dir=nearest) as folder:
            yield (temporary := Path(folder, f"new{path.suffix.lower()}"))
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary.replace(path)
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}.") from None
