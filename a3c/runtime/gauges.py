"""Publishes each line of metrics through Ray, for Prometheus."""

import string
from urllib.parse import quote

from ray.util.metrics import Gauge

from a3c.runs.metrics import Line


class Gauges:
    """`steps` becomes `ray_a3c_steps{run="..."}`. Users' own keys may be any text, so no name."""

    def __init__(self, run: str) -> None:
        # Ray accepts only ASCII in a tag value, so other characters are percent-encoded.
        self._tags = {"run": quote(run, safe=string.punctuation + " ", errors="surrogateescape")}
        self._gauges: dict[str, Gauge] = {}

    def publish(self, line: Line) -> None:
        for key, value in line.items():
            if value is not None and not key.startswith("info/"):
                if key not in self._gauges:
                    self._gauges[key] = Gauge(f"a3c_{key}", f"a3c's {key}", ("run",))
                self._gauges[key].set(value, self._tags)
