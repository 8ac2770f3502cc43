"""What a server takes on at once, and the refusals that have a status of their own."""

from dataclasses import dataclass

from a3c.errors import UsageError

MIB = 2**20
MAX_JSON_BYTES = MIB  # a JSON number costs about a thousand times a tensor's
MAX_ROWS, MAX_BATCH_NUMBERS = 4096, 2**25  # a row of one byte may become a wide one-hot input
WAITING_MESSAGES = 8  # the queue holds the bytes of this many of the largest
BACKLOG = 2048  # calls that gRPC holds until we accept them; it cancels any more
ARRIVAL_SECONDS = 30  # for a call's message, so that a silent caller gives up its place


@dataclass(frozen=True)
class Limits:
    message_mib: int = 16
    queue: int = 128
    streams: int = 256
    drain_seconds: float = 10

    def __post_init__(self) -> None:
        counts = 1 <= self.queue <= 100_000 and 1 <= self.streams <= 100_000
        if not (counts and 1 <= self.message_mib <= 2047 and self.drain_seconds >= 0):
            raise UsageError(
                "--max-queue and --max-streams must be 1 to 100,000, --max-message-mib 1 to "
                "2,047, and --drain-seconds at least 0."
            )

    @property
    def message_bytes(self) -> int:
        return self.message_mib * MIB


class PastLimit(UsageError):
    """RESOURCE_EXHAUSTED"""


class NeedsStream(UsageError):
    """FAILED_PRECONDITION"""


class Draining(UsageError):
    """UNAVAILABLE"""
