"""Time every command and its Python call, on a small input and on a large one.

A command is timed as a fresh process, with all that it starts. The calls are made in this process,
after the imports. Left out: `submit`, which needs a cluster.
"""

import argparse
import contextlib
import ctypes
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import a3c
from a3c.cli.audit import FOUND
from benchmarks.measure import ROOT
from benchmarks.speed import describe_machine

POLE = {"env": "CartPole-v1", "workers": 0}
UNRANKED = {"evaluation.episodes": 0}
BIG = POLE | UNRANKED | {"model.hidden": [3160, 3160], "optimizer": "adam"}  # 20M weights
KEYS = POLE | {"env": "benchmarks.sample_envs:ManyKeys", "env_args.keys": 100}
# The stored runs that the cases read.
RUNS = {
    "pole": POLE | {"steps": 60_000},
    "big": BIG | {"steps": 1},
    "keys": KEYS | UNRANKED | {"steps": 1},
    "garic": POLE | UNRANKED | {"algo": "garic", "steps": 1},
}
PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Case:
    """`{out}` is a new path, and `{NAME}` is an input that `Paths` makes."""

    command: str
    title: str
    arguments: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)  # KEY=VALUE
    options: dict[str, Any] = field(default_factory=dict)  # --KEY VALUE
    resumes: str | None = None  # the input that is copied to `{out}` first


def train(title: str, settings: dict[str, Any], *config: str, resumes: str | None = None) -> Case:
    options = {"out": "{out}"} | ({"resume": True} if resumes else {})
    return Case("train", title, list(config), settings, options, resumes)


def sweep(trials: int) -> Case:
    settings = {"env": "CartPole-v1", "steps": 2000, "seed": f"range({trials})"}
    return Case("sweep", f"{trials} trials of 2,000 steps", [], settings, {"out": "{out}"})


CASES = [
    Case("list", ""),
    train("start-up on Ray", {"env": "CartPole-v1", "steps": 1, "workers": 2}),
    train("start-up with workers=0", POLE | {"steps": 1}),
    train("testbed, 20 runs", {"runs": 20}, "testbed"),
    train("testbed, 10,000 steps", {"steps": 10_000}, "testbed"),
    train("a Dict of 2 keys, 20,000 steps", KEYS | {"env_args.keys": 2, "steps": 20_000}),
    train("a Dict of 100 keys, 20,000 steps", KEYS | {"steps": 20_000}),
    train("20M weights, one update", RUNS["big"]),
    train("resume", {"steps": 61_000}, resumes="pole"),
    train("resume, 20,000 lines of metrics", {"steps": 61_000}, resumes="long"),
    train("resume, 20M weights", {"steps": 300}, resumes="big"),
    Case("eval", "2 episodes", ["{pole}"], options={"episodes": 2}),
    Case("eval", "200 episodes", ["{pole}"], options={"episodes": 200}),
    Case("eval", "a Dict of 100 keys", ["{keys}"], options={"allow_import": True}),
    Case("eval", "20M weights, 2 episodes", ["{big}"], options={"episodes": 2}),
    Case("audit", "2 episodes", ["{pole}"], options={"episodes": 2}),
    Case("audit", "200 episodes", ["{pole}"], options={"episodes": 200}),
    Case("report", "1 run", ["{pole}"], options={"out": "{out}.html"}),
    Case("report", "100 runs of 500 lines", ["{hundred}"], options={"out": "{out}.html"}),
    sweep(2),
    sweep(20),
    Case("export", "CartPole", ["{pole}", "{out}.onnx"]),
    Case("export", "a Dict of 100 keys", ["{keys}", "{out}.onnx"]),
    Case("export", "20M weights", ["{big}", "{out}.onnx"]),
    Case("record", "50 frames", ["{pole}", "{out}.mp4"], options={"max_steps": 50}),
    Case("record", "10 x 100", ["{pole}", "{out}.mp4"], options={"max_steps": 100, "episodes": 10}),
    Case("rules", "CartPole", ["{garic}"]),
    Case("serve", "until it listens", ["{pole}"], options={"port": 0}),
    Case("serve", "20M weights", ["{big}"], options={"port": 0}),
]


