"""The calls of policy.proto: admits or refuses each, and turns errors into statuses."""

import asyncio
import logging
from functools import partial
from typing import Any

import grpc
from grpc import StatusCode

from a3c.errors import UsageError
from a3c.serving.checkpoints import Served
from a3c.serving.limits import ARRIVAL_SECONDS, Draining, Limits, NeedsStream, PastLimit
from a3c.serving.protocol import SERVICE
from a3c.serving.responder import parse
from a3c.serving.turns import Turns

log = logging.getLogger("a3c")

STATUSES = {
    PastLimit: StatusCode.RESOURCE_EXHAUSTED,
    NeedsStream: StatusCode.FAILED_PRECONDITION,
    Draining: StatusCode.UNAVAILABLE,
}
LONGEST_CAUSE = 1000  # it travels in a header, and a longer one would hide the status
STOPPING = "The server is stopping."


class Places:
    """Counts the open calls of one kind."""

    def __init__(self, limit: int, refusal: str) -> None:
        self.taken, self.closed = 0, False
        self._limit, self._refusal = limit, refusal

    def __enter__(self) -> None:
        if self.closed:
            raise Draining(STOPPING)
        if self.taken >= self._limit:
            raise PastLimit(self._refusal.format(self._limit))
        self.taken += 1

    def __exit__(self, *_: object) -> None:
        self.taken -= 1


class Episode:
    """A memory means nothing to other weights, so it keeps its checkpoint until a reset."""

    def __init__(self, served: Served, streams: Places) -> None:
        self._served, self._streams = served, streams
        self._responder = served.current
        self._state: Any = None

    def step(self, data: bytes) -> bytes:
        request = parse(data)
        if request.reset and self._streams.closed:
            raise Draining(STOPPING)
        if request.reset or self._state is None:
            self._responder, self._state = self._served.current, None
        reply, self._state = self._responder.answer(request, self._state, False)
        return reply


class Service:
    def __init__(self, served: Served, limits: Limits) -> None:
        self._served, self._limits = served, limits
        self._turns = Turns(limits)
        self._calls = Places(limits.queue, "The queue holds its limit of {} calls (--max-queue).")
        self._streams = Places(limits.streams, "The limit of {} streams is open (--max-streams).")

    def handler(self) -> grpc.GenericRpcHandler:
        # Taken as streams, which they are on the wire, calls are refused before they are read.
        single = grpc.stream_unary_rpc_method_handler
        methods = {
            "Describe": single(self._describe),
            "Act": single(partial(self._act, False)),
            "ActBatch": single(partial(self._act, True)),
            "Play": grpc.stream_stream_rpc_method_handler(self._play),
        }
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    async def drain(self) -> None:
        """Refuse new calls, and wait for open ones until the time is up."""
        self._calls.closed = self._streams.closed = True
        now = asyncio.get_running_loop().time
        until = now() + self._limits.drain_seconds
        while (self._calls.taken or self._streams.taken) and now() < until:
            await asyncio.sleep(0.02)

    def close(self) -> None:
        self._turns.close()

    async def _describe(self, _: Any, context: Any) -> bytes:
        if self._calls.closed:
            _refuse(context, Draining(STOPPING))
            return b""
        return self._served.current.describe(self._limits)

    async def _act(self, batch: bool, _: Any, context: Any) -> bytes:
        try:
            with self._calls:
                async with asyncio.timeout(ARRIVAL_SECONDS):
                    data = await context.read()
                if data is grpc.aio.EOF:  # also what a message past the size limit leaves
                    raise UsageError("The call has no message.")
                work = partial(self._served.current.once, data, batch)
                return await self._turns.take(work, len(data), single=not batch)
        except Exception as error:
            _refuse(context, error)
            return b""

    async def _play(self, _: Any, context: Any) -> None:
        try:
            with self._streams:
                episode = Episode(self._served, self._streams)
                while (data := await context.read()) is not grpc.aio.EOF:
                    work = partial(episode.step, data)
                    await context.write(await self._turns.take(work, len(data), single=True))
                    del data, work  # an idle stream holds no message
        except Exception as error:
            _refuse(context, error)


def _refuse(context: Any, error: Exception) -> None:
    """Not `abort`, whose exception would keep the frames, and so the message, until a sweep."""
    cause = str(error)
    if isinstance(error, UsageError):
        status = STATUSES.get(type(error), StatusCode.INVALID_ARGUMENT)
    elif isinstance(error, TimeoutError):
        status, cause = StatusCode.DEADLINE_EXCEEDED, f"No message within {ARRIVAL_SECONDS} s."
    elif isinstance(error, grpc.aio.BaseError):  # the caller has left
        status = StatusCode.CANCELLED
    else:
        log.error("The policy failed.", exc_info=error)
        status, cause = StatusCode.INTERNAL, "The policy failed; see the server's log."
    error.__traceback__ = None
    context.set_code(status)
    context.set_details(cause.encode("ascii", "backslashreplace")[:LONGEST_CAUSE].decode())
