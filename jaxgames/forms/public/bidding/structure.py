"""The static part of a bidding game: every rising run of bids, times private hands. Host side."""

import dataclasses
import functools
from typing import Any

import numpy as np
from jaxtyping import Int

from jaxgames.errors import GameError
from jaxgames.forms.public.structure import PublicStructure
from jaxgames.forms.public.treeplex import PublicTreeplex
from jaxgames.layouts.streets import Boards, Order, lay_out_streets
from jaxgames.rules.public_tree import DEAL, PublicTree
from jaxgames.rules.tree import Labels

CHALLENGE = "liar"
# Each bid more doubles the game. This many make a million decisions for each hand.
MAX_BIDS = 20


class BiddingTree(PublicTree):
    """The players take turns to bid higher or to challenge. Each bid has its kind of terminal.

    Attributes:
        bids: The labels of the bids, from the lowest.
        action: The bid that leads to each node; -1 for the root, and ``len(bids)`` for a challenge.
        facing: In a subgame, who faces the lowest bid, which is then the action of the root.
    """

    bids: Labels
    facing: int | None
    action: Int[np.ndarray, " N"]

    def __init__(self, bids: Labels, facing: int | None = None) -> None:
        parent, action, depth = np.zeros((3, 0), np.int32)
        # The openings from a bid on are that bid, followed by the higher openings or a challenge,
        # and then the higher openings themselves. Each hangs from -1.
        for bid in reversed(range(len(bids))):
            beside = np.where(parent < 0, -1, parent + len(parent) + 2)
            parent = np.r_[-1, parent + 1, 0, beside]
            action = np.r_[bid, action, len(bids), action]
            depth = np.r_[1, depth + 1, 2, depth]
        if facing is None:
            parent, action, depth = np.r_[-1, parent + 1], np.r_[-1, action], np.r_[0, depth]
        else:
            parent, action, depth = (
                x[: 2 ** len(bids)] for x in (parent, action, depth - 1 + facing)
            )
        player = np.where(action == len(bids), DEAL - 1 - action[parent], depth % 2)
        vars(self).update(bids=bids, facing=facing, parent=parent, player=player, action=action)

    def content(self) -> tuple[Any, ...]:
        return (self.bids,) if self.facing is None else (self.bids, self.facing)

    @functools.cached_property
    def labels(self) -> Labels:  # type: ignore[override]
        return ("", *np.array([*self.bids, CHALLENGE], object)[self.action[1:]])

    def actions(self, node: int) -> Labels:
        if self.player[node] < 0:
            return ()
        last = self.action[node]
        return (*self.bids[last + 1 :], CHALLENGE) if last >= 0 else self.bids

    def after(self, line: Labels) -> int | None:
        """The decision after some bids, if they can be made in that order."""
        node = 0
        for label in line:
            if label not in self.bids[self.action[node] + 1 :]:
                return None
            skipped = range(self.action[node] + 1, self.bids.index(label))
            node += 1 + sum(2 ** (len(self.bids) - bid) for bid in skipped)
        return node


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class BiddingStructure(PublicStructure):
    """``hands`` names the hands that either player may hold."""

    betting: BiddingTree
    hands: Labels

    def shape(self) -> tuple[Any, ...]:
        return *self.betting.content(), self.hands


@functools.lru_cache(maxsize=2)
def bidding_structure(
    bids: Labels, hands: Labels, name: str, facing: int | None = None
) -> BiddingStructure:
    check_size(name, len(bids))
    tree, boards, treeplexes = BiddingTree(bids, facing), [Boards(np.zeros(1, np.int32))], []
    for player in range(2):
        laid = lay_out_streets(tree.parent, tree.street, tree.player == player, boards, len(hands))
        treeplexes.append(PublicTreeplex(tree, Order.plain(laid), hands, lambda *_: ()))
    return BiddingStructure(tuple(treeplexes), name, tree, hands)


def check_size(game: str, bids: int) -> None:
    """Refuses a game with too many bids, before anything is allocated."""
    if bids > MAX_BIDS:
        raise GameError(f"{game} has {bids:,} bids, past the limit of {MAX_BIDS}")
