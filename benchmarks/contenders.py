"""Who runs each workload: us, then each peer at its defaults and at its fastest settings found."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.workloads import CORES

SAMPLE_FACTORY_PYTHON = Path(__file__).parent.parent / ".venv-sample-factory/bin/python"


@dataclass(frozen=True)
class Contender:
    """A row of the table: the module of this package that runs it, and the options it passes."""

    name: str
    module: str
    options: dict[str, Any] = field(default_factory=dict)
    python: str = sys.executable


def sb3(variant: str, **options: Any) -> Contender:
    return Contender(f"SB3 A2C, {variant}", "sb3_peer", options)


def rllib(variant: str, **options: Any) -> Contender:
    return Contender(f"RLlib IMPALA, {variant}", "rllib_peer", options)


def sb3_dqn(variant: str, **options: Any) -> Contender:
    return Contender(f"SB3 DQN, {variant}", "sb3_dqn", options)


def sample_factory(variant: str, **options: Any) -> Contender:
    name = f"Sample Factory APPO, {variant}"
    return Contender(name, "sample_factory_peer", options, str(SAMPLE_FACTORY_PYTHON))


OURS = Contender("a3c", "ours")
EMULATOR = Contender("The emulator alone", "emulator")  # a limit, and no peer
SB3 = [sb3("default"), sb3("tuned, 1 thread", threads=1)]
SB3_NATIVE = sb3("tuned, 1 thread, native vector env", threads=1, stepping="native")
RLLIB = [
    rllib("default"),
    rllib("tuned, 1 runner", runners=1, learners=0, native=True, threads=1, wait=0.05),
]
LEAN = {"normalize_input": False, "normalize_returns": False, "batched_sampling": True}

CONTENDERS = {
    "cartpole": [OURS, *SB3, SB3_NATIVE, *RLLIB],
    "solve": [
        OURS,
        sb3("default (8 x 5)"),
        sb3("default, stopped by our rule", greedy=True),
        sb3("tuned (64 x 16), stopped by our rule", envs=64, tuned=True, greedy=True),
    ],
    "atari": [
        OURS,
        sb3("default"),
        sb3("tuned, all threads", threads=CORES),
        sb3("tuned, all threads, native vector env", threads=CORES, stepping="native"),
        sample_factory("default"),
        sample_factory("tuned, asynchronous", **LEAN, async_rl=True, num_workers=min(CORES, 16)),
        sample_factory("tuned, one process", **LEAN, serial_mode=True, num_workers=1),
        *RLLIB,
        EMULATOR,
    ],
    "atari-default": [OURS, EMULATOR],
    "continuous": [OURS, *SB3],
    "dict": [OURS, *SB3],
    "python": [OURS, *SB3],
    "dqn": [
        OURS,
        sb3_dqn("default"),
        sb3_dqn("tuned, 1 thread", threads=1),
        sb3_dqn("tuned, 1 thread, native vector env", threads=1, stepping="native"),
    ],
    "dqn-atari": [
        OURS,
        sb3_dqn("default"),
        sb3_dqn("tuned, all threads, native vector env", threads=CORES, stepping="native"),
    ],
    "dqn-solve": [
        OURS,
        sb3_dqn("RL Zoo's settings, our stop rule", recipe="zoo"),
        sb3_dqn("our settings and stop rule", recipe="ours"),
    ],
}
