"""The cluster that this process is told of, read without importing Ray."""

import os


def inherited_address() -> str:
    """Ray sets the variable for a job. Users also set it to a dashboard, for `ray job`."""
    address = os.environ.get("RAY_ADDRESS", "")
    return "" if "://" in address or address == "local" else address
