"""Where a subgame lies in a bidding game. Host side."""

from collections.abc import Mapping
from typing import Any

from jaxgames.core.cuts import Cut, refuse_sizes
from jaxgames.forms.public.bidding.structure import bidding_structure
from jaxgames.forms.public.bidding.subgames import BiddingSubgame
from jaxgames.forms.public.cutting import Site


def cut_bidding(game: Any, player: int, infoset: Any, sizes: Mapping[str, Any]) -> Cut:
    """``Game.cut`` for a ``BiddingGame``. The subgame has the last bid and the higher ones."""
    refuse_sizes(game, sizes)
    site, tree = Site.holding(game, player, infoset), game.structure.betting
    last = int(tree.action[site.node])
    bids, facing = (tree.bids, None) if last < 0 else (tree.bids[last:], player)
    structure = bidding_structure(bids, game.structure.hands, "", facing)
    return site.cut(BiddingSubgame(site.rooted(structure), site.path()))
