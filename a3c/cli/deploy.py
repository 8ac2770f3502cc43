"""`a3c export` and `a3c record`."""

import contextlib
import sys
from typing import Annotated

from typer import Argument, Option

import a3c
from a3c.cli.arguments import AllowImport, Env, MaxSteps, RunPath, Sample, Seed


def export(
    run: RunPath,
    file: Annotated[str, Argument(metavar="FILE.onnx")],
    mask: Annotated[
        bool | None, Option(help="Add an action_mask input. Default: if the policy requires one.")
    ] = None,
    allow_import: AllowImport = False,
) -> None:
    """Write a run's best policy as ONNX, with its normalisation and action mapping."""
    with contextlib.redirect_stdout(sys.stderr):
        a3c.export(run, file, mask=mask, allow_import=allow_import)
    print(f"wrote {file}")


def record(
    run: RunPath,
    file: Annotated[str, Argument(metavar="FILE", help="An .mp4, a .gif or an .npz.")],
    episodes: Annotated[
        int | None, Option(metavar="N", min=1, help="By default 1, or 20 in an .npz.")
    ] = None,
    seed: Seed = 0,
    sample: Sample = False,
    env: Env = None,
    max_steps: MaxSteps = None,
    allow_import: AllowImport = False,
) -> None:
    """Film a run's best policy, with no display; or write its episodes as demonstrations."""
    how = {"episodes": episodes, "seed": seed, "sample": sample, "max_steps": max_steps}
    with contextlib.redirect_stdout(sys.stderr):
        result = a3c.record(run, file, env=env, allow_import=allow_import, **how)  # type: ignore[arg-type]
    print(f"wrote {file}: {sum(result.lengths):,} steps, return {result.return_mean:.6g}")
