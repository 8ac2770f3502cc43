"""Runs the policy for one request at a time, in their order of arrival."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from a3c.serving.limits import MIB, WAITING_MESSAGES, Limits, PastLimit

QUICK_SECONDS, QUICK_BYTES = 0.002, 64 * 1024


class Turns:
    """Slow work goes to a thread, so that health checks and refusals do not wait for it.

    Quick work is done on the event loop: handing it over would take longer than doing it.
    """

    def __init__(self, limits: Limits) -> None:
        self._room = self._bytes = WAITING_MESSAGES * limits.message_bytes
        self._turn = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "a3c-policy")
        self._quick = False  # whether the last single observation was

    async def take(self, work: Callable[[], bytes], size: int, *, single: bool) -> bytes:
        small = size <= QUICK_BYTES
        # The number of small ones is bounded already, and a stream would lose its memory.
        if not small and size > self._room:
            raise PastLimit(
                f"The queue holds its limit of {self._bytes // MIB} MiB ({WAITING_MESSAGES} "
                "times --max-message-mib). Try again shortly."
            )
        self._room -= size
        try:
            await self._turn.acquire()
        finally:
            self._room += size
        if single and small and self._quick:
            self._turn.release()  # nobody can take it before this returns
            return self._timed(work, single)
        running = asyncio.wrap_future(self._thread.submit(self._timed, work, single))
        # A caller who leaves cannot stop the thread, so the turn ends only with the work.
        running.add_done_callback(lambda _: self._turn.release())
        return await asyncio.shield(running)

    def close(self) -> None:
        self._thread.shutdown()

    def _timed(self, work: Callable[[], bytes], single: bool) -> bytes:
        start = time.perf_counter()
        reply = work()
        if single:
            self._quick = time.perf_counter() - start < QUICK_SECONDS
        return reply
