"""Clients that each wait for a reply before they ask again, and what they measure."""

import contextlib
import http.client
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import NamedTuple

import numpy as np
import psutil

import a3c

WARM_UP_SECONDS = 0.3


class Figures(NamedTuple):
    rate: float  # requests a second
    latency: float  # the median, in seconds
    server_cpu: float  # seconds for each request, over all the server's processes
    client_cpu: float


@contextlib.contextmanager
def calls(port):
    with a3c.Client(f"127.0.0.1:{port}") as client:
        yield client.act


@contextlib.contextmanager
def stream(port):
    with a3c.Client(f"127.0.0.1:{port}") as client, client.episode() as episode:
        yield episode.act


@contextlib.contextmanager
def posts(port):
    """Bare bytes on a kept connection: the least that HTTP can cost."""

    def act(observation):
        connection.request("POST", "/", observation.tobytes())
        return np.frombuffer(connection.getresponse().read(), np.int64)[0]

    with contextlib.closing(
        http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    ) as connection:
        yield act


def cpu_seconds(processes):
    total = 0.0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


def measure(connect, ports, server, clients, cases, seconds):
    """Every reply is compared with `cases`, a list of observations and their actions."""

    def ask(act, until):
        latencies = []
        while (start := time.perf_counter()) < until:
            observation, expected = cases[len(latencies) % len(cases)]
            action = act(observation)
            latencies.append(time.perf_counter() - start)
            if action != expected:
                raise RuntimeError(f"The server answered {action}, and the policy {expected}.")
        return latencies

    def phase(length):
        until = time.perf_counter() + length
        return [x for some in pool.map(ask, acts, [until] * clients) for x in some]

    family = [server, *server.children(recursive=True)]
    with contextlib.ExitStack() as stack:
        acts = [stack.enter_context(connect(ports[i % len(ports)])) for i in range(clients)]
        pool = stack.enter_context(ThreadPoolExecutor(clients))
        phase(WARM_UP_SECONDS)
        theirs, ours, start = cpu_seconds(family), time.process_time(), time.perf_counter()
        latencies = phase(seconds)
        wall, ours = time.perf_counter() - start, time.process_time() - ours
        theirs, count = cpu_seconds(family) - theirs, len(latencies)
    return Figures(count / wall, median(latencies), theirs / count, ours / count)
