"""`a3c serve`"""

import contextlib
import logging
import os
import signal
import time
from collections.abc import Iterator
from typing import Annotated

from typer import Option

from a3c.cli.arguments import AllowImport, RunPath
from a3c.runtime.interrupts import Interrupts
from a3c.serving.limits import Limits


def serve(
    run: RunPath,
    host: Annotated[str, Option(help="Any but loopback needs TLS and a token.")] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes a free one.")] = 50051,
    follow: Annotated[bool, Option(help="Serve each new checkpoint, not the best.")] = False,
    tls_cert: Annotated[str | None, Option(metavar="FILE", help="A PEM certificate.")] = None,
    tls_key: Annotated[str | None, Option(metavar="FILE", help="Its PEM private key.")] = None,
    token_file: Annotated[str | None, Option(metavar="FILE", help="The callers' token.")] = None,
    max_message_mib: Annotated[int, Option(help="The largest request.")] = Limits.message_mib,
    max_queue: Annotated[int, Option(help="Calls that may be open at once.")] = Limits.queue,
    max_streams: Annotated[int, Option(help="Episodes that may be open at once.")] = Limits.streams,
    drain_seconds: Annotated[
        float, Option(help="How long open calls may go on after SIGTERM.")
    ] = Limits.drain_seconds,
    threads: Annotated[int, Option(metavar="N", min=1, max=256, help="Maths threads.")] = 1,
    allow_import: AllowImport = False,
) -> None:
    """Answer observations with a run's policy, over gRPC."""
    from a3c.serving import server

    log = logging.getLogger("a3c")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    interrupts = Interrupts()
    serving = server.serve(
        run,
        host=host,
        port=port,
        follow=follow,
        tls_cert=tls_cert,
        tls_key=tls_key,
        token_file=token_file,
        limits=Limits(max_message_mib, max_queue, max_streams, drain_seconds),
        threads=threads,
        allow_import=allow_import,
    )
    # Until it listens there is nothing to drain, so a signal acts as usual. The handlers then
    # stay for the drain, where a repeated one ends the process.
    with _ending_at_once(interrupts), serving as running:
        interrupts.__enter__()
        print(f"Serving step {running.step:,} of {run} at {running.address}", flush=True)
        while interrupts.signal is None:
            time.sleep(0.1)
        log.info("Got %s; finishing the open calls.", signal.Signals(interrupts.signal).name)


@contextlib.contextmanager
def _ending_at_once(interrupts: Interrupts) -> Iterator[None]:
    """A drain that is cut short leaves gRPC's server running, which complains at a normal exit."""
    try:
        yield
    except KeyboardInterrupt, SystemExit:
        if interrupts.signal is None:
            raise
        os._exit(128 + interrupts.signal)
