"""Ends a child of the fork server without the interpreter's finalization.

Finalization writes to every object, so it would copy all the memory that the child shares with
the server. That takes several times the CPU time of starting an instance.
"""

import atexit
import contextlib
import ctypes
import gc
import io
import sys
import threading

from a3c.envs.user_modules import iterate_user_modules


def exit_child() -> None:
    """Do the parts of a normal exit that a simulator may rely on, in their normal order."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    _flush_files()
    for name in [module.__name__ for module in iterate_user_modules()]:
        sys.modules.pop(name, None)
    gc.collect()  # calls `__del__` of the objects in those modules
    _flush_files()
    ctypes.CDLL(None).exit(0)  # runs C's exit handlers, and flushes C's and Fortran's files


def _flush_files() -> None:
    """`gc.get_objects` omits the server's objects, which are frozen."""
    objects = gc.get_objects()
    file_types = {each for each in set(map(type, objects)) if issubclass(each, io.IOBase)}
    for file in [*(each for each in objects if type(each) in file_types), sys.stdout, sys.stderr]:
        with contextlib.suppress(Exception):
            file.flush()
