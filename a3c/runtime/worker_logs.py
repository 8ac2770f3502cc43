"""Bounds the log files that receive a Ray worker's standard output and standard error.

Ray's own rotation (`RAY_ROTATION_MAX_BYTES`) must be set before the worker starts, and works on
whole lines, so it does not bound output without newlines, such as a progress bar.
"""

import contextlib
import os
import subprocess
import sys

import ray
from ray._private.utils import open_log

from a3c.runtime import log_writer


def limit_worker_logs() -> None:
    """Redirect descriptors 1 and 2, which child processes inherit, through `log_writer`.

    Call it before `guard_simulators`, so that the writer can save a crashed worker's last output.
    It has no effect in a driver, on a second call, or where Ray does not write directly to files.
    """
    worker = ray._private.worker.global_worker
    if worker.mode != ray.WORKER_MODE:
        return
    arguments: list[str] = []
    read_ends: list[int] = []
    write_ends: dict[int, int] = {}
    with contextlib.ExitStack() as stack:
        for descriptor, path in (1, worker.get_out_file_path()), (2, worker.get_err_file_path()):
            if _is_open_as(path, descriptor):
                read_end, write_ends[descriptor] = os.pipe()
                stack.callback(os.close, read_end)
                stack.callback(os.close, write_ends[descriptor])
                read_ends.append(read_end)
                arguments += [str(read_end), path]
        if not arguments:
            return
        subprocess.run(
            [sys.executable, "-I", "-S", log_writer.__file__, *arguments],
            stdin=subprocess.DEVNULL,
            pass_fds=read_ends,
            start_new_session=True,
            check=True,
        )
        for descriptor, write_end in write_ends.items():
            os.dup2(write_end, descriptor)
    # The old streams have cached that they are seekable, so `reconfigure` would fail on a pipe.
    sys.stdout, sys.stderr = (
        open_log(descriptor, unbuffered=True, closefd=False, errors="backslashreplace")
        for descriptor in (1, 2)
    )


def _is_open_as(path: str, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.fstat(descriptor))
    except OSError:
        return False
