"""A run in an object store, which has no append, no rename and no lock."""

import contextlib
import os
import posixpath
import time
from collections.abc import Callable, Iterator

from pyarrow import ArrowException, fs

from a3c.errors import UsageError
from a3c.runs.lease import Lease
from a3c.runs.store import Store, StoreError

SEGMENT_BYTES = 64 * 1024
SILENCE_SECONDS = 5
PATIENCE_SECONDS = 20.0  # with a store that was there before; the workers go on meanwhile


class Bucket(Store):
    def __init__(self, uri: str) -> None:
        self.location = uri
        try:
            with self._explained("reach"):
                self._files, self._root = fs.FileSystem.from_uri(uri)
                if isinstance(self._files, fs.S3FileSystem):  # else a silent one costs minutes
                    self._files = fs.S3FileSystem(
                        region=self._files.region,
                        endpoint_override=os.environ.get("AWS_ENDPOINT_URL"),
                        connect_timeout=SILENCE_SECONDS,
                        request_timeout=SILENCE_SECONDS,
                        retry_strategy=fs.AwsStandardS3RetryStrategy(2),
                    )
        except ArrowException as error:
            raise UsageError(f"Cannot use {uri}: {error}") from None
        self._lease: Lease | None = None
        self._open_segments: dict[str, tuple[int, bytes]] = {}
        self._failing_since: float | None = None

    def names(self, folder: str = "") -> list[str]:
        selector = fs.FileSelector(self._path(folder), allow_not_found=True)
        found = self._patiently("read", lambda: self._files.get_file_info(selector))
        return sorted(info.base_name for info in found)

    def read(self, name: str) -> bytes | None:
        def get() -> bytes | None:
            try:
                with self._files.open_input_stream(self._path(name), None) as stream:
                    return stream.read()
            except FileNotFoundError:
                return None

        return self._patiently("read", get)

    def write(self, name: str, data: bytes) -> None:
        def put() -> None:
            if self._lease:
                self._lease.check(lately=True)
            with self._files.open_output_stream(self._path(name), None) as stream:
                stream.write(data)

        self._patiently("write to", put)

    def append(self, name: str, data: bytes) -> None:
        """Write the newest segment again, so that no line waits in memory."""
        number, content = self._open_segments.get(name, (1, b""))
        if len(content) > SEGMENT_BYTES:
            number, content = number + 1, b""
        stem, suffix = os.path.splitext(name)
        self.write(f"{stem}.{number:08d}{suffix}", content + data)
        self._open_segments[name] = number, content + data

    def delete(self, name: str) -> None:
        def remove() -> None:
            if self._lease:
                self._lease.check()
            path = self._path(name)
            with contextlib.suppress(FileNotFoundError):
                if self._files.get_file_info(path).type == fs.FileType.Directory:
                    self._files.delete_dir(path)
                else:
                    self._files.delete_file(path)

        self._patiently("delete from", remove)

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        with Lease(Bucket(self.location)) as self._lease:
            yield
        self._lease = None

    def _patiently[T](self, verb: str, action: Callable[[], T]) -> T:
        while True:
            try:
                with self._explained(verb):
                    result = action()
            except StoreError:
                self._failing_since = self._failing_since or time.monotonic()
                if not self._lease or time.monotonic() - self._failing_since > PATIENCE_SECONDS:
                    raise
                time.sleep(1)
            else:
                self._failing_since = None
                return result

    def _path(self, name: str) -> str:
        return posixpath.normpath(f"{self._root}/{name}")
