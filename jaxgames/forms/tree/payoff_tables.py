"""The tables of the sparse payoff operator.

For one player the operator is a sparse matrix: a row per own sequence, and a column per
combination of the others' sequences. Terminals that share a row and a column fold into one entry.
Rows with nearly the same columns (the deals behind one public history) form a dense group, which
gathers each column once. The other rows are groups of one, padded to a few lengths.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxgames.layouts.ragged import BLOCK_COST, RaggedSum, padded_sizes, ragged_sum, rank_within

MIN_DENSITY = 0.6


class Groups(NamedTuple):
    """Groups of one shape.

    Attributes:
        rows: How many rows each group has.
        columns: Per other player, the slot of each column.
        terminals: Folds a zero and the terminals into the ``[columns, rows, groups]`` entries.
    """

    rows: int
    columns: Int[np.ndarray, "others columns groups"]
    terminals: RaggedSum


class PayoffTables(NamedTuple):
    """``order`` finds each slot among the ``[rows, groups]`` of every shape.

    The very first group is empty, and serves the slots at which no terminal lies.
    """

    shapes: tuple[Groups, ...]
    order: Int[np.ndarray, " S"]


def payoff_tables(
    own: Int[np.ndarray, " Z"], others: Int[np.ndarray, "others Z"], size: int
) -> PayoffTables:
    """The tables for terminals at the slots ``own`` (of ``size``) and ``others``."""
    combination = np.zeros(len(own), np.int64)
    for k, slots in enumerate(others):
        combination = _pairs(combination, slots)[1] if k else slots.astype(np.int64)
    example, entry_of_terminal = _pairs(own, combination)
    row, column = own[example], combination[example]

    group = _dense_groups(row, column, size)
    column_example, column_of_entry = _pairs(group[row], column)
    column_group = group[row[column_example]]
    column_rank = rank_within(column_group)

    used = np.unique(row)
    row_rank = np.zeros(size, np.int64)
    row_rank[used] = rank_within(group[used])
    num_rows = np.bincount(group[used], minlength=size)
    num_columns = np.bincount(column_group, minlength=size)
    if (single := num_rows == 1).any():
        num_columns[single] = padded_sizes(num_columns[single])

    shapes: list[Groups] = []
    order, start = np.zeros(size, np.int32), 0
    terminal_group, terminal_column = group[own], column_rank[column_of_entry[entry_of_terminal]]
    present = np.flatnonzero(num_rows)
    for first in present[_pairs(num_rows[present], num_columns[present])[0]]:
        rows, width = int(num_rows[first]), int(num_columns[first])
        member = (num_rows == rows) & (num_columns == width)
        empty = 0 if shapes else 1
        index, count = empty + np.cumsum(member) - 1, empty + int(member.sum())

        chosen = member[column_group]
        table = np.zeros((len(others), width, count), np.int32)
        slots = others[:, example[column_example[chosen]]]
        table[:, column_rank[chosen], index[column_group[chosen]]] = slots

        terminals = np.flatnonzero(member[terminal_group])
        cell = terminal_column[terminals].astype(np.int64) * rows + row_rank[own[terminals]]
        entries = cell * count + index[terminal_group[terminals]]
        shapes.append(Groups(rows, table, ragged_sum(entries, terminals + 1, width * rows * count)))

        own_slots = used[member[group[used]]]
        order[own_slots] = start + row_rank[own_slots] * count + index[group[own_slots]]
        start += rows * count
    return PayoffTables(tuple(shapes), order)


def _pairs(
    left: Int[np.ndarray, " n"], right: Int[np.ndarray, " n"]
) -> tuple[Int[np.ndarray, " distinct"], Int[np.ndarray, " n"]]:
    """One index for each distinct pair, in sorted order, and the number of every pair."""
    key = left.astype(np.int64) * (int(right.max()) + 1) + right
    return np.unique(key, return_index=True, return_inverse=True)[1:]


def _dense_groups(
    row: Int[np.ndarray, " entries"], column: Int[np.ndarray, " entries"], size: int
) -> Int[np.ndarray, " S"]:
    """Labels each row with the first row of its group."""
    label = np.arange(size)
    # A dense component has a small diameter, so two rounds of spreading labels find it.
    for _ in range(2):
        lowest = np.full(column.max() + 1, size)
        np.minimum.at(lowest, column, label[row])
        np.minimum.at(label, row, lowest[column])
    entries = np.bincount(label[row], minlength=size)
    rows = np.bincount(label[np.unique(row)], minlength=size)
    columns = np.bincount(label[row[_pairs(label[row], column)[0]]], minlength=size)
    dense = entries >= MIN_DENSITY * rows * columns
    # A shape is worth its own kernels only if it saves enough gathers.
    shape = _pairs(rows, columns)[1]
    saved = np.bincount(shape, dense * (entries - columns))
    keep = (dense & (saved[shape] >= max(BLOCK_COST, len(row) // 32)))[label]
    first = np.full(size, size)
    np.minimum.at(first, label, np.arange(size))
    return np.where(keep, first[label], np.arange(size))
