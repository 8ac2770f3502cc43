"""`a3c.serve`: a policy behind a gRPC port, for the length of a `with` block."""

import asyncio
import contextlib
import hmac
import os
import threading
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any

import grpc
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from a3c.errors import UsageError
from a3c.models.threads import limited_threads
from a3c.serving.access import Access, File, checked
from a3c.serving.checkpoints import Served
from a3c.serving.limits import BACKLOG, Limits
from a3c.serving.protocol import POOL, SERVICE
from a3c.serving.service import Service

for _file in (health_pb2, reflection_pb2):  # so that reflection describes them too
    POOL.AddSerializedFile(_file.DESCRIPTOR.serialized_pb)

OTHER_CALLS = 1024  # health checks and reflection, which have no limit of their own
LAST_REPLIES_SECONDS = 0.5
OPTIONS = {
    "grpc.so_reuseport": 0,  # else a second server on the port would take half of the calls
    "grpc.http2.bdp_probe": 0,  # else gRPC buffers whole messages of calls not yet admitted
    "grpc.keepalive_time_ms": 30_000,  # frees the streams of a client that has vanished
    "grpc.http2.min_ping_interval_without_data_ms": 5_000,
    "grpc.server.max_pending_requests": BACKLOG,
    "grpc.server.max_pending_requests_hard_limit": BACKLOG,
    "grpc.enable_channelz": 0,
}


@dataclass(frozen=True)
class Server:
    address: str  # HOST:PORT
    _served: Served

    @property
    def step(self) -> int:
        """The training step of the checkpoint that answers now."""
        return self._served.current.policy.steps


@contextlib.contextmanager
def serve(
    run: str | os.PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    follow: bool = False,
    tls_cert: File | None = None,
    tls_key: File | None = None,
    token_file: File | None = None,
    limits: Limits | None = None,
    threads: int = 1,
    allow_import: bool = False,
    encoder: type | None = None,
) -> Iterator[Server]:
    """Serve from a thread of this process, by default on a free port. Leaving the block drains."""
    access = checked(host, port, tls_cert, tls_key, token_file)
    served = Served(run, follow, allow_import, encoder)
    listening = _listening(served, access, limits or Limits())
    with limited_threads(threads), served.kept_current(), _background_loop() as loop:
        address = asyncio.run_coroutine_threadsafe(listening.__aenter__(), loop).result()
        try:
            yield Server(address, served)
        finally:
            asyncio.run_coroutine_threadsafe(listening.__aexit__(None, None, None), loop).result()


@contextlib.contextmanager
def _background_loop() -> Iterator[asyncio.AbstractEventLoop]:
    loop = uvloop.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="a3c-serve", daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextlib.asynccontextmanager
async def _listening(served: Served, access: Access, limits: Limits) -> AsyncIterator[str]:
    service, status = Service(served, limits), health.aio.HealthServicer()
    server = grpc.aio.server(
        handlers=[service.handler()],
        interceptors=[_TokenCheck(access.token)] if access.token else [],
        options=[*OPTIONS.items(), ("grpc.max_receive_message_length", limits.message_bytes)],
        maximum_concurrent_rpcs=limits.queue + limits.streams + OTHER_CALLS,
    )
    health_pb2_grpc.add_HealthServicer_to_server(status, server)
    await status.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
    names = SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME
    reflection.enable_server_reflection(names, server, POOL)
    port = _bind(server, access)
    await server.start()
    try:
        yield access.address(port)
    finally:
        await status.enter_graceful_shutdown()
        await service.drain()
        await server.stop(LAST_REPLIES_SECONDS)
        service.close()


def _bind(server: Any, access: Access) -> int:
    address = access.address(access.port)
    try:
        if pair := access.key_and_certificate:
            return server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        return server.add_insecure_port(address)
    except RuntimeError:
        raise UsageError(
            f"Cannot listen on {address}: the port is in use, or gRPC cannot use this TLS key."
        ) from None


class _TokenCheck(grpc.aio.ServerInterceptor):  # type: ignore[misc]
    """Only the health check is open to all, since probes carry no token."""

    def __init__(self, token: str) -> None:
        self._token = token.encode()

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        header = dict(handler_call_details.invocation_metadata).get("authorization", "")
        scheme, _, token = header.partition(" ")
        known = scheme.lower() == "bearer" and hmac.compare_digest(token.encode(), self._token)
        if known or handler_call_details.method == f"/{health.SERVICE_NAME}/Check":
            return await continuation(handler_call_details)
        return grpc.stream_stream_rpc_method_handler(self._refuse)

    @staticmethod
    async def _refuse(_: Any, context: Any) -> None:
        cause = "The token is missing or wrong. Send `authorization: Bearer TOKEN`."
        await context.abort(grpc.StatusCode.UNAUTHENTICATED, cause)
