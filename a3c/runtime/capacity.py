"""How many workers the Ray cluster has room for, and what each actor asks of it."""

import math
import os
from dataclasses import dataclass
from typing import Any

import ray

from a3c.config.settings import Config


@dataclass(frozen=True)
class Needs:
    """Per worker. The evaluator runs a simulator too, so it needs all that is not `learning`."""

    amounts: dict[str, float]
    learning: frozenset[str] = frozenset({"CPU"})

    @classmethod
    def of(cls, config: Config, *, own_ray: bool) -> Needs:
        resources, cpus = config.resources, config.resources.cpus
        if cpus is None:
            cpus = config.threads
            if own_ray:  # nothing else wants these CPUs, so any number of workers may share them
                share = ray.cluster_resources()["CPU"] / (config.workers or 1)
                cpus = min(cpus, math.floor(share * 1e4) / 1e4)
        amounts = {"CPU": cpus, "memory": resources.memory, **(resources.model_extra or {})}
        amounts = {name: amount for name, amount in amounts.items() if amount}
        if config.device == "cpu" or "GPU" in amounts:
            return cls(amounts)
        total = ray.cluster_resources()
        workers = config.workers or total.get("CPU", 0) // (cpus or 1) or 1
        sharing = math.ceil(workers / total.get("GPU", 1))
        return cls(amounts | {"GPU": math.floor(1e4 / sharing) / 1e4}, frozenset({"CPU", "GPU"}))

    @property
    def simulating(self) -> dict[str, float]:
        return {name: x for name, x in self.amounts.items() if name not in self.learning}

    def options(self, *, learns: bool) -> dict[str, Any]:
        custom = dict(self.amounts) if learns else self.simulating
        return {
            "num_cpus": custom.pop("CPU", 0),
            "num_gpus": custom.pop("GPU", None),
            "memory": custom.pop("memory", None),
            "resources": custom,
        }

    def room(self, nodes: list[dict[str, float]]) -> int:
        """Count the workers that fit on nodes with these resources, beside the evaluator."""
        total = sum(_fitting(self.amounts or {"CPU": 1}, node) for node in nodes)
        if self.simulating:
            total = min(total, sum(_fitting(self.simulating, node) for node in nodes) - 1)
        return max(0, total)

    def memory(self, nodes: list[dict[str, float]], workers: int) -> int:
        """Return the bytes that these workers can use in equal shares, wherever Ray puts them."""
        sizes = [
            (node.get("memory", 0) + node.get("object_store_memory", 0), room)
            for node in nodes
            if (room := _fitting(self.amounts or {"CPU": 1}, node))
        ]
        return int(min((size / min(room, workers) for size, room in sizes), default=0) * workers)

    def shortage(self, workers: int, nodes: list[dict[str, float]]) -> str:
        parts = [
            f"{name} {amount * (workers + (name not in self.learning)):g} needed, "
            f"{sum(node.get(name, 0) for node in nodes):g} available"
            for name, amount in self.amounts.items()
        ]
        return f"Ray has no room for {workers} worker(s) and the evaluator: {'; '.join(parts)}."


def local_resources(config: Config) -> dict[str, float]:
    """Nobody could declare custom resources on a private Ray, so it has all that the run asks."""
    hosts = 1 + (config.workers or os.cpu_count() or 1)
    asked = config.resources.model_extra or {}
    return {name: math.ceil(amount) * hosts for name, amount in asked.items() if name != "GPU"}


def free_resources() -> list[dict[str, float]]:
    return list(ray._private.state.available_resources_per_node().values())


def _fitting(amounts: dict[str, float], node: dict[str, float]) -> int:
    return min(int(node.get(name, 0) / amount + 1e-6) for name, amount in amounts.items())
