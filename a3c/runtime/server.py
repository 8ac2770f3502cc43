"""The parameter server: judges each gradient once, applies it, and counts."""

import copy
import math
import time
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from a3c.config.methods import VALUES
from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.models.layout import Layout
from a3c.models.reward_statistics import HISTOGRAM, compute_event_interval, merge_statistics
from a3c.rewards import curriculum
from a3c.runs.snapshot import Snapshot
from a3c.runtime.gradient_group import GradientGroup
from a3c.runtime.heavy_tails import HeavyTailCorrection
from a3c.runtime.messages import Order, Push, Reply, Status, Stop, Update, WorkerId
from a3c.runtime.optimizers import Optimizer
from a3c.runtime.outlier_report import select_outliers
from a3c.runtime.shards import Ledger
from a3c.runtime.update_size import UpdateSize

NON_FINITE_STREAK = 20
STALENESS_TOLERANCE = 4  # updates; with `refresh_weights`, only more than this lowers `lr`


@dataclass
class _Member:
    incarnation: int
    sequence: int = 0
    heard: float = field(default_factory=time.monotonic)
    held: Push | None = None  # until the synchronous round is complete
    needs_statistics: bool = False  # it has sent some, or the reward limit may have changed
    dismissed: list[WorkerId] = field(default_factory=list)  # of a combiner's latest senders


