"""One player's view of a public tree, cut at each deal into streets. Host side, NumPy.

Axis letters: N public nodes, E entries (the nodes at which a street begins), B boards (the cards
dealt so far), H the player's hands, D decisions (the player's nodes on a street), and R rows
(their actions).
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Int

from jaxgames.layouts.blocks import BlockLayout, lay_out
from jaxgames.layouts.boards import Place
from jaxgames.layouts.ragged import RaggedSum, ragged_sum, rank_within
from jaxgames.rules.tree import chain_ends

# A vector divides into whole boards among any number of devices that divides this.
SHARES = 8


class Boards(NamedTuple):
    """The boards of one street.

    Attributes:
        above: The board of the street before that each one follows.
        stand_in: The hand whose rows each hand uses: itself, an equivalent one, or -1 for none.
            None if every hand has its own.
    """

    above: Int[np.ndarray, " B"]
    stand_in: Int[np.ndarray, "B H"] | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Street:
    """A ``[B, R, H]`` part of a vector.

    Attributes:
        place: Where it lies.
        boards: Its boards.
        rows: The layout of the rows, for which hands are lanes. Its root is padding, and stands
            for whichever entry a node follows.
        decisions: The player's own nodes.
        action_rows: The row of each action there, and -1 beyond the last.
        deals: The nodes that lead to the entries of the next street, in their order.
        entries: How many entries it has.
        row_at: Per node of this street, the row of the player's latest action.
        entry_at: Per node of this street, the entry above it.
        row_entry: The same for each row.
        openings: Sums, for each entry, the first infosets after it; from a zero and the columns.
        spare: How many slots of padding follow it.
    """

    place: Place
    boards: Boards
    rows: BlockLayout
    decisions: Int[np.ndarray, " decisions"]
    action_rows: Int[np.ndarray, "decisions A"]
    deals: Int[np.ndarray, " deals"]
    entries: int
    row_at: Int[np.ndarray, " N"]
    entry_at: Int[np.ndarray, " N"]
    row_entry: Int[np.ndarray, " R"]
    openings: RaggedSum
    spare: int = 0

    @property
    def count(self) -> int:
        return len(self.boards.above)

    @property
    def hands(self) -> int:
        return self.place.shape[1]

    @property
    def stop(self) -> int:
        return self.place.start + self.count * self.rows.size * self.hands + self.spare

    @property
    def stand_in(self) -> Int[np.ndarray, "B H"]:
        own = np.broadcast_to(np.arange(self.hands), (self.count, self.hands))
        return own if self.boards.stand_in is None else self.boards.stand_in

    @property
    def live(self) -> Bool[np.ndarray, "B H"]:
        """Which hands have rows of their own."""
        return self.stand_in == np.arange(self.hands)

    @property
    def shares_rows(self) -> bool:
        return bool((~self.live & (self.stand_in >= 0)).any())


def lay_out_streets(
    parent: Int[np.ndarray, " N"],
    street: Int[np.ndarray, " N"],
    moves: Bool[np.ndarray, " N"],
    boards: Sequence[Boards],
    hands: int,
) -> tuple[Street, ...]:
    """The streets of the player who ``moves`` at some nodes. Parents come before their children."""
    nodes, up = np.arange(len(parent)), np.maximum(parent, 0)
    widths, action = np.bincount(parent[1:], minlength=len(parent)), rank_within(parent + 1)
    enters = (parent < 0) | (street[up] != street)
    entry = chain_ends(np.where(enters, nodes, up))
    latest = chain_ends(np.where(enters | moves[up], nodes, up))
    streets, start = [], 1
    for number, own_boards in enumerate(boards):
        decisions, here = np.flatnonzero(moves & (street == number)), street == number
        counts, first = widths[decisions], np.zeros(len(parent), np.int32)
        first[decisions] = 1 + np.cumsum(counts) - counts
        sequence = np.where(here & ~enters[latest], first[up[latest]] + action[latest], 0)
        # A padded row costs as much as all its boards and hands.
        rows = BlockLayout(lay_out(sequence[decisions], counts, len(own_boards.above) * hands))
        entry_at = (np.cumsum(enters & here) - 1)[entry].astype(np.int32)
        row_entry = np.zeros(rows.size, np.int32)
        row_entry[rows.slot[1:]] = np.repeat(entry_at[decisions], counts)

        actions = np.arange(widths[moves].max(initial=1))
        sequences = np.minimum(first[decisions, None] + actions, len(rows.slot) - 1)
        action_rows = np.where(actions < counts[:, None], rows.slot[sequences], -1)
        # The up sweep lists the infosets as the first rows of the blocks do.
        heads = np.concatenate([b.start + np.arange(len(b.parent)) for b in rows.tables.blocks])
        opens, entries = sequence[decisions] == 0, int((enters & here).sum())
        columns = 1 + np.searchsorted(heads, action_rows[opens, 0])
        streets.append(
            Street(
                place=Place(start, (rows.size, hands)),
                boards=own_boards,
                rows=rows,
                decisions=decisions,
                action_rows=action_rows,
                deals=parent[enters & (street == number + 1)],
                entries=entries,
                row_at=rows.slot[sequence],
                entry_at=entry_at,
                row_entry=row_entry,
                openings=ragged_sum(entry_at[decisions[opens]], columns, entries),
            )
        )
        start = streets[-1].stop
    return tuple(streets)


def aligned(players: Sequence[tuple[Street, ...]]) -> list[tuple[Street, ...]]:
    """Pads the players' vectors to equally many boards of the last street, for devices to share."""
    lasts = [(streets[-1], math.prod(streets[-1].place.shape)) for streets in players]
    before = max(math.ceil(last.place.start / size) for last, size in lasts)
    after = -(before + lasts[0][0].count) % SHARES
    return [
        (
            *streets[:-1],
            dataclasses.replace(
                last, place=Place(before * size, last.place.shape), spare=after * size
            ),
        )
        for streets, (last, size) in zip(players, lasts, strict=True)
    ]


