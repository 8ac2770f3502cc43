"""The emulator alone, with random actions and no network: what no trainer can beat."""

import multiprocessing
import time

import numpy as np
from ale_py.vector_env import AtariVectorEnv

from benchmarks.ours import settings_in_force
from benchmarks.workloads import CORES, WARM_UP_SECONDS, steady_rate


def throughput(workload: str, seconds: float) -> float:
    """Return the steps a second of a process on each core, with the frames that a3c is given."""
    config = settings_in_force(workload)
    each = config.envs_per_worker, config.atari.size, seconds
    context = multiprocessing.get_context("spawn")
    with context.Pool(CORES, context.Barrier(CORES).wait) as pool:  # so that they start together
        return sum(pool.starmap(_rate, [each] * CORES, chunksize=1))


def _rate(count: int, size: int, seconds: float) -> float:
    envs = AtariVectorEnv("pong", count, num_threads=1, img_height=size, img_width=size)
    envs.reset(seed=0)
    rng, progress = np.random.default_rng(0), [(time.perf_counter(), 0)]
    while progress[-1][0] < progress[0][0] + WARM_UP_SECONDS + seconds:
        envs.step(rng.integers(envs.single_action_space.n, size=count))
        progress.append((time.perf_counter(), progress[-1][1] + count))
    return steady_rate(progress)
