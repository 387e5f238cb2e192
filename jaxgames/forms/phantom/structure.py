"""The static part of a phantom game, whose longest histories are factored at a cut. Host side.

After some tries, the future depends only on the two views. For each such world, the payoffs are a
Kronecker product: which pairs of the players' pasts lead there, times the payoffs of their futures.
A past is an order of a view's cells. So a player's sequences after the cut form a table with a row
for each view and future, and a lane for each past. The futures act on whole rows by a sparse sum.
The pasts act on the lanes by a small matrix, which depends only on the world's pattern: which of
each player's stones, counted in the order of the cells, the other has missed.

Axis letters are those of ``board``, with R rows, K patterns, A and B the pasts of players 0 and 1.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Int, Integer

from jaxgames.core.structure import OpenSpielRows, Structure
from jaxgames.forms.phantom.board import HEX, MISS, STONE, UNDECIDED, Board
from jaxgames.forms.phantom.endings import Endings, Play, classical_endings, early_endings, play_on
from jaxgames.forms.phantom.treeplex import BITS_PER_TRY, PhantomTreeplex
from jaxgames.layouts.gathers import on_device
from jaxgames.layouts.ragged import RaggedSum, ragged_sum


class Cut(NamedTuple):
    """The tables. Player 0 has a group of rows for each number of stones, and player 1 has one.

    A mixed row is one of player 0's rows with a pattern. It has player 1's lanes.

    Attributes:
        slots: Per player and group, the slot of each row and lane.
        pasts: Per group of player 0, whether two pasts fit each other under each pattern.
        futures: Adds up player 1's rows, repeated for each outcome, to the mixed rows; and back.
        spread: Per player, the transpose of ``slots``.
    """

    slots: tuple[tuple[Integer[Array, "_ _"], ...], ...]
    pasts: tuple[Bool[np.ndarray, "_ _ _"], ...]
    futures: tuple[RaggedSum, RaggedSum]
    spread: tuple[RaggedSum, ...]


def tries_before_cut(board: Board) -> int:
    """Half of the longest game, which balances pasts and futures. Player 1 is then to move."""
    return board.size - 1 + board.size % 2


def cut_tables(players: Sequence[PhantomTreeplex]) -> Cut | None:
    """None if every game is over by the cut."""
    board = players[0].board
    if (tries := tries_before_cut(board)) >= len(board.worlds):
        return None
    views = board.worlds[tries].views
    first, second = (_Pasts(own, views[p], (tries + 1 - p) // 2) for p, own in enumerate(players))
    # One past stands for all of its view: the slots of the others lie at fixed distances.
    rows = tuple(side.rows[side.of_world, 0] for side in (first, second))
    play = Play(np.arange(len(views[0]), dtype=np.int32), tuple(views), rows, first.entries)
    world, outcome, ends = play_on(players, play, range(tries, len(board.worlds)))
    row, slots, stones = first.table(ends[0], world)
    other_row, other_slots, _ = second.table(ends[1], world)

    pattern, width = np.zeros((2, len(views[0])), np.int32)
    groups, pasts, size = [], [], 0
    for count in np.unique(stones).tolist():
        members, lanes = np.flatnonzero(stones == count), first.orders[:, 0] < count
        worlds = np.flatnonzero(board.stones[views[0]] == count)
        fits, found = _patterns(first, second, worlds, lanes)
        pattern[worlds], width[worlds] = size + found - members[0] * len(fits), len(fits)
        groups.append(slots[members][:, lanes])
        pasts.append(fits)
        size += len(members) * len(fits)
    mixed = row * width[world] + pattern[world]
    repeated = outcome * np.int32(len(other_slots)) + other_row
    del world, outcome, ends, row, other_row, slots
    futures = (
        on_device(ragged_sum(mixed, 1 + repeated, size)),
        on_device(ragged_sum(repeated, 1 + mixed, UNDECIDED * len(other_slots))),
    )
    tables, spread = (tuple(groups), (other_slots,)), []
    for own, parts in zip(players, tables, strict=True):
        flat = np.concatenate(parts, axis=None)
        numbers = np.arange(1, 1 + len(flat), dtype=np.int32)
        spread.append(on_device(ragged_sum(flat, numbers, own.layout.size)))
    return Cut(on_device(tables), tuple(pasts), futures, tuple(spread))


class _Pasts:
    """One player's views at the cut, by their number of stones, and every order of their cells.

    Player 0 cannot begin with a miss. Those lanes repeat the first, and are dropped later.

    Attributes:
        of_world: The number of the player's view in each world.
        cells: Each view's tried cells: the stones, and then the misses.
        orders: Each past, as positions in ``cells``.
        rows: The infoset after each view and past.
        latest: The slot of its last try.
    """

    def __init__(self, own: PhantomTreeplex, views: Int[np.ndarray, " n"], tries: int) -> None:
        self.own, self.tries, board = own, tries, own.board
        keys = board.stones[views].astype(np.int32) * len(board.marks) + views
        _, found, self.of_world = np.unique(keys, return_index=True, return_inverse=True)
        self.marks, self.stones = board.marks[views[found]], board.stones[views[found]]
        self.cells = np.argsort((self.marks - STONE) % 3, axis=1, kind="stable")[:, :tries]
        self.orders = np.array([*itertools.permutations(range(tries))], np.int8)
        self.rows = self.latest = np.zeros((len(found), len(self.orders)), np.int32)
        possible = (self.stones[:, None] > self.orders[:, :1].T) if own.player == 0 else True
        for number, position in enumerate(self.orders.T):
            position = np.where(possible, position, np.full(self.rows.shape, number))
            cell = np.take_along_axis(self.cells, position, axis=1)
            self.latest, self.rows = own.tried(self.rows, cell, position >= self.stones[:, None])

    @property
    def entries(self) -> Int[np.ndarray, " n"]:
        """For each world, a slot beyond the real ones, which stands for an empty future."""
        return (self.own.layout.size + self.of_world).astype(np.int32)

    def table(
        self, ends: Int[np.ndarray, " Z"], world: Int[np.ndarray, " Z"]
    ) -> tuple[Int[np.ndarray, " Z"], Int[np.ndarray, "R lanes"], Int[np.ndarray, " R"]]:
        """The row of each last sequence; and of each row, the slots and the number of stones."""
        layout = self.own.layout
        number = np.full(layout.size + len(self.rows), -1, np.int32)
        number[ends] = self.of_world.astype(np.int32)[world]
        used = np.flatnonzero(number >= 0).astype(np.int32)
        used = used[np.argsort(number[used], kind="stable")]
        view, slots = number[used], self.latest[number[used]]
        number[used] = np.arange(len(used))
        rows = self.rows
        for level in layout.levels[1 + self.tries :]:
            here = np.flatnonzero((level.start <= used) & (used < level.stop))
            slots[here] = used[here, None] + (rows - rows[:, :1])[view[here]]
            rows = self.own.infosets.first_child[rows]
        return number[ends], slots, self.stones[view]


def _patterns(
    first: _Pasts, second: _Pasts, worlds: Int[np.ndarray, " n"], lanes: Bool[np.ndarray, " _"]
) -> tuple[Bool[np.ndarray, "K B A"], Int[np.ndarray, " n"]]:
    """Which pasts fit each other under each pattern, and the pattern of each world."""
    own, other = first.of_world[worlds], second.of_world[worlds]
    same = first.cells[own][:, :, None] == second.cells[other][:, None]
    is_miss = np.take_along_axis(first.marks[own], first.cells[own], 1) == MISS
    # For each pair of tries in one cell, 1 if player 0 came first and -1 if second.
    earlier = (same * np.where(is_miss, -1, 1)[:, :, None]).astype(np.int8)
    flat, found = np.unique(earlier.reshape(len(worlds), -1), axis=0, return_inverse=True)
    earlier = flat.reshape(len(flat), 1, 1, *earlier.shape[1:])
    times, other_times = np.argsort(first.orders[lanes]), np.argsort(second.orders)
    order = np.where(times[None, :, :, None] <= other_times[:, None, None], 1, -1)
    return (earlier * order >= 0).all((-2, -1)), found.ravel()


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PhantomStructure(Structure):
    treeplexes: tuple[PhantomTreeplex, ...]
    board: Board

    def shape(self) -> tuple[Any, ...]:
        return dataclasses.astuple(self.board)

    @functools.cached_property
    def tables(self) -> tuple[Endings, Cut | None]:
        """Those of the across sweep. Playing by sampling never builds them."""
        if not self.board.abrupt:
            return classical_endings(self.treeplexes), None
        tries = tries_before_cut(self.board)
        return early_endings(self.treeplexes, tries), cut_tables(self.treeplexes)

    def openspiel_rows(self, player: int, rows: range) -> OpenSpielRows:
        """A one-hot mark for each cell, and then a one-hot cell for each try."""
        board, (view, tries, *_) = self.board, self.treeplexes[player].infosets
        view, tries = view[rows.start : rows.stop], tries[rows.start : rows.stop].astype(np.int64)
        # Who holds each cell, as far as the player knows: nobody, player 0 or player 1.
        holder = np.array([0, 1 + player, 2 - player])[board.marks[view]]
        if board.kind == HEX:
            marks = np.eye(9, dtype=np.float32)[[4, 5, 3]][holder]
        else:
            marks = np.eye(3, dtype=np.float32)[[0, 2, 1]][holder].swapaxes(1, 2)
        cells = (tries[:, None] >> BITS_PER_TRY * np.arange(board.size)) % 2**BITS_PER_TRY
        history = np.eye(1 + board.size, dtype=np.float32)[cells, 1:]
        tensors = np.hstack([part.reshape(len(view), -1) for part in (marks, history)])
        return OpenSpielRows(tensors, board.untried[view], board.size)


@functools.lru_cache(maxsize=2)
def phantom_structure(board: Board, name: str) -> PhantomStructure:
    return PhantomStructure((PhantomTreeplex(board, 0), PhantomTreeplex(board, 1)), name, board)
