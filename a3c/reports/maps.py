"""A grid's values and greedy moves, as cells to draw."""

from itertools import zip_longest
from typing import Any, NamedTuple

from a3c.reports.figures import figure
from a3c.reports.records import Record, is_number

MOST_CELLS = 2500
_TURNS = {"right": 0, "down": 90, "left": 180, "up": 270}


class Cell(NamedTuple):
    column: int
    row: int
    shade: float | None  # from 0 at the lowest value to 1 at the highest; None for a wall
    text: str
    turn: int | None  # of an arrow that points right, in degrees


class Map(NamedTuple):
    width: int
    height: int
    cells: list[Cell]  # none if there are too many to draw


def map_of(record: Record) -> Map | None:
    found = record.summary.get("map")
    if not isinstance(found, dict) or not any(values := _rows(found.get("values"))):
        return None
    width, height = max(map(len, values)), len(values)
    if width * height > MOST_CELLS:
        return Map(width, height, [])
    known = [value for row in values for value in row if is_number(value)]
    low, high = min(known, default=0), max(known, default=0)
    cells = []
    moves = _rows(found.get("moves")) + [[]] * height
    for y, row in enumerate(values):
        for x, (value, move) in enumerate(zip_longest(row, moves[y])):
            shade = round((value - low) / (high - low or 1), 2) if is_number(value) else None
            text = "" if shade is None else figure(round(value, 3), 3)
            cells.append(Cell(x, y, shade, text, _TURNS.get(str(move))))
    return Map(width, height, cells)


def _rows(grid: Any) -> list[list[Any]]:
    return [row for row in grid if isinstance(row, list)] if isinstance(grid, list) else []
