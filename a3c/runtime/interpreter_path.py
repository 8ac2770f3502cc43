"""Gives Ray a path to this interpreter that is safe in a shell command.

Ray starts a worker that has a `runtime_env` through `bash -c`, without quoting `sys.executable`.
If that path has a space, the worker never starts and its caller waits forever.
"""

import contextlib
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def create_shell_safe_executable() -> Iterator[str]:
    """Yield the value that `sys.executable` must have while a Ray node starts."""
    executable = Path(sys.executable)
    if re.fullmatch(r"[\w@%+=:,./-]+", sys.executable) or not executable.is_relative_to(sys.prefix):
        yield sys.executable
        return
    with tempfile.TemporaryDirectory(prefix="a3c-", dir="/tmp") as directory:
        # Link the whole prefix: Python finds a virtual environment relative to its executable.
        prefix = Path(directory, "python")
        prefix.symlink_to(sys.prefix)
        yield str(prefix / executable.relative_to(sys.prefix))
