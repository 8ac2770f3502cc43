"""SOAP's change of basis (Vyas et al. 2024), in which Adam's per-weight step sizes fit far better.

A layer's gradient G is turned onto the eigenvectors of the running G G^T and G^T G.
"""

from math import gcd, prod

import numpy as np

from a3c.models.layout import Layout

DECAY = 0.99
REFRESH_EVERY = 20
WIDEST = 256  # the cost is cubic, so a longer side of a matrix stays as it is
MOST_CHANNELS = 64

State = dict[str, np.ndarray]


class Rotation:
    """Keeps its matrices in the optimiser's `state`, beside Adam's flat averages."""

    def __init__(self, layout: Layout, state: State, *, folded: bool) -> None:
        self._state = state
        self._layers = [
            _Layer(name, span, _shape(rows, (span.stop - span.start) // rows, folded=folded), state)
            for name, span, rows in layout.matrices()
        ]

    def turn(self, gradient: np.ndarray, number: int) -> None:
        """Learn from the gradient of update `number`, then turn it in place."""
        for layer in self._layers:
            matrix = gradient[layer.span]
            layer.observe(matrix)
            if number % REFRESH_EVERY == 1:
                layer.refresh(self._state["mean"][layer.span], self._state["square"][layer.span])
            layer.turn(matrix)

    def turn_back(self, change: np.ndarray) -> None:
        for layer in self._layers:
            layer.turn(change[layer.span], back=True)


class _Layer:
    def __init__(self, name: str, span: slice, shape: tuple[int, ...], state: State) -> None:
        self.span = span
        self._sides = []  # the shape with this side in the middle, its covariance, and its basis
        for axis, size in enumerate(shape):
            if 1 < size <= WIDEST:
                blank = np.zeros((size, size), np.float32), np.eye(size, dtype=np.float32)
                covariance = state.setdefault(f"covariance{axis}/{name}", blank[0])
                basis = state.setdefault(f"basis{axis}/{name}", blank[1])
                around = prod(shape[:axis]), size, prod(shape[axis + 1 :])
                self._sides.append((around, covariance, basis))

    def observe(self, gradient: np.ndarray) -> None:
        for around, covariance, _ in self._sides:
            rows = gradient.reshape(around).swapaxes(0, 1).reshape(len(covariance), -1)
            covariance *= DECAY
            covariance += rows @ rows.T

    def turn(self, flat: np.ndarray, *, back: bool = False) -> None:
        turned = flat
        for around, _, basis in self._sides:
            if around[2] == 1:
                turned = turned.reshape(around[:2]) @ (basis.T if back else basis)
            else:
                turned = (basis if back else basis.T) @ turned.reshape(around)
        flat[...] = turned.ravel()

    def refresh(self, mean: np.ndarray, square: np.ndarray) -> None:
        """Take one step of power iteration, and carry Adam's averages over to the new basis."""
        self.turn(mean, back=True)
        for around, covariance, basis in self._sides:
            covariance[np.abs(covariance) < 1e-30] = 0  # denormal numbers are slow
            stretched = covariance @ basis
            order = np.argsort(-(basis * stretched).sum(0), kind="stable")
            square[...] = square.reshape(around).take(order, 1).ravel()
            basis[...] = np.linalg.qr(stretched[:, order]).Q
        self.turn(mean)


def _shape(rows: int, columns: int, *, folded: bool) -> tuple[int, ...]:
    """A wide layer reads a map of features, which `folded` takes as positions by channels."""
    if folded and columns > WIDEST:
        channels = gcd(columns, MOST_CHANNELS)
        return rows, columns // channels, channels
    return rows, columns
