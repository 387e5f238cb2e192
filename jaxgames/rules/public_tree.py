"""The moves of a game that all players see."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from jaxtyping import Int

from jaxgames.rules.digests import HashedByContent
from jaxgames.rules.tree import Labels, along_paths, follow_parents

DEAL = -1


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PublicTree(HashedByContent):
    """Nodes in depth-first preorder. A ``DEAL`` turns one public card, and has a single child.

    Attributes:
        parent: Each node's parent, and -1 for the root.
        player: Who moves at each node: a player or ``DEAL``. Lower numbers are kinds of terminal.
        labels: The action that leads to each node, and "" for the root or after a deal.
    """

    parent: Int[np.ndarray, " N"]
    player: Int[np.ndarray, " N"]
    labels: Labels

    def content(self) -> tuple[Any, ...]:
        return self.parent, self.player, self.labels

    @functools.cached_property
    def children(self) -> tuple[tuple[int, ...], ...]:
        children: list[list[int]] = [[] for _ in self.labels]
        for node in range(1, len(self.labels)):
            children[self.parent[node]].append(node)
        return tuple(map(tuple, children))

    @functools.cached_property
    def lines(self) -> tuple[Labels, ...]:
        """The labels on the way to each node."""
        lines: list[Labels] = [()]
        for node in range(1, len(self.labels)):
            lines.append((*lines[self.parent[node]], self.labels[node]))
        return tuple(lines)

    @functools.cached_property
    def street(self) -> Int[np.ndarray, " N"]:
        """How many deals lie above each node."""
        follows_deal = (self.player[self.parent] == DEAL) & (self.parent >= 0)
        return along_paths(self.parent, follows_deal.astype(np.int32), np.add)

    def line(self, node: int) -> Labels:
        """One entry of ``lines``."""
        labels = []
        while node:
            labels.append(self.labels[node])
            node = self.parent[node]
        return tuple(reversed(labels))

    def actions(self, node: int) -> Labels:
        return tuple(self.labels[child] for child in self.children[node])

    def to_plain(self) -> dict[str, Any]:
        """The tree as data that JSON can hold."""
        return {
            "parent": self.parent.tolist(),
            "player": self.player.tolist(),
            "labels": self.labels,
        }

    @classmethod
    def from_plain(cls, data: Mapping[str, Any]) -> Self:
        parent, player = (np.array(data[name], np.int32) for name in ("parent", "player"))
        if parent[0] != -1 or not follow_parents(parent):
            raise ValueError("a node of its betting tree does not follow its parent")
        return cls(parent, player, tuple(data["labels"]))
