"""Gives every node a thread, and joins nodes of different threads into rows that run as one.

Nodes that reach each other with no gather between them form a task, which stays in the registers of
one thread. In a tabular solver a task is all the work of one infoset, or one sum of payoffs.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from numpy.lib.stride_tricks import sliding_window_view

from solvers.engine.resident.arithmetic import Declined
from solvers.engine.resident.graph import (
    HELD,
    INPUT,
    LOOSE,
    UNIFORM,
    Graph,
    Operation,
    Role,
    kind,
    node,
)
from solvers.engine.resident.teams import WARP, Card, Team, team_for, whole_warps

# A longer kernel takes minutes to compile.
MAX_ROWS = 20_000

PerNode = Int[np.ndarray, " nodes"]
Live = Bool[np.ndarray, " nodes"]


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


def place(graph: Graph, card: Card, team: Team | None = None) -> Placement:
    live = _live(graph)
    task, origin = _tasks(graph, live)
    holds_state = np.array([own.kind == HELD for own in graph.operations])
    origins, sizes = np.unique(origin, return_counts=True)
    numbers = sum(int(live[own.nodes].sum()) for own in graph.operations if own.kind == INPUT)
    team = team or team_for(numbers, int(sizes[holds_state[origins]].max(initial=1)), card)
    # What the state's own tasks do falls in other phases than the rest.
    work = np.bincount(task[task >= 0], minlength=len(origin)) * ~holds_state[origin]
    seat = _seats(sizes, work, team.size)

    placement = Placement(team, [], np.full(graph.size, -1, np.int32), np.zeros_like(task))
    for operation in graph.operations:
        members = np.flatnonzero(live[operation.nodes])
        if operation.role == Role.GIVEN or not len(members):
            continue
        if operation.kind == UNIFORM or team.size == 1:
            rows = [
                Row(operation, own, np.zeros(1, int), range(team.size)) for own in members[:, None]
            ]
        else:
            rows = list(_rows(operation, members, seat[task[operation.first + members]], team.size))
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
        live[operation.nodes] |= operation.role in (Role.EFFECT, Role.OUTPUT)
        live[node(operation.operands.compress(live[operation.nodes], axis=1))] = True
    return live


def _tasks(graph: Graph, live: Live) -> tuple[PerNode, Int[np.ndarray, " tasks"]]:
    """Each node's task or -1, and the operation at which each task begins, in rising order."""
    from scipy.sparse import coo_array, csgraph

    # A node inherits the label of an operand, so only the few links between labels are searched.
    label, origin, links, count = np.full(graph.size, -1, np.int32), [], [], 0
    for number, operation in enumerate(graph.operations):
        if operation.kind < LOOSE:
            continue
        members = np.flatnonzero(live[operation.nodes])
        operands = operation.operands.take(members, axis=1)
        labels = np.where(kind(operands) >= LOOSE, label[node(operands)], -1)
        own = labels.max(0)
        differs = (labels >= 0) & (labels != own)
        links.append(np.stack([labels[differs], np.broadcast_to(own, labels.shape)[differs]]))
        new = np.flatnonzero(own < 0)
        own[new], count = count + np.arange(len(new)), count + len(new)
        label[operation.first + members] = own
        origin.append(np.full(len(new), number))
    ends = np.concatenate(links, axis=1)
    linked = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(count, count))
    component = csgraph.connected_components(linked, directed=False)[1]
    earliest = np.unique(component, return_index=True)[1][component]
    earliest, task = np.unique(earliest, return_inverse=True)
    return np.append(task, -1).astype(np.int32)[label], np.concatenate(origin)[earliest]


def _seats(
    sizes: Int[np.ndarray, " families"], work: Int[np.ndarray, " tasks"], threads: int
) -> Int[np.ndarray, " tasks"]:
    """Tasks that begin together take consecutive threads, in several turns if they must.

    A task's seat is its turn times the number of threads, plus its thread. A family goes to the
    warps with the least work so far, which evens out both time and registers.
    """
    if threads <= WARP:
        return np.concatenate([np.arange(size) for size in sizes])
    seats, busy = [], np.zeros(threads // WARP)
    for family in np.split(work, np.cumsum(sizes)[:-1]):
        for first in range(0, len(family), threads):
            turn = family[first : first + threads]
            windows = sliding_window_view(busy, whole_warps(len(turn)) // WARP)
            warp = np.lexsort((windows.sum(1), windows.max(1)))[0]
            busy[warp : warp + windows.shape[1]] += turn.max()
            seats.append(first + WARP * warp + np.arange(len(turn)))
    return np.concatenate(seats)


def _rows(
    operation: Operation, members: Int[np.ndarray, " n"], seat: Int[np.ndarray, " n"], threads: int
) -> Iterator[Row]:
    """A row has the k-th node of each seat of one turn: the k-th action of many infosets."""
    by_seat = np.argsort(seat, kind="stable")
    seats = seat[by_seat]
    rank = np.arange(len(seats)) - np.searchsorted(seats, seats)
    key = seats // threads * len(seats) + rank
    order = np.argsort(key, kind="stable")
    for own in np.split(by_seat[order], 1 + np.flatnonzero(np.diff(key[order]))):
        thread = seat[own] % threads
        low, high = int(thread[0]), int(thread[-1])
        span = range(low - low % WARP, min(whole_warps(high + 1), threads))
        yield Row(operation, members[own], thread, span)