@dataclasses.dataclass(frozen=True, eq=False)
class Order:
    """Infosets go by street, board, node and hand, unless a table says otherwise.

    Attributes:
        streets: The layout.
        listed: For the first streets, the number of each infoset, and -1 where there is none. At
            most one street is left, the tail, which holds nearly all infosets and needs no table.
    """

    streets: tuple[Street, ...]
    listed: tuple[Int[np.ndarray, "_ _ H"], ...]

    @classmethod
    def plain(cls, streets: tuple[Street, ...]) -> Self:
        listed, count = [], 0
        for street in streets[:-1]:
            live = street.live[:, None].repeat(len(street.decisions), axis=1)
            listed.append(np.where(live, count - 1 + live.cumsum().reshape(live.shape), -1))
            count += int(live.sum())
        return cls(streets, tuple(listed))

    @property
    def tail(self) -> Street | None:
        return self.streets[-1] if len(self.listed) < len(self.streets) else None

    @functools.cached_property
    def head(self) -> Int[np.ndarray, "listed A"]:
        """The slot of each action of the listed infosets, and -1 beyond the last."""
        return self._slots(len(self.listed), sum(int((own >= 0).sum()) for own in self.listed))

    @functools.cached_property
    def shape(self) -> tuple[int, int]:
        """That of a dense policy."""
        tail = self.tail
        more = tail.count * len(tail.decisions) * tail.hands if tail else 0
        return len(self.head) + more, self.head.shape[1]

    @functools.cached_property
    def num_sequences(self) -> int:
        tail = self.tail
        more = tail.count * (len(tail.rows.slot) - 1) * tail.hands if tail else 0
        return 1 + int((self.head >= 0).sum()) + more

    def infosets(self, number: int, boards: Int[np.ndarray, " B"]) -> Int[np.ndarray, "B D H"]:
        """The numbers of the infosets on some boards of a street."""
        if number < len(self.listed):
            return self.listed[number][boards]
        shape = len(self.streets[number].decisions), self.streets[number].hands
        within = np.arange(np.prod(shape)).reshape(shape)
        return len(self.head) + boards[:, None, None] * within.size + within

    def slots(self) -> Int[np.ndarray, "I A"]:
        """``head`` for all infosets. The sweeps never ask for it."""
        return self._slots(len(self.streets), self.shape[0])

    def slots_of(self, infosets: Int[np.ndarray, "*rows"]) -> Int[np.ndarray, "*rows A"]:
        """Some rows of ``slots``."""
        slots, listed = (
            np.empty((*infosets.shape, self.shape[1]), np.int32),
            infosets < len(self.head),
        )
        slots[listed] = self.head[infosets[listed]]
        if (tail := self.tail) is not None and not listed.all():
            on_board = slots_on_board(tail).reshape(-1, self.shape[1])
            board, place = np.divmod(infosets[~listed] - len(self.head), len(on_board))
            within, start = on_board[place], tail.place.start + board * math.prod(tail.place.shape)
            slots[~listed] = np.where(within < 0, -1, start[:, None] + within)
        return slots

    def locate(self, infoset: int) -> tuple[int, ...]:
        """The street, board, decision and hand of an infoset."""
        if infoset < len(self.head):
            slot = self.head[infoset, 0]
            number = sum(slot >= street.stop for street in self.streets)
            street = self.streets[number]
            board, _, hand = np.unravel_index(
                slot - street.place.start, (street.count, *street.place.shape)
            )
            decision = np.argmax(self.listed[number][board, :, hand] == infoset)
            return int(number), int(board), int(decision), int(hand)
        shape = self.streets[-1].count, len(self.streets[-1].decisions), self.streets[-1].hands
        return len(self.listed), *map(int, np.unravel_index(infoset - len(self.head), shape))

    def _slots(self, streets: int, count: int) -> Int[np.ndarray, "count A"]:
        slots = np.full((count, self.streets[0].action_rows.shape[1]), -1, np.int32)
        for number, street in enumerate(self.streets[:streets]):
            within = slots_on_board(street)
            for board in range(street.count):
                (infosets,) = self.infosets(number, np.array([board]))
                start = street.place.start + board * street.rows.size * street.hands
                slots[infosets[infosets >= 0]] = np.where(within < 0, -1, start + within)[
                    infosets >= 0
                ]
        return slots


def slots_on_board(street: Street) -> Int[np.ndarray, "D H A"]:
    """Where each action lies within one board, and -1 beyond the last."""
    rows, hands = street.action_rows[:, None], np.arange(street.hands, dtype=np.int32)
    return np.where(rows < 0, -1, rows * street.hands + hands[:, None])
