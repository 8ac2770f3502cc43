"""`a3c submit`: training as a Ray job, which outlives the machine that sent it."""

import asyncio
import glob
import json
import logging
import os
import shlex
import sys
import warnings
from pathlib import Path
from typing import Any

from a3c.config import reading, values
from a3c.errors import TrainingError, UsageError
from a3c.runs.demos import COPY
from a3c.runs.store import is_uri

LEFT_BEHIND = [".venv/", "venv/", ".git/", "__pycache__/", f"/runs/*/{COPY}"]


def submit(
    settings: reading.Settings,
    address: str,
    *,
    out: str | None,
    flags: list[str],
    runtime_env: dict[str, Any],
) -> int:
    """Send the current folder and this a3c, follow the log, and return the job's exit status."""
    settings = settings | {"env_args": values.encode(settings.get("env_args", {}))}
    reading.validate({"env": ""} | settings if "--resume" in flags else settings)
    if not address.startswith(("http://", "https://")):
        raise UsageError(
            f"--address takes the dashboard's URL, as in http://HOST:8265, not {address}."
        )
    if out and not is_uri(out) and ".." in Path(out).parts:
        raise UsageError("--out is a place on the cluster; it cannot have '..' in it.")
    words = [f"{key}={json.dumps(value)}" for key, value in settings.items()]
    command = ["python", "-m", "a3c", "train", *words, *flags, *([f"--out={out}"] if out else [])]
    # `ray job stop` would otherwise leave 3 s for the last checkpoint.
    ours = {"working_dir": ".", "env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": "30"}}
    runtime_env = reading.merge(ours, runtime_env)
    # By name: Ray applies the patterns to packages too, and those may have a folder `runs`.
    needed = settings.get("init_from"), settings.get("reward", {}).get("from_run")
    runs = [
        run
        for run in Path().glob("runs/*/checkpoints")
        if not any(Path(each or ".").is_relative_to(run.parent) for each in needed)
    ]
    earlier = [f"/{glob.escape(run.as_posix())}/" for run in runs]
    runtime_env["excludes"] = [*LEFT_BEHIND, *earlier, *runtime_env.get("excludes", [])]
    runtime_env["py_modules"] = [str(Path(__file__).parents[1]), *runtime_env.get("py_modules", [])]

    client, job = _send(address, shlex.join(command), runtime_env)
    print(f"Submitted job {job}: {address.rstrip('/')}/#/jobs/{job}", file=sys.stderr)
    stop = f"ray job stop --address {shlex.quote(address)} {job}"
    try:
        asyncio.run(_follow(client, job))
        ended = client.get_job_info(job)
    except KeyboardInterrupt:
        print(f"The job goes on. To save and end it: {stop}", file=sys.stderr)
        raise
    except Exception as error:
        raise TrainingError(f"Lost sight of job {job}, which may go on: {error}") from None
    if ended.status == "SUCCEEDED":
        return 0
    if ended.status == "FAILED" and ended.driver_exit_code in (1, 2):  # its log has said why
        return ended.driver_exit_code
    raise TrainingError(f"Job {job} is {ended.status}: {ended.message}")


def _send(address: str, entrypoint: str, runtime_env: dict[str, Any]) -> tuple[Any, str]:
    import requests
    from ray.exceptions import AuthenticationError
    from ray.job_submission import JobSubmissionClient

    from a3c.runtime.cluster import CONNECT_SECONDS, TOKEN_HINT

    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):  # Ray prefers them to the argument
        os.environ.pop(name, None)
    try:
        requests.head(address, timeout=CONNECT_SECONDS)  # Ray's client would wait for ever
        client = JobSubmissionClient(address)
        return client, client.submit_job(entrypoint=entrypoint, runtime_env=runtime_env)
    except AuthenticationError:
        raise UsageError(f"The cluster at {address} refused the token. {TOKEN_HINT}") from None
    except requests.RequestException, ConnectionError:
        raise UsageError(f"No Ray dashboard answers at {address}.") from None
    except (RuntimeError, ValueError, TypeError) as error:
        raise UsageError(f"Ray did not take the job: {error}") from None


async def _follow(client: Any, job: str) -> None:
    async for text in client.tail_job_logs(job):
        print(text, end="", file=sys.stderr, flush=True)
