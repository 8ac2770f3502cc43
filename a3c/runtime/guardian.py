"""Ends the processes that a process started when it ends, even by `kill -9`.

A sleeping shell holds one end of a pipe and the process the other. When the pipe closes, the
shell runs this file, which ends whatever has the process's mark among its variables, and the
processes and process groups that were tracked by id.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Collection, Iterator

import psutil

PREFIX = "A3C_STARTED_BY_"

_pipes: set[int] = set()
# By process id. The value is None in a process that its parent guards.
_host_guardians: dict[int, Guardian | None] = {}


class Guardian:
    """Ends the processes that have its mark, and the members of `group`."""

    def __init__(self, group: int = -1) -> None:
        self.mark, self._group = create_mark(), group
        reading, self._pipe = os.pipe()
        _pipes.add(self._pipe)
        self._tracked_file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self.track_group(group)
        command = [sys.executable, "-P", __file__, self.mark]
        # In the background of a shell that exits, so Ray's own sweep of children does not find it.
        script = 'exec 3<&0; (read _ <&3 || exec "$@" <&1) 2>/dev/null &'
        subprocess.run(
            ["sh", "-c", script, "sh", *command],
            stdin=reading,
            stdout=self._tracked_file,
            start_new_session=True,
            env={name: value for name, value in os.environ.items() if not name.startswith(PREFIX)},
        )
        os.close(reading)

    @contextlib.contextmanager
    def marking(self) -> Iterator[None]:
        """Mark the processes that are started meanwhile."""
        os.environ[self.mark] = "1"
        try:
            yield
        finally:
            os.environ[self.mark] = "0"  # to add it again beside Ray's threads could crash them

    def track_process(self, process: psutil.Process) -> None:
        """Kill `process` and its descendants too when this process ends."""
        with contextlib.suppress(psutil.Error):
            self._write_record("process", process.pid, process.create_time())

    def track_group(self, group: int) -> None:
        """Kill the members of the process group too when this process ends."""
        self._write_record("group", group)

    def kill_group(self, group: int, mark: str) -> None:
        """Kill a tracked process group now, and the processes that have `mark`."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
        _sweep(mark, ())
        self._write_record("killed", group)  # its id may be reused

    def close(self) -> None:
        """End them now, and send the shell home."""
        os.environ.pop(self.mark, None)
        _sweep(self.mark, [self._group])
        _pipes.discard(self._pipe)
        self._tracked_file.close()
        with contextlib.suppress(OSError), open(self._pipe, "w") as pipe:
            pipe.write("\n")

    def _write_record(self, *fields: object) -> None:
        self._tracked_file.write(f"{' '.join(map(str, fields))}\n".encode())


def create_mark() -> str:
    """Return a unique variable name. A process has the mark if that variable is "1"."""
    return PREFIX + uuid.uuid4().hex


def guard_simulators() -> None:
    """Call once in a process that will host simulators."""
    if os.getpgrp() != os.getpid():
        os.setpgid(0, 0)
    guardian = _host_guardians[os.getpid()] = Guardian(os.getpid())
    os.environ[guardian.mark] = "1"


def mark_guarded_by_parent() -> None:
    """Call instead of `guard_simulators` if the parent's guardian tracks this process's group."""
    _host_guardians[os.getpid()] = None


def is_simulator_host() -> bool:
    """Return whether this process is guarded as a whole."""
    return os.getpid() in _host_guardians


def get_host_guardian() -> Guardian | None:
    """Return the guardian that `guard_simulators` has started in this process, if any."""
    return _host_guardians.get(os.getpid())


def _kill_recorded_processes(mark: str, records: list[str]) -> None:
    groups: set[int] = set()
    for kind, pid, *fields in map(str.split, records):
        if kind == "process":
            _kill_process_tree(int(pid), create_time=float(fields[0]))
        elif kind == "group":
            groups.add(int(pid))
        else:
            groups.discard(int(pid))
    _sweep(mark, groups)


def _kill_process_tree(pid: int, create_time: float) -> None:
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if abs(process.create_time() - create_time) < 1:  # else the id was reused
            for each in [process, *process.children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    each.kill()


def _sweep(mark: str, groups: Collection[int]) -> None:
    ended: set[psutil.Process] = set()
    # Again until none is new: one may have started another meanwhile.
    while found := {p for p in psutil.process_iter() if _belongs(p, mark, groups)} - ended:
        ended |= found
        for process in found:
            with contextlib.suppress(psutil.Error):
                process.kill()


def _belongs(process: psutil.Process, mark: str, groups: Collection[int]) -> bool:
    try:
        return os.getpgid(process.pid) in groups or process.environ().get(mark) == "1"
    except psutil.Error, OSError:
        return False


def _let_go() -> None:
    """A forked child must not keep the pipe open."""
    while _pipes:
        os.close(_pipes.pop())


os.register_at_fork(after_in_child=_let_go)

if __name__ == "__main__":
    sys.stdin.seek(0)
    _kill_recorded_processes(sys.argv[1], sys.stdin.readlines())
