"""Joins a Ray cluster, and keeps an eye on its nodes."""

import contextlib
import logging
import os
import re
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import ray
from ray._private import node, parameter, services

from a3c.errors import TrainingError, UsageError
from a3c.random_state import preserve_random_state
from a3c.runtime import local_ray
from a3c.runtime.address import inherited_address
from a3c.runtime.guardian import Guardian
from a3c.runtime.interpreter_path import create_shell_safe_executable
from a3c.runtime.interrupts import Interrupts
from a3c.variables import variables_set

log = logging.getLogger("a3c")

CONNECT_SECONDS = 10.0
LOOK_EVERY_SECONDS, HEAD_SILENCE_SECONDS = 1.0, 12.0
TOKEN_HINT = "Put the cluster's token in $RAY_AUTH_TOKEN, or its file in $RAY_AUTH_TOKEN_PATH."


def is_private(address: str | None) -> bool:
    """Whether `connected` will start a Ray of its own."""
    return not (address or inherited_address() or ray.is_initialized())


@contextlib.contextmanager
def connected(
    address: str | None, interrupts: Interrupts, threads: int, **options: Any
) -> Iterator[Callable[[], None]]:
    """Use the caller's Ray, or else the cluster, or else a private one with these options.

    Yield a function that opens the private one's dashboard.
    """
    with contextlib.ExitStack() as stack:
        open_dashboard = None
        with preserve_random_state():
            if is_private(address):
                try:
                    open_dashboard = stack.enter_context(local_ray.started(threads, **options))
                except SystemExit:  # Ray's own answer to SIGTERM, with a status of its own
                    raise SystemExit(128 + signal.SIGTERM) from None
            elif not ray.is_initialized():
                stack.enter_context(joined(address or inherited_address()))
        interrupts.listen()
        interrupts.check()
        yield open_dashboard or (lambda: None)


@contextlib.contextmanager
def joined(address: str) -> Iterator[None]:
    """Connect for a while. If no node of the cluster is on this machine, start one with no CPUs."""
    with contextlib.ExitStack() as stack:
        variables = local_ray.QUIET | local_ray.KEEP_MEMORY | {"RAY_NUM_REDIS_GET_RETRIES": "2"}
        stack.enter_context(variables_set(variables))
        try:
            with local_ray.hushed():
                address = _reachable(address)
                if not _has_node_here(address):
                    guardian = stack.enter_context(contextlib.closing(Guardian()))
                    stack.enter_context(_own_node(address, guardian))
                stack.callback(local_ray.disconnect)
                with local_ray.without_extras():
                    ray.init(address, runtime_env=_runtime_env(), **local_ray.SILENT)
        except ray.exceptions.AuthenticationError:
            raise UsageError(f"The cluster at {address} refused the token. {TOKEN_HINT}") from None
        except UsageError, KeyboardInterrupt:
            raise
        except Exception as error:
            raise UsageError(f"Cannot join the Ray cluster at {address}: {error}") from None
        if url := ray._private.worker.global_worker.node.webui_url:  # type: ignore[union-attr]
            log.info("Ray dashboard: http://%s (it asks for the cluster's token)", url)
        yield


class Nodes:
    """Asks on a thread of its own, since a call to a head that is gone does not return."""

    def __init__(self) -> None:
        # Not `ray.nodes`, which aborts the process if another head has taken this one's place.
        self._client = ray._private.worker.global_worker.gcs_client  # type: ignore[attr-defined]
        self._refresh()
        self._silent_looks = 0  # counted, not clocked, so that a laptop may sleep
        self._closed = threading.Event()
        self._looker = threading.Thread(target=self._look, daemon=True)
        self._looker.start()
        threading.Thread(target=self._count, daemon=True).start()

    @property
    def head_answers(self) -> bool:
        return self._silent_looks * LOOK_EVERY_SECONDS < HEAD_SILENCE_SECONDS

    @property
    def head_falters(self) -> bool:
        return self._silent_looks > 2

    def check(self) -> None:
        if not self.head_answers:
            # Said at once: Ray itself ends this process soon after the run has been saved.
            log.error("The Ray head has not answered for %.0f s.", HEAD_SILENCE_SECONDS)
            raise TrainingError("The head is gone. When it is back, run this again with --resume.")

    def close(self) -> None:
        self._closed.set()
        self._looker.join(1)

    def _look(self) -> None:
        while not self._closed.wait(LOOK_EVERY_SECONDS):
            with contextlib.suppress(Exception):
                self._refresh()

    def _refresh(self) -> None:
        nodes = _alive(self._client)
        self.resources, self._silent_looks = list(nodes.values()), 0
        self.with_cpus = [name for name, resources in nodes.items() if resources.get("CPU")]

    def _count(self) -> None:
        while not self._closed.wait(LOOK_EVERY_SECONDS):
            self._silent_looks += 1


def _reachable(address: str) -> str:
    """Ray would try a wrong address for minutes."""
    if "://" in address:
        raise UsageError(
            f"--address takes the head's HOST:PORT, such as head:6379, not {address}. "
            "To go through the dashboard's URL, use `a3c submit`."
        )
    if address == "auto":
        address = services.canonicalize_bootstrap_address(address) or address
    if not (match := re.fullmatch(r"\[?([^\s\[\]]+)\]?:(\d{1,5})", address)):
        raise UsageError(f"--address takes HOST:PORT or auto, not '{address}'.")
    until = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            socket.create_connection((match[1], int(match[2])), CONNECT_SECONDS).close()
        except OSError as error:
            if time.monotonic() > until:
                cause = error.strerror or error
                raise UsageError(f"No Ray head answers at {address}: {cause}.") from None
            time.sleep(1)
        else:
            return services.canonicalize_bootstrap_address(address) or address


def _has_node_here(address: str) -> bool:
    from ray._common.usage.usage_lib import get_cluster_metadata
    from ray._private.utils import check_version_info

    client = ray._raylet.GcsClient(address=address)  # type: ignore[attr-defined]
    if versions := get_cluster_metadata(client):
        check_version_info(versions, "this machine")
    return bool(_alive(client).keys() & set(services.find_node_ids()))


def _alive(client: Any) -> dict[str, dict[str, float]]:
    """Return each living node's resources, by its id."""
    nodes = client.get_all_node_info(timeout=CONNECT_SECONDS).values()
    return {x.node_id.hex(): dict(x.resources_total) for x in nodes if x.state == x.ALIVE}


@contextlib.contextmanager
def _own_node(address: str, guardian: Guardian) -> Iterator[None]:
    options = parameter.RayParams(
        gcs_address=address,
        node_ip_address=services.get_node_ip_address(address),
        num_cpus=0,
        num_gpus=0,
        include_log_monitor=False,  # type: ignore[arg-type]
    )
    with create_shell_safe_executable() as executable:
        with guardian.marking(), mock.patch.object(sys, "executable", executable):
            own = node.Node(options, head=False, shutdown_at_exit=False)
        try:
            yield
        finally:  # so that the head hears of it now, and does not report a lost node
            own._kill_process_type("raylet", allow_graceful=True, check_alive=False)


def _runtime_env() -> dict[str, Any]:
    """Send along the user's modules from the current folder. A job has brought its own."""
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:
        return {}
    mine = []
    for name, module in list(sys.modules.items()):
        if module and "." not in name and name not in ("a3c", "__main__"):
            places = [vars(module).get("__file__"), *(vars(module).get("__path__") or ())]
            mine += [x for x in map(os.path.abspath, (name, f"{name}.py")) if x in places]
    return {"py_modules": mine} if mine else {}
