"""Where a subgame lies in a factored game. Host side."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxgames.core.cuts import Cut, refuse_sizes
from jaxgames.core.parameters import Inheritance
from jaxgames.forms.public.cutting import Site, is_line
from jaxgames.forms.public.dealt.structure import factored_structure
from jaxgames.forms.public.dealt.subgames import FactoredSubgame


def cut_dealt(game: Any, player: int, infoset: Any, sizes: Mapping[str, Any]) -> Cut:
    """``Game.cut`` for a ``FactoredGame``."""
    refuse_sizes(game, sizes)
    whole = game.structure
    if whole.deck.hand_size == 2 and is_line(infoset):
        site = Site(whole, whole.find_decision(infoset), 0)
    else:
        site = Site.holding(game, player, infoset)
    structure = site.rooted(factored_structure(site.betting(), whole.deck, ""))
    nodes = site.node + np.arange(len(structure.betting.parent))
    inheritance = Inheritance.of(game.parametrization, "stakes", nodes)
    return site.cut(FactoredSubgame(structure, site.path(), inheritance))
