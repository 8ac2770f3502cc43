"""The errors that a user is meant to read. Anything else is a bug in a3c."""

import contextlib
import difflib
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path


class Error(Exception):
    """A failure whose message says it all; the command line prints no traceback for it."""

    exit_code = 1


class UsageError(Error, ValueError):
    """A mistake in a setting, a file or an argument."""

    exit_code = 2


class EnvError(Error):
    """The environment raised, or returned something that it must not."""


class TrainingError(Error):
    """The run cannot go on."""


class SignalExit(SystemExit):
    """The exit after SIGTERM, as opposed to a call of `sys.exit` in the user's code."""


# What a call of the user's code may raise as a failure.
USER_CODE_FAILURES = Exception, SystemExit


def suggest(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the nearest known word, or nothing."""
    by_lower = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower()[:200], by_lower, n=1)
    return f" Did you mean '{by_lower[nearest[0]]}'?" if nearest else ""


@contextlib.contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """Around the imports of packages that few users need."""
    try:
        yield
    except ImportError as error:
        raise UsageError(f"{error}. Install it with: pip install 'a3c-ray[{name}]'") from None


@contextlib.contextmanager
def about(subject: str, kind: type[Error] = UsageError) -> Iterator[None]:
    """Begin the message of any mistake inside with what it concerns."""
    try:
        yield
    except kind as error:
        raise UsageError(f"{subject}: {error}") from None


def users_traceback(error: BaseException) -> str:
    """Format a traceback without the leading frames, which are ours and Gymnasium's."""
    frame = error.__traceback__
    while frame and frame.tb_next and _is_plumbing(frame.tb_frame.f_code.co_filename):
        frame = frame.tb_next
    return "".join(traceback.format_exception(type(error), error, frame)).rstrip()


def _is_plumbing(filename: str) -> bool:
    path = Path(filename)
    return (
        path.is_relative_to(Path(__file__).parent)
        or "gymnasium" in path.parts
        or "importlib" in filename
    )
