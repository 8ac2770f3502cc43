"""Measures the memory that one more process like this one would take."""

import contextlib

import psutil


def measure_private_bytes() -> int:
    """Return the private memory of this process and of its descendants."""
    process, total_bytes = psutil.Process(), 0
    for each in [process, *process.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            if psutil.LINUX:  # USS includes the pages of libraries, which a second process shares
                total_bytes += sum(region.private_dirty for region in each.memory_maps())
            else:
                total_bytes += each.memory_full_info().uss
    return total_bytes
