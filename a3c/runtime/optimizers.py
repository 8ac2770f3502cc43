"""Optimisers over one flat array, each a single fused pass."""

import time

import numpy as np
from numba import njit

from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.models.layout import Layout
from a3c.runtime.heavy_tails import SQUARE_WINDOW
from a3c.runtime.messages import Order
from a3c.runtime.rotation import REFRESH_EVERY, Rotation, State

SQUARE_DECAY = 1 - 1 / SQUARE_WINDOW
# Averages that decay into denormal numbers make the processor many times slower.
TINY = np.float32(1e-30)
# `natural` damps a direction whose mean square is above its layer's median, of about this many.
SAMPLED = 1000
SILENT = 0.01  # of the layer's mean; on Atari the median is 0.03 to 0.7 of it
WARM_UP = 20  # updates; the first bases and mean squares rest on a few gradients
MEASURING_SECONDS = 0.1


class Optimizer:
    """Owns weights and the running averages that all workers share."""

    def __init__(self, config: Config, layout: Layout, weights: np.ndarray, state: State) -> None:
        self._adam = config.optimizer != "rmsprop"
        self._epsilon, self._momentum = chosen(config.optimizer_epsilon), chosen(config.momentum)
        self.weights = weights.copy()
        self.state = {name: array.copy() for name, array in state.items()}
        for name in ("mean", "square") if self._adam else ("square",):
            self.state.setdefault(name, np.zeros_like(weights))
        self._sum: np.ndarray | None = None  # of the gradients since the last update
        self._target_updates = config.q.target_updates
        if self._target_updates:  # it is in `state`, so it is sharded, saved and resumed with that
            self.state.setdefault("target", weights.copy())
        natural = config.optimizer == "natural"
        self._rotation = Rotation(layout, self.state, folded=natural) if config.turns else None
        # Noise in the policy's last layer reaches every action at once, so it is damped sooner.
        self._damped = [
            (span, config.policy_step**2 if name == "policy_head.weight" else 1)
            for name, span in layout.spans().items()
            if natural and span.stop > span.start
        ]

    def apply(self, order: Order, gradients: list[np.ndarray]) -> None:
        update, weights = order.update, list(order.weights.values())
        if update and len(gradients) == 1 and self._sum is None:
            gradient, scale = gradients[0], update.scale * weights[0]
        else:
            if self._sum is None:
                self._sum = np.zeros_like(self.weights)
            for gradient, weight in zip(gradients, weights, strict=True):
                add_scaled(self._sum, gradient, weight)
            if update is None:
                return
            gradient, scale, self._sum = self._sum, update.scale, None
        self.step(gradient, scale, update.lr, update.number, update.square_window)
        if self._target_updates and update.number % self._target_updates == 0:
            np.copyto(self.state["target"], self.weights)

    def step(
        self,
        gradient: np.ndarray,
        scale: float,
        lr: float,
        number: int,
        window: float = SQUARE_WINDOW,
    ) -> None:
        """Descend along `scale * gradient`. Updates are numbered from 1.

        The second moment is an exponential average over `window` updates.
        """
        if self._rotation is None:
            self._descend(self.weights, gradient, scale, lr, number, window)
            return
        turned, change = gradient * np.float32(scale), np.zeros_like(gradient)
        self._rotation.turn(turned, number)
        self._descend(change, turned, 1.0, lr, number, window)
        for span, medians in self._damped:
            square = self.state["square"][span]
            limit = medians * _usual(square)
            _damp(change[span], square, np.float32(limit), np.float32(min(1, number / WARM_UP)))
        self._rotation.turn_back(change)
        self.weights += change

    def _descend(
        self,
        weights: np.ndarray,
        gradient: np.ndarray,
        scale: float,
        lr: float,
        number: int,
        window: float,
    ) -> None:
        gradient = _view_read_only(gradient)
        single, square = np.float32, self.state["square"]
        if self._adam:
            first, second = (1 - beta**number for beta in (self._momentum, SQUARE_DECAY))
            rate, epsilon = single(lr * second**0.5 / first), single(self._epsilon * second**0.5)
            mean, blend = self.state["mean"], single(1 - self._momentum)
            _adam(
                weights,
                mean,
                square,
                gradient,
                single(scale),
                rate,
                blend,
                epsilon,
                single(1 / window),
            )
        else:
            _rmsprop(
                weights,
                square,
                gradient,
                single(scale),
                single(lr),
                single(self._epsilon),
                single(1 / window),
            )


