"""The betting of one street, as instructions for a kernel. Host side.

They go down a subtree with the other's reach, value its terminals some at a time, and go back up
as soon as a node's children have their values. So only a few rows over hands are alive at once,
each in a numbered *slot*, however large the tree is.

An instruction is a head ``(slot, index, operation, count)`` and then ``count`` operands
``(slot, index, target, flag)``:

=========  ====================================  ===========================================
Operation  Head                                  Each operand
=========  ====================================  ===========================================
ENTER      slot for the reach; entry
SPLIT      slot of the reach; other's decision   slot for the action's reach; its row
EXIT                                             slot of the reach; deal; slot for the value
FOLDS,                                           slot of the reach; node; slot for the value;
SHOWDOWNS                                        whether the player has folded
SUM        slot for the value                    slot of a child's value
CHOOSE     slot for the value; own decision      slot of the action's value; its row
LEAVE                                            slot of the value; entry
=========  ====================================  ===========================================

The flag of a value says whether a best response could gain below it. A slot is free again after its
last reading, so an instruction must read each hand's entries before it writes them. A group of
terminals may be valued in parts, in order.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxgames.layouts.streets import Street
from jaxgames.rules.public_tree import COMPARISON, CONSTANT, DEAL, PublicTree

ENTER, SPLIT, EXIT, FOLDS, SHOWDOWNS, SUM, CHOOSE, LEAVE = range(8)
Word = tuple[int, int, int, int]


class Code(NamedTuple):
    """Instructions, and how many slots they name."""

    words: Int[np.ndarray, "words 4"]
    slots: int


class Writer:
    """Writes one player's instructions for some subtrees of a street.

    Args:
        tree: The betting.
        streets: Each player's layout of the street.
        player: Whose values to compute.
        lanes: How many terminals of one kind to value together.
    """

    def __init__(
        self, tree: PublicTree, streets: Sequence[Street], player: int, lanes: int
    ) -> None:
        self.tree, self.streets, self.player, self.lanes = tree, streets, player, lanes
        self.mover, self.parent = tree.player.tolist(), tree.parent.tolist()
        self.number = {
            node: k
            for nodes in (streets[0].deals, *(own.decisions for own in streets))
            for k, node in enumerate(nodes.tolist())
        }

    def code(self, nodes: Sequence[int]) -> Code:
        """For whole subtrees, in preorder."""
        self.free: list[int] = []
        self.readers: list[int] = []
        self.reach: dict[int, int] = {}
        self.values: dict[int, tuple[int, bool]] = {}
        self.unvalued: dict[int, int] = {}
        words = np.array(list(self._words(nodes)), np.int32)
        return Code(words, len(self.readers))

    def _words(self, nodes: Sequence[int]) -> Iterator[Word]:
        waiting: dict[int, list[int]] = collections.defaultdict(list)
        for node in nodes:
            yield from self._down(node)
            if (kind := self.mover[node]) < 0:
                waiting[kind].append(node)
                if kind == DEAL or len(waiting[kind]) == self.lanes:
                    yield from self._ends(kind, waiting.pop(kind))
        for kind, ends in waiting.items():
            yield from self._ends(kind, ends)

    def _down(self, node: int) -> Iterator[Word]:
        if self._is_entry(node):
            self.reach[node] = self._new_slot()
            yield self.reach[node], self.streets[0].entry_at[node], ENTER, 0
        if (mover := self.mover[node]) < 0:
            return
        children = self.tree.children[node]
        self.unvalued[node] = len(children)
        if mover == self.player:
            self.readers[self.reach[node]] += len(children) - 1
            self.reach |= dict.fromkeys(children, self.reach[node])
            return
        yield self._read(self.reach[node]), self.number[node], SPLIT, len(children)
        for child, row in zip(children, self._rows(node), strict=False):
            self.reach[child] = self._new_slot()
            yield self.reach[child], row, 0, 0

    def _ends(self, kind: int, nodes: Sequence[int]) -> Iterator[Word]:
        yield 0, 0, {DEAL: EXIT, CONSTANT: FOLDS, COMPARISON: SHOWDOWNS}[kind], len(nodes)
        yield from map(self._end, nodes)
        for node in nodes:
            yield from self._up(node)

    def _end(self, node: int) -> Word:
        reach, value = self._read(self.reach[node]), self._new_slot()
        self.values[node] = value, self.mover[node] == DEAL
        folds = self.mover[self.parent[node]] == self.player
        return reach, self.number.get(node, node), value, folds

    def _up(self, node: int) -> Iterator[Word]:
        """Values the ancestors that waited only for this node."""
        while not self._is_entry(node):
            node = self.parent[node]
            self.unvalued[node] -= 1
            if self.unvalued[node]:
                return
            slots, gains = zip(*map(self.values.pop, self.tree.children[node]), strict=True)
            for slot in slots:
                self._read(slot)
            chooses, value = self.mover[node] == self.player, self._new_slot()
            self.values[node] = value, chooses or any(gains)
            yield value, self.number[node], CHOOSE if chooses else SUM, len(slots)
            for slot, row, gain in zip(slots, self._rows(node), gains, strict=False):
                yield slot, row, 0, gain
        slot, gain = self.values.pop(node)
        yield 0, 0, LEAVE, 1
        yield self._read(slot), self.streets[0].entry_at[node], 0, gain

    def _is_entry(self, node: int) -> bool:
        return not node or self.mover[self.parent[node]] == DEAL

    def _rows(self, node: int) -> list[int]:
        return self.streets[self.mover[node]].action_rows[self.number[node]].tolist()

    def _new_slot(self) -> int:
        """The slot that was freed last is the likeliest to be in the cache."""
        if not self.free:
            self.free.append(len(self.readers))
            self.readers.append(0)
        self.readers[self.free[-1]] = 1
        return self.free.pop()

    def _read(self, slot: int) -> int:
        self.readers[slot] -= 1
        if not self.readers[slot]:
            self.free.append(slot)
        return slot
