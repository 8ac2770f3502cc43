"""A chain that pays only at its far end, which random play almost never reaches in time."""

from typing import Any

import gymnasium as gym
import numpy as np

from a3c.envs.table_env import Grid, TableEnv
from a3c.envs.transitions import from_arrays
from a3c.errors import UsageError

ROWS, COLUMNS, CELL_PIXELS = 4, 5, 4  # of the picture
CELLS = ROWS * COLUMNS
END = CELLS - 1


class SparseChain(TableEnv):
    """Action 0 moves left and 1 right. Reaching the last cell pays 1, and ends the episode.

    `scrambled` swaps the actions in half the cells, so that a mere taste for one gets nowhere.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self, start: int = 0, scrambled: bool = False, render_mode: str | None = None
    ) -> None:
        if start not in range(END):
            raise UsageError(f"The chain starts at a cell from 0 to {END - 1}, not {start}.")
        cell = np.arange(CELLS)[:, None, None]
        swapped = scrambled & (np.bitwise_count(cell) % 2 == 1)
        moves = np.where(swapped, [[1], [-1]], [[-1], [1]])
        after = np.where(cell == END, END, (cell + moves).clip(0))
        paid = (after == END) & (cell != END)
        table = from_arrays(after, paid, after == END, np.arange(CELLS) == start)
        super().__init__(table, None if scrambled else Grid(1, CELLS, ("left", "right")))
        self.render_mode = render_mode

    def render(self) -> Any:
        return np.kron(picture(self._state)[..., None], np.ones((8, 8, 3), np.uint8))


class SparseChainPixels(SparseChain):
    """The agent sees the `picture`."""

    def __init__(
        self, start: int = 0, scrambled: bool = False, render_mode: str | None = None
    ) -> None:
        super().__init__(start, scrambled, render_mode)
        self.observation_space = gym.spaces.Box(0, 255, picture(0).shape, np.uint8)

    def reset(self, **arguments: Any) -> Any:
        cell, info = super().reset(**arguments)
        return picture(cell), info

    def step(self, action: int) -> Any:
        cell, *rest = super().step(action)
        return picture(cell), *rest


def picture(cell: int) -> np.ndarray:
    """Light one square of twenty, counted row by row."""
    image = np.zeros((ROWS, CELL_PIXELS, COLUMNS, CELL_PIXELS), np.uint8)
    image[cell // COLUMNS, :, cell % COLUMNS] = 255
    return image.reshape(ROWS * CELL_PIXELS, -1)


def progress(observation: Any) -> float:
    """A potential for either chain: from 0 at the first cell to 1 at the last."""
    if np.ndim(observation):
        observation = observation[::CELL_PIXELS, ::CELL_PIXELS].argmax()
    return float(observation / END)


def at_end(observation: Any) -> bool:
    return progress(observation) == 1
