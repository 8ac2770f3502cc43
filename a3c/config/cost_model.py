"""Estimates the throughput of a run from the costs that were measured at its start."""

from dataclasses import dataclass

from a3c.config.defaults import Measured

# Measured on the machine of docs/benchmarks.md. With dozens of processes that wait, each call finds
# the CPU's caches cold.
ISOLATED_STEP_SECONDS = 3.5e-4  # of CPU time in both processes, to step an instance that waits
COLD_CACHE_FACTOR = 5  # on the costs of inference and gradients, beside such instances
MESSAGE_SECONDS = 1e-4  # of the server's time for one gradient, and of the worker's
# A gradient costs about this many inference calls, plus this many inferences of each sample.
GRADIENT_CALL_RATIO, GRADIENT_SAMPLE_RATIO = 20, 3


@dataclass(frozen=True)
class CostModel:
    """All times are for one rollout of `env_count` environments that are stepped together."""

    measured: Measured
    rollout: int
    replay_ratio: float = 1.0  # samples in a gradient for each step of its rollout

    def estimate_gradient_seconds(self, env_count: int) -> float:
        measured, sample_count = self.measured, env_count * self.rollout * self.replay_ratio
        return (
            GRADIENT_CALL_RATIO * measured.inference_call_seconds
            + GRADIENT_SAMPLE_RATIO * measured.inference_sample_seconds * sample_count
            + MESSAGE_SECONDS
        )

    def estimate_cpu_seconds(self, env_count: int) -> float:
        """Return the CPU time of the rollout and its gradient."""
        measured = self.measured
        inference_seconds = (
            measured.inference_call_seconds + measured.inference_sample_seconds * env_count
        )
        agent_seconds = self.rollout * inference_seconds + self.estimate_gradient_seconds(env_count)
        if measured.wait_seconds:
            step_seconds = env_count * (measured.cpu_seconds + ISOLATED_STEP_SECONDS)
            return self.rollout * step_seconds + COLD_CACHE_FACTOR * agent_seconds
        step_seconds = measured.step_seconds * (1 if measured.is_vectorized else env_count)
        return self.rollout * step_seconds + agent_seconds

    def estimate_cycle_seconds(self, env_count: int) -> float:
        """Return the time from one gradient to the next, on an idle CPU."""
        return self.estimate_cpu_seconds(env_count) + self.rollout * self.measured.wait_seconds

    def estimate_step_rate(
        self, worker_count: int, thread_count: int, env_count: int, gradients_per_update: int
    ) -> float:
        """Return steps per second: the least that CPUs, waiting and the server each allow."""
        message_seconds = MESSAGE_SECONDS / self.measured.node_count  # other nodes combine theirs
        gradient_rate = min(
            worker_count / self.estimate_cpu_seconds(env_count),
            worker_count * thread_count / self.estimate_cycle_seconds(env_count),
            1 / (message_seconds + self.measured.update_seconds / gradients_per_update),
        )
        return gradient_rate * env_count * self.rollout
