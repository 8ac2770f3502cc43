"""A script that copies pipes into log files of bounded size: `log_writer.py FD PATH [FD PATH]`.

It imports only the standard library, since one instance runs for each Ray worker.
"""

import contextlib
import os
import select
import signal
import sys
import time

MAX_FILE_BYTES = 2**20
READ_BYTES = 2**16
BATCH_SECONDS = 0.002


def append_with_rotation(path: str, data: bytes) -> None:
    """A full file is copied to `path.1` and truncated: Ray expects `path` to exist at all times."""
    with open(path, "a+b") as file:
        if file.tell() + len(data) > MAX_FILE_BYTES:
            file.seek(max(0, file.tell() - MAX_FILE_BYTES))
            previous = file.read()
            file.truncate(0)
            with open(f"{path}.1", "wb") as backup:
                backup.write(previous)
        file.write(data)


def copy_until_closed(paths: dict[int, str]) -> None:
    """`paths` maps the read end of each pipe to its log file."""
    poller = select.poll()
    for descriptor in paths:
        poller.register(descriptor, select.POLLIN)
    while paths:
        byte_count = 0
        for descriptor, _ in poller.poll():
            if data := os.read(descriptor, READ_BYTES):
                byte_count += len(data)
                with contextlib.suppress(OSError):  # a full disk must not block the simulator
                    append_with_rotation(paths[descriptor], data)
            else:
                poller.unregister(descriptor)
                del paths[descriptor]
        if byte_count < READ_BYTES // 16:  # avoids a context switch for every printed line
            time.sleep(BATCH_SECONDS)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it exits when the last writer has
    # Detach, because Ray and some simulators kill all children of the worker.
    if os.fork() == 0:
        copy_until_closed(dict(zip(map(int, sys.argv[1::2]), sys.argv[2::2], strict=True)))
