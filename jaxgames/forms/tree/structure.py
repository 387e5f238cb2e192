"""The static part of a tree: its sequences, and where they meet. Host side, NumPy."""

import dataclasses
import functools
from typing import Any

import numpy as np
from jaxtyping import Int

from jaxgames.core.structure import Structure, Treeplex, first_sequences
from jaxgames.errors import GameError
from jaxgames.forms.tree.payoff_tables import PayoffTables, payoff_tables
from jaxgames.layouts.ragged import PathProduct, path_product
from jaxgames.rules.tree import CHANCE, Tree, along_paths


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SparseStructure(Structure):
    """Decisions, and each player's last public sequence at each terminal."""

    terminal_sequences: Int[np.ndarray, "P Z"]

    def shape(self) -> tuple[Any, ...]:
        return *super().shape(), self.terminal_sequences

    @functools.cached_property
    def payoff_tables(self) -> tuple[PayoffTables, ...]:
        layouts = [treeplex.layout for treeplex in self.treeplexes]
        pairs = zip(layouts, self.terminal_sequences, strict=True)
        slots = np.stack([layout.slot[sequences] for layout, sequences in pairs])
        return tuple(
            payoff_tables(slots[player], np.delete(slots, player, axis=0), layout.size)
            for player, layout in enumerate(layouts)
        )


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TreeStructure(SparseStructure):
    """A sparse structure that keeps the tree it came from."""

    tree: Tree

    def shape(self) -> tuple[Any, ...]:
        return (self.tree.digest,)

    @functools.cached_property
    def depth(self) -> int:
        """How many moves the longest history has."""
        parent = self.tree.parent
        return int(along_paths(parent, (parent >= 0).astype(np.int32), np.add).max())

    @functools.cached_property
    def num_outcomes(self) -> Int[np.ndarray, " C"]:
        return np.fromiter(map(len, self.tree.outcomes), np.int32, len(self.tree.outcomes))

    @functools.cached_property
    def chance_paths(self) -> tuple[PathProduct, Int[np.ndarray, " Z"]]:
        """The paths of chance over a 1 followed by its table, and the path to each terminal."""
        tree, widths = self.tree, self.num_outcomes
        sequence = _last_sequences(tree, CHANCE, first_sequences(widths))
        parent = np.repeat(sequence[tree.player == CHANCE], widths)
        cell = 1 + np.flatnonzero(np.arange(widths.max(initial=1)) < widths[:, None])
        return path_product(np.hstack([0, parent]), np.hstack([0, cell])), sequence[tree.terminals]


def tree_structure(tree: Tree) -> TreeStructure:
    """Finds every player's sequences, and refuses a tree without perfect recall."""
    treeplexes, terminal_sequences = [], []
    for player, (names, labels) in enumerate(zip(tree.infosets, tree.actions, strict=True)):
        first = first_sequences(np.fromiter(map(len, labels), np.int32, len(labels)))
        sequence = _last_sequences(tree, player, first)
        nodes = np.flatnonzero(tree.player == player)
        rows = tree.row[nodes]
        first_visit = nodes[np.unique(rows, return_index=True)[1]]
        parent = sequence[first_visit]
        if len(forgetful := nodes[sequence[nodes] != parent[rows]]):
            row = tree.row[forgetful[0]]
            raise GameError(
                f"imperfect recall: player {player} reaches information set {names[row]!r} by "
                f"[{tree.path(first_visit[row])}] and by [{tree.path(forgetful[0])}], but what "
                "the player saw or did on these two paths differs"
            )
        treeplexes.append(Treeplex.listed(names, labels, parent))
        terminal_sequences.append(sequence[tree.terminals])
    return TreeStructure(tuple(treeplexes), tree.name, np.stack(terminal_sequences), tree)


def _last_sequences(tree: Tree, player: int, first: Int[np.ndarray, " I"]) -> Int[np.ndarray, " N"]:
    """The latest sequence of ``player`` at each node."""
    moved = 1 + np.flatnonzero(tree.player[tree.parent[1:]] == player)
    sequence = np.zeros(len(tree.parent), np.int32)
    sequence[moved] = first[tree.row[tree.parent[moved]]] + tree.action[moved]
    return sequence[tree.last_move(player)]