def add_scaled(total: np.ndarray, gradient: np.ndarray, weight: float) -> None:
    """Add `weight * gradient` to `total` in one pass."""
    _add_scaled(total, _view_read_only(gradient), np.float32(weight))


def _view_read_only(array: np.ndarray) -> np.ndarray:
    """Arrays from Ray are read-only, so one compiled form serves if all are."""
    view = array.view()
    view.flags.writeable = False
    return view


def _usual(square: np.ndarray) -> float:
    """Return the median, or if most directions are silent, that of the others."""
    median, audible = np.median(square[:: len(square) // SAMPLED | 1]), SILENT * square.mean()
    return float(median if median >= audible else np.median(square[square >= audible]))


def measure_update_seconds(config: Config, layout: Layout) -> float:
    """Return the mean time of an update, over one period of `Rotation` or `MEASURING_SECONDS`."""
    gradient = np.random.default_rng(0).standard_normal(layout.size, np.float32)
    optimizer = Optimizer(config, layout, np.zeros_like(gradient), {})
    optimizer.step(gradient, 1, 0, 1)
    start_time = time.perf_counter()
    for update_count in range(1, REFRESH_EVERY + 1):
        optimizer.step(gradient, 1, 0, 1 + update_count)
        if (seconds := time.perf_counter() - start_time) > MEASURING_SECONDS:
            break
    return seconds / update_count


def warm_up() -> None:
    """Load Numba's machinery now, while the other processes are still starting."""
    config = Config(env="", optimizer="adam", optimizer_epsilon=1, momentum=0)
    one = np.zeros(1, np.float32)
    Optimizer(config, Layout({}), one, {}).step(one, 1, 0, 1)
    add_scaled(one, one, 1)


@njit(cache=True, error_model="numpy")
def _add_scaled(total: np.ndarray, gradient: np.ndarray, weight: np.float32) -> None:
    for i in range(len(total)):
        total[i] += weight * gradient[i]


@njit(cache=True, error_model="numpy")
def _adam(
    weights: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    gradient: np.ndarray,
    scale: np.float32,
    rate: np.float32,
    blend: np.float32,
    epsilon: np.float32,
    square_blend: np.float32,
) -> None:
    for i in range(len(weights)):
        g = gradient[i] * scale
        m = mean[i] + blend * (g - mean[i]) + TINY
        v = square[i] + square_blend * (g * g - square[i]) + TINY
        mean[i], square[i] = m, v
        weights[i] -= rate * m / (np.sqrt(v) + epsilon)


@njit(cache=True, error_model="numpy")
def _damp(change: np.ndarray, square: np.ndarray, limit: np.float32, share: np.float32) -> None:
    """Past the limit, Adam's division by the deviation becomes one by the variance, as in a
    natural gradient: else the loudest directions change the network's output the most."""
    for i in range(len(change)):
        change[i] *= share / np.sqrt(np.float32(1) + square[i] / limit)


@njit(cache=True, error_model="numpy")
def _rmsprop(
    weights: np.ndarray,
    square: np.ndarray,
    gradient: np.ndarray,
    scale: np.float32,
    lr: np.float32,
    epsilon: np.float32,
    square_blend: np.float32,
) -> None:
    """Mnih et al. 2016: epsilon is inside the root."""
    for i in range(len(weights)):
        g = gradient[i] * scale
        v = square[i] + square_blend * (g * g - square[i]) + TINY
        square[i] = v
        weights[i] -= lr * g / np.sqrt(v + epsilon)
