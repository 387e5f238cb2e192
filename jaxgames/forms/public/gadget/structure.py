"""The static part of a gadget: a choice and its terminal, and then a public game. Host side."""

import dataclasses
import functools
from typing import Any

import numpy as np

from jaxgames.core.cuts import ENTER, LEAVE
from jaxgames.forms.public.structure import PublicStructure
from jaxgames.forms.public.treeplex import PublicTreeplex
from jaxgames.layouts.streets import Order, lay_out_streets
from jaxgames.rules.public_tree import PublicTree

# Node 0 is the choice and node 1 its terminal. The nodes of the base follow.
FIRST_NODE = 2


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class GadgetStructure(PublicStructure):
    """``base``, which the ``opponent`` may leave or enter with each hand."""

    base: PublicStructure
    opponent: int

    def shape(self) -> tuple[Any, ...]:
        return type(self.base).__name__, self.base.fingerprint, self.opponent


@functools.lru_cache(maxsize=2)
def gadget_structure(base: PublicStructure, opponent: int) -> GadgetStructure:
    inner, treeplexes = base.betting, []
    tree = PublicTree(
        parent=np.r_[-1, 0, 0, inner.parent[1:] + FIRST_NODE],
        # Leaving is a kind of terminal of its own.
        player=np.r_[opponent, inner.player.min() - 1, inner.player],
        labels=("", LEAVE, ENTER, *inner.labels[1:]),
    )
    for player, own in enumerate(base.treeplexes):
        boards = [street.boards for street in own.order.streets]
        # In the plain order, every hand has rows on the last street.
        boards[-1] = boards[-1]._replace(stand_in=None)
        moves = tree.player == player
        streets = lay_out_streets(tree.parent, tree.street, moves, boards, len(own.hands))
        treeplexes.append(PublicTreeplex(tree, Order.plain(streets), own.hands, own.cards))
    return GadgetStructure(tuple(treeplexes), "", tree, base, opponent)
