"""Adds up the gradients of one node's workers, so that one message crosses the network for all.

To the workers it is a parameter server that answers from its latest copy of the weights. To the
server it is one more worker. Its exchanges follow each other without a pause, and each carries
whatever arrived during the one before.
"""

import math
import threading
import time
from collections import Counter
from typing import Any

import numpy as np

from a3c.models.moments import Statistics
from a3c.models.reward_statistics import merge_statistics
from a3c.runtime.gradient_group import GradientGroup
from a3c.runtime.messages import Push, Reply, ServerLink, WorkerId

# Weights older than this many round trips are fetched again before a worker gets them.
MAX_AGE_ROUND_TRIPS = 2


class _Batch:
    """What has arrived since the last exchange began."""

    def __init__(self, combiner_id: WorkerId, sequence: int) -> None:
        self.push = Push(combiner_id, sequence, version=0, steps=0, senders={})
        self.senders: dict[WorkerId, bool] = {}
        self._group = GradientGroup()
        self._figure_sums: Counter[str] = Counter()

    def add_push(self, push: Push, max_staleness: float, version: int) -> None:
        total = self.push
        self.senders[push.worker] = True
        total.steps += push.steps
        total.masked |= push.masked
        if push.stage > total.stage:  # the server would not count the earlier stage's returns
            total.stage, total.episodes, total.fair = push.stage, [], True
        if push.stage == total.stage:
            total.episodes += push.episodes
            total.fair &= push.fair
        if push.statistics:
            total.statistics = merge_statistics(total.statistics, push.statistics)
        if push.gradient is None:
            return
        if not math.isfinite(push.norm):
            total.rejections.append("non_finite")
        elif version - push.version > max_staleness:
            total.rejections.append("stale")
        else:
            self._add_gradient(push, push.gradient)

    def create_push(self) -> Push:
        total, group = self.push, self._group
        total.senders = self.senders
        if total.gradient is not None:
            total.gradient /= group.sample_count
            total.version, total.norm = group.compute_mean_version(), group.estimate_norm()
            total.sample_count, total.gradient_count = group.sample_count, group.gradient_count
            total.has_rare_reward = group.has_rare_reward
            total.figures = {k: x / group.gradient_count for k, x in self._figure_sums.items()}
        return total

    def _add_gradient(self, push: Push, gradient: np.ndarray) -> None:
        if self.push.gradient is None:
            self.push.gradient = gradient * np.float32(push.sample_count)
        else:
            self.push.gradient += gradient * np.float32(push.sample_count)
        self._group.add_gradient(push)
        self._figure_sums.update(push.figures)


class Combiner:
    """Workers' threads call `answer_request`; one other thread repeats `exchange_batch`."""

    def __init__(
        self,
        server: ServerLink,
        combiner_id: WorkerId,
        weight_count: int,
        target_period: int | None,
    ) -> None:
        self._server, self._id, self._target_period = server, combiner_id, target_period
        self._target_index, self._expiry_time = -1, 0.0
        self._gradient = server.memory(weight_count)[1]
        self._changed = threading.Condition()
        self._batch = _Batch(combiner_id, 1)
        self._dismissed: set[WorkerId] = set()
        self._is_stopped = False
        self._statistics: Statistics = {}
        self._has_statistics: set[WorkerId] = set()
        self._weights = np.empty(weight_count, np.float32)
        self._store_reply(server.pull(combiner_id), time.monotonic())

    def answer_request(self, method: str, message: Any, weights: np.ndarray) -> Any:
        """Serve a `ShortcutLink`. None tells the worker to stop."""
        worker = message.worker if isinstance(message, Push) else message
        with self._changed:
            if self._is_stopped or worker in self._dismissed:
                return None
            self._batch.senders.setdefault(worker, False)
            self._changed.notify_all()
            reply = self._reply
            if isinstance(message, Push):
                self._batch.add_push(message, reply.max_staleness, reply.version)
            if method in ("send", "pulse"):
                return True
            if method == "target":
                return self._target
            if time.monotonic() > self._expiry_time:
                self._changed.wait_for(lambda: self._reply is not reply or self._is_stopped)
                reply = self._reply
            np.copyto(weights, self._weights)
            has_statistics = method != "pull" and worker in self._has_statistics
            self._has_statistics.add(worker)
            statistics = None if has_statistics else self._statistics
            return Reply(weights, reply.version, reply.steps, statistics, stage=reply.stage)

    def exchange_batch(self) -> None:
        """Wait for a worker's request, then make one round trip to the server."""
        with self._changed:
            self._changed.wait_for(lambda: self._batch.senders)
            batch, self._batch = self._batch, _Batch(self._id, self._batch.push.sequence + 1)
        push = batch.create_push()
        if push.gradient is not None:
            np.copyto(self._gradient, push.gradient)
            push.gradient = self._gradient
        try:
            start_time = time.monotonic()
            self._store_reply(self._server.push(push), start_time)
        except BaseException:
            with self._changed:
                self._is_stopped = True
                self._changed.notify_all()
            raise

    def _store_reply(self, reply: Reply, request_time: float) -> None:
        period = self._target_period
        if period and reply.version // period > self._target_index:
            self._target_index = reply.version // period
            self._target = self._server.target(self._id)
        with self._changed:
            now = time.monotonic()
            self._reply, self._expiry_time = reply, now + MAX_AGE_ROUND_TRIPS * (now - request_time)
            np.copyto(self._weights, reply.weights)
            self._dismissed.update(reply.dismissed)
            if reply.statistics is not None:
                self._statistics = reply.statistics
                self._has_statistics.clear()
            self._changed.notify_all()
