"""One writer at a time, on a store that has no lock, and with no trust in anyone's clock.

The writer keeps changing a file of its own. A newcomer watches the files that are there: if one
changes it is refused, and if none does for `EXPIRES_SECONDS` it deletes them and takes over.
"""

import contextlib
import itertools
import logging
import threading
import time
import uuid

from a3c.errors import TrainingError, UsageError
from a3c.runs.store import Store, StoreError

log = logging.getLogger("a3c")

FOLDER = "leases"
RENEW_SECONDS, EXPIRES_SECONDS = 2.0, 15.0


class Lease:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Lease:
        before, until = self._contents(), time.monotonic() + EXPIRES_SECONDS
        if before:
            log.info("Waiting up to %.0f s for another learner's lease to expire.", EXPIRES_SECONDS)
        while self._others(before) and time.monotonic() < until:
            time.sleep(RENEW_SECONDS / 2)
        # Names rise, so that a writer that wakes from a long pause sees that it has been replaced.
        number = max((int(name[:8]) for name in before), default=0) + 1
        self._name = f"{number:08d}-{uuid.uuid4().hex}"
        self._store.write(f"{FOLDER}/{self._name}", b"0")
        try:  # of two that come at once, at least one sees the other here
            for name in self._others(before | {self._name: b"0"}) - {self._name}:
                self._store.delete(f"{FOLDER}/{name}")
        except BaseException:
            self._release()
            raise
        self._checked = time.monotonic()
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._renewer.join()
        self._release()

    def check(self, *, lately: bool = False) -> None:
        """Raise unless the lease is ours. With `lately`, a recent answer will do."""
        now = time.monotonic()
        if lately and now - self._checked < 2 * RENEW_SECONDS:
            return
        if self._names()[-1:] != [self._name]:
            raise TrainingError(f"Another learner has taken over {self._store.location}.")
        self._checked = now

    def _renew(self) -> None:
        for count in itertools.count(1):
            if self._released.wait(RENEW_SECONDS):
                return
            with contextlib.suppress(StoreError, TrainingError):  # the writer finds out by itself
                self.check()
                self._store.write(f"{FOLDER}/{self._name}", str(count).encode())

    def _release(self) -> None:
        with contextlib.suppress(StoreError):
            self._store.delete(f"{FOLDER}/{self._name}")

    def _others(self, known: dict[str, bytes | None]) -> set[str]:
        """Return the leases that are still there. Refuse to go on if one is new or renewed."""
        now = self._contents()
        if any(content not in (None, known.get(name)) for name, content in now.items()):
            raise UsageError(f"Another learner is writing to {self._store.location}.")
        return set(now)

    def _contents(self) -> dict[str, bytes | None]:
        return {name: self._store.read(f"{FOLDER}/{name}") for name in self._names()}

    def _names(self) -> list[str]:
        return [name for name in self._store.names(FOLDER) if name[:8].isdigit()]
