"""The ends of a phantom game as columns: the payoff matrix is U diag(payoffs) Vᵀ. Host side.

Under classical rules a column is a finished order of stones. Given that order the players' misses
are independent, so each player has a set of last sequences that fit it, and every pair of them is a
history. Under abrupt rules a column is a single history, and only the short ones are listed.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int, Integer

from jaxgames.forms.phantom.board import UNDECIDED, UNTRIED, Board
from jaxgames.forms.phantom.treeplex import PhantomTreeplex
from jaxgames.layouts.gathers import on_device
from jaxgames.layouts.ragged import RaggedSum, ragged_sum

Slots = Int[np.ndarray, "sequences columns"]


class Endings(NamedTuple):
    """The tables, on the device.

    Attributes:
        outcome: How each column ends.
        slots: Per player, for each run of columns, the sequences that fit them.
        spread: Per player, the transpose: it adds up columns, after a zero, for each slot.
    """

    outcome: Integer[Array, " Z"]
    slots: tuple[tuple[Integer[Array, "_ _"], ...], ...]
    spread: tuple[RaggedSum, ...]


class Play(NamedTuple):
    """Histories under abrupt rules, all of one length.

    Attributes:
        origin: The number of the history from which each was played on.
        views: Each player's view.
        rows: Each player's next infoset.
        waiting: The slot of the latest try, which was not the mover's.
    """

    origin: Int[np.ndarray, " n"]
    views: tuple[Int[np.ndarray, " n"], ...]
    rows: tuple[Int[np.ndarray, " n"], ...]
    waiting: Int[np.ndarray, " n"]


class Terminals(NamedTuple):
    """Finished histories, with the slot of each player's last try."""

    origin: Int[np.ndarray, " n"]
    outcome: Int[np.ndarray, " n"]
    slots: Int[np.ndarray, "2 n"]


def classical_endings(players: Sequence[PhantomTreeplex]) -> Endings:
    orders, outcomes = zip(*_finished_orders(players[0].board), strict=True)
    runs = ([_fitting(own, cells) for cells in orders] for own in players)
    return _endings(players, np.concatenate(outcomes), runs)


def early_endings(players: Sequence[PhantomTreeplex], tries: int) -> Endings:
    """The histories under abrupt rules that end within so many tries."""
    zero, view = np.zeros(1, np.int32), np.zeros(1, np.int16)
    ends = play_on(players, Play(zero, (view, view), (zero, zero), zero), range(tries))
    return _endings(players, ends.outcome, ([slots[None]] for slots in ends.slots))


def play_on(players: Sequence[PhantomTreeplex], play: Play, tries: range) -> Terminals:
    """All the ways in which some histories end at one of these tries, under abrupt rules."""
    board, ends = players[0].board, []
    for number in tries:
        if not len(play.origin):
            break
        p, following = number % 2, []
        for cell in range(board.size):
            able = np.flatnonzero(board.marks[play.views[p], cell] == UNTRIED)
            missed, view, outcome = board.tried(
                p, play.views[p][able], play.views[1 - p][able], cell
            )
            slot, row = players[p].tried(play.rows[p][able], cell, missed)
            over, by_player = outcome != UNDECIDED, slice(None, None, -1 if p else 1)
            slots = np.stack((slot[over], play.waiting[able[over]])[by_player])
            ends.append(Terminals(play.origin[able[over]], outcome[over], slots))
            on = np.flatnonzero(~over & (number != tries[-1]))
            views = tuple([view[on], play.views[1 - p][able[on]]][by_player])
            rows = tuple([row[on], play.rows[1 - p][able[on]]][by_player])
            following.append(Play(play.origin[able[on]], views, rows, slot[on]))
        play = jax.tree.map(lambda *parts: np.concatenate(parts), *following)
    return Terminals(*(np.concatenate(parts, axis=-1) for parts in zip(*ends, strict=True)))


def _endings(
    players: Sequence[PhantomTreeplex], outcome: Int[np.ndarray, " Z"], runs: Iterator[list[Slots]]
) -> Endings:
    slots, spread = [], []
    for own, tables in zip(players, runs, strict=True):
        widths = np.cumsum([table.shape[1] for table in tables])
        numbers = np.split(np.arange(1, 1 + len(outcome), dtype=np.int32), widths[:-1])
        columns = [
            np.broadcast_to(n, table.shape) for n, table in zip(numbers, tables, strict=True)
        ]
        entries = np.concatenate(tables, axis=None), np.concatenate(columns, axis=None)
        slots.append(on_device(tuple(tables)))
        tables.clear()
        spread.append(on_device(ragged_sum(*entries, own.layout.size)))
    return Endings(on_device(outcome), tuple(slots), tuple(spread))


def _finished_orders(
    board: Board,
) -> Iterator[tuple[Int[np.ndarray, "stones n"], Int[np.ndarray, " n"]]]:
    """Per number of stones, the orders in which they end the game, and the outcomes."""
    cells, views = np.zeros((0, 1), np.int8), np.zeros((2, 1), np.int16)
    for number in range(board.size):
        p, parts = number % 2, []
        for cell in range(board.size):
            free = (board.marks[views, cell] == UNTRIED).all(0)
            after = views[:, free]
            _, after[p], outcome = board.tried(p, after[p], after[1 - p], cell)
            parts.append((np.insert(cells[:, free], number, cell, axis=0), after, outcome))
        cells, views, outcome = (np.concatenate(own, axis=-1) for own in zip(*parts, strict=True))
        if (over := outcome != UNDECIDED).any():
            yield cells[:, over], outcome[over]
        cells, views = cells[:, ~over], views[:, ~over]


def _fitting(own: PhantomTreeplex, cells: Int[np.ndarray, "stones columns"]) -> Slots:
    """The player's last sequences that fit each order: one for each way to miss before a stone."""

    def ways(rows: np.ndarray, turn: int, missed: frozenset[int]) -> Iterator[np.ndarray]:
        slots, after = own.tried(rows, cells[turn], False)
        yield from ways(after, turn + 2, missed) if turn + 2 < len(cells) else [slots]
        for earlier in sorted(set(range(1 - own.player, turn, 2)) - missed):
            yield from ways(own.tried(rows, cells[earlier], True)[1], turn, missed | {earlier})

    start = np.zeros(cells.shape[1], np.int32)
    return np.stack([*ways(start, own.player, frozenset())] if own.player < len(cells) else [start])
