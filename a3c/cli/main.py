"""The `a3c` command: parse, call the library, print."""

import atexit
import contextlib
import gc
import json
import sys
from typing import Annotated

import typer
from typer import Option

import a3c
from a3c.cli import audit, deploy, report, rules, serve, sweep
from a3c.cli.arguments import (
    AllowImport,
    Env,
    Episodes,
    MaxSteps,
    Resume,
    RunPath,
    Sample,
    Seed,
    TakesSettings,
    Words,
    settings_of,
)
from a3c.text_encoding import escape_unencodable_output, restart_in_utf8_mode

app = typer.Typer(
    help="Distributed asynchronous actor-critic on Ray.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command(cls=TakesSettings)
def train(
    words: Words = None,
    out: Annotated[str | None, Option(help="A folder or URI; by default new, in runs/.")] = None,
    resume: Resume = False,
    address: Annotated[str | None, Option(help="Join the Ray cluster at HOST:PORT.")] = None,
    allow_import: AllowImport = False,
) -> None:
    """Train a policy. For example: a3c train cartpole, or a3c train env=Acrobot-v1 steps=5e5."""
    settings = settings_of(words)
    with contextlib.redirect_stdout(sys.stderr):  # whatever the environment prints is no result
        run = a3c.train(
            settings, out=out, resume=resume, address=address, allow_import=allow_import
        )
    summary, best = run.summary, run.summary["best"]
    print(f"{summary['status']}: {summary['steps']:,} steps in {summary['train_seconds']:.1f} s")
    if summary.get("return_low") is not None:
        print(f"mean of {summary['runs']:,} runs: return {summary['return_mean']:.6g}")
    if best:
        print(f"best policy: return {best['return_mean']:.6g} over {best['episodes']} episodes")
    if summary.get("true_return_mean") is not None:
        paid, true = summary["return_mean"], summary["true_return_mean"]
        print(f"in training: return {paid:.6g}, true score {true:.6g}")
    print(f"run: {run.path}")


@app.command(cls=TakesSettings)
def submit(
    address: Annotated[str, Option(help="The dashboard's URL, such as http://127.0.0.1:8265.")],
    words: Words = None,
    out: Annotated[str | None, Option(help="A URI, or a folder on the head.")] = None,
    resume: Resume = False,
    pip: Annotated[
        list[str] | None, Option(metavar="PACKAGE", help="A package to install; may be repeated.")
    ] = None,
    runtime_env: Annotated[str | None, Option(help="A YAML file of Ray's runtime_env.")] = None,
    allow_import: AllowImport = False,
) -> None:
    """Train as a Ray job, with the modules of the current folder, and follow its log."""
    from a3c.config import reading
    from a3c.runtime import submitting

    flags = ["--resume"] * resume + ["--allow-import"] * allow_import
    extra = reading.read(runtime_env) | ({"pip": pip} if pip else {})
    code = submitting.submit(settings_of(words), address, out=out, flags=flags, runtime_env=extra)
    raise typer.Exit(code)


@app.command("eval")
def evaluate(
    run: RunPath,
    episodes: Episodes = 20,
    seed: Seed = 0,
    sample: Sample = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    env: Env = None,
    max_steps: MaxSteps = None,
    allow_import: AllowImport = False,
) -> None:
    """Play a run's best policy and print its return."""
    with contextlib.redirect_stdout(sys.stderr):
        result = a3c.evaluate(
            run,
            episodes=episodes,
            seed=seed,
            sample=sample,
            env=env,
            max_steps=max_steps,
            allow_import=allow_import,
        )
    if as_json:
        print(json.dumps(result.to_dict()))
        return
    print(f"return {result.return_mean:.6g} +/- {result.return_std:.4g} over {episodes} episodes")
    if result.true_returns:
        true = result.true_return_mean
        print(
            "true score " + ("unknown: true_reward is no number" if true is None else f"{true:.6g}")
        )
    print(f"length {result.length_mean:.6g}; {result.capped} ended by a time limit")
    print(", ".join(f"{name}={value}" for name, value in result.protocol.items()))


app.command(cls=TakesSettings)(sweep.sweep)
for command in (report.report, serve.serve, deploy.export, deploy.record, rules.rules, audit.audit):
    app.command()(command)


@app.command("list")
def list_presets() -> None:
    """Show the presets and the methods."""
    from a3c.config.methods import IMITATION, METHODS
    from a3c.config.reading import presets

    print("Presets (a3c train NAME):")
    for name, path in presets().items():
        print(f"  {name:<24}{path.read_text('utf-8').splitlines()[0].removeprefix('# ')}")
    groups: dict[str, list[str]] = {}
    for name, method in METHODS.items():
        family = IMITATION if "demos" in method.settings else method.family
        groups.setdefault(family.name, []).append(f"  {name:<24}{method.description}")
    for heading, lines in groups.items():
        print(f"{heading} (algo=NAME):", *lines, sep="\n")


def main() -> None:
    restart_in_utf8_mode()
    escape_unencodable_output()
    try:
        app(prog_name="a3c")
    except a3c.Error as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)


@atexit.register
def _collect_once() -> None:
    """On its way out, Python would search all of PyTorch for garbage several times."""
    if "triton" not in sys.modules:  # which prints a list of whatever was not collected
        gc.collect()
        gc.freeze()
