"""Reports a failure inside a call of the simulator as the environment's."""

import contextlib
from collections.abc import Iterator

from a3c.errors import USER_CODE_FAILURES, EnvError, Error, SignalExit, users_traceback


class EnvTimeoutError(EnvError):
    """A call of the simulator did not return within `env_timeout`."""

    @classmethod
    def create_for_call(cls, call_name: str, timeout_seconds: float) -> EnvTimeoutError:
        return cls(
            f"The environment's {call_name} did not return within env_timeout="
            f"{timeout_seconds:g} seconds. Raise it if the simulator is that slow."
        )


def convert_env_error(error: BaseException) -> BaseException:
    """Return the exception to raise for `error`, which a call of the simulator raised."""
    if isinstance(error, Error | SignalExit):
        return error
    if isinstance(error, SystemExit):
        return EnvError(f"The environment called exit({error.code!r}):\n{users_traceback(error)}")
    return EnvError(f"The environment raised:\n{users_traceback(error)}")


@contextlib.contextmanager
def wrap_env_errors() -> Iterator[None]:
    """Convert exceptions to `EnvError`. Put only calls of the simulator inside."""
    try:
        yield
    except USER_CODE_FAILURES as error:
        raise convert_env_error(error) from None
