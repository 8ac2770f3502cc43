"""Keeps non-ASCII text usable where the locale or an output stream is not UTF-8."""

import codecs
import os
import sys

_ERROR_HANDLER = "a3c.escape"


def restart_in_utf8_mode() -> None:
    """Replace this process if its file system encoding is ASCII, which cannot name most files.

    Python enables UTF-8 mode in the C locale by itself, unless the environment disables that.
    """
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        command = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, command, os.environ | {"PYTHONUTF8": "1"})


def escape_unencodable_output() -> None:
    """Make standard output and standard error accept any string, whatever their encoding."""
    codecs.register_error(_ERROR_HANDLER, _escape_character)
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors=_ERROR_HANDLER)
        # For child processes that host simulators, which do not have this error handler.
        os.environ["PYTHONIOENCODING"] = f"{sys.stdout.encoding}:backslashreplace"
    if reconfigure := getattr(sys.stderr, "reconfigure", None):
        reconfigure(errors="backslashreplace")


def _escape_character(error: UnicodeError) -> tuple[str | bytes, int]:
    """Restore an undecodable byte of a file name, and backslash-escape any other character."""
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    if "\udc80" <= character <= "\udcff" and not error.encoding.startswith(("utf-16", "utf-32")):
        return character.encode("ascii", "surrogateescape"), error.start + 1
    return character.encode("ascii", "backslashreplace").decode(), error.start + 1
