"""A worker: steps its environments, computes a gradient, pushes it, and goes on."""

import math
import threading
import time
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

import numpy as np

from a3c.agents.agent import Agent, Seat
from a3c.agents.rollout import Rollout
from a3c.config.sections import chosen
from a3c.envs import building
from a3c.envs.copies import Copies
from a3c.envs.episode_stagger import GOLDEN_RATIO_CONJUGATE, EpisodeStagger
from a3c.envs.isolated_copies import IsolatedCopies
from a3c.envs.moves import Moves
from a3c.envs.playback import Playback
from a3c.envs.vector import Envs
from a3c.models.flat import Flat
from a3c.models.model import build_model
from a3c.rewards.curriculum import Stage
from a3c.runtime.messages import Job, Push, Reply, ServerLink, WorkerId

PULSE_SECONDS = 1.0
# Statistics move slowly once they have settled, and are dear to measure and send.
SETTLING_ROLLOUTS, MEASURED_SHARE = 50, 1 / 8
# With `rollout_threads`, a reward function or an encoder's constructor need not be thread-safe.
_USER_CODE_LOCK = threading.Lock()


class Worker:
    def __init__(self, job: Job, server: ServerLink, me: WorkerId, server_incarnation: int) -> None:
        config = self._config = job.config
        self._job, self._server, self._me = job, server, me
        self._seed_key = config.seed, server_incarnation, *me
        self._sequence = self.steps_taken = 0
        self._contact = time.monotonic()
        self._normalizes = bool(config.normalize_observations or config.normalize_rewards)
        self._only_measure = False
        self._build(len(job.stages))  # the server's stage cannot be asked without a network
        try:
            spaces = self.envs.observations.space, self.envs.actions.space
            with _USER_CODE_LOCK:
                self._network = build_model(*spaces, config, job.encoder)
            self.flat = Flat(self._network, server.memory, config.device)
            self._begin_episodes()
            self._load_reply(server.pull(me))
        except BaseException:
            self.close()
            raise
        self._timings = {"seconds_waiting": 0.0}

    def step(self) -> None:
        """Do one rollout, and push its gradient.

        With `refresh_weights` the gradient is taken at the newest weights, and the server applies
        it during the next rollout. Else it is taken at the weights that acted.
        """
        if self.envs.wait_until_ready():
            self._load_reply(self._server.pull(self._me))
        rollout = self.collect()
        if not self._config.refresh_weights:
            self._load_reply(self._time_call(self._server.push, self.compute(rollout)))
        elif push := self.compute_refreshed_gradient(rollout):
            self._server.send(push)

    def compute_refreshed_gradient(self, rollout: Rollout) -> Push | None:
        """Load the newest weights, then `compute`. None if the curriculum's stage has changed."""
        agent, version = self.agent, self._version
        reply = self._time_call(self._server.refresh, self._me)
        self._load_reply(reply)
        if agent is not self.agent:
            return None
        return self.compute(rollout, has_new_weights=self._version != version)

    def compute(self, rollout: Rollout, *, has_new_weights: bool = False) -> Push:
        start = time.perf_counter()
        self._sequence += 1
        push = Push(self._me, self._sequence, self._version, int(np.count_nonzero(rollout.real)))
        self.steps_taken += push.steps
        push.episodes, self.envs.episodes = self.envs.episodes, []
        push.stage = self._stage
        push.masked = self.envs.gave_masks
        if self._stage < len(self._job.stages):  # the first episodes to end are the shortest
            self._ended_once |= rollout.ended.any(0)
            push.fair = bool(self._ended_once.all())
        sampling_rate = 1.0 if self._sequence <= SETTLING_ROLLOUTS else MEASURED_SHARE
        due = self._sequence * GOLDEN_RATIO_CONJUGATE % 1 < sampling_rate
        push.statistics = self.agent.measure(rollout, wanted=due, sampling_rate=sampling_rate)
        measured_only, self._only_measure = self._only_measure and push.statistics, False
        if measured_only or not push.steps:
            return push
        self.flat.gradient.fill(0)
        self.agent.reward_normalizer.has_rare_reward = False
        with np.errstate(all="ignore"):
            if has_new_weights:
                self.agent.repeat_forward(rollout)
            if (figures := self.agent.learn(rollout, self._steps)) is None:
                return push
            push.gradient = self.flat.gradient
            push.norm = float(push.gradient @ push.gradient) ** 0.5
        push.has_rare_reward = self.agent.reward_normalizer.has_rare_reward
        push.sample_count = self.agent.count_samples(rollout)
        push.figures = figures | self._timings | {"seconds_gradient": time.perf_counter() - start}
        return push

    def collect(self) -> Rollout:
        envs, agent, length = self.envs, self.agent, chosen(self._config.rollout)
        rollout, in_envs = Rollout([envs.observation], [envs.mask], [], []), 0.0
        rollout_start = time.perf_counter()
        agent.begin(length, self._steps)
        for _ in range(length):
            rollout.actions.append(action := agent.act(envs.observation, envs.mask))
            start = time.perf_counter()
            rollout.steps.append(step := envs.step(action))
            in_envs += time.perf_counter() - start
            rollout.observations.append(envs.observation)
            rollout.masks.append(envs.mask)
            agent.observe(step)
            self._pulse()
        self._timings["seconds_environment"] = in_envs
        self._timings["seconds_acting"] = time.perf_counter() - rollout_start - in_envs
        return rollout

    def close(self) -> None:
        self.envs.close()

    def _build(self, stage: int) -> None:
        job, count = self._job, self._config.count_thread_envs()
        first = 1 + self._me.slot * count  # the evaluator's environment is number 0
        task = (*job.stages, Stage(job.source, job.config.env_args))[stage]
        indices, config = range(first, first + count), self._config
        self.envs: Envs = (
            task.build(job.config, indices, self._pulse, training=True)
            if job.config.method.plays
            else Playback(chosen(job.demos), count, job.config.model)
        )
        if isinstance(self.envs, Copies) and config.stagger_episodes:
            env_count = (config.workers or 1) * chosen(config.envs_per_worker)
            step_count = (config.steps or math.inf) / env_count
            self.envs.stagger = EpisodeStagger(indices, self.envs.time_limit, step_count)
        if isinstance(self.envs, IsolatedCopies):
            self.envs.defers_resets = not job.config.is_repeatable
        self._stage, self._ended_once = stage, np.zeros(count, bool)

    def _begin_episodes(self, *key: int) -> None:
        """With a new agent, since an old one would hold parts of episodes that are gone."""
        config, envs = self._config, self.envs
        seeds = building.seeds(envs.count + 1, *self._seed_key, *key)
        seat = Seat(self._me.slot, envs.count, seeds.pop(), envs.frames, self._job.demos)
        self.agent: Agent[Any] = resolve_name(config.method.agent)(self._network, config, seat)
        self._refreshes = -1  # of the target network, when this worker last fetched it
        if self._job.reward:
            envs.payer = self._compute_rewards
        envs.reset(seeds)

    def _compute_rewards(self, moves: Moves) -> np.ndarray:
        with _USER_CODE_LOCK:
            return chosen(self._job.reward)(moves, gamma=chosen(self._config.gamma))

    def _time_call[M](self, call: Callable[[M], Reply], message: M) -> Reply:
        start = time.perf_counter()
        reply = call(message)
        self._timings["seconds_waiting"] = time.perf_counter() - start
        return reply

    def _load_reply(self, reply: Reply) -> None:
        while reply.stage != self._stage:
            self.close()
            self._build(reply.stage)
            self._begin_episodes(reply.stage)
            reply = self._server.pull(self._me)
        self.flat.load(reply.weights)
        self._version, self._steps = reply.version, reply.steps
        if reply.statistics is not None:
            self.agent.use(reply.statistics)
            # A gradient on unscaled data would only mislead, so such a rollout just measures.
            self._only_measure = self._normalizes and not reply.statistics
        period = self._config.q.target_updates
        if period and reply.version // period > self._refreshes:
            self._refreshes = reply.version // period
            self.agent.use_target(self._server.target(self._me))
        self._contact = time.monotonic()

    def _pulse(self) -> None:
        """In a slow rollout, show life and learn whether to stop."""
        if time.monotonic() - self._contact > PULSE_SECONDS:
            self._server.pulse(self._me)
            self._contact = time.monotonic()
