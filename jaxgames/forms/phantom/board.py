"""The rules of a phantom game, as tables over what one player knows. Host side, NumPy.

A view is a number with a ternary digit for each cell: untried, the player's own stone, or a miss.
Axis letters: V views, C cells, n states.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from jaxgames.errors import GameError
from jaxgames.rules.tree import Labels

HEX, TIC_TAC_TOE = "dark_hex", "phantom_ttt"
UNTRIED, STONE, MISS = range(3)
# An outcome is the winner, or one of these.
DRAW, UNDECIDED = 2, 3
# One cell more would make some twenty times the infosets.
MAX_CELLS = 9


class Worlds(NamedTuple):
    """States of play, less the order of the tries, and how many histories lead to each."""

    views: Int[np.ndarray, "2 n"]
    mover: Int[np.ndarray, " n"]
    histories: Int[np.ndarray, " n"]


@dataclasses.dataclass(frozen=True)
class Board:
    """Cells go row by row. After a miss, ``abrupt`` rules pass the turn."""

    kind: str
    rows: int
    columns: int
    abrupt: bool

    def __post_init__(self) -> None:
        if self.kind not in (HEX, TIC_TAC_TOE):
            raise GameError(f"there is no phantom game {self.kind!r}")
        if min(self.rows, self.columns) < 1 or self.size > MAX_CELLS:
            raise GameError(
                f"{self.kind}: a board has 1 to {MAX_CELLS} cells, not {self.rows} x {self.columns}"
            )

    @property
    def size(self) -> int:
        return self.rows * self.columns

    @functools.cached_property
    def labels(self) -> Labels:
        """A letter for the column and a number for the row, from a1 at the top left."""
        return tuple(f"{c}{r + 1}" for r in range(self.rows) for c in "abcdefghi"[: self.columns])

    @functools.cached_property
    def digit(self) -> Int[np.ndarray, " C"]:
        """What a stone in each cell adds to a view. A miss adds twice that."""
        return 3 ** np.arange(self.size, dtype=np.int16)

    @functools.cached_property
    def marks(self) -> Int[np.ndarray, "V C"]:
        return (np.arange(3**self.size)[:, None] // self.digit % 3).astype(np.int8)

    @functools.cached_property
    def stones(self) -> Int[np.ndarray, " V"]:
        return (self.marks == STONE).sum(1, dtype=np.int8)

    @functools.cached_property
    def untried(self) -> Int[np.ndarray, "V C"]:
        """The cell of each action, and -1 beyond the last."""
        cells = np.argsort(self.marks != UNTRIED, axis=1, kind="stable")
        return np.where(np.take_along_axis(self.marks, cells, 1) == UNTRIED, cells, -1)

    @functools.cached_property
    def action(self) -> Int[np.ndarray, "V C"]:
        """The action that tries each untried cell."""
        return np.cumsum(self.marks == UNTRIED, axis=1) - 1

    @functools.cached_property
    def wins(self) -> Bool[np.ndarray, "2 V"]:
        grid = (self.marks == STONE).reshape(-1, self.rows, self.columns)
        if self.kind == HEX:
            return np.stack([_joins_top_to_bottom(grid), _joins_top_to_bottom(grid.swapaxes(1, 2))])
        lines = [grid.all(1).any(1), grid.all(2).any(1)]
        if self.rows == self.columns:
            lines += [np.diagonal(side, 0, 1, 2).all(1) for side in (grid, grid[:, ::-1])]
        return np.stack([np.any(lines, axis=0)] * 2)

    def tried(
        self,
        player: Int[np.ndarray, " n"] | int,
        own: Int[np.ndarray, " n"],
        other: Int[np.ndarray, " n"],
        cell: int,
    ) -> tuple[Bool[np.ndarray, " n"], Int[np.ndarray, " n"], Int[np.ndarray, " n"]]:
        """Whether a try misses, the player's view after it, and the outcome."""
        missed = self.marks[other, cell] == STONE
        after = own + self.digit[cell] * (missed + np.int16(1))
        is_full = self.stones[after] + self.stones[other] == self.size
        unwon = np.where(is_full, np.int8(DRAW), np.int8(UNDECIDED))
        return missed, after, np.where(self.wins[player, after], np.int8(player), unwon)

    @functools.cached_property
    def worlds(self) -> tuple[Worlds, ...]:
        """The unfinished states after each number of tries."""
        found = [Worlds(np.zeros((2, 1), np.int16), np.zeros(1, np.int8), np.ones(1, np.int64))]
        while len(found[-1].mover):
            parts = zip(*self._following(found[-1]), strict=True)
            views, mover, histories = (np.concatenate(part, axis=-1) for part in parts)
            keys = (views[0].astype(np.int64) * 3**self.size + views[1]) * 2 + mover
            _, first, merged = np.unique(keys, return_index=True, return_inverse=True)
            counts = np.bincount(merged, histories).astype(np.int64)
            found.append(Worlds(views[:, first], mover[first], counts))
        return tuple(found[:-1])

    def movers(self) -> Iterator[tuple[Worlds, Int[np.ndarray, " n"]]]:
        """Each of ``worlds``, with the views of those who move there."""
        return ((level, np.choose(level.mover, level.views)) for level in self.worlds)

    @property
    def num_histories(self) -> int:
        branches = (self.marks == UNTRIED).sum(1)
        return 1 + sum(int(level.histories @ branches[own]) for level, own in self.movers())

    def _following(self, level: Worlds) -> Iterator[Worlds]:
        for player in range(2):
            for cell in range(self.size):
                able = (level.mover == player) & (self.marks[level.views[player], cell] == UNTRIED)
                views = level.views[:, able]
                missed, views[player], outcome = self.tried(
                    player, views[player], views[1 - player], cell
                )
                mover = np.where(missed & (not self.abrupt), player, 1 - player).astype(np.int8)
                goes_on = outcome == UNDECIDED
                yield Worlds(views[:, goes_on], mover[goes_on], level.histories[able][goes_on])


def _joins_top_to_bottom(stones: Bool[np.ndarray, "V rows columns"]) -> Bool[np.ndarray, " V"]:
    """A cell touches the four beside it, and those up to the right and down to the left."""
    joined = np.zeros_like(stones)
    joined[:, 0] = stones[:, 0]
    for _ in range(stones[0].size):
        near = np.pad(joined, [(0, 0), (1, 1), (1, 1)])
        for row, column in ((0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)):
            joined |= stones & near[:, row:, column:][:, : stones.shape[1], : stones.shape[2]]
    return joined[:, -1].any(1)
