"""The engine of RLlib's methods. A run has curves and a summary, and no checkpoints."""

import contextlib
import dataclasses
import logging
import math
import time
from collections import defaultdict
from statistics import fmean
from typing import Any

from a3c.agents.evaluation import Evaluation, play_episode, played_enough, solves, step_cap
from a3c.baselines import rllib_algorithm, rllib_settings
from a3c.baselines.rllib_algorithm import Algorithm
from a3c.baselines.rllib_env import Codec
from a3c.baselines.rllib_module import Encoder
from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.envs import building
from a3c.envs.isolation_probe import decide_isolation
from a3c.envs.process_state import restore_script_state
from a3c.envs.vector import Envs
from a3c.errors import Error, TrainingError, UsageError
from a3c.models.threads import limited_threads
from a3c.runs.divergence import Watch
from a3c.runs.metrics import MetricsLog
from a3c.runs.snapshot import Counters
from a3c.runtime import cluster, local_ray
from a3c.runtime.capacity import Needs, free_resources, local_resources
from a3c.runtime.ranking import LEAST_SECONDS, PROMISING_EPISODES
from a3c.runtime.session import Session, asks_to_stop

log = logging.getLogger("a3c")

TALLY_SECONDS = 1.0  # an asynchronous method's learner waits while its runners are asked


def train(session: Session) -> tuple[Config, dict[str, Any]]:
    job, config = session.job, session.job.config
    with contextlib.ExitStack() as stack:
        stack.enter_context(local_ray.quiet_libraries())
        stack.enter_context(limited_threads(config.threads))
        rllib_settings.check(config)
        isolation = decide_isolation(
            job.list_sources(), config, session.interrupts.check, detects_waiting=False
        )
        config = isolation.apply_to(config)
        start = time.perf_counter()
        envs = stack.enter_context(contextlib.closing(building.build(job.source, config)))
        measured = building.measure(envs, time.perf_counter() - start)
        restore_script_state()
        config = rllib_settings.with_rllib_defaults(config, measured)
        env_count = isolation.limit_untested_env_count(job.config, chosen(config.envs_per_worker))
        config = config.model_copy(update={"envs_per_worker": env_count})
        isolation.log_reason()
        codec = Codec(envs.observations, envs.actions)
        Encoder(codec, config.model)  # refuses what does not fit, before Ray starts

        private = cluster.is_private(session.address)
        ray = cluster.connected(
            session.address, session.interrupts, config.threads, resources=local_resources(config)
        )
        open_dashboard = stack.enter_context(ray)
        needs = Needs.of(config, own_ray=private)
        config = config.model_copy(update={"workers": _worker_count(session, needs)})
        theirs = rllib_settings.translated(config, measured)
        if config.dashboard:
            open_dashboard()
        job = dataclasses.replace(job, config=config)
        algorithm = stack.enter_context(rllib_algorithm.built(theirs, job, codec, needs))
        log.info(
            "Training RLlib's %s on %s with %d worker(s) x %d environment(s), "
            "rollouts of %d, in %s",
            *(config.algo, config.env, config.workers, config.envs_per_worker, config.rollout),
            session.run.store.location,
        )
        return config, _Training(session, config, algorithm, envs).run()


def _worker_count(session: Session, needs: Needs) -> int:
    """RLlib would wait for ever for a runner that has no room."""
    config = session.job.config
    until = time.monotonic() + config.wait_seconds
    while (room := needs.room(free_resources())) < (config.workers or 1) and config.workers != 0:
        session.interrupts.check()
        if time.monotonic() > until:
            raise UsageError(needs.shortage(config.workers or 1, free_resources()))
        time.sleep(0.2)
    return room if config.workers is None else config.workers


