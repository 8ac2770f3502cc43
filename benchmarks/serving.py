"""Time `a3c serve` and Ray Serve on one CartPole policy, in turns, and print a Markdown table."""

import argparse
import contextlib
import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from statistics import median

import numpy as np
import psutil

import a3c
from benchmarks.measure import ROOT
from benchmarks.serving_load import Figures, calls, measure, posts, stream
from benchmarks.speed import describe_machine

CLIENTS = 1, 32
OURS, TUNED, DEFAULT = "a3c serve", "Ray Serve, tuned", "Ray Serve, default"
CALLS, STREAM, HTTP = "gRPC calls", "gRPC stream", "HTTP"
WAYS = {CALLS: (calls, "grpc"), STREAM: (stream, "grpc"), HTTP: (posts, "http")}
OFFERS = {OURS: (CALLS, STREAM), TUNED: (CALLS, STREAM, HTTP), DEFAULT: (CALLS, HTTP)}


@contextlib.contextmanager
def hosting(name, run):
    """Yield a server's process, and its ports by protocol."""
    words = ["benchmarks.serving_peer", run, "tuned" if name == TUNED else "default"]
    if name == OURS:
        words = ["a3c", "serve", run, "--port=0"]
    command = [sys.executable, "-m", *words]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as child:
        try:
            found = (re.match(r"Serving .*:(\d+)$|ports (.*)", line) for line in child.stdout)
            if not (ready := next(filter(None, found), None)):
                sys.exit(f"{name} did not start.")
            ports = {"grpc": [int(ready[1])]} if ready[1] else json.loads(ready[2])
            yield psutil.Process(child.pid), ports
        finally:
            child.terminate()


def compare(run, seconds, turns):
    """Return each run's figures, by clients, server and way. Only one Ray is up at a time."""
    policy = a3c.load(run)
    observations = np.random.default_rng(0).normal(0, 0.2, (100, 4)).astype(np.float32)
    cases = [(observation, policy.act(observation)) for observation in observations]
    results = defaultdict(list)

    def turn(name, server, ports):
        for clients in CLIENTS:
            for way in OFFERS[name]:
                connect, protocol = WAYS[way]
                figures = measure(connect, ports[protocol], server, clients, cases, seconds)
                results[clients, name, way].append(figures)
                print(f"{name}, {way}, {clients}: {figures.rate:,.0f}/s", file=sys.stderr)

    with hosting(OURS, run) as ours, hosting(TUNED, run) as tuned:
        for _ in range(turns):
            turn(OURS, *ours)
            turn(TUNED, *tuned)
    with hosting(DEFAULT, run) as default:
        turn(DEFAULT, *default)
    return results


def rows(results):
    """A stream is compared with our stream, and any other way with our calls."""
    medians = {key: Figures(*map(median, zip(*runs, strict=True))) for key, runs in results.items()}
    for key in sorted(medians, key=lambda key: key[0]):
        (clients, name, way), figures = key, medians[key]
        ours = medians[clients, OURS, STREAM if way == STREAM else CALLS]
        ratios = f"{ours.rate / figures.rate:.2f}x", f"{ours.latency / figures.latency:.2f}"
        cells = (
            str(clients),
            f"{name}: {way}",
            f"{figures.rate:,.0f}",
            f"{figures.latency * 1e3:.2f}",
            *(("", "") if name == OURS else ratios),
            f"{figures.server_cpu * 1e6:,.0f} + {figures.client_cpu * 1e6:,.0f}",
            "; ".join(f"{run.rate:,.0f}" for run in results[key]),
        )
        yield f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="of each run (default: 2)")
    parser.add_argument("--turns", type=int, default=3, help="(default: 3)")
    args = parser.parse_args()
    if not (args.seconds > 0 and args.turns > 0):
        parser.error("--seconds and --turns must be above 0")
    with tempfile.TemporaryDirectory() as out:
        a3c.train("cartpole", workers=0, steps=5000, out=out)
        results = compare(out, args.seconds, args.turns)
    print(describe_machine(), end="\n\n")
    print(
        "| Clients | Server | Requests/s | Median ms | Our rate over theirs "
        "| Our latency over theirs | CPU µs a request, server + client | Each run |"
    )
    print("|--:|---|--:|--:|--:|--:|--:|---|")
    print("\n".join(rows(results)))


if __name__ == "__main__":
    main()
