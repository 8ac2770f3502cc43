"""Where a run is kept, reduced to the few operations that an object store has too."""

import contextlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator

from a3c.errors import Error, UsageError


class StoreError(Error):
    """The disk is full, or the store is out of reach."""


class Store(ABC):
    location: str

    @abstractmethod
    def names(self, folder: str = "") -> list[str]:
        """List a folder. Empty means that the store said so, never that it did not answer."""

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """Return None for a file that does not exist."""

    @abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Leave either the old file or the whole new one, even after a power cut."""

    @abstractmethod
    def append(self, name: str, data: bytes) -> None:
        """Add to the file, or else to its `segments`."""

    @abstractmethod
    def delete(self, name: str) -> None: ...

    @abstractmethod
    def exclusive(self) -> contextlib.AbstractContextManager[None]:
        """Be the run's only writer. One that has died does not count."""

    def segments(self, name: str) -> list[str]:
        """Return the files that continue `name`, in order."""
        stem, suffix = map(re.escape, os.path.splitext(name))
        return [other for other in self.names() if re.fullmatch(rf"{stem}\.\d+{suffix}", other)]

    @contextlib.contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = str(error.strerror or error).rstrip(".")
            raise StoreError(f"Cannot {verb} {self.location}: {cause}.") from None


def is_uri(location: str | os.PathLike[str]) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]+:/", os.fspath(location)))


def open_store(location: str | os.PathLike[str]) -> Store:
    if not is_uri(location):
        from a3c.runs.folder import Folder

        return Folder(location)
    if not re.match(r"(s3|gs)://[^/@?]+(/[^?]*)?$", uri := os.fspath(location)):
        raise UsageError(
            "A run is kept in a folder, at s3://BUCKET/PATH or at gs://BUCKET/PATH. "
            "Credentials and options go in the environment, not in the URI."
        )
    from a3c.runs.bucket import Bucket

    return Bucket(uri)
