"""Plot the table that `benchmarks.scale waiting` prints: seconds to a score against workers."""

import argparse
import math
from collections import defaultdict
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure


def read_table(text: str) -> dict[str, dict[int, list[float]]]:
    """Return each seed's seconds, by task and worker count."""
    table: dict[str, dict[int, list[float]]] = defaultdict(dict)
    for line in text.splitlines():
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if len(cells) > 2 and cells[1].isdigit():
            values = cells[-1].replace(",", "").replace("never", "inf").split(";")
            table[cells[0]][int(cells[1])] = [float(value) for value in values]
    return table


def draw_chart(table: dict[str, dict[int, list[float]]]) -> Figure:
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    all_axes = figure.subplots(ncols=len(table), squeeze=False)[0]
    for axes, (task, rows) in zip(all_axes, table.items(), strict=True):
        counts = sorted(count for count in rows if count)
        medians = [median(rows[count]) for count in counts]
        linear = [medians[0] * counts[0] / count for count in counts]
        axes.plot(counts, medians, "o-", color="C0", label="one environment each: median, seeds")
        for count in counts:
            seconds = [value for value in rows[count] if value < math.inf]
            axes.plot([count] * len(seconds), seconds, ".", color="C0", alpha=0.4)
        axes.plot(counts, linear, ":", color="gray", label="linear speed-up")
        if 0 in rows:
            axes.axhline(median(rows[0]), color="C1", label="default settings")
        axes.set(xscale="log", yscale="log", xlabel="workers", ylabel="seconds to the score")
        axes.set(title=f"{task}, waiting 10 ms a step")
        axes.set_xticks(counts, map(str, counts))
        axes.set_xticks([], minor=True)
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.grid(alpha=0.3)
    all_axes[0].legend()
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale_chart", description=__doc__)
    parser.add_argument("table_path", type=Path)
    parser.add_argument("image_path", type=Path)
    args = parser.parse_args()
    draw_chart(read_table(args.table_path.read_text())).savefig(args.image_path, dpi=100)
