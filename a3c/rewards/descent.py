"""L-BFGS, one update at a time, with all its state in arrays that a checkpoint can hold."""

from collections.abc import Callable

import numpy as np

MEMORY, MOST_HALVINGS = 20, 30


class Descent:
    """`objective` returns a loss and its gradient."""

    def __init__(
        self, objective: Callable[[np.ndarray], tuple[float, np.ndarray]], point: np.ndarray
    ) -> None:
        self._objective, self.point = objective, point
        self.loss, self._gradient = objective(point)
        self.memory = np.zeros((0, 2, len(point)))  # moves, and how each changed the gradient

    def update(self) -> None:
        """Lower the loss, or stay if rounding hides the way down."""
        move = -self._direction()
        for _ in range(MOST_HALVINGS):
            loss, gradient = self._objective(self.point + move)
            if loss <= self.loss + 1e-4 * (self._gradient @ move):
                if move @ (change := gradient - self._gradient) > 1e-12:
                    self.memory = np.concatenate([self.memory[1 - MEMORY :], [[move, change]]])
                self.point, self.loss, self._gradient = self.point + move, loss, gradient
                return
            move = move / 2
        self.memory = self.memory[:0]

    def _direction(self) -> np.ndarray:
        direction, shares = self._gradient.copy(), []
        if not len(self.memory):
            return direction / max(1.0, float(np.linalg.norm(direction)))
        for move, change in self.memory[::-1]:
            shares.append(move @ direction / (move @ change))
            direction -= shares[-1] * change
        move, change = self.memory[-1]
        direction *= move @ change / (change @ change)
        for (move, change), share in zip(self.memory, shares[::-1], strict=True):
            direction += (share - change @ direction / (move @ change)) * move
        return direction
