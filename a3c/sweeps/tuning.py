"""Runs trials on Ray Tune.

Tune would give each trial a placement group, in which the trial's own workers find no room. Here
a runner reserves nothing, as a learner does not, and the number of runners is set to fit.
"""

import logging
import math
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any
from unittest import mock

import ray
from ray import tune
from ray._private.utils import get_num_cpus
from ray.air.execution.resources.fixed import FixedAcquiredResources, FixedResourceManager

from a3c import pickling
from a3c.config.reading import Settings
from a3c.config.settings import Config
from a3c.errors import UsageError
from a3c.reports.records import Record
from a3c.runs.directory import CONFIG, RunDirectory
from a3c.runs.progress import PLAIN_SECONDS
from a3c.runtime import cluster, local_ray, session_directory
from a3c.runtime.capacity import Needs, local_resources
from a3c.runtime.interrupts import Interrupts
from a3c.runtime.remote import cause_of
from a3c.sweeps.directory import SweepDirectory, Trial
from a3c.sweeps.plan import WITHOUT_WORKERS, Plan
from a3c.sweeps.runner import Orders, Runner
from a3c.sweeps.stopping import Judge
from a3c.variables import variables_set

log = logging.getLogger("a3c")

_TUNE_VARIABLES = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # each trial writes a run of its own
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # and the runs are the sweep's state
    "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints even at verbose=0
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}


