"""Where a subgame lies in a public game: below one node, on one board. Host side, NumPy."""

import dataclasses
import functools
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from jaxtyping import Int

from jaxgames.cards.betting import BettingTree
from jaxgames.core.cuts import Cut, Gadget, rows_named
from jaxgames.errors import GameError
from jaxgames.forms.public.gadget.game import PublicGadget
from jaxgames.forms.public.gadget.structure import FIRST_NODE, gadget_structure
from jaxgames.forms.public.structure import PublicStructure
from jaxgames.forms.public.subgames import Path, PublicSubgame
from jaxgames.forms.public.treeplex import PublicTreeplex
from jaxgames.rules.public_tree import DEAL

Part = TypeVar("Part", bound=PublicStructure)


class Site(NamedTuple):
    """A decision of a public game, on one board of its street."""

    structure: PublicStructure
    node: int
    board: int

    @classmethod
    def holding(cls, game: Any, player: int, infoset: Any) -> Self:
        """That of some infosets, which must share it."""
        order, sites = game.treeplex(player).order, set()
        for row in rows_named(game, player, infoset):
            street, board, decision, _ = order.locate(row)
            sites.add((int(order.streets[street].decisions[decision]), board))
        if len(sites) > 1:
            raise GameError(
                f"a factored game is cut at one public node, but {infoset!r} has several"
            )
        return cls(game.structure, *sites.pop())

    @property
    def street(self) -> int:
        return int(self.structure.betting.street[self.node])

    def betting(self) -> BettingTree:
        """The public tree from here on."""
        tree, node = self.structure.betting, self.node
        end = node + 1 + int(np.append(tree.parent[node + 1 :] < node, True).argmax())
        parent = np.hstack([-1, tree.parent[node + 1 : end] - node]).astype(np.int32)
        return BettingTree(parent, tree.player[node:end], ("", *tree.labels[node + 1 : end]))

    def rooted(self, part: Part) -> Part:
        """The structure of the subgame here, which knows the line to it."""
        line = (*self.structure.line, *self.structure.betting.line(self.node))
        return dataclasses.replace(part, line=line)

    def boards(self) -> list[Int[np.ndarray, " _"]]:
        """The boards that follow, for this street and each later one."""
        found = [np.array([self.board])]
        for street in self.structure.treeplexes[0].order.streets[self.street + 1 :]:
            found.append(np.flatnonzero(np.isin(street.boards.above, found[-1])))
        return found

    def path(self) -> Path:
        """The moves that lead here."""
        tree, players = self.structure.betting, self.structure.treeplexes
        rows: list[list[np.ndarray]] = [[], []]
        actions: list[list[int]] = [[], []]
        node, board = self.node, self.board
        while node:
            above = int(tree.parent[node])
            if (mover := tree.player[above]) == DEAL:
                board = players[0].order.streets[tree.street[node]].boards.above[board]
            else:
                rows[mover].append(players[mover].rows_at(above, board))
                actions[mover].append(int((tree.parent[above:node] == above).sum()))
            node = above
        return Path(
            self.node,
            np.array(self.board, np.int32),
            tuple(
                np.array(x, np.int32).reshape(-1, len(p.hands))
                for x, p in zip(rows, players, strict=True)
            ),
            tuple(np.array(own, np.int32) for own in actions),
        )

    def rows(self, part: PublicStructure) -> tuple[Int[np.ndarray, " _"], ...]:
        """Where the rows of a game with the same public tree from here on lie."""
        return tuple(map(self._rows, self.structure.treeplexes, part.treeplexes))

    def cut(self, make: PublicSubgame, *, same_actions: bool = True) -> Cut:
        rows = self.rows(make.structure) if same_actions else None
        return Cut(make, rows, functools.partial(public_gadget, make.structure))

    def _rows(self, whole: PublicTreeplex, part: PublicTreeplex) -> Int[np.ndarray, " _"]:
        found = np.empty(part.shape[0], np.int32)
        for number, (street, boards) in enumerate(
            zip(part.order.streets, self.boards(), strict=True)
        ):
            decisions = whole.order.streets[self.street + number].decisions
            kept = np.searchsorted(decisions, self.node + street.decisions)
            for new, old in enumerate(boards):
                (own,) = part.order.infosets(number, np.array([new]))
                (theirs,) = whole.order.infosets(self.street + number, np.array([old]))
                found[own[own >= 0]] = theirs[kept][own >= 0]
        return found


def public_gadget(subgame: PublicStructure, opponent: int) -> Gadget:
    """The gadget in which the opponent chooses with each hand."""
    structure = gadget_structure(subgame, opponent)
    choices = structure.treeplexes[opponent].order.infosets(0, np.array([0]))[0, 0]
    return Gadget(PublicGadget(structure), Site(structure, FIRST_NODE, 0).rows(subgame), choices)


def is_line(infoset: Any) -> bool:
    """Whether an infoset of hold'em is given without hands, by its line alone."""
    if not isinstance(infoset, str):
        return False
    words = infoset.lower().replace("/", " ").split()
    return not words or words[0].startswith(("check", "bet", "raise", "call", "fold", "all-in"))
