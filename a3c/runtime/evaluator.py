"""The evaluator: the learner's only contact with the simulator and with PyTorch."""

import contextlib
import dataclasses
import time
import timeit
from collections.abc import Iterator
from functools import partial

from a3c.agents.evaluation import Evaluation, play_episode, played_enough, step_cap
from a3c.agents.policy import Policy
from a3c.config.defaults import Measured, with_defaults
from a3c.envs import building, fit
from a3c.envs.isolation_probe import IsolationDecision, decide_isolation
from a3c.envs.observations import Arrays
from a3c.envs.vector import Envs
from a3c.errors import Error
from a3c.models.flat import Flat
from a3c.models.layout import Layout
from a3c.models.model import Model, build_model
from a3c.rewards import curriculum
from a3c.runs.snapshot import Blueprint, Snapshot
from a3c.runtime.messages import Job

SLICE_SECONDS = 0.25
TIMED_BATCH_SIZE, TIMED_CALL_COUNT = 8, 4


class Evaluator:
    """Works in short slices, so that a slow simulator is told apart from a hung one."""

    def __init__(self) -> None:
        self._envs: Envs | None = None
        self._playing: Iterator[None] = iter(())
        self._result = Evaluation()
        self._layout: Layout | None = None

    def decide_isolation(self, job: Job) -> IsolationDecision:
        return decide_isolation(job.list_sources(), job.config)

    def probe(self, job: Job) -> tuple[Measured, Blueprint, Snapshot]:
        """Try the environment, and return untrained weights for its spaces."""
        try:
            return self._probe(job)
        except Error:
            with contextlib.suppress(Error):
                self.close()
            raise

    def _probe(self, job: Job) -> tuple[Measured, Blueprint, Snapshot]:
        staged = curriculum.try_out(job.stages, job.config)
        start = time.perf_counter()
        envs = self._built(job)
        fit.check(job.config.algo, envs.observations, envs.actions)
        if job.reward:  # so that a fault in it shows at once
            envs.payer = partial(job.reward, gamma=1)
        measured = building.measure(envs, time.perf_counter() - start)
        envs.payer = None
        spaces = envs.observations.space, envs.actions.space
        curriculum.check_spaces(staged, spaces)
        model = build_model(*spaces, with_defaults(job.config, measured), job.encoder)
        flat = Flat(model)
        self._layout = flat.layout
        single_seconds, batch_seconds = (
            _time_inference(model, envs.observation, size) for size in (1, TIMED_BATCH_SIZE)
        )
        sample_seconds = max(0, batch_seconds - single_seconds) / (TIMED_BATCH_SIZE - 1)
        measured = dataclasses.replace(
            measured,
            is_vectorized=building.uses_vector_entry_point(job.source, job.config),
            inference_call_seconds=max(0, single_seconds - sample_seconds),
            inference_sample_seconds=sample_seconds,
        )
        return measured, Blueprint(*spaces, flat.layout, envs.gave_masks), Snapshot(flat.weights)

    def begin(self, job: Job, snapshot: Snapshot, seconds: float) -> None:
        envs = self._built(job)
        model = build_model(envs.observations.space, envs.actions.space, job.config, job.encoder)
        self._layout = self._layout or Flat(model).layout
        model.restore(self._layout, snapshot.weights, snapshot.statistics)
        self._result = Evaluation(protocol=envs.protocol())
        policy = Policy(model, job.config, snapshot.counters.steps)
        self._playing = self._play(policy, envs, snapshot.counters.longest_episode, seconds)

    def advance(self) -> Evaluation | None:
        """Play on for a moment. Return the result once there is one."""
        until = time.monotonic() + SLICE_SECONDS
        for _ in self._playing:
            if time.monotonic() > until:
                return None
        return self._result

    def close(self) -> None:
        envs, self._envs = self._envs, None
        if envs:
            envs.close()

    def _built(self, job: Job) -> Envs:
        self._envs = self._envs or building.build(job.source, job.config)
        return self._envs

    def _play(self, policy: Policy, envs: Envs, longest: int, seconds: float) -> Iterator[None]:
        config, result = policy.config, self._result
        cap = step_cap(envs, config.evaluation.max_steps, longest)
        until = time.monotonic() + seconds
        while True:
            # New seeds each time, so that luck on one set is not found by trying again.
            yield from play_episode(policy, envs, result, seed=config.seed + policy.steps, cap=cap)
            if played_enough(result, config, late=time.monotonic() > until):
                return


def _time_inference(model: Model, observation: Arrays, batch_size: int) -> float:
    """Return the fastest call. The first one also compiles the kernels, once for all workers."""
    batch, state = [x.repeat(batch_size, 0) for x in observation], model.blank_state(batch_size)
    call = partial(model.decide, batch, None, state, None)
    return min(timeit.repeat(call, repeat=TIMED_CALL_COUNT, number=1))
