"""Plans the batch of a whole run, so that an update has the same samples at any worker count.

The defaults were tuned for two workers, whose gradients are each applied alone. With more, each
worker has fewer environments, and the server averages several gradients. See docs/workers.md.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from a3c.config.cost_model import CostModel
from a3c.config.defaults import Measured, choose_defaults, filled, with_defaults
from a3c.config.settings import Config

TUNED_WORKER_COUNT = 2
# The most updates between the weights that act and those that the gradient is taken at.
MAX_POLICY_LAG = 8
MAX_USEFUL_STALENESS = 1.5  # updates that are applied while one gradient is computed
# A run with fewer updates than the first gets smaller batches; with more than the second, larger.
MIN_UPDATE_COUNT, LONG_RUN_UPDATE_COUNT = 250, 50_000
MAX_LR_FACTOR = 2.0
MAX_THREAD_COUNT, MAX_ENV_COUNT = 64, 1024  # of each worker
# Automatic `workers` is the smallest count with this fraction of the highest throughput.
MIN_THROUGHPUT_FRACTION = 0.9
MIN_THREAD_THROUGHPUT_FRACTION = 0.8  # the same for the environments of a thread
# The settings that a worker cannot change without creating its environments again.
WORKER_SETTINGS = {"envs_per_worker", "rollout_threads", "refresh_weights", "stagger_episodes"}


def compute_lr_factor(batch_ratio: float) -> float:
    """Return the factor on `lr` for a batch of `batch_ratio` times the planned size."""
    return min(MAX_LR_FACTOR, math.sqrt(max(1, batch_ratio)))


def describe_plan(config: Config) -> str:
    worker_count = config.planned["workers"]
    text = f"{worker_count} worker(s)" if worker_count else "this process"
    text += f" x {config.envs_per_worker} environment(s), rollouts of {config.rollout}"
    if (config.gradients_per_update or 1) > 1:
        text += f", {config.gradients_per_update} gradients per update"
    return text


@dataclass(frozen=True)
class BatchPlanner:
    """`config` holds the explicit settings, which every plan keeps."""

    config: Config
    measured: Measured
    max_env_count: int = MAX_ENV_COUNT  # of each worker; lower if each instance needs a process

    def create_plan(self, worker_count: int) -> Config:
        """Return complete settings for `worker_count` workers; `planned` names those chosen."""
        config = self.config
        plan = self._choose_settings(max(1, worker_count))
        plan = {key: plan[key] for key in sorted(plan) if getattr(config, key) is None}
        update = {"planned": plan | {"workers": worker_count}}
        config = filled(config, plan | {"workers": worker_count}).model_copy(update=update)
        return with_defaults(config, self.measured)

    def choose_worker_count(self, available_count: int) -> tuple[int, str | None]:
        """Return how many workers to use, and the reason if those are not all."""
        max_count = TUNED_WORKER_COUNT * self._count_update_envs()
        if self.config.in_rounds:  # by rule and not by time, so that the run is repeatable
            reason = "each update would have more samples than it needs"
            return (max_count, reason) if available_count > max_count else (available_count, None)
        counts = range(min(available_count, TUNED_WORKER_COUNT), available_count + 1)
        rates = [self._estimate_step_rate(count) for count in counts]
        min_rate = MIN_THROUGHPUT_FRACTION * max(rates)
        count = next(count for count, rate in zip(counts, rates, strict=True) if rate >= min_rate)
        if count > MIN_THROUGHPUT_FRACTION * available_count:
            return available_count, None
        if self.measured.wait_seconds:
            return count, "they step enough environments concurrently while the simulator waits"
        return count, "the simulator is so fast that more would only make the gradients staler"

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        return choose_defaults(self.config, self.measured)

    @cached_property
    def _costs(self) -> CostModel:
        rollout = self._defaults["rollout"]
        replay_ratio = self._defaults.get("replay.batch", 0) / self._defaults["envs_per_update"]
        return CostModel(self.measured, rollout, replay_ratio / rollout or 1)

    def _count_update_envs(self) -> int:
        """Return the environments in one update of a run with more than two workers."""
        config, env_count = self.config, self._defaults["envs_per_update"]
        if config.envs_per_update or "replay" not in config.foreign:
            return env_count
        if config.envs_per_worker and self.measured.kind in ("discrete", "continuous"):
            env_count = min(env_count, config.envs_per_worker)  # as with two workers
        if config.steps is None:
            return env_count
        update_count = config.steps / (env_count * self._costs.rollout)
        if update_count < MIN_UPDATE_COUNT:
            return max(1, int(env_count * update_count / MIN_UPDATE_COUNT))
        if config.stop_return is not None:  # so `steps` is only a limit
            return env_count
        return env_count * int(math.sqrt(max(1, update_count / LONG_RUN_UPDATE_COUNT)))

    def _choose_settings(self, worker_count: int) -> dict[str, Any]:
        config, tuned_env_count = self.config, self._defaults["envs_per_update"]
        thread_count, env_count = self._choose_worker_shape(worker_count)
        stream_count = worker_count * thread_count
        if config.envs_per_worker:  # the default `lr` holds for any explicit batch of one gradient
            tuned_env_count = max(tuned_env_count, env_count)
        if config.gradients_per_update:
            update_env_count = config.envs_per_update or config.gradients_per_update * env_count
        elif stream_count > TUNED_WORKER_COUNT:
            update_env_count = self._count_update_envs()
        else:
            update_env_count = config.envs_per_update or env_count
        settings: dict[str, Any] = {
            "envs_per_worker": thread_count * env_count,
            "rollout_threads": thread_count,
            "refresh_weights": stream_count > TUNED_WORKER_COUNT and not config.in_rounds,
            "stagger_episodes": stream_count > TUNED_WORKER_COUNT,
            "envs_per_update": update_env_count,
        }
        if config.in_rounds:
            batch_ratio = worker_count * env_count / (TUNED_WORKER_COUNT * tuned_env_count)
        else:
            gradient_count = config.gradients_per_update or max(
                round(update_env_count / env_count), math.ceil(stream_count / MAX_POLICY_LAG)
            )
            settings["gradients_per_update"] = gradient_count
            batch_ratio = gradient_count * env_count / tuned_env_count
        is_tuned = stream_count <= TUNED_WORKER_COUNT
        settings["lr"] = self._defaults["lr"] * (1 if is_tuned else compute_lr_factor(batch_ratio))
        return settings

    def _choose_worker_shape(self, worker_count: int) -> tuple[int, int]:
        """Return the threads of a worker, and the environments of each thread."""
        config = self.config
        if thread_count := config.rollout_threads:
            env_count = config.envs_per_worker or self._choose_env_count(worker_count)
            return thread_count, max(1, env_count // thread_count)
        if not self.measured.wait_seconds or config.is_repeatable:
            return 1, config.envs_per_worker or self._choose_env_count(worker_count)
        total_count = MAX_POLICY_LAG * self._count_update_envs()
        worker_env_count = config.envs_per_worker or max(
            1, min(total_count // worker_count, self.max_env_count)
        )
        return self._divide_among_threads(worker_env_count)

    def _divide_among_threads(self, worker_env_count: int) -> tuple[int, int]:
        """Return the fewest environments for each thread that cost little throughput, since they
        wait for each other, and no more threads than keep a CPU busy."""
        costs, is_explicit = self._costs, self.config.envs_per_worker is not None
        rates: dict[tuple[int, int], float] = {}
        for env_count in range(1, worker_env_count + 1):
            thread_count, remainder = divmod(worker_env_count, env_count)
            cpu_seconds = costs.estimate_cpu_seconds(env_count)
            cycle_seconds = costs.estimate_cycle_seconds(env_count)
            if not is_explicit:
                thread_count = min(thread_count, math.ceil(cycle_seconds / cpu_seconds))
            if thread_count > MAX_THREAD_COUNT or (remainder and is_explicit):
                continue
            rate = env_count * min(1 / cpu_seconds, thread_count / cycle_seconds)
            rates[thread_count, env_count] = rate
            if env_count >= self._defaults["envs_per_update"]:
                break
        min_rate = MIN_THREAD_THROUGHPUT_FRACTION * max(rates.values())
        return next(shape for shape, rate in rates.items() if rate >= min_rate)

    def _choose_env_count(self, worker_count: int) -> int:
        """Return a worker's share of the environments that two workers would have."""
        env_count = min(self._defaults["envs_per_worker"], self.max_env_count)
        if worker_count <= TUNED_WORKER_COUNT:
            return env_count
        share = round(TUNED_WORKER_COUNT * self._count_update_envs() / worker_count)
        return max(1, min(share, env_count))

    def _estimate_step_rate(self, worker_count: int) -> float:
        """Return the useful steps per second. Those that only make gradients staler are not."""
        settings = self._choose_settings(worker_count)
        thread_count = settings["rollout_threads"]
        env_count = settings["envs_per_worker"] // thread_count
        gradient_count = settings["gradients_per_update"]
        costs = self._costs
        rate = costs.estimate_step_rate(worker_count, thread_count, env_count, gradient_count)
        gradient_seconds = costs.estimate_gradient_seconds(env_count)
        staleness = rate * gradient_seconds / (costs.rollout * self._count_update_envs())
        return rate / max(1, staleness / MAX_USEFUL_STALENESS)
