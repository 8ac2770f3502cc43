"""A run in a folder."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from a3c.errors import UsageError
from a3c.runs.store import Store


class Folder(Store):
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.root = Path(location).expanduser().absolute()
        self.location = os.fspath(location)

    def names(self, folder: str = "") -> list[str]:
        with self._explained("read"):
            try:
                return sorted(os.listdir(self.root / folder))
            except FileNotFoundError, NotADirectoryError:
                return []

    def read(self, name: str) -> bytes | None:
        with self._explained("read"):
            try:
                return (self.root / name).read_bytes()
            except FileNotFoundError, NotADirectoryError:
                return None

    def write(self, name: str, data: bytes) -> None:
        path = self.root / name
        partial = path.with_name(f".{path.name}.partial")
        with self._explained("write to"):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
            for folder in Path(name).parents:
                with _opened(self.root / folder) as descriptor:
                    os.fsync(descriptor)

    def append(self, name: str, data: bytes) -> None:
        with self._explained("write to"), (self.root / name).open("ab") as file:
            file.write(data)

    def delete(self, name: str) -> None:
        path = self.root / name
        with self._explained("delete from"):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """The system lets go when this process dies."""
        created = not self.root.exists()
        with contextlib.ExitStack() as stack:
            try:
                self.root.mkdir(parents=True, exist_ok=True)
                descriptor = stack.enter_context(_opened(self.root))
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(f"Another learner is writing to {self.location}.") from None
            except OSError as error:
                raise UsageError(
                    f"Cannot keep a run in {self.location}: {error.strerror}."
                ) from None
            try:
                yield
            finally:
                if created and not self.names():
                    with contextlib.suppress(OSError):
                        self.root.rmdir()


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
