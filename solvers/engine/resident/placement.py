"""Chooses the team of threads that solves a game, and gives every node one of those threads.

Nodes that reach each other with no gather between them form a task, which stays in the registers of
one thread. In a tabular solver a task is all the work of one infoset, or one sum of payoffs.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.lib.stride_tricks import sliding_window_view

from jaxgames.cuda.driver import MAX_REGISTERS, REGISTERS, WARP, Card
from solvers.engine.resident.graph import (
    FETCHED,
    HELD,
    INPUT,
    LOOSE,
    UNIFORM,
    Declined,
    Graph,
    Operation,
    Role,
    kind,
    node,
)

# Teams smaller than this share a block.
SMALL_BLOCK = 128
# No block has more threads than this, which leaves each 128 registers.
FULL_BLOCK = 512
# A game's numbers are its state and its payoffs. One thread has only 255 registers, but to spill
# some numbers costs it less than to leave most of a warp idle.
MAX_NUMBERS_ALONE = 640
NUMBERS_PER_THREAD = 96
# A game stays in one block, where barriers are cheap, until it wants this many threads.
MAX_WANTED_IN_A_BLOCK = 2048

# A longer kernel takes minutes to compile.
MAX_ROWS = 20_000
# Tasks that fetch the same numbers share a thread, as long as they have at most this many inputs.
MAX_BUNDLED_INPUTS = 50

PerNode = Int[np.ndarray, " nodes"]
Live = Bool[np.ndarray, " nodes"]


class Team(NamedTuple):
    """``size`` threads in ``blocks`` blocks, which are a cluster or else meet through memory."""

    size: int
    blocks: int = 1
    clustered: bool = False

    @property
    def block(self) -> int:
        """The threads of a block."""
        return SMALL_BLOCK if self.size <= WARP else self.size // self.blocks

    @property
    def games(self) -> int:
        """The games of a block."""
        return max(1, self.block // self.size)

    @property
    def registers(self) -> int:
        """Those that a thread may have. Each quarter of a processor holds whole warps."""
        warps = math.ceil(self.block / (4 * WARP))
        return min(REGISTERS // (4 * WARP * warps) // 8 * 8, MAX_REGISTERS)

    @property
    def cooperative(self) -> bool:
        """Whether its blocks wait for each other, so that all must be on the card at once."""
        return self.blocks > 1 and not self.clustered

    def __str__(self) -> str:
        if self.size <= WARP:
            return "a thread" if self.size == 1 else "a warp"
        if self.blocks == 1:
            return f"a block of {self.size} threads"
        whole = "cluster" if self.clustered else "grid"
        return f"a {whole} of {self.blocks} blocks of {self.block} threads"


def team_for(numbers: int, infosets: int, card: Card) -> Team:
    """A thread for each infoset of one player, and more if the payoffs need their registers."""
    if numbers <= MAX_NUMBERS_ALONE:
        return Team(1)
    wanted = max(infosets, math.ceil(numbers / NUMBERS_PER_THREAD))
    blocks, clustered = 1, False
    if wanted > MAX_WANTED_IN_A_BLOCK:
        blocks = math.ceil(wanted / FULL_BLOCK)
        clustered = wanted <= 2 * card.cluster * FULL_BLOCK
        blocks = min(2 ** math.ceil(math.log2(blocks)), card.cluster) if clustered else blocks
        blocks = min(blocks, card.processors)
    return Team(
        blocks * min(whole_warps(math.ceil(wanted / blocks)), FULL_BLOCK), blocks, clustered
    )


def whole_warps(threads: int) -> int:
    return WARP * math.ceil(threads / WARP)


class Row(NamedTuple):
    """One line of the kernel: ``threads``, in order, compute these ``members`` of an operation.

    All of ``span`` run it, since whole warps cost no more. The other threads' results go unused.
    """

    operation: Operation
    members: Int[np.ndarray, " threads"]
    threads: Int[np.ndarray, " threads"]
    span: range


class Placement(NamedTuple):
    """The rows, and for each node that is computed the number of its row and its thread."""

    team: Team
    rows: list[Row]
    row: PerNode
    thread: PerNode


class _Tasks(NamedTuple):
    """Each node's task or -1, and for each task what decides where it goes.

    Attributes:
        origin: The operation at which it begins, in rising order. A family has the same one.
        inputs: How many numbers it takes from the inputs: its state, or its payoffs.
        fetches: How many it takes from other tasks.
        digest: A hash of which those are.
    """

    of_node: PerNode
    origin: Int[np.ndarray, " tasks"]
    inputs: Float[np.ndarray, " tasks"]
    fetches: Float[np.ndarray, " tasks"]
    digest: Float[np.ndarray, " tasks"]


def place(graph: Graph, card: Card, team: Team | None = None) -> Placement:
    live = _live(graph)
    tasks = _tasks(graph, live)
    holds_state = np.array([own.kind == HELD for own in graph.operations])
    origins, firsts, sizes = np.unique(tasks.origin, return_index=True, return_counts=True)
    numbers = sum(int(live[own.nodes].sum()) for own in graph.operations if own.kind == INPUT)
    team = team or team_for(numbers, int(sizes[holds_state[origins]].max(initial=1)), card)
    families = [slice(first, first + size) for first, size in zip(firsts, sizes, strict=True)]
    # Within a section the heaviest go first, so that the light ones can fill the gaps.
    load = np.maximum.reduceat(tasks.inputs + tasks.fetches, firsts)
    order = np.lexsort((-load, np.array([graph.operations[own].section for own in origins])))
    seat = _seats(tasks, [families[k] for k in order], team.size)

    placement = Placement(team, [], np.full(graph.size, -1, np.int32), np.zeros_like(tasks.of_node))
    for operation in graph.operations:
        members = np.flatnonzero(live[operation.nodes])
        if operation.role == Role.GIVEN or not len(members):
            continue
        if operation.kind == UNIFORM or team.size == 1:
            rows = [
                Row(operation, own, np.zeros(1, int), range(team.size)) for own in members[:, None]
            ]
        else:
            seats = seat[tasks.of_node[operation.first + members]]
            rows = list(_rows(operation, members, seats, team.size))
        for row in rows:
            placement.row[operation.first + row.members] = len(placement.rows)
            placement.thread[operation.first + row.members] = row.threads
            placement.rows.append(row)
        if len(placement.rows) > MAX_ROWS:
            raise Declined(f"the kernel would have more than {MAX_ROWS:,} lines")
    return placement


def _live(graph: Graph) -> Live:
    live = np.zeros(graph.size, bool)
    for operation in reversed(graph.operations):
        live[operation.nodes] |= operation.role not in (Role.GIVEN, Role.VALUE)
        live[node(operation.operands.compress(live[operation.nodes], axis=1))] = True
    return live


def _tasks(graph: Graph, live: Live) -> _Tasks:
    from scipy.sparse import coo_array, csgraph

    # A node inherits the label of an operand, so only the few links between labels are searched.
    label, origin, count = np.full(graph.size, -1, np.int32), [], 0
    links, inputs, fetches = ([np.zeros((2, 0), np.int32)] for _ in range(3))
    for number, operation in enumerate(graph.operations):
        if operation.kind < LOOSE:
            continue
        members = np.flatnonzero(live[operation.nodes])
        operands = operation.operands.take(members, axis=1)
        kinds, nodes = kind(operands), node(operands)
        labels = np.where(kinds >= LOOSE, label.take(nodes), -1)
        own = labels.max(0)
        new = np.flatnonzero(own < 0)
        own[new], count = count + np.arange(len(new)), count + len(new)
        label[operation.first + members] = own
        origin.append(np.full(len(new), number, np.int32))
        for pairs, others, chosen in (
            (links, labels, (labels >= 0) & (labels != own)),
            (inputs, nodes, kinds == INPUT),
            (fetches, nodes, kinds == FETCHED),
        ):
            if chosen.any():
                pairs.append(np.stack([np.broadcast_to(own, chosen.shape)[chosen], others[chosen]]))
    ends, (takers, _), (fetchers, fetched) = map(np.hstack, (links, inputs, fetches))
    linked = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(count, count))
    found, component = csgraph.connected_components(linked, directed=False)
    earliest = np.full(found, count)
    np.minimum.at(earliest, component, np.arange(count))
    task, earliest = earliest.argsort().argsort().astype(np.int32)[component], np.sort(earliest)
    totals = (
        np.bincount(task[owners], weights, len(earliest)).astype(float)
        for owners, weights in ((takers, None), (fetchers, None), (fetchers, np.sqrt(fetched)))
    )
    of_node = np.hstack([task, -1]).astype(np.int32).take(label)
    return _Tasks(of_node, np.concatenate(origin)[earliest], *totals)


def _seats(tasks: _Tasks, families: Sequence[slice], threads: int) -> Int[np.ndarray, " tasks"]:
    """A family takes consecutive threads, in several turns if it must.

    A task's seat is its turn times the number of threads, plus its thread. A turn goes to the warps
    that have the fewest numbers and addresses to keep, which evens out both time and registers.
    """
    if threads <= WARP:
        return np.arange(len(tasks.origin)) - np.searchsorted(tasks.origin, tasks.origin)
    seats, busy = np.zeros(len(tasks.origin), int), np.zeros(threads // WARP)
    for family in families:
        bundle = _bundles(tasks.inputs[family], tasks.digest[family])
        load, seat = np.bincount(bundle, tasks.inputs[family]), []
        # A bundle's tasks have the same addresses, each half as large as a number.
        load += np.bincount(bundle, tasks.fetches[family]) / np.bincount(bundle) / 2
        for first in range(0, len(load), threads):
            turn = load[first : first + threads]
            added = np.maximum.reduceat(turn, np.arange(0, len(turn), WARP))
            windows = sliding_window_view(busy, len(added)) + added
            warp = np.lexsort((np.square(windows).sum(1), windows.max(1)))[0]
            busy[warp : warp + len(added)] += added
            seat.append(first + WARP * warp + np.arange(len(turn)))
        seats[family] = np.concatenate(seat)[bundle]
    return seats


def _bundles(
    inputs: Float[np.ndarray, " tasks"], digest: Float[np.ndarray, " tasks"]
) -> Int[np.ndarray, " tasks"]:
    """Numbers the bundles of a family. The sums of one deal then load each plan only once."""
    if not (digest.all() and inputs.all()):
        return np.arange(len(digest))
    _, first, group, counts = np.unique(
        digest, return_index=True, return_inverse=True, return_counts=True
    )
    alike, most = np.gcd.reduce(counts), int(MAX_BUNDLED_INPUTS // inputs.max())
    size = max((k for k in range(1, most + 1) if alike % k == 0), default=1)
    order = np.argsort(first[group], kind="stable")
    return np.unique(order[::size], return_inverse=True)[1][np.argsort(order) // size]


def _rows(
    operation: Operation, members: Int[np.ndarray, " n"], seat: Int[np.ndarray, " n"], threads: int
) -> Iterator[Row]:
    """A row has the k-th node of each seat of one turn: the k-th action of many infosets."""
    by_seat = seat.argsort(kind="stable")
    members, (turns, thread) = members[by_seat], np.divmod(seat[by_seat], threads)
    changes = (thread[1:] != thread[:-1]) | (turns[1:] != turns[:-1])
    edges = np.concatenate([[True], changes, [True]]).nonzero()[0]
    firsts, counts = edges[:-1], edges[1:] - edges[:-1]
    for turn in range(turns[0], turns[-1] + 1):
        in_turn = turns[firsts] == turn
        for rank in range(counts[in_turn].max(initial=0)):
            own = firsts[in_turn & (counts > rank)] + rank
            low, high = thread[own[[0, -1]]].tolist()
            span = range(low - low % WARP, min(whole_warps(high + 1), threads))
            yield Row(operation, members[own], thread[own], span)
