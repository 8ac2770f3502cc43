"""`a3c report`."""

from typing import Annotated

from typer import Argument, Option

import a3c


def report(
    runs: Annotated[
        list[str], Argument(metavar="RUN", help="Runs, sweeps, or folders that hold them.")
    ],
    out: Annotated[str, Option(help="The page to write.")] = "report.html",
) -> None:
    """Compare runs on one HTML page. For example: a3c report runs --out report.html."""
    print(f"report: {a3c.report(*runs, out=out)}")
