"""Plot a run's training score: `python -m benchmarks.curve RUN FILE.png`."""

import sys

from matplotlib.figure import Figure

from a3c.runs import metrics
from a3c.runs.directory import RunDirectory

if __name__ == "__main__":
    run, file = RunDirectory(sys.argv[1]), sys.argv[2]
    lines = [line for line in metrics.read(run.store) if line["return_mean"] is not None]
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    steps = [line["steps"] / 1e6 for line in lines]
    axes.plot(steps, [line["return_mean"] for line in lines], label="training, last 100 episodes")
    if best := run.best():
        label = f"saved policy: {best['return_mean']:.4g} over {best['episodes']} episodes"
        axes.plot(best["steps"] / 1e6, best["return_mean"], "o", label=label)
    minutes = run.summary()["wall_seconds"] / 60
    title = f"{run.policy().config.env}, {minutes:.1f} minutes"
    axes.set(title=title, xlabel="million steps", ylabel="return")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(file, dpi=100)
