"""Keeps the worker actors of a run at strength: starts, watches and replaces them."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray

from a3c.config.sections import chosen
from a3c.runs.snapshot import History
from a3c.runtime.messages import Job, Status, WorkerId
from a3c.runtime.remote import RemoteServer, cause_of, outcome
from a3c.runtime.restarts import RestartBudget

# An environment that raises this soon after it is built is broken, not unlucky.
SHORT_LIFE_SECONDS = 5.0
# A worker says that it lives once a second; this covers that, and a busy machine.
PULSE_SLACK_SECONDS = 2.0


@dataclass
class _Seat:
    actor: Any
    call: Any = None  # `ready` until it is placed, then `run`; None in between
    running_since: float | None = None
    contributed: bool = False
    recalled_at: float | None = None  # until it returns from a server that is gone, or an old plan


class Crew:
    def __init__(self, new_actor: Callable[[str], Any], budget: RestartBudget) -> None:
        self._new_actor, self._budget = new_actor, budget
        self._seats: dict[int, _Seat] = {}
        self._incarnations: Counter[int] = Counter()
        self._incarnation_offset = 0
        self._server: RemoteServer | None = None
        self._history: History | None = None
        self._finished = self._is_restarting = False

    @property
    def size(self) -> int:
        return len(self._seats)

    @property
    def placed(self) -> int:
        return sum(s.call is None or s.running_since is not None for s in self._seats.values())

    def calls(self) -> list[Any]:
        return [seat.call for seat in self._seats.values() if seat.call]

    def grow_to(self, count: int) -> None:
        """A worker with no room yet waits in Ray's queue, which is what the autoscaler reads."""
        for slot in range(self.size, count):
            self._seat(slot)

    def shrink_to(self, count: int) -> None:
        """Call this before `serve`."""
        for slot in range(count, self.size):
            ray.kill(self._seats.pop(slot).actor)

    def set_job(self, job: Job, *, restarts_workers: bool) -> None:
        """Follow a new batch plan. Restarted workers first close all their environments, because
        the new ones reuse their `env_index` values."""
        assert self._server
        self._job = job
        if restarts_workers:
            self._server.ask("dismiss", *self._seats)
            self._is_restarting = True
            # A thread's slot may pass to another process, and its incarnation must still rise.
            self._incarnation_offset += max(self._incarnations.values(), default=0)
            self._incarnations.clear()
            self._stop_workers()
        self._server.ask("set_config", job.config)

    def serve(self, job: Job, server: RemoteServer, history: History) -> None:
        """Put placed workers to work for this server, now and from now on."""
        self._job, self._server, self._history = job, server, history
        self._server_incarnation = history.incarnation
        self._put_to_work()

    def stand_by(self) -> None:
        """The server is gone."""
        self._server = None
        self._stop_workers()

    def collect(self, done: list[Any]) -> None:
        """Deal with the calls that have ended."""
        for slot, seat in list(self._seats.items()):
            if seat.call not in done:
                continue
            result, seat.call, seat.recalled_at = outcome(seat.call), None, None
            if isinstance(result, Exception) and not self._finished:
                self._replace(slot, result)
            else:
                seat.running_since = None
        self._put_to_work()

    def watch(self, status: Status) -> None:
        """Replace workers that have gone silent."""
        self._finished = self._finished or status.finished
        timeout = chosen(self._job.config.env_timeout)
        now, seats = time.monotonic(), self._seats.items()
        recalled = {slot: now - seat.recalled_at for slot, seat in seats if seat.recalled_at}
        for slot, silence in (status.silence | recalled).items():
            self._seats[slot].contributed = slot in status.contributed
            if silence > timeout + PULSE_SLACK_SECONDS and not self._finished:
                self._replace(slot, TimeoutError(timeout))

    def finish(self) -> None:
        self._finished = True

    def list_placed_workers(self) -> list[tuple[Any, Any]]:
        """Return the actor of each worker that may hold environments, and its pending call."""
        return [
            (seat.actor, seat.call or seat.actor.ready.remote())
            for seat in self._seats.values()
            if seat.call is None or seat.running_since or seat.recalled_at
        ]

    def kill(self) -> None:
        for seat in self._seats.values():
            with contextlib.suppress(Exception):
                ray.kill(seat.actor)

    def _stop_workers(self) -> None:
        """Their `run` calls end by themselves, and then `close_envs` is answered."""
        for seat in self._seats.values():
            if seat.running_since is not None:
                seat.call, seat.running_since = seat.actor.close_envs.remote(), None
                seat.recalled_at = time.monotonic()

    def _seat(self, slot: int) -> None:
        actor = self._new_actor(f"worker-{slot}")
        self._seats[slot] = _Seat(actor, actor.ready.remote())

    def _put_to_work(self) -> None:
        idle = [slot for slot, seat in self._seats.items() if seat.call is None]
        self._is_restarting &= any(seat.recalled_at for seat in self._seats.values())
        if not idle or self._server is None or self._finished or self._is_restarting:
            return
        if self._server.ask("status").finished:  # else they would build their environments again
            self._finished = True
            return
        self._incarnations.update(idle)
        workers = [
            WorkerId(slot, self._incarnation_offset + self._incarnations[slot]) for slot in idle
        ]
        self._server.ask("admit", workers)  # together, so that a synchronous round has them all
        for worker in workers:
            seat = self._seats[worker.slot]
            seat.running_since, seat.contributed = time.monotonic(), False
            arguments = self._job, self._server.door, worker, self._server_incarnation
            seat.call = seat.actor.run.remote(*arguments)

    def _replace(self, slot: int, error: Exception) -> None:
        seat = self._seats[slot]
        ray.kill(seat.actor)
        age = time.monotonic() - (seat.running_since or time.monotonic())
        died = isinstance(error, ray.exceptions.RayActorError)
        futile = not seat.contributed or (not died and age < SHORT_LIFE_SECONDS)
        if died and seat.running_since is None:  # before it ran anything of the user's
            futile = False
        seat.call, seat.running_since = None, None
        self._budget.spend(f"worker {slot}", cause_of(error), futile=futile, workers=self.size)
        self._seat(slot)
        if self._history:
            self._history.worker_restarts += 1
        if self._server:
            self._server.ask("dismiss", slot)
