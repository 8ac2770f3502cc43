"""The `a3c rules` command."""

import codecs
import sys
from typing import Annotated

from typer import Option

from a3c.cli.arguments import RunPath


def rules(
    run: RunPath,
    plot: Annotated[
        str | None,
        Option(metavar="FILE", help="Draw the labels before and after: .png, .svg or .pdf."),
    ] = None,
) -> None:
    """Print a GARIC run's tuned rules, as a config that `a3c train` accepts."""
    from a3c.runs.rules import rules as tuned_rules

    tuned = tuned_rules(run)
    if plot is not None:
        tuned.plot(plot)
    # Config files are read as UTF-8, so any other encoding gets escapes.
    encoding = codecs.lookup(sys.stdout.encoding or "utf-8").name
    print(tuned.to_yaml(ascii_only=encoding != "utf-8"), end="")
