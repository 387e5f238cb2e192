"""A tree as plain data and arrays, from which it is rebuilt without its rules. Host side."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxgames.errors import GameError
from jaxgames.rules.tree import Labels, Tree, follow_parents

_NODE_TABLES = ("parent", "action", "player", "row")


def pack_tree(tree: Tree) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    structure = {name: getattr(tree, name) for name in ("infosets", "actions", "outcomes")}
    structure["has_features"] = tree.features is not None
    return structure, {name: getattr(tree, name) for name in _NODE_TABLES}


def unpack_tree(structure: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Tree:
    shared: dict[Labels, Labels] = {}

    def labels(rows: Sequence[Sequence[str]]) -> tuple[Labels, ...]:
        return tuple(shared.setdefault(row, row) for row in map(tuple, rows))

    parent, action, player, row = (
        arrays[key].astype(np.int32, casting="same_kind") for key in _NODE_TABLES
    )
    if not _is_tree(parent, action):
        raise GameError("the file is damaged: its nodes do not form a tree")
    infosets = tuple(map(tuple, structure["infosets"]))
    actions, outcomes = tuple(map(labels, structure["actions"])), labels(structure["outcomes"])
    name, load = structure["name"], structure["load"]
    features = functools.partial(_features, load, name, infosets)
    kept = features if structure["has_features"] else None
    return Tree(parent, action, player, row, infosets, actions, outcomes, name, kept)


def _is_tree(parent: Int[np.ndarray, " N"], action: Int[np.ndarray, " N"]) -> bool:
    """Whether nodes follow their parents, and siblings count up from 0."""
    nodes, by_parent = np.arange(len(parent)), np.argsort(parent, kind="stable")
    eldest = np.searchsorted(parent[by_parent], parent[by_parent])
    return follow_parents(parent) and np.array_equal(action[by_parent], nodes - eldest)


def _features(
    load: Callable[[str], Any], name: str, infosets: tuple[Labels, ...]
) -> tuple[Float[np.ndarray, "I F"], ...]:
    """Only networks need features, and they are large. The name determines them."""
    tree = getattr(load(name), "tree", None)
    if tree is None or tree.features is None or tree.infosets != infosets:
        raise GameError(f"the stored game is no longer the one that {name!r} loads")
    return tree.features()