def run(
    plan: Plan,
    sweep: SweepDirectory,
    trials: Sequence[Trial],
    pending: Sequence[Trial],
    address: str | None,
    interrupts: Interrupts,
) -> None:
    private = cluster.is_private(address)
    additions = [_default_workers(trial.candidate.config, private=private) for trial in pending]
    pairs = list(zip(pending, additions, strict=True))
    configs = list({t.number: t.candidate.config.model_copy(update=x) for t, x in pairs}.values())
    parcel = _packed([(t, t.candidate.given | x | {"seed": t.seed}) for t, x in pairs])
    import_path = [os.path.abspath(folder) for folder in sys.path]
    early_stop, location = plan.options.early_stop, sweep.store.location
    orders = Orders(parcel, location, early_stop, plan.registrations, os.getcwd(), import_path)

    # A trial always gets the workers that it asks for; with too few cores they take turns.
    cores, cpus = int(get_num_cpus()), max(map(_cpus, configs))
    parallel = min(plan.options.parallel or max(1, cores // cpus), len(pending))
    custom: Counter[str] = Counter()
    for config in configs:
        custom |= Counter({name: x * parallel for name, x in local_resources(config).items()})
    threads = max(config.threads for config in configs)
    options = {"num_cpus": max(cores, cpus * parallel), "resources": dict(custom)}
    with (
        variables_set(_TUNE_VARIABLES),
        cluster.connected(address, interrupts, threads, **options) as open_dashboard,
    ):
        if not private:
            here = plan.options.parallel or cores
            fitting = [_room(config) or here for config in configs]
            parallel = min(plan.options.parallel or len(pending), len(pending), *fitting)
        if "dashboard" in configs[0].model_fields_set and configs[0].dashboard:
            open_dashboard()
        log.info("Running %d of %d trials, %d at a time.", len(pending), len(trials), parallel)
        watcher = _Watcher(plan, sweep, trials, pending, interrupts)
        _tune(orders, watcher, len(pending), parallel)
    if early_stop and not watcher.judge.judged and not interrupts.signal:
        log.warning(
            "early_stop judged no trial: none had %s in a line of metrics before its end. "
            "Lower metrics_seconds, or choose another metric.",
            watcher.judge.metric,
        )


def _default_workers(config: Config, *, private: bool) -> Settings:
    """Trials side by side use the cores better than workers do, and need no actors started."""
    if config.workers is not None or config.family in WITHOUT_WORKERS:
        return {}
    return {"workers": 0 if private else 1}


def _cpus(config: Config) -> int:
    each = config.threads if config.resources.cpus is None else config.resources.cpus
    return max(1, math.ceil(each * (config.workers or 1)))


def _room(config: Config) -> int | None:
    """Return how many such trials the cluster has room for, or None if they need none."""
    if not config.workers or config.family in WITHOUT_WORKERS:
        return None
    needs, nodes = (
        Needs.of(config, own_ray=False),
        [x["Resources"] for x in ray.nodes() if x["Alive"]],
    )
    # Each trial's evaluator needs a worker's resources too, but for the CPUs.
    evaluators = bool(needs.simulating)
    return max(1, (needs.room(nodes) + evaluators) // (config.workers + evaluators))


def _packed(trials: list[tuple[Trial, Settings]]) -> bytes:
    try:
        return pickling.dumps(trials)
    except Exception as error:
        raise UsageError(
            f"The settings cannot be sent to the trials: {error}. "
            "Create such objects inside the environment."
        ) from None


class _Here(FixedAcquiredResources):
    """Beside the calling process: a trial writes its run, and the folder may be only here."""

    def _annotate_remote_entity(self, entity: Any, bundle: Any, bundle_index: int) -> Any:
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        return entity.options(num_cpus=0, label_selector=here, enable_task_events=False)


class _Seats(FixedResourceManager):
    _resource_cls = _Here  # type: ignore[assignment]


class _Watcher(tune.Callback, tune.Stopper):
    """Follows the trials from the calling process."""

    def __init__(
        self,
        plan: Plan,
        sweep: SweepDirectory,
        trials: Sequence[Trial],
        pending: Sequence[Trial],
        interrupts: Interrupts,
    ) -> None:
        self._sweep, self._pending, self._interrupts = sweep, pending, interrupts
        self.judge, self._first_seed = Judge(plan), trials[0].seed
        self._ended, self._total = len(trials) - len(pending), len(trials)
        self._printed = time.monotonic()
        self._noted: set[str] = set()
        for trial in trials:
            if plan.options.early_stop and trial.seed == self._first_seed:
                self.judge.recall(trial.number, trial.candidate.config, Record(trial.path).lines)

    def __reduce__(self) -> Any:
        """Tune pickles its stopper with its own state, which nothing here reads back."""
        return dict, ()

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._interrupts.signal is not None

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
    ) -> None:
        ours = self._pending[trial.config["index"]]
        judged = "stretch" in result and ours.seed == self._first_seed
        if judged and self.judge.stops(ours.number, ours.candidate.config, result["stretch"]):
            self._sweep.stop(ours.number)
        if "failure" in result:
            self._note_end(ours, result["failure"])

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        error = trial.get_pickled_error()
        died = ray.exceptions.RayActorError()
        self._note_end(self._pending[trial.config["index"]], cause_of(error or died))

    def _note_end(self, trial: Trial, failure: str | None) -> None:
        if self._interrupts.signal:  # the same signal may have killed it
            return
        if trial.path in self._noted:  # a hung trial gives its cause, and then dies
            return
        self._noted.add(trial.path)
        self._ended += 1
        if failure:
            log.warning("%s (%s) failed: %s", trial.path, trial.candidate.label, failure)
            session_directory.record_failure()
            _mark_failed(trial, failure)
        elif time.monotonic() - self._printed >= PLAIN_SECONDS:
            self._printed = time.monotonic()
            log.info("%d of %d trials have ended.", self._ended, self._total)


def _mark_failed(trial: Trial, failure: str) -> None:
    """It may have died before it could say so."""
    run = RunDirectory(trial.path)
    if CONFIG not in run.store.names():
        run.write_config(trial.candidate.config.model_copy(update={"seed": trial.seed}))
    run.write_summary(run.summary() | {"status": "failed", "reason": failure})


def _tune(orders: Orders, watcher: _Watcher, count: int, parallel: int) -> None:
    context = ray.get_runtime_context()
    session = os.path.join(context.get_temp_dir(), context.get_session_name())
    with (
        tempfile.TemporaryDirectory(dir=session, ignore_cleanup_errors=True) as scratch,
        mock.patch(
            "ray.tune.execution.tune_controller.PlacementGroupResourceManager",
            return_value=_Seats({"CPU": parallel}),
        ),
        local_ray.quiet_libraries(),
    ):
        tune.run(
            tune.with_parameters(Runner, orders=orders),
            config={"index": tune.grid_search(range(count))},
            storage_path=scratch,
            max_concurrent_trials=parallel,
            reuse_actors=True,
            callbacks=[watcher],
            stop=watcher,
            raise_on_failed_trial=False,
            verbose=0,
        )
