"""A tree with fewer actions. Host side, NumPy."""

import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int

from jaxgames.rules.tree import CHANCE, TERMINAL, Tree, along_paths


def pruned(
    tree: Tree, kept: Sequence[Bool[np.ndarray, "_ _"]], name: str
) -> tuple[Tree, Int[np.ndarray, " Z"], Int[np.ndarray, " C"]]:
    """The tree of the ``kept`` actions, and the old numbers of its terminals and chance nodes."""
    cut, action = np.zeros(len(tree.parent), bool), tree.action.copy()
    for player, mask in enumerate(kept):
        moved = 1 + np.flatnonzero(tree.player[tree.parent[1:]] == player)
        cell = tree.row[tree.parent[moved]], tree.action[moved]
        cut[moved], action[moved] = ~mask[cell], np.cumsum(mask, axis=1)[cell] - 1

    nodes = np.flatnonzero(~along_paths(tree.parent, cut, np.logical_or))
    mover, row, origins = tree.player[nodes], tree.row[nodes], {}
    for who in (*range(tree.num_players), CHANCE, TERMINAL):
        # Cutting a branch can change the order in which infosets are first visited.
        old, visit, new = np.unique(row[mover == who], return_index=True, return_inverse=True)
        order = np.argsort(visit)
        origins[who], row[mover == who] = old[order], np.argsort(order)[new]
    smaller = Tree(
        parent=np.hstack([-1, np.searchsorted(nodes, tree.parent[nodes[1:]])]).astype(np.int32),
        action=action[nodes],
        player=mover,
        row=row,
        infosets=tuple(
            tuple(names[old] for old in origins[p]) for p, names in enumerate(tree.infosets)
        ),
        actions=tuple(
            tuple(tuple(itertools.compress(labels[old], kept[p][old])) for old in origins[p])
            for p, labels in enumerate(tree.actions)
        ),
        outcomes=tuple(tree.outcomes[old] for old in origins[CHANCE]),
        name=name,
    )
    return smaller, origins[TERMINAL], origins[CHANCE]
