"""A replay that stores each observation, and each frame of a stack, once."""

import math
from typing import NamedTuple

import numpy as np

from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.envs.actions import ActionMap
from a3c.envs.observations import Arrays, ObservationMap
from a3c.envs.vector import Step

REFILL = 0.25


class Batch(NamedTuple):
    """B stretches of k steps each, where k is at most n."""

    observations: Arrays  # [2B]: where each began, then where each ended
    action: np.ndarray  # the first
    rewards: np.ndarray  # [B, n], 0 from k on
    steps: np.ndarray  # k
    terminated: np.ndarray  # nothing follows the stretch
    mask: np.ndarray | None  # where it ended


def bytes_per_transition(observations: ObservationMap, actions: ActionMap, frames: int) -> int:
    numbers = observations.plain_count + len(observations.choice_sizes)
    pixels = sum(x.size * (1 if x.space.dtype == np.uint8 else 4) for x in observations.images)
    vector = numbers * np.dtype(observations.precision).itemsize
    return vector + pixels // frames + actions.logit_count + 10


def wait_before_learning(config: Config, step: int) -> int:
    """Return how many transitions the workers gather if they begin at `step`.

    A replay is not saved, and a trained network that is fitted to a small one forgets the rest.
    """
    size, total = chosen(config.replay.size), config.steps or math.inf
    refill = REFILL * min(size, total if config.init_from else step)
    return int(max(chosen(config.replay.warm_up), min(refill, (total - step) / 2)))


class Replay:
    """A ring of slots for each of B environments, interleaved: the slot after `i` is `i + B`.

    A slot has an observation (of a stack, the newest frame) and the step taken from it. It is
    `live` if that step and the next slot make a transition. Slots that are not hold the older
    frames of an episode's first stack, what a time limit left to be seen, or the present.
    """

    def __init__(self, size: int, count: int, frames: int) -> None:
        self._count, self._frames = count, frames
        self._size = count * max(-(-size // count), 8 * frames)
        self._heads = np.arange(count) - count
        self._filled = 0  # no slot from here on has been written
        self._older = count * np.arange(1 - frames, 1)
        self._arrays: Arrays = []
        self._masks: np.ndarray | None = None  # true where forbidden, so blank memory allows all
        self._action = np.zeros(self._size, np.int32)
        self._reward = np.zeros(self._size, np.float32)
        self._terminated, self._live = np.zeros((2, self._size), bool)
        self._open = np.zeros(count, bool)  # rows whose last step lacks only its successor
        self._new = np.ones(count, bool)  # rows at the start of an episode
        self.added = 0

    @property
    def bytes(self) -> int:
        steps = self._action, self._reward, self._terminated, self._live
        return sum(array.nbytes for array in (*self._arrays, *steps))

    def begin_step(self, observation: Arrays, mask: np.ndarray | None, action: np.ndarray) -> None:
        self._complete(self._open)
        if self._frames > 1 and self._new.any():
            first = [array[self._new] for array in observation]
            for frame in range(self._frames - 1):
                self._write(self._new, first, None, frame)
        self._action[self._write(slice(None), observation, mask)] = action

    def end_step(self, step: Step) -> None:
        self._reward[self._heads] = step.reward
        self._terminated[self._heads] = step.terminated
        self._open = np.ones(self._count, bool) if step.filler is None else ~step.filler
        self._new = step.ended
        if step.final:
            cut = step.ended & ~step.terminated
            self._complete(cut)
            self._write(cut, step.final, step.final_mask)
            self._open &= ~cut

    def sample(self, size: int, n: int, rng: np.random.Generator) -> Batch:
        """Draw uniformly, once `added` is above 0."""
        first = np.empty(0, np.int64)
        while len(first) < size:
            drawn = (rng.random(2 * size) * self._filled).astype(np.int64)
            first = np.concatenate([first, drawn[self._live[drawn]]])
        first = first[:size]
        slots = (first[:, None] + self._count * np.arange(n)) % self._size
        counted, terminated = self._live[slots], self._terminated[slots]
        if n > 1:
            counted[:, 1:] &= ~terminated[:, :-1]
            np.logical_and.accumulate(counted, 1, out=counted)
        steps = counted.sum(1)
        last = (first + self._count * steps) % self._size
        return Batch(
            self._read(np.concatenate([first, last])),
            self._action[first],
            self._reward[slots] * counted,
            steps,
            self._terminated[last - self._count],
            None if self._masks is None else ~self._masks[last],
        )

    def _complete(self, rows: np.ndarray) -> None:
        slots = self._heads[rows]
        self._live[slots] = True
        self.added += len(slots)

    def _write(
        self, rows: np.ndarray | slice, arrays: Arrays, mask: np.ndarray | None, frame: int = -1
    ) -> np.ndarray:
        self._heads[rows] = slots = (self._heads[rows] + self._count) % self._size
        if self._filled < self._size:
            self._filled = max(self._filled, int(slots.max()) + 1)
        self._live[slots] = False
        if self._frames > 1:
            arrays = [arrays[0], *(image[:, frame] for image in arrays[1:])]
            # The oldest stack in the ring has just lost its first frame.
            self._live[(slots - self._older[0]) % self._size] = False
        if not self._arrays:
            self._arrays = [np.zeros((self._size, *x.shape[1:]), x.dtype) for x in arrays]
        for store, array in zip(self._arrays, arrays, strict=True):
            store[slots] = array
        if mask is not None and self._masks is None:
            self._masks = np.zeros((self._size, mask.shape[1]), bool)
        if self._masks is not None:
            self._masks[slots] = False if mask is None else ~mask
        return slots

    def _read(self, slots: np.ndarray) -> Arrays:
        vector, *images = self._arrays
        stacks = slots[:, None] + self._older if self._frames > 1 else slots
        return [vector.take(slots, 0), *(image.take(stacks, 0) for image in images)]
