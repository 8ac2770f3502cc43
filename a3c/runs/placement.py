"""Chooses where a run goes: never somewhere that disappears with a Ray job."""

import os
import re
import sys
import time
import uuid
from pathlib import Path
from typing import Any

from a3c.errors import UsageError
from a3c.runs.store import is_uri

MAX_SLUG_BYTES = 180  # a file name has at most 255 bytes, including prefix and timestamp


def place(out: str | os.PathLike[str] | None, env: Any) -> str:
    """Return `out`, or a new folder named for `env`."""
    if out is not None and is_uri(out):
        return os.fspath(out)
    if out == "":
        raise UsageError("--out is empty.")
    name = _new_name(env)
    location = f"runs/{name}" if out is None else os.fspath(out)
    if _is_temporary(Path.cwd()) and not os.path.isabs(os.path.expanduser(location)):
        home = os.environ.get("A3C_RUNS") or os.path.expanduser("~/a3c-runs")
        location = os.path.join(home, out or name)
    path = Path(location).expanduser().resolve()
    in_job_pod = {"KUBERNETES_SERVICE_HOST", "RAY_JOB_CONFIG_JSON_ENV_VAR"} <= os.environ.keys()
    on_volume = any(map(os.path.ismount, [path, *path.parents][:-1]))
    if _is_temporary(path) or (in_job_pod and not on_volume):
        raise UsageError(
            f"{location} would disappear with the job. Give --out an s3:// or gs:// URI, "
            "or a folder on a lasting volume."
        )
    return location


def _is_temporary(path: Path) -> bool:
    """Ray unpacks a job's files there, and deletes them afterwards."""
    return "runtime_resources" in path.parts


def slug(env: Any) -> str:
    """Return an environment's name, fit to be part of a folder's."""
    name = env if isinstance(env, str) else getattr(env, "__name__", "run")
    words = re.sub(r"[^\w-]+", "-", name).strip("-")[:60]
    encoding = sys.getfilesystemencoding()
    return words.encode(encoding, "ignore")[:MAX_SLUG_BYTES].decode(encoding, "ignore") or "run"


def _new_name(env: Any) -> str:
    return f"{slug(env)}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
