"""Removes the private Ray's session directory, which holds its logs, unless the run failed."""

import contextlib
import logging
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

log = logging.getLogger("a3c")

# Symbolic links beside the session directories, which point into the newest one.
_SESSION_LINKS = "session_latest", "prom_metrics_service_discovery.json"

_failure_recorded = False


def record_failure() -> None:
    """Keep the logs for a failure that raises no exception while Ray is running."""
    global _failure_recorded
    _failure_recorded = True


@contextlib.contextmanager
def remove_unless_failed() -> Iterator[None]:
    """Enter before `ray.init`, and exit after Ray's processes have ended.

    An interruption by a signal is no failure.
    """
    from ray._private.node import Node

    global _failure_recorded
    _failure_recorded = False
    directories: set[Path] = set()
    create_directories = Node._init_temp

    def create_and_record_directories(node: Node, *args: Any, **keywords: Any) -> None:
        create_directories(node, *args, **keywords)
        # With an external GCS store, Ray reuses the session that another process created.
        if node.head and node.session_name.endswith(f"_{os.getpid()}"):
            directories.add(Path(node.get_session_dir_path()))

    callers_exception = sys.exception()
    try:
        with mock.patch.object(Node, "_init_temp", create_and_record_directories):
            yield
    finally:
        # Unlike `except`, this also sees an exception for which `contextlib.closing` is exiting.
        exception = sys.exception()
        raised = isinstance(exception, Exception) and exception is not callers_exception
        for directory in directories:
            if raised or _failure_recorded:
                log.warning("Ray's logs are kept in %s", directory / "logs")
            else:
                _remove_session(directory)


def _remove_session(directory: Path) -> None:
    for link in map(directory.with_name, _SESSION_LINKS):
        with contextlib.suppress(OSError):
            if link.readlink().is_relative_to(directory):
                link.unlink()
    shutil.rmtree(directory, ignore_errors=True)
