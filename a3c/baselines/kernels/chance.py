"""Random numbers from a run's own SplitMix64 stream, which is one word of its state."""

import math

import numpy as np

from a3c.baselines.kernels.compiling import inlined
from a3c.baselines.kernels.records import Record

_STEP, _FIRST, _SECOND = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_LAYERS, _TAIL, _LAYER_AREA = 256, 3.6541528853610088, 4.92867323399e-3


def _ziggurat() -> np.ndarray:
    """Return the half-widths of layers of equal area under the bell, the widest first."""
    widths = [_LAYER_AREA / math.exp(-(_TAIL**2) / 2), _TAIL]
    while len(widths) < _LAYERS:
        height = _LAYER_AREA / widths[-1] + math.exp(-(widths[-1] ** 2) / 2)
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0.0])


_WIDTHS = _ziggurat()
_HEIGHTS = np.exp(-(_WIDTHS**2) / 2)


@inlined
def _bits(run: Record) -> np.int64:
    run.random += _STEP
    bits = (run.random ^ (run.random >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return np.int64(bits ^ (bits >> np.uint64(31)))


@inlined
def uniform(run: Record) -> float:
    return float(_bits(run) >> 11) * 2.0**-53 + 0.5


@inlined
def below(run: Record, count: int) -> int:
    return int(uniform(run) * count)


@inlined
def normal(run: Record) -> float:
    """Marsaglia and Tsang's ziggurat: nearly every draw is one multiplication."""
    while True:
        bits = _bits(run)
        layer = bits & (_LAYERS - 1)
        x = float(bits >> 11) * 2.0**-52 * _WIDTHS[layer]
        if abs(x) < _WIDTHS[layer + 1]:
            return x
        if layer == 0:
            while True:
                beyond = -math.log(1 - uniform(run)) / _TAIL
                if beyond * beyond < -2 * math.log(1 - uniform(run)):
                    return math.copysign(_TAIL + beyond, x)
        height = _HEIGHTS[layer] + uniform(run) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer])
        if height < math.exp(-x * x / 2):
            return x


@inlined
def weighted(run: Record, chances: np.ndarray, begin: int, end: int) -> int:
    """Draw an index. Rounding never lets one through that has no chance."""
    left, last = uniform(run), begin
    for index in range(begin, end):
        if chances[index] > 0:
            left, last = left - chances[index], index
            if left < 0:
                break
    return last


@inlined
def highest(run: Record, scores: np.ndarray) -> int:
    """Argmax, with ties broken at random."""
    top, best, ties = -math.inf, 0, 0
    for action in range(len(scores)):
        score = scores[action]
        ties = 1 if score > top else ties + (score == top)
        best = action if score > top else best
        top = score if score > top else top
    if ties > 1:
        skipped = below(run, ties)
        for action in range(len(scores)):
            skipped -= scores[action] == top
            if skipped < 0:
                return action
    return best
