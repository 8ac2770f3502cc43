"""Measure what more cores, or a GPU, add to the steps a second."""

import argparse
import os
from dataclasses import replace

from benchmarks import measure
from benchmarks.contenders import EMULATOR, OURS
from benchmarks.speed import describe_machine
from benchmarks.workloads import CORES

SECONDS = 5


def cores() -> None:
    """A worker on each core. The server and Ray get no core of their own."""
    print("| Cores | Pong | Over one core | Of the emulator alone | CartPole | Over one core |")
    print("|--:|--:|--:|--:|--:|--:|")
    every, rates = sorted(os.sched_getaffinity(0)), []
    for count in (2**power for power in range(CORES.bit_length())):
        os.sched_setaffinity(0, every[:count])  # the processes that we start inherit it
        pong = measure.throughput(OURS, "atari-default", SECONDS)
        share = pong / measure.throughput(EMULATOR, "atari-default", SECONDS)
        pole = _rate("cartpole", workers=count, envs_per_worker=32)
        rates.append((pong, pole))
        print(
            f"| {count} | {pong:,.0f} | {pong / rates[0][0]:.1f}x | {share:.0%} "
            f"| {pole:,.0f} | {pole / rates[0][1]:.1f}x |",
            flush=True,
        )


def gpu() -> None:
    """Pong with rollouts of 32 x 16, on all the cores."""
    print("| Network | Workers x threads | CPU | GPU | GPU over CPU |")
    print("|---|--:|--:|--:|--:|")
    for network, workload in (("default", "atari-default"), ("Nature", "atari")):
        for workers in sorted({min(2, CORES), CORES}):
            threads = CORES // workers
            given = {"workers": workers, "threads": threads, "envs_per_worker": 32, "rollout": 16}
            cpu, cuda = (_rate(workload, device=device, **given) for device in ("cpu", "cuda"))
            print(
                f"| {network} | {workers} x {threads} | {cpu:,.0f} | {cuda:,.0f} "
                f"| {cuda / cpu:.2f}x |",
                flush=True,
            )


def _rate(workload: str, **settings: object) -> float:
    return measure.throughput(replace(OURS, options=settings), workload, SECONDS)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cores, gpu)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hardware", description=__doc__)
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]
    print(describe_machine(), end="\n\n")
    part()
