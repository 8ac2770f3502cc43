"""Sample Factory's APPO as a contender on Pong. This runs in its own virtual environment."""

import tempfile
import time
from typing import Any

from sample_factory.algo.runners.runner import AlgoObserver, Runner
from sample_factory.train import make_runner
from sf_examples.atari.train_atari import parse_atari_args, register_atari_components

from benchmarks.workloads import WARM_UP_SECONDS, WORKLOADS, steady_rate


class Stopwatch(AlgoObserver):
    """Take a reading after each update, and stop after `seconds`."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.progress: list[tuple[float, int]] = []

    def on_training_step(self, runner: Runner, training_iteration_since_resume: int) -> None:
        if steps := runner.env_steps.get(0):
            self.progress.append((time.perf_counter(), steps))
            if self.progress[-1][0] > self.progress[0][0] + self.seconds:
                runner.cfg.train_for_env_steps = 0


def throughput(workload: str, seconds: float, num_workers: int = 8, **options: Any) -> float:
    """Return the steps trained on per second, with its Atari example's settings and `options`.

    Whatever they are, the network is the Nature one, and each sample is in one gradient.
    """
    work = WORKLOADS[workload]
    settings = options | {
        "env": "atari_pong",
        "device": "cpu",
        "num_workers": num_workers,
        "num_envs_per_worker": work.envs // num_workers,
        "rollout": work.rollout,
        "batch_size": work.envs * work.rollout,
        "num_batches_per_epoch": 1,
        "num_epochs": 1,
        "summaries_use_frameskip": False,  # count steps, not frames
    }
    register_atari_components()
    stopwatch = Stopwatch(WARM_UP_SECONDS + seconds)
    with tempfile.TemporaryDirectory() as settings["train_dir"]:
        _, runner = make_runner(parse_atari_args([f"--{k}={v}" for k, v in settings.items()]))
        runner.register_observer(stopwatch)
        if runner.init() or runner.run():
            raise RuntimeError("Sample Factory failed")
    return steady_rate(stopwatch.progress)