class Paths(dict[str, str]):
    """Makes each input when it is first asked for."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    def __missing__(self, name: str) -> str:
        path = self.folder / name
        if name in RUNS:
            a3c.train(RUNS[name], out=path)
        elif name == "long":
            self._lengthen(path, 20_000, {})
        else:
            for number in range(100):
                self._lengthen(path / str(number), 500, {"seed": number, "gamma": number % 20 / 20})
        return self.setdefault(name, str(path))

    def _lengthen(self, path: Path, count: int, settings: dict[str, Any]) -> None:
        """Copy the CartPole run, with `count` lines of metrics and with other settings."""
        shutil.copytree(self["pole"], path)
        last = json.loads((path / "metrics.jsonl").read_text().splitlines()[-1])
        lines = (last | {"steps": i, "seconds": i, "return_mean": i % 7} for i in range(count))
        (path / "metrics.jsonl").write_text("".join(f"{json.dumps(x)}\n" for x in lines))
        config = (path / "config.yaml").read_text().splitlines()
        config = [line for line in config if line.partition(":")[0] not in settings]
        config += [f"{key}: {value}" for key, value in settings.items()]
        (path / "config.yaml").write_text("\n".join(config))


def as_command(case: Case, arguments: list[str], options: dict[str, Any]) -> None:
    words = [*arguments, *(f"{key}={value}" for key, value in case.settings.items())]
    for key, value in options.items():
        words += [f"--{key.replace('_', '-')}", *([] if value is True else [str(value)])]
    command = [sys.executable, "-m", "a3c", case.command, *words]
    with tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=errors) as child:
            if case.command == "serve" and child.stdout.readline():
                child.terminate()
            child.stdout.read()
        if child.returncode not in (0, FOUND):
            errors.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{errors.read()}")


def as_call(case: Case, arguments: list[str], options: dict[str, Any]) -> None:
    call = getattr(a3c, {"eval": "evaluate"}.get(case.command, case.command))
    result = call(*arguments, **case.settings, **options)
    if case.command == "serve":
        with result:
            pass


def timed(way: Callable[..., None], case: Case, paths: Paths) -> str:
    """Return the wall and the CPU seconds, as two cells."""
    with tempfile.TemporaryDirectory(dir=paths.folder) as scratch:
        paths["out"] = f"{scratch}/out"
        if case.resumes:
            shutil.copytree(paths[case.resumes], paths["out"])
        arguments = [each.format_map(paths) for each in case.arguments]
        options = {k: paths["out"] + x[5:] if k == "out" else x for k, x in case.options.items()}
        cpu, wall = cpu_seconds(), time.perf_counter()
        way(case, arguments, options)
        wall = time.perf_counter() - wall
        return f"{wall:.2f} | {cpu_seconds() - cpu:.2f}"


def cpu_seconds() -> float:
    """Of this process and of all its descendants that have ended, orphans too.

    Ray discards the count of a worker that ends before its node, so this may be low with Ray.
    """
    until = time.monotonic() + 3  # for those that have just been killed
    with contextlib.suppress(ChildProcessError):
        while time.monotonic() < until:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.02)
    return sum(os.times()[:4])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.commands", description=__doc__)
    parser.add_argument("texts", nargs="*", metavar="TEXT", help="only the rows that hold one")
    texts = parser.parse_args().texts or [""]
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # Ray's orphans become our children
    logging.getLogger("a3c").setLevel(logging.WARNING)
    for name in a3c.__all__:
        getattr(a3c, name)
    print(describe_machine(), end="\n\n")
    print("| Command | Input | Wall, s | CPU, s | Python call: wall, s | CPU, s |")
    print("|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        paths = Paths(folder)
        for case in CASES:
            if any(text in f"{case.command} {case.title}" for text in texts):
                command = timed(as_command, case, paths)
                call = " | " if case.command == "list" else timed(as_call, case, paths)
                print(f"| `{case.command}` | {case.title} | {command} | {call} |", flush=True)


if __name__ == "__main__":
    main()
