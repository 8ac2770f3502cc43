"""The evaluator's actor as the learner sees it: one call at a time, watched for a hang."""

from collections.abc import Callable
from typing import Any

import ray

from a3c.runtime.crew import PULSE_SLACK_SECONDS
from a3c.runtime.remote import outcome

PENDING: Any = object()
# The timeout of an actor call, in multiples of `env_timeout`. `probe` constructs, resets and steps;
# `decide_isolation` applies timeouts to its child process itself.
SIMULATOR_CALL_COUNTS = {"probe": 3, "decide_isolation": 100}


class RemoteEvaluator:
    call: Any  # the one under way, if any
    _ready: Any  # the call that ends once the actor has done its imports

    def __init__(self, hire: Callable[[], Any]) -> None:
        self._hire = hire
        self._seat()

    def ask(self, method: str, *args: Any) -> None:
        self.call, self._seconds = self._actor.call.remote(method, *args), 0.0
        self._simulator_calls = SIMULATOR_CALL_COUNTS.get(method, 1)

    def answer(self, done: list[Any], waited: float, timeout: float) -> Any:
        """Return the call's result or exception, or `PENDING`. `timeout` is for each step."""
        if self.call in done:
            call, self.call = self.call, None
            return outcome(call)
        if self.call and ray.wait([self._ready], timeout=0)[0]:
            self._seconds += min(waited, 1.0)  # so that a laptop may sleep
            if self._seconds > timeout * self._simulator_calls + PULSE_SLACK_SECONDS:
                self.call = None
                return TimeoutError(timeout)
        return PENDING

    def lost_unborn(self) -> bool:
        """After a failure: whether its process went away before it ran anything of the user's."""
        error = outcome(self._ready)
        return isinstance(error, ray.exceptions.RayActorError) and not error.actor_init_failed

    def replace(self) -> None:
        self.kill()
        self._seat()

    def kill(self) -> None:
        ray.kill(self._actor)

    def _seat(self) -> None:
        self._actor = self._hire()
        self._ready, self.call = self._actor.ready.remote(), None
