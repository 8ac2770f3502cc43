"""Plans the batch again when the cluster gains or loses room for workers."""

import dataclasses
import time
from typing import NamedTuple

from a3c.config.batch_plan import TUNED_WORKER_COUNT, WORKER_SETTINGS, BatchPlanner
from a3c.config.defaults import filled
from a3c.config.sections import chosen
from a3c.config.settings import Config

SETTLING_SECONDS = 5.0  # nodes join in bursts, and one plan should cover a burst
# Creating environments may take minutes, so workers restart only for a change of this factor.
MIN_RESTART_RATIO = 2


class Replan(NamedTuple):
    config: Config
    restarts_workers: bool


class Replanner:
    def __init__(self, planner: BatchPlanner, config: Config) -> None:
        self._planner, self._config = planner, config
        self._worker_count, self._change_time = config.planned["workers"], time.monotonic()

    def update_plan(self, worker_count: int) -> Replan | None:
        """Return a new plan once `worker_count` has differed from the plan's for some time."""
        if worker_count != self._worker_count:
            self._worker_count, self._change_time = worker_count, time.monotonic()
        is_settled = time.monotonic() - self._change_time >= SETTLING_SECONDS
        if not is_settled or worker_count in (0, self._config.planned["workers"]):
            return None
        replan = create_replan(self._planner, self._config, worker_count)
        self._config = replan.config
        return replan


def create_replan(planner: BatchPlanner, config: Config, worker_count: int) -> Replan:
    """`config` is the plan in force. A replay buffer is not given up for more environments."""
    ideal = planner.create_plan(worker_count)
    ratio = chosen(config.envs_per_worker) / chosen(ideal.envs_per_worker)
    has_outgrown_plan = ratio >= MIN_RESTART_RATIO or (
        ideal.refresh_weights
        and not config.refresh_weights
        and worker_count >= MIN_RESTART_RATIO * TUNED_WORKER_COUNT
    )
    if has_outgrown_plan or (ratio <= 1 / MIN_RESTART_RATIO and not config.replay.size):
        return Replan(ideal, restarts_workers=True)
    kept = {key: getattr(config, key) for key in (*WORKER_SETTINGS, "envs_per_update")}
    if config.envs_per_update == ideal.envs_per_update:  # so that `lr` follows a long run's batch
        kept["lr"] = ideal.lr
    plan = dataclasses.replace(planner, config=filled(planner.config, kept)).create_plan(
        worker_count
    )
    planned = {key: getattr(plan, key) for key in ideal.planned} | {"workers": worker_count}
    return Replan(plan.model_copy(update={"planned": planned}), restarts_workers=False)
