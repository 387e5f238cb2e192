"""The ways for one player of Battleship to place the ships, one after another.

Axis letters: F fleets, whole or begun; B berths; Q squares.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from jaxgames.errors import GameError
from jaxgames.rules.tree import Labels

# Both players place a fleet, so far fewer than this already make too many nodes.
_MAX_FLEETS = 100_000


class Fleets(NamedTuple):
    """A tree of fleets, from the empty one, number 0. Every one of them can be completed.

    Attributes:
        berths: The label of each place for a ship: its direction and its first square.
        following: The fleet with the next ship in each berth, and 0 where it cannot go.
        placed: The berth of each ship, and -1 until it has one.
        ship_at: The ship on each square, and -1 for water.
    """

    berths: Labels
    following: Int[np.ndarray, "F B"]
    placed: Int[np.ndarray, "F ships"]
    ship_at: Int[np.ndarray, "F Q"]


def square_names(width: int, height: int) -> Labels:
    """Row by row: the row's letter, and the column's number."""
    return tuple(f"{chr(ord('a') + row)}{n + 1}" for row in range(height) for n in range(width))


def all_fleets(width: int, height: int, ships: Sequence[int]) -> Fleets:
    """Ships lie across or down, and do not overlap."""
    squares, no_room = width * height, f"ships of {list(ships)} do not fit on {width} x {height}"
    if sum(ships) > squares or max(ships) > max(width, height):
        raise GameError(f"battleship: {no_room} squares")
    placed, ship_at = [np.full((1, len(ships)), -1)], [np.full((1, squares), -1, np.int8)]
    parents, count = [np.zeros(1, int)], 0
    for ship, length in enumerate(ships):
        covered = _covered(width, height, length)
        parent, berth = np.nonzero(~((ship_at[-1] >= 0) @ covered.T) & covered.any(1))
        if len(parent) > _MAX_FLEETS:
            raise GameError(
                f"battleship: the first {ship + 1} ships can be placed in {len(parent):,} ways, "
                f"past the limit of {_MAX_FLEETS:,}"
            )
        parents.append(count + parent)
        count += len(placed[-1])
        placed.append(placed[-1][parent])
        placed[-1][:, ship] = berth
        ship_at.append(np.where(covered[berth], ship, ship_at[-1][parent]))
    if not len(placed[-1]):
        raise GameError(f"battleship: {no_room} squares")

    parent, berths = np.concatenate(parents), np.concatenate(placed)
    kept = berths[:, -1] >= 0
    for _ in ships:
        kept[parent[kept]] = True
    parent, berths = (np.cumsum(kept) - 1)[parent[kept]], berths[kept]
    following, later = np.zeros((len(parent), 2 * squares), np.int32), np.arange(1, len(parent))
    following[parent[later], berths[later, (berths[later] >= 0).sum(1) - 1]] = later
    labels = (f"{way} {name}" for way in ("across", "down") for name in square_names(width, height))
    return Fleets(tuple(labels), following, berths, np.concatenate(ship_at)[kept])


def _covered(width: int, height: int, length: int) -> Bool[np.ndarray, "B Q"]:
    """The squares of a ship in each berth; none where it would stick out."""
    row, column = np.divmod(np.arange(width * height), width)
    down_by, across_by = row - row[:, None], column - column[:, None]
    across = (down_by == 0) & (across_by >= 0) & (across_by < length)
    # A ship of one square has only one direction.
    down = (across_by == 0) & (down_by >= 0) & (down_by < length) & (length > 1)
    covered = np.vstack([across, down])
    return covered & (covered.sum(1, keepdims=True) == length)
