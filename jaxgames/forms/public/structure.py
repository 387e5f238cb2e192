"""The static part of any public game. Host side."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from jaxgames.core.structure import Structure
from jaxgames.forms.public.treeplex import PublicTreeplex, spoken
from jaxgames.rules.public_tree import PublicTree
from jaxgames.rules.tree import Labels


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PublicStructure(Structure):
    """Two players' infosets on one public tree. A subclass defines ``shape``.

    Attributes:
        line: In a subgame, the moves that lead to its root, with "" for each card. Like the name,
            it does not enter the fingerprint.
    """

    treeplexes: tuple[PublicTreeplex, ...]
    betting: PublicTree
    line: Labels = dataclasses.field(default=(), kw_only=True)

    def content(self) -> tuple[Any, ...]:
        return *super().content(), self.line

    def spoken_line(self, shown: Sequence[str]) -> str:
        """``line`` as it follows a hand, with the last of the cards that are shown at the root."""
        return spoken(self.line, shown[len(shown) - self.line.count("") :])

    def from_root(self, words: Sequence[str], shown: Sequence[str] = ()) -> Sequence[str]:
        """The words of a line that follow ``line``; all of them if they start at the root."""
        start = len(self.line)
        begins = [*map(str.lower, words[:start])] == self.spoken_line(shown).lower().split()
        # After "check", the words "check Ks" start at the root.
        goes_on = len(words) <= start or words[start].lower() in self.betting.actions(0)
        return words[start:] if begins and goes_on else words
