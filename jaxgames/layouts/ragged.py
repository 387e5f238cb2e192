"""Index tables that turn ragged sums and path products into a few dense gathers."""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Int, Integer

# What one more block costs, in padded entries: a kernel launch, and time to compile it.
BLOCK_COST = 256


def padded_sizes(
    sizes: Int[np.ndarray, " n"], block_cost: int = BLOCK_COST
) -> Int[np.ndarray, " n"]:
    """Rounds sizes up to a few distinct ones, trading padding against the number of blocks."""
    distinct, inverse, counts = np.unique(sizes, return_inverse=True, return_counts=True)
    # Large tables bear more padding, so that the number of blocks does not grow with the game.
    block_cost = max(block_cost, int(sizes.sum()) // 16)
    before = np.concatenate([[0], np.cumsum(counts)])
    cost, start = np.zeros(len(distinct) + 1, np.int64), np.zeros(len(distinct) + 1, np.int64)
    for end, size in enumerate(distinct.astype(np.int64), 1):
        options = cost[:end] + (before[end] - before[:end]) * size + block_cost
        start[end], cost[end] = options.argmin(), options.min()
    padded, end = distinct.copy(), len(distinct)
    while end:
        padded[start[end] : end] = distinct[end - 1]
        end = int(start[end])
    return padded[inverse]


def rank_within(group: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """For each item, how many earlier items belong to its group."""
    order, counts = _grouped(group), np.bincount(group)
    rank = np.empty(len(group), np.int32)
    rank[order] = np.arange(len(group)) - np.repeat(np.cumsum(counts) - counts, counts)
    return rank


def _grouped(group: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """A stable ``argsort``. NumPy sorts plain numbers several times faster than it does that."""
    keys = group.astype(np.int64)
    keys <<= 32
    keys |= np.arange(len(group), dtype=np.int32)
    keys.sort()
    keys &= 2**32 - 1
    return keys


def runs(values: Int[np.ndarray, " n"]) -> list[tuple[int, int]]:
    """The start and end of each run of equal values."""
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return list(itertools.pairwise(edges)) if len(values) else []


class RaggedSum(NamedTuple):
    """Sums segments of a vector whose entry 0 is zero, and so serves as padding.

    Attributes:
        tables: Each gives the sums ``source[table].sum(0)``.
        order: Where each segment lies in a zero followed by all those sums. None if the only
            table has one column per segment, in order.
    """

    tables: tuple[Integer[np.ndarray | Array, "terms sums"], ...]
    order: Integer[np.ndarray | Array, " segments"] | None


def ragged_sum(
    segment: Int[np.ndarray, " n"], source: Int[np.ndarray, " n"], num_segments: int
) -> RaggedSum:
    """The tables that add entry ``source[k]`` to the sum ``segment[k]``."""
    counts, terms = np.bincount(segment, minlength=num_segments), source[_grouped(segment)]
    starts = np.cumsum(counts) - counts

    def table_of(members: Int[np.ndarray, " sums"] | slice, size: int) -> Int[np.ndarray, "_ _"]:
        rank = np.arange(size)[:, None]
        is_term = rank < counts[members]
        table = np.zeros(is_term.shape, np.int32)
        table[is_term] = terms[(starts[members] + rank)[is_term]]
        return table

    longest = int(counts.max(initial=1))
    if longest * num_segments <= len(segment) + num_segments + BLOCK_COST:
        return RaggedSum((table_of(slice(None), longest),), None)
    filled = np.flatnonzero(counts)
    padded = padded_sizes(counts[filled])
    tables, order, start = [], np.zeros(num_segments, np.int32), 1
    for size in np.unique(padded).tolist():
        members = filled[padded == size]
        order[members] = start + np.arange(len(members))
        tables.append(table_of(members, size))
        start += len(members)
    return RaggedSum(tuple(tables), order)


class PathProduct(NamedTuple):
    """Multiplies factors along each path of a tree whose root has the factor 1.

    Attributes:
        rounds: Each replaces a vector by ``vector[table].prod(0)``. A round multiplies the length
            of path that is covered, so their number is logarithmic in the depth.
    """

    rounds: tuple[Int[np.ndarray, "factors nodes"], ...]


def path_product(parent: Int[np.ndarray, " n"], source: Int[np.ndarray, " n"]) -> PathProduct:
    """The tables for a tree with root 0 (its own parent), where node k has factor ``source[k]``."""
    rounds = []
    while True:
        ancestors = [np.arange(len(parent))]
        while len(ancestors) < 6 and parent[ancestors[-1]].any():
            ancestors.append(parent[ancestors[-1]])
        rounds.append(source[np.stack(ancestors)].astype(np.int32))
        parent, source = parent[ancestors[-1]], ancestors[0]
        if not parent.any():
            return PathProduct(tuple(rounds))
