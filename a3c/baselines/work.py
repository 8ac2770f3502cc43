"""What the engine asks of a method."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from a3c.models.layout import Layout
from a3c.models.table import FORBIDDEN
from a3c.runs.metrics import Line
from a3c.runs.snapshot import Snapshot


class Work(ABC):
    manner: str  # ends the sentence "Training X on Y ..."

    @abstractmethod
    def advance(self, seconds: float, most_lines: int) -> list[Line]:
        """Work for about so long, and return the new points of the curves."""

    @abstractmethod
    def finished(self) -> str | None:
        """Return the stop rule that has been met, if any."""

    @abstractmethod
    def closing_lines(self) -> list[Line]:
        """Return what the curves lack, now that the work stops."""

    @abstractmethod
    def steps(self) -> float:
        """Return the mean over the runs."""

    @abstractmethod
    def snapshot(self) -> Snapshot: ...

    @abstractmethod
    def results(self) -> dict[str, Any]:
        """Return the summary's figures, `return_mean` among them."""

    @abstractmethod
    def mapped(self) -> tuple[np.ndarray, np.ndarray]:
        """Return which states have a value to show, and which of them a move."""


def weights(
    layout: Layout, scores: np.ndarray, allowed: np.ndarray, chances: np.ndarray, values: np.ndarray
) -> np.ndarray:
    scores = np.where(allowed, scores, FORBIDDEN)
    return layout.join({"scores": scores, "chances": chances, "values": values})
