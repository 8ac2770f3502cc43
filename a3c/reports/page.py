"""`a3c.report`: one HTML page that compares runs, with no scripts and nothing to fetch."""

import os
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import jinja2

from a3c.errors import UsageError
from a3c.reports import charts, groups, records
from a3c.reports.figures import written
from a3c.reports.groups import Group
from a3c.reports.maps import map_of
from a3c.runs.store import is_uri, open_store

MOST_RUNS = 10_000
MOST_DRAWN = 100  # groups of one environment; the table has them all
MOST_FURTHER_CHARTS = 60
SHOWN_AT_FIRST = 10

_SIGNATURE = b'<meta name="generator" content="a3c report">'
_COLUMNS = {
    "return_mean": "training return",
    "true_return_mean": "true score",
    "eval_return_mean": "greedy return",
    "steps": "steps",
    "train_seconds": "seconds",
}
# Metrics that say how the run went, or repeat its return. They are folded away.
_MACHINERY = (
    *("seconds_", "staleness_", "worker", "server_", "rejected_", "checkpoint_", "steps_", "lr"),
    *("episodes", "updates", "gradient_norm", "entropy", "policy_loss", "value_loss"),
    *("length_mean", "reward_mean"),
)


def report(*runs: str | os.PathLike[str], out: str | os.PathLike[str] = "report.html") -> str:
    """Compare runs, sweeps, or folders of either, on a page at `out`. Return that path."""
    out = os.fspath(out)
    if not out.lower().endswith((".html", ".htm")):
        raise UsageError(f"--out should end in .html (got '{out}').")
    if not runs:
        raise UsageError("Name at least one run or sweep.")
    folder, name = os.path.split(out)
    store = open_store(folder or ".")
    if _SIGNATURE not in (store.read(name) or _SIGNATURE):
        raise UsageError(f"{out} exists, and is no report. Choose another --out.")
    found = {_identity(record.path): record for run in runs for record in records.find(run)}
    if len(found) > MOST_RUNS:
        raise UsageError(f"These are {len(found):,} runs; the limit is {MOST_RUNS:,}.")
    store.write(name, _render(list(found.values())).encode(errors="replace"))
    return out


def _identity(path: str) -> str:
    """A run that is named twice must not count as two seeds."""
    return path.rstrip("/") if is_uri(path) else os.path.realpath(os.path.expanduser(path))


def _render(found: Sequence[records.Record]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters.update(written=written, statuses=records.statuses)
    numbers = count()
    sections = [
        _section(env, members, [next(numbers) for _ in members])
        for env, members in groups.by_environment(found).items()
    ]
    return templates.get_template("page.html").render(
        sections=sections,
        run_count=len(found),
        width=charts.WIDTH,
        height=charts.HEIGHT,
        shown=SHOWN_AT_FIRST,
    )


def _section(env: str, members: list[Group], ids: list[int]) -> dict[str, Any]:
    drawn = [group.counted for group in members[:MOST_DRAWN]]
    names = {name for runs in drawn for run in runs for line in run.lines for name in line}
    by_episode = any(group.settings.get("table.episodes") for group in members)
    axes = ["episodes"] * by_episode + ["steps", "seconds"]
    names -= {*axes, "return_mean", "true_return_mean", "return_low", "return_high"}
    further = sorted(names, key=lambda name: (name.startswith(_MACHINERY), name))
    telling = [name for name in further if not name.startswith(_MACHINERY)]
    criterion = groups.criterion_of(members)
    shown = [criterion.metric, *telling[:4]]
    columns = _COLUMNS | {name: name for name in shown if name not in _COLUMNS}
    columns = {key: x for key, x in columns.items() if any(g.estimate(key) for g in members)}

    def charted(metrics: list[str], by: list[str]) -> list[charts.Chart]:
        return list(filter(None, (charts.chart(drawn, x, axis) for x in metrics for axis in by)))

    fitting = further[:MOST_FURTHER_CHARTS]
    return {
        "env": env,
        "groups": members,
        "ids": ids,
        "drawn": len(drawn),
        "columns": columns,
        "criterion": criterion,
        "differing": groups.differing(members),
        "charts": charted(["return_mean"], axes)
        + charted(["true_return_mean"], axes[:1])
        + charted(fitting[: len(telling)], axes[:1]),
        "machinery": charted(fitting[len(telling) :], axes[:1]),
        "uncharted": further[MOST_FURTHER_CHARTS:],
        "maps": {i: grid for i, runs in enumerate(drawn) if (grid := map_of(runs[0]))},
    }
