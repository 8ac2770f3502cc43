"""A simulator that floods standard output and standard error in every way."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym

FLOOD_BYTES = 5_000_000
MARKER = "flood finished"


class PrintingEnv(gym.Wrapper):
    def __init__(self, failure=None):
        super().__init__(gym.make("CartPole-v1"))
        self.failure = failure
        if is_ray_worker():
            print_flood()

    def step(self, action):
        if self.failure == "crash":
            os.write(2, b"final output before the crash\n")
            os.abort()
        if self.failure:
            raise RuntimeError(self.failure)
        return super().step(action)


def is_ray_worker():
    ray = sys.modules.get("ray")
    return ray is not None and ray._private.worker.global_worker.mode == ray.WORKER_MODE


def print_flood():
    """Fail if a log file of this process is then larger than its limit."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8")
        print("line\n" * (FLOOD_BYTES // 5), file=stream)
        # PyDLL holds the GIL, as most compiled simulators do.
        ctypes.PyDLL(None).write(stream.fileno(), b"\r" * FLOOD_BYTES, FLOOD_BYTES)
        subprocess.run(f"head -c {FLOOD_BYTES} /dev/zero >&{stream.fileno()}", shell=True)
        print(MARKER, file=stream)
    worker = sys.modules["ray"]._private.worker.global_worker
    for path in map(Path, (worker.get_out_file_path(), worker.get_err_file_path())):
        deadline = time.monotonic() + 30
        while MARKER.encode() not in b"".join(read_log_files(path)):
            assert time.monotonic() < deadline, f"the output did not reach {path}"
            time.sleep(0.05)
        assert sum(map(len, read_log_files(path))) <= 2 * 2**20, f"{path} is unbounded"
    if marker_directory := os.environ.get("FLOOD_MARKER_DIRECTORY"):
        Path(marker_directory, f"flooded-{os.getpid()}").touch()


def read_log_files(path):
    return [file.read_bytes() for file in path.parent.glob(f"{path.name}*")]
