"""The instructions of ``kernel.steps``, as a GPU likes them. Host side.

Two more operations take the place of FOLDS and SHOWDOWNS:

- PAY values terminals of both kinds. Each lane has one reach, and two operands like theirs: a
  showdown and a fold, with node 0 for none. So a call and the fold beside it cost one lane.
- FETCH lists the rows that are read before the next PAY but one, with the flag set for the player's
  own. They come from memory while the block values terminals.
"""

import itertools
from collections.abc import Iterator, Sequence

from jaxgames.poker.kernel.steps import CHOOSE, LEAVE, SPLIT, Word, Writer
from jaxgames.rules.public_tree import COMPARISON, CONSTANT, DEAL

PAY, FETCH = LEAVE + 1, LEAVE + 2
# With more slots than this in use, terminals do not wait for those of the next subtree.
CARRIED_SLOTS = 6


class BlockWriter(Writer):
    """Writes the instructions for a block of threads."""

    def _words(self, nodes: Sequence[int]) -> Iterator[Word]:
        ends = (node for node in nodes if self.mover[node] in (COMPARISON, CONSTANT))
        lanes = (list(own) for _, own in itertools.groupby(ends, self._source_of_reach))
        closing = {lane[-1]: lane for lane in lanes}
        stretches: list[list[Word]] = [[]]
        waiting: list[list[int]] = []
        for node in nodes:
            if waiting and self._is_entry(node) and self._slots_in_use() > CARRIED_SLOTS:
                stretches.append(list(self._pay(waiting)))
            stretches[-1] += self._down(node)
            if self.mover[node] == DEAL:
                stretches[-1] += self._ends(DEAL, [node])
            elif node in closing:
                waiting.append(closing[node])
            if len(waiting) == self.lanes or (waiting and node == nodes[-1]):
                stretches.append(list(self._pay(waiting)))
        for words in stretches:
            if rows := list(_rows_read(words)):
                yield from ((0, 0, FETCH, len(rows)), *rows)
            yield from words

    def _slots_in_use(self) -> int:
        return len(self.readers) - len(self.free)

    def _source_of_reach(self, node: int) -> int:
        is_own = self.mover[self.parent[node]] == self.player
        return self.parent[node] if is_own else node

    def _pay(self, lanes: list[list[int]]) -> Iterator[Word]:
        yield 0, 0, PAY, 2 * self.lanes
        for lane in lanes:
            kinds = {self.mover[node]: node for node in lane}
            for kind in (COMPARISON, CONSTANT):
                yield self._end(kinds[kind]) if kind in kinds else (self.reach[lane[0]], 0, 0, 0)
        yield from [(self.reach[lanes[0][0]], 0, 0, 0)] * 2 * (self.lanes - len(lanes))
        for node in itertools.chain(*lanes):
            yield from self._up(node)
        lanes.clear()


def _rows_read(words: Sequence[Word]) -> Iterator[Word]:
    remaining = iter(words)
    for _, _, operation, count in remaining:
        for _, row, _, _ in itertools.islice(remaining, count):
            if operation in (SPLIT, CHOOSE):
                yield 0, row, 0, operation == CHOOSE
