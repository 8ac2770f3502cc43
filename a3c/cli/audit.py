"""The `a3c audit` command."""

import contextlib
import json
import sys
from typing import Annotated

from typer import Exit, Option

import a3c
from a3c.cli.arguments import AllowImport, Env, Episodes, MaxSteps, RunPath, Sample, Seed

FOUND = 3  # 1 and 2 stand for errors


def audit(
    run: RunPath,
    episodes: Episodes = 20,
    seed: Seed = 0,
    sample: Sample = False,
    env: Env = None,
    max_steps: MaxSteps = None,
    max_seconds: Annotated[float, Option(help="Play each policy for at most this long.")] = 60,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    allow_import: AllowImport = False,
) -> None:
    """Look for a gap to the true score, and for farmed loops. Exit 3 on finding either."""
    from a3c.audits.text import describe

    with contextlib.redirect_stdout(sys.stderr):
        result = a3c.audit(
            run,
            episodes=episodes,
            seed=seed,
            sample=sample,
            env=env,
            max_steps=max_steps,
            max_seconds=max_seconds,
            allow_import=allow_import,
        )
    print(json.dumps(result.to_dict()) if as_json else describe(result))
    raise Exit(FOUND if result.findings else 0)
