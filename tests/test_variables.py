import os
import sys

from a3c.variables import variables_set

BESIDE_A_READER = """
import ctypes, os, threading
from a3c.variables import variables_set

def read(getenv=ctypes.CDLL(None).getenv):
    while True:
        getenv(b"ABSENT")

os.environ.update({f"ABSENT_NOT_{number}": "" for number in range(1000)} | {"MINE": "0"})
threading.Thread(target=read, daemon=True).start()
for _ in range(100):
    with variables_set({"MINE": "1"}):
        pass
"""


def test_every_change_is_undone(monkeypatch):
    monkeypatch.setenv("CHANGED", "before")
    monkeypatch.setenv("REMOVED", "before")
    before = dict(os.environ)
    with variables_set({"CHANGED": "ours", "ADDED": "ours"}):
        assert os.environ["CHANGED"] == os.environ["ADDED"] == "ours"
        os.environ["ADDED_BY_RAY"] = os.environ.pop("REMOVED")
    assert os.environ == before


def test_a_native_thread_that_reads_the_variables_does_not_crash(command):
    spoiling = {"MALLOC_PERTURB_": "165"}  # glibc then overwrites the memory that it frees
    run = command("-c", BESIDE_A_READER, program=[sys.executable], env=spoiling)
    assert run.wait() == 0, run.stderr
