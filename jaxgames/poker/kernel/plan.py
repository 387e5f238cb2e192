"""All that a kernel must know of a spot's structure, as one table of integers. Host side.

``plan.h`` names the fields.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from jaxgames.forms.public.structure import PublicStructure
from jaxgames.layouts.ragged import rank_within
from jaxgames.poker.kernel.steps import Writer

# The integers of a ``Plan`` with its three streets.
_HEAD = 8 + 3 * (10 + 2 * 8)
# A measurement finds two values and two gains, and then the values at the deals.
TOTALS = 4
LEARN, WEIGHTS, PROBABILITIES = range(3)
FLOAT32, FLOAT16, FLOAT64 = range(3)


class Cutting(NamedTuple):
    """How a kernel likes its work to be cut up.

    Attributes:
        lanes: How many terminals it values together.
        groups: Boards are added up in groups, of which a street has about this many at most. They
            fix the order of the sums, so the number must not depend on the machine.
        nodes: A street's subtrees are joined into pieces of about this many nodes, which are
            independent of each other.
        align: A row of work has a multiple of this many entries.
        tasks: Pieces are smaller where a street would have fewer on all its groups together.
        writer: What writes the instructions.
    """

    lanes: int
    groups: float
    nodes: float
    align: int
    tasks: int = 1
    writer: Callable[..., Writer] = Writer


class Extent(NamedTuple):
    """What the host must know to call a kernel. Any of these may be larger than it need be.

    Attributes:
        work: The entries of that buffer.
        found: The same.
        width: Those of a row of work.
        groups: Per street, how many groups of boards it has.
        pieces: Per street, how many pieces.
        slots: Per street, how many rows an instruction may name.
    """

    work: int
    found: int
    width: int
    groups: tuple[int, ...]
    pieces: tuple[int, ...]
    slots: tuple[int, ...]


class Launch(NamedTuple):
    """What is static about a call. ``plan.h`` explains the last three, among its ``Options``."""

    extent: Extent
    mode: int
    types: int
    players: int = 3

    @property
    def learns(self) -> bool:
        return self.mode == LEARN


class Plan(NamedTuple):
    """The table, and what the host reads of it.

    Attributes:
        deals: Per player and street, where its values at the deals begin in a measurement.
    """

    table: Int[np.ndarray, " _"]
    extent: Extent
    deals: Int[np.ndarray, "2 _"]


@functools.lru_cache(maxsize=16)
def plan_of(structure: PublicStructure, cutting: Cutting) -> Plan:
    tree, parts = structure.tree, [np.zeros(_HEAD, np.int32)]
    deal: Any = structure.deal
    streets = list(zip(*(own.order.streets for own in structure.treeplexes), strict=True))
    hands = [own.hands for own in streets[0]]

    def placed(table: Any, align: int = 1) -> int:
        parts.extend((np.zeros(-sum(map(len, parts)) % align, np.int32), np.ravel(table)))
        return sum(map(len, parts[:-1]))

    sites = _starts([[s[p].count * len(s[p].decisions) for s in streets] for p in range(2)])
    sizes = [[s[0].count * len(s[0].deals) * count for s in streets] for count in hands]
    deals = TOTALS + _starts(sizes) + np.array([[0], [sum(sizes[0])]])
    groups = [_groups(own.boards.above, cutting.groups) for own, _ in streets]
    fields, rows, cuts = [], 0, []
    for number, sides in enumerate(streets):
        own, count = sides[0], len(groups[number]) - 1
        copies = [runout.copies for runout in deal.runouts[number]]
        boards = np.stack([own.boards.above, deal.rivers[number], copies], axis=1)
        fields += [own.count, own.entries, len(own.deals), math.perm(48 - deal.start, number)]
        fields += [placed(boards), count, placed(groups[number])]
        if number + 1 < len(streets):
            above = streets[number + 1][0].boards.above[groups[number + 1][:-1]]
            fields.append(placed(np.searchsorted(above, np.arange(own.count + 1))))
        else:
            fields.append(0)
        entered = (own.boards.above[-1] + 1) * own.entries
        fields += [rows, rows + entered]
        rows += entered + 2 * count * own.entries

        nodes = np.flatnonzero(tree.street == number)
        entry_starts = np.searchsorted(own.entry_at[nodes], own.entry_at[nodes])
        size = min(cutting.nodes, len(nodes) * count / cutting.tasks)
        pieces = np.split(nodes, 1 + np.flatnonzero(np.diff(entry_starts // size)))
        slots = 0
        for player, side in enumerate(sides):
            writer = cutting.writer(tree, sides, player, cutting.lanes)
            words, used = zip(*(writer.code(piece.tolist()) for piece in pieces), strict=True)
            first, slots = placed(np.concatenate(words), align=4), max(slots, *used)
            code = placed(first + _starts([own.size for own in words]))
            stand_in = placed(_linked(side.stand_in)) if side.shares_rows else 0
            fields += [side.place.start, side.rows.size, len(side.decisions), stand_in]
            fields += [len(pieces), code, sites[player, number], deals[player, number]]
        cuts.append((count, len(pieces), slots))

    width = math.ceil(max(hands) / cutting.align) * cutting.align
    shared = len({*deal.hands[0]} & {*deal.hands[1]})
    extent = Extent(int(rows) * width, int(deals[1, -1]), width, *zip(*cuts, strict=True))
    head = [len(streets), deal.start, *hands, shared, width, max(extent.slots), deal.raked, *fields]
    parts[0][: len(head)] = head
    return Plan(np.concatenate(parts).astype(np.int32), extent, deals)


def _groups(above: Int[np.ndarray, " B"], most: float) -> Int[np.ndarray, " _"]:
    """The first board of each group, and the end."""
    size = max(1, math.ceil(len(above) / most))
    return np.append(np.flatnonzero(rank_within(above) % size == 0), len(above))


def _linked(stand_in: Int[np.ndarray, "B H"]) -> Int[np.ndarray, "2 B H"]:
    """The stand-ins; and for each hand the next that has the same, or 0."""
    order, following = np.argsort(stand_in, kind="stable"), np.zeros_like(stand_in)
    is_alike = np.diff(np.sort(stand_in)) == 0
    np.put_along_axis(following, order[:, :-1], order[:, 1:] * is_alike, axis=1)
    return np.stack([stand_in, following])


def _starts(sizes: Any) -> Int[np.ndarray, "..."]:
    """Where parts of these sizes begin, along the last axis, and where they end."""
    return np.insert(np.cumsum(sizes, axis=-1), 0, 0, axis=-1)
