"""One player's infosets in a phantom game: their own tries, in order. Host side, NumPy.

What can follow depends on the view alone, not on the order that led to it. The public order is by
the number of tries, and then by their cells, with a stone before a miss.
Axis letters are those of ``board``, and I for the infosets.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Integer

from jaxgames.core.structure import Treeplex
from jaxgames.forms.phantom.board import MISS, STONE, UNTRIED, Board
from jaxgames.layouts.levels import LevelLayout, levels_of
from jaxgames.rules.tree import Labels

START = "start"
SIGNS = {STONE: "+", MISS: "-"}
BITS_PER_TRY = 4


class Infosets(NamedTuple):
    """All that is listed for each infoset.

    Attributes:
        view: What the player knows of the board.
        tries: The cell of each try plus 1, with the first in the lowest bits.
        first_child: The row at which the infosets after one more try begin. One entry more ends it.
        starts: The first row after each number of tries, and the end.
    """

    view: Int[np.ndarray, " I"]
    tries: Integer[np.ndarray, " I"]
    first_child: Int[np.ndarray, " _"]
    starts: tuple[int, ...]


class PhantomTreeplex(Treeplex):
    """The actions of an infoset are its untried cells. Tables wait until they are asked for."""

    board: Board
    player: int

    def __init__(self, board: Board, player: int) -> None:
        vars(self).update(board=board, player=player, naming=self)

    def content(self) -> tuple[Any, ...]:
        return repr(self.board), self.player

    @functools.cached_property
    def moves_at(self) -> Bool[np.ndarray, " V"]:
        """Whether the player ever moves with each view."""
        found = np.zeros(len(self.board.marks), bool)
        for level, views in self.board.movers():
            found[views[level.mover == self.player]] = True
        return found

    @functools.cached_property
    def continues(self) -> Bool[np.ndarray, "V C 2"]:
        """Whether the player may move again after a stone, and after a miss, in each cell."""
        views = np.arange(len(self.moves_at))[:, None, None]
        after = views + self.board.digit[:, None] * np.array([STONE, MISS])
        return (self.board.marks == UNTRIED)[..., None] & self.moves_at.take(after, mode="clip")

    @functools.cached_property
    def sibling(self) -> Int[np.ndarray, "V C 2"]:
        """How many of the children that ``continues`` allows come before each."""
        flat = self.continues.reshape(len(self.continues), -1)
        return (flat.cumsum(1) - flat).astype(np.int8).reshape(self.continues.shape)

    @functools.cached_property
    def infosets(self) -> Infosets:
        views = [np.zeros(int(self.moves_at[0]), np.int16)]
        tries, starts = [np.zeros(len(views[0]), np.uint32)], [0]
        while len(views[-1]):
            parent, cell, missed = np.nonzero(self.continues[views[-1]])
            shifted = (cell + 1 << BITS_PER_TRY * (len(views) - 1)).astype(np.uint32)
            starts.append(starts[-1] + len(views[-1]))
            tries.append(tries[-1][parent] | shifted)
            views.append((views[-1][parent] + self.board.digit[cell] * (1 + missed)).astype("i2"))
        view = np.concatenate(views)
        children = self.continues.sum((1, 2), dtype=np.int8)[view]
        first_child = np.cumsum(np.append(np.int8(1), children), dtype=np.int32)
        return Infosets(view, np.concatenate(tries), first_child, tuple(starts))

    @functools.cached_property
    def layout(self) -> LevelLayout:  # type: ignore[override]
        counts = np.diff(self.infosets.starts).tolist()
        levels = levels_of((self.board.size - tries, n) for tries, n in enumerate(counts))
        return LevelLayout(levels, self._parent_slots)

    def tried(
        self,
        rows: Int[np.ndarray, "*n"],
        cell: Int[np.ndarray, "*#n"] | int,
        missed: Bool[np.ndarray, "*#n"] | bool,
    ) -> tuple[Int[np.ndarray, "*n"], Int[np.ndarray, "*n"]]:
        """The slot of a try, and the row after it. That is void if the player moves no more."""
        at = self.infosets.view[rows] * np.int32(self.board.size) + cell
        child = self.infosets.first_child[rows] + self.sibling.take(2 * at + missed)
        return self._slot_less_row.take(at) + rows, child

    @property
    def shape(self) -> tuple[int, int]:
        return self.infosets.starts[-1], self.board.size if self.moves_at[0] else 1

    @property
    def num_sequences(self) -> int:
        return self.layout.size

    @functools.cached_property
    def num_actions(self) -> Int[np.ndarray, " I"]:  # type: ignore[override]
        return (self.board.marks == UNTRIED).sum(1, dtype=np.int32)[self.infosets.view]

    @functools.cached_property
    def parent(self) -> Int[np.ndarray, " I"]:  # type: ignore[override]
        slots = map(self._parent_slots, range(1, len(self.layout.levels)))
        return self.layout.sequence[np.concatenate([np.zeros(0, np.int32), *slots])]

    @functools.cached_property
    def names(self) -> Labels:  # type: ignore[override]
        return tuple(map(self.name_at, range(self.shape[0])))

    @functools.cached_property
    def labels(self) -> tuple[Labels, ...]:  # type: ignore[override]
        return tuple(map(self.labels_at, range(self.shape[0])))

    def name_at(self, row: int) -> str:
        marks, tries = self.board.marks[self.infosets.view[row]], int(self.infosets.tries[row])
        cells = [int(digit, 16) - 1 for digit in reversed(f"{tries:x}".lstrip("0"))]
        return " ".join(self.board.labels[cell] + SIGNS[marks[cell]] for cell in cells) or START

    def labels_at(self, row: int) -> Labels:
        cells = self.board.untried[self.infosets.view[row]]
        return tuple(self.board.labels[cell] for cell in cells[cells >= 0])

    def row_named(self, name: str) -> int | None:
        """The inverse of ``name_at``; None if the player has no such infoset."""
        row, signs = np.zeros((), np.int32), list(SIGNS.values())
        for word in [] if name == START else name.split(" "):
            if word[:-1] not in self.board.labels or word[-1] not in signs or not self.shape[0]:
                return None
            cell, missed = self.board.labels.index(word[:-1]), word[-1] == SIGNS[MISS]
            if not self.continues[self.infosets.view[row], cell, int(missed)]:
                return None
            row = self.tried(row[None], cell, missed)[1].reshape(())
        return int(row) if self.shape[0] else None

    @functools.cached_property
    def _slot_less_row(self) -> Int[np.ndarray, "V C"]:
        levels = np.array(self.layout.levels[1:]).reshape(-1, 3)
        tries = np.minimum((self.board.marks != UNTRIED).sum(1, keepdims=True), len(levels) - 1)
        first_row = np.array(self.infosets.starts)[tries]
        return (levels[tries, 0] + self.board.action * levels[tries, 2] - first_row).astype("i4")

    def _parent_slots(self, level: int) -> Int[np.ndarray, " infosets"]:
        if level == 1:
            return np.zeros(1, np.int32)
        start, stop = self.infosets.starts[level - 2 : level]
        views = self.infosets.view[start:stop]
        parent, cell, _ = np.nonzero(self.continues[views])
        return (self._slot_less_row[views[parent], cell] + start + parent).astype(np.int32)
