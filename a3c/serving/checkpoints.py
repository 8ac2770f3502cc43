"""Which checkpoint is served: a run's best, or when following, always its newest."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from a3c.errors import Error, UsageError
from a3c.runs.checkpoint import MANIFEST, Checkpoint
from a3c.runs.directory import RunDirectory
from a3c.runs.loading import policy_of
from a3c.runs.store import StoreError, is_uri
from a3c.serving.responder import Responder

log = logging.getLogger("a3c")

FOLDER_POLL_SECONDS, BUCKET_POLL_SECONDS = 0.5, 5.0  # a bucket charges for each listing


class Served:
    """`current` is replaced in one assignment, and only by a policy that is ready to answer."""

    def __init__(
        self, run: str | os.PathLike[str], follow: bool, allow_import: bool, encoder: type | None
    ) -> None:
        self._run, self._follow = RunDirectory(run), follow
        self._allow_import, self._encoder = allow_import, encoder
        self._poll_seconds = BUCKET_POLL_SECONDS if is_uri(run) else FOLDER_POLL_SECONDS
        self._seen: list[str] = []
        first = self._await_first() if follow else self._run.policy()
        self._blueprint = first.blueprint
        self.current = self._ready(first)

    @contextlib.contextmanager
    def kept_current(self) -> Iterator[None]:
        stop = threading.Event()
        thread = threading.Thread(target=self._watch, args=[stop], name="a3c-follow", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _ready(self, stored: Checkpoint) -> Responder:
        responder = Responder(policy_of(stored, self._allow_import, self._encoder))
        responder.warm_up()
        return responder

    def _await_first(self) -> Checkpoint:
        where = self._run.store.location
        path = Path(where)
        if not is_uri(where) and any(os.path.isfile(each) for each in (path, *path.parents)):
            raise UsageError(f"--follow needs a run's folder, and {where} cannot become one.")
        if MANIFEST in self._run.store.names():
            raise UsageError(f"--follow needs a run, and {where} is a single checkpoint.")
        if not (first := self._news()):
            log.warning("There is no checkpoint in %s yet. Waiting for one.", where)
        while not first:
            time.sleep(self._poll_seconds)
            first = self._news()
        return first

    def _news(self) -> Checkpoint | None:
        """Return the newest whole checkpoint, if one was completed since the last look."""
        before, self._seen = self._seen, self._run.checkpoints()[-1:]
        if self._seen == before:
            return None
        try:
            found = self._run.newest(optimizer=False)
        except StoreError:
            self._seen = before  # unlike damage, this may pass
            raise
        return found[1] if found else None

    def _watch(self, stop: threading.Event) -> None:
        complaint = ""
        while self._follow and not stop.wait(self._poll_seconds):
            try:
                if stored := self._news():
                    self._take(stored)
                complaint = ""
            except Exception as error:  # whatever the run holds now, the last policy still works
                if str(error) != complaint:
                    complaint, step = str(error), f"{self.current.policy.steps:,}"
                    trace = not isinstance(error, Error)
                    log.warning("%s Still serving step %s.", complaint, step, exc_info=trace)

    def _take(self, stored: Checkpoint) -> None:
        """Clients have read the spaces once, so another task in the same folder is refused."""
        new = stored.blueprint
        try:
            self._blueprint.check_spaces(new.observation_space, new.action_space, "")
        except UsageError:
            raise UsageError("The newest checkpoint has other spaces.") from None
        responder = self._ready(stored)
        if responder.recurrent != self.current.recurrent:
            raise UsageError("The newest checkpoint has another model.memory.")
        self.current = responder
        log.info("Serving step %s.", f"{responder.policy.steps:,}")
