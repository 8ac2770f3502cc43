"""Run folders with chosen contents."""

import json
from pathlib import Path


def make_run(path, returns=(1.0,), *, summary=None, extra=None, **settings):
    """Write a line every 100 steps and 1 s. `summary=False` leaves the run unfinished."""
    path = Path(path)
    path.mkdir(parents=True)
    (path / "config.yaml").write_text(json.dumps({"env": "Any-v0", "algo": "a3c"} | settings))
    lines = [
        {"steps": 100 * i, "seconds": float(i), "return_mean": value} | (extra or {})
        for i, value in enumerate(returns, 1)
    ]
    (path / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    if summary is not False:
        ended = {"status": "finished", "steps": 100 * len(returns), "return_mean": returns[-1]}
        (path / "summary.json").write_text(json.dumps(ended | (summary or {})))
    return path
