"""Pickles a function for child processes, and loads and runs it in each."""

import contextlib
import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from a3c import pickling
from a3c.envs.child_exit import exit_child
from a3c.envs.env_errors import wrap_env_errors
from a3c.envs.source import EnvSource
from a3c.envs.user_modules import Fingerprints, compute_fingerprints, matches_fingerprints
from a3c.errors import EnvError, Error, TrainingError
from a3c.runtime import guardian


class ChangedModuleError(EnvError):
    """A module of the user's holds other data in the child than in the parent."""


class Payload(NamedTuple):
    pickled_function: bytes
    fingerprints: Fingerprints  # that the child's modules must match; empty to accept any


class ChildTask:
    """A `function(*args, connection)` for any number of children. Its first message reports its
    start.

    The simulator may depend on state that only the user's script has. So the script's process uses
    a fork of itself if `function` cannot be pickled, if it fails to start, or if the script has
    changed data in the simulator's modules.
    """

    attempts: list[Payload | None]  # in the order to try them; None is a fork of the script

    def __init__(self, function: Callable[..., None], source: EnvSource) -> None:
        self.function = function
        ray = sys.modules.get("ray")
        can_fork = not guardian.is_simulator_host()
        try:
            pickled_function = pickling.dumps((function, source))
            self.attempts = [Payload(pickled_function, {})]
            if can_fork and not (ray and ray.is_initialized()):  # Ray's calls hang in a fork
                self.attempts[:0] = Payload(pickled_function, compute_fingerprints()), None
        except Exception:
            if not can_fork:
                raise
            self.attempts = [None]


class TaskRequest(NamedTuple):
    """The first message to a child of the fork server, with the state that it does not inherit."""

    payload: Payload
    args: tuple[Any, ...]
    variables: dict[str, str]
    working_directory: str | None  # None if it has been deleted
    import_path: list[str]


def create_request(payload: Payload, args: tuple[Any, ...], marks: dict[str, str]) -> TaskRequest:
    variables = os.environ | marks | {"RAY_ENABLE_AUTO_CONNECT": "0"}  # or a call could start a Ray
    try:
        working_directory = os.getcwd()
    except FileNotFoundError:
        working_directory = None
    return TaskRequest(payload, args, variables, working_directory, [*map(str, sys.path)])


def run_task(descriptor: int) -> None:
    """Run in a child of the fork server, and exit."""
    with serve_connection(descriptor) as connection:
        request: TaskRequest = connection.recv()
        _adopt_parent_state(request)
        _load_function(request.payload)(*request.args, connection)
    exit_child()


@contextlib.contextmanager
def serve_connection(descriptor: int) -> Iterator[Connection]:
    """Run in a child. An exception inside is sent to the parent."""
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    os.register_at_fork(after_in_child=connection.close)  # or the parent would miss a crash
    guardian.mark_guarded_by_parent()
    with contextlib.suppress(EOFError, ConnectionError):
        try:
            yield connection
        except Error as error:
            send_message(connection, error)
        except EOFError, ConnectionError:
            raise
        except Exception:
            send_message(connection, TrainingError(f"a3c failed:\n{traceback.format_exc()}"))
    flush_streams()


def serialize_message(message: Any) -> bytes:
    try:
        return pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    except Exception:  # plain pickle is faster, but cannot send a class of the user's script
        return pickling.dumps(message)


def send_message(connection: Connection, message: Any) -> None:
    connection.send_bytes(serialize_message(message))


def flush_streams() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()


def _load_function(payload: Payload) -> Any:
    with wrap_env_errors():  # this imports the user's modules
        function, source = pickle.loads(payload.pickled_function)
        source.import_entry_point()
    if payload.fingerprints and not matches_fingerprints(payload.fingerprints):
        raise ChangedModuleError
    return function


def _adopt_parent_state(request: TaskRequest) -> None:
    for name in os.environ.keys() - request.variables.keys():
        del os.environ[name]
    os.environ.update(request.variables)
    time.tzset()
    if request.working_directory:
        os.chdir(request.working_directory)
    sys.path[:] = request.import_path
    for path, finder in [*sys.path_importer_cache.items()]:
        if finder is None or not os.path.isabs(path):  # other finders notice changes themselves
            del sys.path_importer_cache[path]
