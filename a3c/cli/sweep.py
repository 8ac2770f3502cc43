"""`a3c sweep`."""

import contextlib
import os
import shlex
import sys
from typing import Annotated

from typer import Option

from a3c.cli.arguments import Words, settings_of


def sweep(
    words: Words = None,
    out: Annotated[str | None, Option(help="A folder or URI; by default in runs/.")] = None,
    address: Annotated[str | None, Option(help="Join the Ray cluster at HOST:PORT.")] = None,
) -> None:
    """Try many settings and rank them. For example: a3c sweep cartpole lr=1e-3,4e-3 seed=0,1,2.

    A value may also be grid(a, b), range(n), choice(a, b), uniform(low, high),
    loguniform(low, high) or randint(low, high). The sweep's own keys are samples, search_seed,
    metric, mode, early_stop and parallel. After a stop, the same command goes on.
    """
    from a3c.sweeps.sweeping import run

    words = words or []
    config = [word for word in words[:1] if "=" not in word or os.path.isfile(word)]
    with contextlib.redirect_stdout(sys.stderr):
        result = run(settings_of(config), settings_of(words), out=out, address=address)
    print(result.table())
    print(f"best: {result.ranking[0].label}")
    print(f"train it: a3c train {shlex.quote(result.best_config)}")
    print(f"sweep: {result.path}")
