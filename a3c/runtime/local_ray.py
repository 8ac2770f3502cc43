"""A private Ray on this machine: on loopback, quiet, and quick to start and stop.

Ray has no options for some of this, so this file alone reaches into how it starts.
"""

import contextlib
import faulthandler
import logging
import os
import site
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from a3c.errors import TrainingError
from a3c.random_state import preserve_random_state
from a3c.runtime import session_directory
from a3c.runtime.guardian import Guardian
from a3c.runtime.interpreter_path import create_shell_safe_executable
from a3c.variables import variables_set

log = logging.getLogger("a3c")

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "SPT_NOENV": "1",  # else process titles overwrite the guardian's mark
}
SILENT: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# glibc otherwise hands large arrays back to the system, and pays for their pages every step.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
LONGEST_TEMP_FOLDER = 35  # Ray adds 72 bytes, and a socket's path may have 107


@contextlib.contextmanager
def started(threads: int | None = None, **options: Any) -> Iterator[Callable[[], None]]:
    """Run Ray with these options of `ray.init`. Yield a function that opens its dashboard.

    Call that while the actors start: they need not wait for it, nor the run fail with it.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(variables_set(QUIET | LOOPBACK))
        import ray
        from ray._private import ray_constants

        # Ray read the variable when it was imported, which the user may have done already.
        stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        if registry := sys.modules.get("ray.tune.registry"):
            # Tune moves what is registered into the first Ray, and it would be lost with ours.
            held = registry._global_registry
            stack.enter_context(mock.patch.multiple(held, _to_flush=dict(held._to_flush)))
        stack.enter_context(session_directory.remove_unless_failed())
        executable = stack.enter_context(create_shell_safe_executable())
        guardian = Guardian()
        os.environ.update(KEEP_MEMORY)
        if threads:
            os.environ.update(OMP_NUM_THREADS=str(threads), OPENBLAS_NUM_THREADS=str(threads))
        try:
            with mock.patch.object(sys, "executable", executable):
                guardian.marking()(_start)(options)
            yield guardian.marking()(_open_dashboard)
        finally:
            # Its processes hold nothing of value, and Ray would give each a second to leave.
            with mock.patch.object(ray._private.node.Node, "kill_all_processes"):
                disconnect()
            guardian.close()


def disconnect() -> None:
    """`ray.shutdown` takes away the handler of crashes. Give it back to one who asked for it."""
    import ray

    with preserve_random_state():
        ray.shutdown()
    if os.environ.get("PYTHONFAULTHANDLER"):
        faulthandler.disable()
        faulthandler.enable(2)


def _start(options: dict[str, Any]) -> None:
    import ray
    from ray._private import node

    skipped = ("start_api_server", "start_monitor", "start_log_monitor")
    try:
        with (
            hushed(),
            mock.patch.multiple(node.Node, **dict.fromkeys(skipped, mock.DEFAULT)),
            without_extras(),
        ):
            ray.init(
                address="local",
                dashboard_host="127.0.0.1",
                _temp_dir=_choose_temporary_directory(),
                **SILENT,
                **options,
            )
    except Exception as error:
        raise TrainingError(f"Ray did not start: {error}") from None


def _choose_temporary_directory() -> str | None:
    """Return None for Ray's default, unless that path is not ASCII or too long for a socket."""
    parent = os.environ.get("RAY_TMPDIR", tempfile.gettempdir())
    return None if parent.isascii() and len(parent) <= LONGEST_TEMP_FOLDER else "/tmp/ray"


def _open_dashboard() -> None:
    from ray._private import services, worker

    start_process, node = services.start_ray_process, worker.global_worker.node
    assert node is not None

    def start_without_probing(command: list[str], process_type: str, **options: Any) -> Any:
        options["env_updates"] = {
            "HOME": str(Path(__file__).with_name("dashboard_home")),
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_AUTH_TOKEN_PATH": _token_path(),
            "TMPDIR": node.get_session_dir_path(),
        }
        return start_process(command, process_type, **options)

    with hushed():
        with mock.patch.object(services, "start_ray_process", start_without_probing):
            node.start_api_server(include_dashboard=True, raise_on_failure=False)
        node.start_monitor()  # the dashboard's resource figures come from it
    if not node.webui_url:
        log_directory = node.get_logs_dir_path()
        log.warning("Ray's dashboard did not start; see %s before the run ends.", log_directory)
        return
    log.info(
        "Ray dashboard: http://%s (open it in a browser; it asks for the token in %s)",
        node.webui_url,
        "$RAY_AUTH_TOKEN" if "RAY_AUTH_TOKEN" in os.environ else _token_path(),
    )


@contextlib.contextmanager
def without_extras() -> Iterator[None]:
    """Around `ray.init`. We report lost workers ourselves, in fewer words; and under `uv run`
    Ray would upload the folder and reinstall in every worker."""
    with (
        mock.patch("ray._private.worker.listen_error_messages"),
        mock.patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
    ):
        yield


@contextlib.contextmanager
def quiet_libraries() -> Iterator[None]:
    """RLlib and Tune warn of their own deprecations, and log the errors that we then explain."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        for logger in map(logging.getLogger, ("ray", "ray.rllib", "ray.tune")):
            stack.enter_context(mock.patch.object(logger, "handlers", [logging.NullHandler()]))
        yield


def _token_path() -> str:
    return os.environ.get("RAY_AUTH_TOKEN_PATH") or os.path.expanduser("~/.ray/auth_token")


@contextlib.contextmanager
def hushed() -> Iterator[None]:
    """Ray's C++ writes to standard error until its own log files exist."""
    original = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        os.dup2(original, 2)
        os.close(original)
