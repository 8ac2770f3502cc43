"""Writes each line of metrics to `metrics.jsonl` and as TensorBoard events."""

import contextlib
import json
import time
from typing import Any

from a3c.runs import events
from a3c.runs.directory import METRICS
from a3c.runs.store import Store

Line = dict[str, Any]


class MetricsLog:
    def __init__(self, store: Store, from_step: int) -> None:
        """Drop lines past `from_step`: that training was lost, and will be done again."""
        self._store = store
        self._events = f"events.out.tfevents.{time.time_ns() // 1000}.a3c"
        kept = [line for line in read(store) if line["steps"] <= from_step]
        store.write(METRICS, b"".join(map(_encode, kept)))
        for segment in store.segments(METRICS):
            store.delete(segment)
        store.write(self._events, events.opening(from_step + 1))

    def write(self, *lines: Line) -> None:
        self._store.append(METRICS, b"".join(map(_encode, lines)))
        self._store.append(self._events, b"".join(map(events.encoded, lines)))


def read(store: Store) -> list[Line]:
    files = (store.read(name) or b"" for name in [METRICS, *store.segments(METRICS)])
    lines = []
    # Each once: a kill may have left segments that the first file holds too.
    for text in dict.fromkeys(text for file in files for text in file.splitlines()):
        with contextlib.suppress(ValueError):  # torn by a kill or a full disk
            lines.append(json.loads(text))
    return lines


def _encode(line: Line) -> bytes:
    return json.dumps(line).encode() + b"\n"
