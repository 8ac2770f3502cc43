"""The small problems of Sutton and Barto (2018), and a grid of any size."""

import numpy as np

from a3c.envs.table_env import Grid, TableEnv
from a3c.envs.transitions import from_arrays
from a3c.errors import UsageError

MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
MOST_GRID_CELLS = 1_000_000


class Testbed(TableEnv):
    """Each episode is one pull, which pays the arm's mean plus a normal draw.

    The means are `means`, or else normal draws around `shift`. Then `problems` seeds a series of
    such bandits, of which each of a job's `runs` gets its own; everything else meets the first.
    """

    def __init__(
        self,
        arms: int | None = None,
        shift: float = 0.0,
        noise: float = 1.0,
        problems: int = 0,
        means: list[float] | None = None,
    ) -> None:
        if means is not None and arms not in (None, len(means)):
            raise UsageError(f"The testbed has arms={arms}, but {len(means)} means.")
        self._arms = len(means) if means is not None else 10 if arms is None else arms
        if not 1 <= self._arms <= 10_000:
            raise UsageError(f"The testbed takes 1 to 10,000 arms, not {self._arms}.")
        self._shift, self._problems, self._means = shift, problems, means
        stay = np.zeros((1, self._arms, 1))
        super().__init__(from_arrays(stay, self.means(1)[..., None], True, 1, noise=noise))

    def means(self, problems: int) -> np.ndarray:
        """Return [problems, arms]."""
        if self._means is not None:
            return np.tile(np.add(self._means, self._shift, dtype=float), (problems, 1))
        return np.random.default_rng(self._problems).normal(self._shift, 1, (problems, self._arms))


class JumpGrid(TableEnv):
    """Two cells of the top row pay 10 and 5, and throw the agent down. An edge costs 1."""

    def __init__(self) -> None:
        grid, after = grid_moves(5, 5)
        reward = np.where(after == np.arange(25)[:, None, None], -1.0, 0.0)
        after[1], reward[1], after[3], reward[3] = 21, 10, 13, 5
        super().__init__(from_arrays(after, reward, False, 1 / 25), grid)


class CornerGrid(TableEnv):
    """Every move costs 1, from any cell, until the first or the last one is reached."""

    def __init__(self) -> None:
        grid, after = grid_moves(4, 4)
        inner = np.arange(16) % 15 != 0
        after[0], after[15] = 0, 15
        reward = -1.0 * inner[:, None, None]
        super().__init__(from_arrays(after, reward, after % 15 == 0, inner / 14), grid)


class RandomWalk(TableEnv):
    """From the middle of five cells, leaving on the right pays 1 and on the left nothing."""

    def __init__(self) -> None:
        after = np.arange(5)[:, None, None] + np.array([[-1], [1]])
        table = from_arrays(after.clip(0, 4), after == 5, abs(after - 2) == 3, np.eye(5)[2])
        super().__init__(table, Grid(1, 5, ("left", "right")))


class MaximizationBias(TableEnv):
    """Action 1 ends at once. Action 0 leads to ten that end with a normal draw around -0.1."""

    def __init__(self) -> None:
        second, action = np.indices((2, 10))
        table = from_arrays(
            np.ones((2, 10, 1)),
            -0.1 * second[..., None],
            (second + action > 0)[..., None],
            [1, 0],
            noise=second,
            allowed=(second == 1) | (action < 2),
        )
        super().__init__(table)


class DynaMaze(TableEnv):
    """Only the goal pays; it is 14 moves away."""

    def __init__(self) -> None:
        walls = np.zeros((6, 9), bool)
        walls[1:4, 2] = walls[4, 5] = walls[:3, 7] = True
        grid, after = grid_moves(6, 9)
        after = np.where(walls.ravel()[after], np.arange(54)[:, None, None], after)
        after[8] = 8
        paid = (after == 8) & (np.arange(54) != 8)[:, None, None]
        super().__init__(from_arrays(after, paid, after == 8, np.eye(54)[18]), grid)


class OpenGrid(TableEnv):
    """From one corner to the opposite one, which pays 1. `slip` is the chance of a side step."""

    def __init__(
        self, rows: int = 3, columns: int = 60, slip: float = 0.0, move_cost: float = 0.0
    ) -> None:
        if not (rows > 0 and 2 <= rows * columns <= MOST_GRID_CELLS and 0 <= slip <= 1):
            raise UsageError(f"The grid takes 2 to {MOST_GRID_CELLS:,} cells, and slip 0 to 1.")
        grid, after = grid_moves(rows, columns)
        chances = [1 - slip, slip / 2, slip / 2] if slip else [1.0]
        after = np.concatenate([np.roll(after, turn, 1) for turn in (0, 1, -1)[: len(chances)]], 2)
        goal = after[-1] = len(after) - 1
        reward = (after == goal) - float(move_cost)
        reward[goal] = 0
        start = np.arange(len(after)) == 0
        super().__init__(
            from_arrays(after, reward, after == goal, start, probability=chances), grid
        )


class WindyGrid(TableEnv):
    """From anywhere; a step in the last cell pays 1. Wind makes 3 moves in 10 random ones."""

    def __init__(self) -> None:
        grid, after = grid_moves(5, 5)
        anywhere = np.repeat(after.transpose(0, 2, 1), 4, 1)
        reward, chances = (np.arange(25) == 24)[:, None, None], 0.7 * np.eye(4) + 0.3 / 4
        super().__init__(from_arrays(anywhere, reward, False, 1 / 25, probability=chances), grid)


def grid_moves(rows: int, columns: int) -> tuple[Grid, np.ndarray]:
    """Return the cell that each move leads to, as [cells, 4, 1]. An edge blocks it."""
    row, column = np.indices((rows, columns), np.int32).reshape(2, -1)
    after = [
        (row + down).clip(0, rows - 1) * columns + (column + right).clip(0, columns - 1)
        for down, right in MOVES.values()
    ]
    return Grid(rows, columns, tuple(MOVES)), np.stack(after, 1)[..., None]
