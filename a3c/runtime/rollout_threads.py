"""Runs the `Worker` objects of one process: one for each of `rollout_threads`."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from a3c.errors import Error
from a3c.runtime.messages import Stop
from a3c.runtime.worker import Worker

JOIN_TIMEOUT_SECONDS = 10.0  # for the other threads, after one has failed


class RolloutThreads:
    """A single worker runs on the calling thread, which a simulator in this process may need."""

    def __init__(self, create_worker: Callable[[int], Worker], thread_count: int) -> None:
        self._create_worker, self._thread_count = create_worker, thread_count
        self._workers: dict[int, Worker] = {}
        self._running_indices = set(range(thread_count))
        self._is_stopping = False
        self._results: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def count_steps(self) -> int:
        return sum(worker.steps_taken for worker in list(self._workers.values()))

    def run_until_stopped(self) -> None:
        """Return once the server has stopped every thread, or raise the first failure."""
        if self._thread_count == 1:
            self._run_worker(0)
        else:
            for index in range(self._thread_count):
                threading.Thread(target=self._run_worker, args=(index,), daemon=True).start()
        for finished_count in range(1, self._thread_count + 1):
            if error := self._results.get():
                deadline = time.monotonic() + JOIN_TIMEOUT_SECONDS
                with contextlib.suppress(queue.Empty):
                    for _ in range(self._thread_count - finished_count):
                        self._results.get(timeout=max(0, deadline - time.monotonic()))
                raise error

    def close_envs(self) -> None:
        """Close the environments of the threads that have returned, concurrently."""
        indices = self._workers.keys() - self._running_indices
        workers = [self._workers.pop(index) for index in indices]
        if self._thread_count == 1:
            list(map(_close_worker, workers))
        else:
            with ThreadPoolExecutor(self._thread_count) as executor:
                list(executor.map(_close_worker, workers))

    def _run_worker(self, index: int) -> None:
        result = None
        try:
            worker = self._workers[index] = self._create_worker(index)
            while not self._is_stopping:
                worker.step()
        except Stop:
            pass
        except BaseException as error:
            result = error
        self._is_stopping = True
        self._running_indices.remove(index)
        self._results.put(result)


def _close_worker(worker: Worker) -> None:
    with contextlib.suppress(Error):
        worker.close()
