"""Starts a process's fork server on first use, replaces it if it dies, and stops it."""

import os
from collections import Counter
from collections.abc import Mapping

from a3c.envs.fork_server import ForkServer
from a3c.errors import EnvError
from a3c.runtime import guardian

# The loader, the interpreter and NumPy read these only at start-up.
_STARTUP_PREFIXES = "LD_", "DYLD_", "PYTHON", "LC_", "LANG", "OMP_", "OPENBLAS_", "MKL_", "NPY_"


class ForkServerPool:
    """Holds the current server, and replaced ones until their last child has been released.

    The caller must serialize the calls.
    """

    def __init__(self) -> None:
        self._server: ForkServer | None = None
        self._startup_variables: dict[str, str] = {}
        self._child_counts: Counter[ForkServer] = Counter()

    def fork_child(self, descriptor: int, marks: Mapping[str, str]) -> tuple[ForkServer, int]:
        """Return the server and the child's id. Call `release_server` once the child has ended.

        `marks` are added to the environment variables of a new server.
        """
        variables = os.environ | marks
        startup_variables = {
            name: value for name, value in variables.items() if name.startswith(_STARTUP_PREFIXES)
        }
        if startup_variables != self._startup_variables:
            self._startup_variables = startup_variables
            self._detach_server()
        for _ in range(2):
            server = self._server = self._server or ForkServer(variables)
            try:
                pid = server.fork_child(descriptor)
            except BaseException as error:
                self._detach_server()
                if not isinstance(error, ConnectionError):
                    raise
            else:
                self._child_counts[server] += 1
                return server, pid
        raise EnvError("The fork server for the environment's processes exited at start-up.")

    def release_server(self, server: ForkServer) -> None:
        """A worker keeps an idle server. The user's script must be left without a process."""
        self._child_counts[server] -= 1
        if server is not self._server:
            self._close_if_idle(server)
        elif not self._child_counts[server] and not guardian.is_simulator_host():
            self._detach_server()

    def _detach_server(self) -> None:
        server, self._server = self._server, None
        if server:
            self._close_if_idle(server)

    def _close_if_idle(self, server: ForkServer) -> None:
        if not self._child_counts[server]:
            del self._child_counts[server]
            server.close()
