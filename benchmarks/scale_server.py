"""Measures what a parameter server and a combiner sustain, with synthetic workers."""

import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
import ray

import a3c
from a3c.models.layout import Layout
from a3c.runs.snapshot import Snapshot
from a3c.runtime import actors, local_ray
from a3c.runtime.links import Door, RemoteLink
from a3c.runtime.messages import Push, ServerLink, WorkerId
from a3c.runtime.shortcut import ShortcutLink

SMALL_LAYOUT = Layout({f"{net}{i}": (64, n) for net in "pv" for i, n in enumerate((8, 64))})
LARGE_LAYOUT = Layout({"weights": (1_700_000,)})
MEASURING_SECONDS = 3.0
# The cluster of the model in docs/cluster.md.
NODE_WORKER_COUNT, GRADIENTS_PER_UPDATE = 16, 32
FIGURES = dict.fromkeys("abcdefg", 1.0)  # as many as an actor-critic reports


def print_server_costs() -> None:
    print("| Weights | Path | Gradients per update | Wall time, ms | Receiver's CPU time, ms |")
    print("|---|---|--:|--:|--:|")
    with local_ray.started(1):
        for layout, optimizer in (SMALL_LAYOUT, "soap"), (LARGE_LAYOUT, "adam"):
            for path, gradient_count in itertools.product(("socket", "Ray call"), (1, 8)):
                door = _start_server(layout, optimizer, gradient_count)
                link = door.link() if path == "socket" else RemoteLink(door.actor)
                send = _create_sender(link, layout, refreshes=gradient_count > 1)
                _print_costs(layout, path, gradient_count, send, door.actor)
        door = _start_server(SMALL_LAYOUT, "soap", GRADIENTS_PER_UPDATE)
        send = _create_sender(RemoteLink(door.actor), SMALL_LAYOUT, NODE_WORKER_COUNT)
        path = f"Ray call with {NODE_WORKER_COUNT} combined gradients"
        _print_costs(SMALL_LAYOUT, path, GRADIENTS_PER_UPDATE, send, door.actor)
        # With no node of its own, the door takes a Ray call to reach.
        combiner = ray.get(door.actor.get_combiner.remote(door._replace(node=""), door.node))
        link = ShortcutLink(ray.get(combiner.get_address.remote()))
        send = _create_sender(link, SMALL_LAYOUT, slot=1, refreshes=True)
        _print_costs(SMALL_LAYOUT, "socket to a combiner", GRADIENTS_PER_UPDATE, send, combiner)


def _start_server(layout: Layout, optimizer: str, gradient_count: int) -> Door:
    settings: dict[str, Any] = {"lr": 0, "momentum": 0.9, "optimizer_epsilon": 1, "steps": None}
    config = a3c.Config(
        env="", optimizer=optimizer, gradients_per_update=gradient_count, **settings
    )
    server = ray.remote(actors.ParameterServer).remote()
    snapshot = Snapshot(np.zeros(layout.size, np.float32))
    door = ray.get(server.start.remote(config, layout, snapshot, False))
    ray.get(server.call.remote("admit", [WorkerId(slot, 1) for slot in range(NODE_WORKER_COUNT)]))
    return door._replace(actor=server)


def _create_sender(
    link: ServerLink,
    layout: Layout,
    combined_count: int = 1,
    slot: int = 0,
    refreshes: bool = False,
) -> Callable[[], None]:
    worker_id, sequences = WorkerId(slot, 1), itertools.count(1)
    gradient = link.memory(layout.size)[1]
    gradient[:] = np.random.default_rng(0).normal(size=layout.size)
    senders = {WorkerId(slot, 1): True for slot in range(combined_count)}
    version = link.pull(worker_id).version

    def send_gradient() -> None:
        nonlocal version
        push = Push(worker_id, next(sequences), version, 8, gradient, 1.0, figures=FIGURES)
        if combined_count > 1:
            push.gradient_count, push.senders = combined_count, senders
        if refreshes:
            link.send(push)
        version = (link.refresh(worker_id) if refreshes else link.push(push)).version

    return send_gradient


def _print_costs(
    layout: Layout, path: str, gradient_count: int, send: Callable[[], None], receiver: Any
) -> None:
    process = psutil.Process(ray.get(receiver.__ray_call__.remote(lambda _: psutil.Process().pid)))
    for _ in range(50):
        send()
    start_time, start_cpu_seconds, count = time.perf_counter(), sum(process.cpu_times()[:2]), 0
    while (seconds := time.perf_counter() - start_time) < MEASURING_SECONDS:
        send()
        count += 1
    cpu_seconds = sum(process.cpu_times()[:2]) - start_cpu_seconds
    cells = f"{1e3 * seconds / count:.2f} | {1e3 * cpu_seconds / count:.2f}"
    print(f"| {layout.size:,} | {path} | {gradient_count} | {cells} |", flush=True)