class _Training:
    def __init__(self, session: Session, config: Config, algorithm: Algorithm, envs: Envs) -> None:
        self._session, self._config, self._algorithm, self._envs = session, config, algorithm, envs
        self._counters, self._watch = Counters(), Watch(config.steps)
        self._figures: defaultdict[str, list[float]] = defaultdict(list)  # for the next line
        self._played: dict[str, Any] | None = None  # the last greedy evaluation
        self._seconds = self._tallied = self._rested = 0.0
        self._last_line = 0.0, 0
        session.run.write_config(config)
        self._metrics = MetricsLog(session.run.store, 0)
        self._began = time.monotonic()

    def run(self) -> dict[str, Any]:
        try:
            while not (reason := self._turn()):
                pass
            if self._counters.steps > self._last_line[1]:
                self._report()
            if reason not in ("signal", "stop_return") and self._counters.episodes:
                share = self._config.evaluation.share * self._seconds
                reason = "stop_return" if self._solves(max(LEAST_SECONDS, share)) else reason
        except BaseException as error:
            if isinstance(error, Exception) and self._session.interrupts.signal:
                return self._summarise("interrupted", "signal")  # it has killed the runners too
            stopped = isinstance(error, KeyboardInterrupt | SystemExit)
            with contextlib.suppress(Error):
                self._summarise(*(("interrupted", "signal") if stopped else ("failed", str(error))))
            raise
        status = {"signal": "interrupted", "stop_return": "solved"}.get(reason, "finished")
        return self._summarise(status, reason)

    def _turn(self) -> str | None:
        """Train for a moment. Return the reason to stop, if there is one."""
        config, counters = self._config, self._counters
        self._algorithm.advance()
        self._seconds = time.monotonic() - self._began
        reason = None
        if self._session.interrupts.signal:
            reason = "signal"
        elif self._algorithm.sampled >= (config.steps or math.inf):
            reason = "steps"
        elif self._seconds >= (config.max_seconds or math.inf):
            reason = "max_seconds"
        line_due = self._seconds - self._last_line[0] >= config.metrics_seconds
        stale = config.synchronous or not counters.steps
        if reason or line_due or stale or self._seconds - self._tallied >= TALLY_SECONDS:
            self._tally()
        if reason:
            return reason
        if line_due and self._report():
            return "callback"
        mean, target = counters.return_mean(PROMISING_EPISODES), config.stop_return
        promising = mean is not None and target is not None and mean >= target
        if promising and time.monotonic() > self._rested and self._solves(0):
            return "stop_return"
        return None

    def _tally(self) -> None:
        counters, self._tallied = self._counters, self._seconds
        for tally in self._algorithm.tallies():
            counters.steps += tally.steps
            counters.count(tally.episodes)
            for episode in tally.episodes:
                for name, value in episode.info.items():
                    self._figures[f"info/{name}"].append(value)
        if not all(p.isfinite().all() for p in self._algorithm.greedy.actor.parameters()):
            raise TrainingError("The weights are no longer finite. Try a lower lr.")

    def _solves(self, seconds: float) -> bool:
        """Play greedily: for `seconds`, and on while `stop_return` is in reach."""
        config, counters, result = self._config, self._counters, Evaluation()
        cap = step_cap(self._envs, config.evaluation.max_steps, counters.longest_episode)
        policy: Any = self._algorithm.greedy
        began = time.monotonic()
        while config.evaluation.episodes:
            seed = config.seed + counters.steps
            for _ in play_episode(policy, self._envs, result, seed=seed, cap=cap):
                self._session.interrupts.check()
            if played_enough(result, config, late=time.monotonic() - began > seconds):
                break
        self._rested = 2 * time.monotonic() - began  # so these take at most half the time
        if result.episodes:
            self._figures["eval_return_mean"] = [result.return_mean]
            figures = {"return_mean": result.return_mean, "episodes": result.episodes}
            self._played = {"checkpoint": None, "steps": counters.steps, **figures}
            self._played |= self._envs.protocol()
        return solves(result, config)

    def _report(self) -> bool:
        """Write a line of metrics. Return whether the callback asks to stop."""
        counters, (last_seconds, last_steps) = self._counters, self._last_line
        self._last_line = self._seconds, counters.steps
        line = {
            "steps": counters.steps,
            "seconds": self._seconds,
            "steps_per_second": (counters.steps - last_steps) / (self._seconds - last_seconds),
            **counters.returns(),
            "length_mean": fmean(counters.recent_lengths) if counters.recent_lengths else None,
            "episodes": counters.episodes,
            "updates": self._algorithm.updates,
            "workers": self._config.workers,
            **self._algorithm.outlier_counts,
        }
        figures = self._algorithm.figures | {k: fmean(v) for k, v in self._figures.items()}
        line |= {name: value for name, value in figures.items() if math.isfinite(value)}
        self._figures.clear()
        self._metrics.write(line)
        self._watch.check(counters.trend, line)
        self._session.display.show(line, self._config, self._seconds)
        return asks_to_stop(self._session.callback, line)

    def _summarise(self, status: str, reason: str) -> dict[str, Any]:
        counters = self._counters
        summary = {
            "status": status,
            "reason": reason,
            "steps": counters.steps,
            "updates": self._algorithm.updates,
            "episodes": counters.episodes,
            **counters.returns(),
            **self._algorithm.outlier_counts,
            "train_seconds": self._seconds,
            "wall_seconds": time.monotonic() - self._session.launched,
            "steps_per_second": counters.steps / self._seconds if self._seconds else 0.0,
            "worker_restarts": 0,
            "rejected_updates": 0,
            "resumed_from_step": None,
            "last_checkpoint": None,
            "best": self._played,
            **self._watch.conclude(counters.trend),
        }
        self._session.run.write_summary(summary)
        return summary
