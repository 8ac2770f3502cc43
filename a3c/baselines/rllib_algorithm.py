"""One RLlib algorithm at work: builds it, trains it, and collects what its runners saw."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest import mock

import gymnasium as gym
import ray
import torch
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from a3c import pickling
from a3c.baselines.rllib_env import Codec, RunnerEnv, Tally, shared_of
from a3c.baselines.rllib_heavy_tails import HeavyTailAdapter
from a3c.baselines.rllib_module import Greedy, Module
from a3c.envs import building
from a3c.errors import Error, TrainingError
from a3c.models.moments import Statistics
from a3c.models.reward_statistics import compute_event_interval, merge_statistics
from a3c.runtime.capacity import Needs
from a3c.runtime.messages import Job
from a3c.runtime.outlier_report import OutlierReport
from a3c.runtime.remote import cause_of
from a3c.runtime.worker_logs import limit_worker_logs

POLICY = "default_policy"
# Our names for the learner's figures. IMPALA's `mean_` ones come last, and replace its sums.
_FIGURES = {
    "policy_loss": "policy_loss",
    "vf_loss": "value_loss",
    "mean_pi_loss": "policy_loss",
    "mean_vf_loss": "value_loss",
    "entropy": "entropy",
    "gradients_default_optimizer_global_norm": "gradient_norm",
    "default_optimizer_learning_rate": "lr",
}


class _BoundedLogEnv(RunnerEnv):
    """Constructing the environment is the first code of ours that an RLlib runner executes."""

    def __init__(self, context: Any) -> None:
        limit_worker_logs()
        super().__init__(context)


class Algorithm:
    def __init__(self, theirs: Any, job: Job, codec: Codec) -> None:
        self._theirs, self._config, self._codec = theirs, job.config, codec
        self._statistics: Statistics = {}
        self._outlier_report = OutlierReport({})
        self.outlier_counts: dict[str, int] = {}
        self.sampled = self.updates = 0
        self.figures: dict[str, float] = {}
        learner = theirs.learner_group._learner
        self.greedy = Greedy(learner.module[POLICY].actor, codec)
        optimizer = learner.get_optimizer()
        for group in optimizer.param_groups:
            group.update(betas=(job.config.momentum, 0.99), eps=job.config.optimizer_epsilon)
        optimizer.register_step_post_hook(self._count_update)
        self._tail_adapter = HeavyTailAdapter(theirs, job.config)

    def advance(self) -> None:
        """Train on one batch, or for a moment."""
        result = self._theirs.train()
        self.sampled = int(result.get("env_runners", {}).get("num_env_steps_sampled_lifetime", 0))
        found = result.get("learners", {}).get(POLICY, {})
        self.figures |= {ours: float(found[key]) for key, ours in _FIGURES.items() if key in found}

    def tallies(self) -> list[Tally]:
        """Collect from every runner, and give them all the same statistics to scale by."""
        tallies = self._ask(lambda runner: shared_of(runner).drain())
        for tally in tallies:
            if tally.failure:
                raise tally.failure
            self._statistics = merge_statistics(self._statistics, tally.statistics)
        statistics = self._statistics
        self._codec.inputs.use(statistics)
        self._tail_adapter.set_event_interval(compute_event_interval(statistics))
        self.outlier_counts = self._outlier_report.report_outliers(statistics)
        self._ask(lambda runner: shared_of(runner).use(statistics))
        return tallies

    def _ask(self, question: Any) -> list[Any]:
        workers, seconds = self._config.workers, self._theirs.config.sample_timeout_s
        answers = self._theirs.env_runner_group.foreach_env_runner(
            question, local_env_runner=not workers, timeout_seconds=seconds
        )
        if len(answers) < (workers or 1):
            raise TrainingError(cause_of(TimeoutError(self._config.env_timeout)))
        return answers

    def _count_update(self, *_: Any) -> None:
        self.updates += 1


@contextlib.contextmanager
def built(theirs: Any, job: Job, codec: Codec, needs: Needs) -> Iterator[Algorithm]:
    """Start the algorithm of RLlib's config `theirs`, on a Ray that is connected by now."""
    context = {
        "parcel": pickling.dumps((job, codec)),
        "import_path": [os.path.abspath(folder) for folder in sys.path],
    }
    options = needs.options(learns=True)
    theirs.environment(_BoundedLogEnv, env_config=context, disable_env_checking=True)
    theirs.env_runners(
        num_cpus_per_env_runner=options["num_cpus"],
        num_gpus_per_env_runner=options["num_gpus"] or 0,
        custom_resources_per_env_runner=options["resources"],
    )
    module = RLModuleSpec(Module, model_config={"codec": codec, "model": job.config.model})
    theirs.rl_module(rl_module_spec=module).debugging(seed=building.seeds(1, job.config.seed)[0])
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", scratch),
        mock.patch.dict(gym.registry),  # RLlib registers an id, which holds on to its runner
        _explained(),
    ):
        deterministic = torch.are_deterministic_algorithms_enabled()
        algorithm = theirs.build_algo()
        torch.use_deterministic_algorithms(deterministic)  # a seed makes RLlib set it for good
        try:
            if server := getattr(algorithm, "_env_runner_state_server", None):
                ray.get(server.__ray_ready__.remote())  # else its start counts as training
            yield Algorithm(algorithm, job, codec)
        finally:
            _stop(algorithm)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except ray.exceptions.RayError as error:
        raise TrainingError(f"An RLlib worker failed. {cause_of(error)}") from None


def _stop(algorithm: Any) -> None:
    """A hung runner must not hold this up, nor keep its CPU on a Ray that lives on."""
    group = algorithm.env_runner_group
    with contextlib.suppress(Exception):
        group.foreach_env_runner(lambda runner: runner.stop(), timeout_seconds=10)
    with contextlib.suppress(Exception):
        group._worker_manager.clear()
        algorithm.stop()