class ParameterServer:
    """Not thread-safe. In synchronous mode a worker pushes, then pulls once `waiting` is false."""

    def __init__(
        self, config: Config, layout: Layout, snapshot: Snapshot, ledger: Ledger | None = None
    ) -> None:
        """With a ledger, shards have the weights, and those of `snapshot` are a placeholder."""
        self.ledger = ledger
        self.set_config(config)
        self._optimizer = Optimizer(config, layout, snapshot.weights, snapshot.optimizer)
        self._statistics = snapshot.statistics
        self.counters = copy.deepcopy(snapshot.counters)
        self._members: dict[int, _Member] = {}
        self._combiners: dict[int, _Member] = {}  # their slots are negative
        self._group = GradientGroup()  # the gradients since the last update
        self._began: float | None = None
        self._stopped = False
        self._masked = snapshot.masked
        self._failure: str | None = None
        self._non_finite_streak = 0
        self._sums: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0])
        self._largest_staleness = 0
        self._tail_correction = HeavyTailCorrection(
            config.max_grad_norm, is_value_based=config.family is VALUES
        )
        self._tail_correction.event_interval = compute_event_interval(self._statistics)

    @property
    def finished(self) -> bool:
        return self._stopped or self.counters.steps >= (self._config.steps or math.inf)

    def set_config(self, config: Config) -> None:
        """Follow a new batch plan. Dismiss all workers first if `rollout_threads` changes."""
        self._config, self._update_size = config, UpdateSize(config)

    def admit(self, workers: list[WorkerId]) -> None:
        """Here, in `dismiss` and in `status`, a slot is a process's and stands for its threads."""
        for worker in workers:
            for slot in self._config.list_thread_slots(worker.slot):
                self._members[slot] = _Member(worker.incarnation)

    def admit_combiner(self) -> WorkerId:
        combiner_id = WorkerId(-1 - len(self._combiners), 0)
        self._combiners[combiner_id.slot] = _Member(combiner_id.incarnation)
        return combiner_id

    def dismiss(self, *slots: int) -> None:
        for slot in slots:
            for thread_slot in self._config.list_thread_slots(slot):
                self._members.pop(thread_slot, None)
        self._finish_round()

    def stop(self) -> None:
        self._stopped = True

    def pulse(self, worker: WorkerId) -> None:
        self._member(worker)

    def waiting(self, worker: WorkerId) -> bool:
        return self._member(worker).held is not None

    def pull(self, worker: WorkerId) -> Reply:
        self._member(worker).needs_statistics = True
        return self.refresh(worker)

    def refresh(self, worker: WorkerId) -> Reply:
        """The weights are the server's own array: copy them before the next update."""
        member = self._member(worker)
        self._began = self._began or time.monotonic()
        shared = self._statistics if member.needs_statistics else None
        member.needs_statistics = False
        counters, orders = self.counters, self.ledger.open() if self.ledger else []
        return Reply(
            self._optimizer.weights,
            counters.updates,
            counters.steps,
            shared,
            orders,
            counters.stage,
            self._update_size.compute_max_staleness(len(self._members)),
            member.dismissed,
        )

    def target(self, worker: WorkerId) -> np.ndarray:
        """Return the weights as they were at the last refresh of the target network."""
        self._member(worker)
        return self._optimizer.state["target"].copy()

    def receive(self, push: Push) -> None:
        member = self._member(push.worker)
        if push.sequence <= member.sequence:
            self._reject("repeated")
            return
        member.sequence = push.sequence
        member.needs_statistics |= bool(push.statistics)
        if push.senders is not None:
            member.dismissed = self._record_heartbeats(push.senders)
            for cause in push.rejections:
                self._reject(cause)
        if self.ledger:
            self.ledger.settle(push.settled)
        if self._config.synchronous:
            member.held = push
            self._finish_round()
        else:
            self._update([push])

    def snapshot(self) -> Snapshot:
        optimizer = self._optimizer
        state = Snapshot(optimizer.weights, self._statistics, optimizer.state, self.counters)
        state.masked = self._masked
        return copy.deepcopy(state)

    def order_snapshot(self) -> tuple[Snapshot, list[tuple[int, Order | None]]]:
        """Return a snapshot, and the orders that get its weights from the shards."""
        assert self.ledger
        self.ledger.write(None)
        return self.snapshot(), self.ledger.open()

    def status(self, *, drain: bool = False) -> Status:
        figures = {}
        if drain:
            figures = {name: total / count for name, (total, count) in self._sums.items()}
            if "staleness_mean" in figures:
                figures["staleness_max"] = self._largest_staleness
            self._sums.clear()
            self._largest_staleness = 0
        now, thread_count = time.monotonic(), self._config.thread_count
        members = [(slot // thread_count, member) for slot, member in self._members.items()]
        silences = [(now - member.heard, slot) for slot, member in members if member.held is None]
        return Status(
            copy.deepcopy(self.counters),
            self.finished,
            self._failure,
            now - self._began if self._began else 0.0,
            len(members) // thread_count,
            {slot: seconds for seconds, slot in sorted(silences)},  # the longest of its threads'
            {slot for slot, member in members if member.sequence},
            figures,
            outliers=select_outliers(self._statistics),
        )

    def _record_heartbeats(self, senders: dict[WorkerId, bool]) -> list[WorkerId]:
        """Return those that are no longer members."""
        dismissed = []
        for worker, has_pushed in senders.items():
            try:
                self._member(worker).sequence += has_pushed
            except Stop:
                dismissed.append(worker)
        return dismissed

    def _member(self, worker: WorkerId) -> _Member:
        member = (self._combiners if worker.slot < 0 else self._members).get(worker.slot)
        if self.finished or member is None or member.incarnation != worker.incarnation:
            raise Stop
        member.heard = time.monotonic()
        return member

    def _finish_round(self) -> None:
        members = [self._members[slot] for slot in sorted(self._members)]
        pushes = [member.held for member in members if member.held]
        if pushes and len(pushes) == len(members) and not self.finished:
            self._update(pushes)
            for member in members:
                member.held, member.heard = None, time.monotonic()

    def _update(self, pushes: list[Push]) -> None:
        """Add the acceptable gradients to the group, and update the weights if it is complete."""
        config = self._config
        lr = config.scheduled(chosen(config.lr), config.lr_schedule, self.counters.steps)
        for push in pushes:
            self._count(push)
        accepted = [push for push in pushes if push.gradient is not None and self._accept(push)]
        if not accepted:
            return
        for push in accepted:
            self._group.add_gradient(push)
        required_count = 0 if config.synchronous else self._update_size.gradient_count
        is_complete = self._group.gradient_count >= required_count
        order = Order(
            {push.worker.slot: push.sample_count for push in accepted},
            self._create_update(lr) if is_complete else None,
        )
        if self.ledger:
            self.ledger.write(order)
        else:
            self._optimizer.apply(order, [p.gradient for p in accepted if p.gradient is not None])

    def _create_update(self, lr: float) -> Update:
        group, self._group, correction = self._group, GradientGroup(), self._tail_correction
        clip_factor = correction.compute_clip_factor(
            norm := group.estimate_norm(), has_rare_reward=group.has_rare_reward
        )
        window = correction.advance_window(group.sample_count)
        staleness = self.counters.updates - group.compute_mean_version()
        tolerance = STALENESS_TOLERANCE if self._config.refresh_weights else 1
        divisor = correction.compute_lr_divisor(staleness / tolerance)
        self.counters.updates += 1
        lr *= self._update_size.get_lr_factor()
        self._observe({"lr": lr, "gradient_norm": norm, "batch_size": group.sample_count})
        return Update(self.counters.updates, lr / divisor, clip_factor / group.sample_count, window)

    def _count(self, push: Push) -> None:
        """Steps were taken and episodes played, whatever becomes of the gradient."""
        counters = self.counters
        counters.steps += push.steps
        self._masked |= push.masked
        if push.stage < len((settings := self._config.curriculum).stages):
            curriculum.count(settings, counters, push.episodes, push.stage, fair=push.fair)
        else:
            counters.count(push.episodes)
        for episode in push.episodes:
            self._observe({f"info/{name}": value for name, value in episode.info.items()})
        if push.statistics:
            self._statistics = merge_statistics(self._statistics, push.statistics)
            self._tail_correction.event_interval = compute_event_interval(self._statistics)
        if HISTOGRAM in push.statistics:
            for member in (self._members | self._combiners).values():
                member.needs_statistics = True

    def _accept(self, push: Push) -> bool:
        if not math.isfinite(push.norm):
            self._reject("non_finite")
            return False
        self._non_finite_streak = 0
        staleness, member_count = self.counters.updates - push.version, len(self._members)
        if staleness > self._update_size.compute_max_staleness(member_count):
            self._reject("stale", push.gradient_count)
            return False
        self._update_size.record_staleness(staleness, push.gradient_count, member_count)
        self._largest_staleness = max(self._largest_staleness, math.ceil(staleness))
        self._observe(push.figures | {"staleness_mean": staleness})
        return True

    def _reject(self, cause: str, gradient_count: int = 1) -> None:
        self.counters.rejected[cause] = self.counters.rejected.get(cause, 0) + gradient_count
        self._non_finite_streak += cause == "non_finite"
        if self._non_finite_streak >= NON_FINITE_STREAK:
            self._stopped = True
            self._failure = (
                f"{NON_FINITE_STREAK} gradients in a row were not finite; none reached the "
                "weights. Look for a very high lr, rewards or observations that are huge "
                "and not normalised, or a custom encoder that gives NaN."
            )

    def _observe(self, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            total = self._sums[name]
            total[0] += value
            total[1] += 1
