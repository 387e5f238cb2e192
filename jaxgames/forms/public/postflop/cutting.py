"""Where a subgame lies in a postflop game, and its betting with other sizes. Host side.

A subgame keeps the abstract suits and the columns of its game. So its boards are those that follow
in the game, in the same order, and no showdown is ranked again.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Int

from jaxgames.cards.betting import BettingTree
from jaxgames.core.cuts import Cut
from jaxgames.errors import GameError
from jaxgames.forms.public.cutting import Site, is_line
from jaxgames.forms.public.postflop.footprint import Footprint, check_boards
from jaxgames.forms.public.postflop.runouts import SAME_SUITS
from jaxgames.forms.public.postflop.sizing import PostflopSizing
from jaxgames.forms.public.postflop.structure import postflop_structure
from jaxgames.forms.public.postflop.subgames import PostflopSubgame
from jaxgames.forms.public.postflop.terms import Terms
from jaxgames.tracing import is_visible


def cut_postflop(game: Any, player: int, infoset: Any, sizes: Mapping[str, Any]) -> Cut:
    """``Game.cut`` for a ``PostflopGame``."""
    whole, (site, suits) = game.structure, _locate(game, player, infoset)
    runout, boards = whole.runouts[site.street][site.board], site.boards()
    dealt = [suit for suit, _ in runout.dealt]
    pattern = tuple(count + dealt.count(suit) for suit, count in enumerate(whole.pattern))
    # On the river each hand has its own rows, so equivalent hands may come with unequal weights.
    symmetries = runout.symmetries if len(boards) > 1 else (SAME_SUITS,)
    sizing, betting, prices = (
        _resized(game, site, sizes) if sizes else (whole.sizing, site.betting(), None)
    )
    hands = tuple(tuple(own.tolist()) for own in whole.hands)
    check_boards(betting, len(boards[-1]), [*map(len, hands)])
    structure = postflop_structure(betting, pattern, symmetries, hands, whole.raked)
    Footprint.of(structure).check()
    structure = site.rooted(dataclasses.replace(structure, sizing=sizing))
    make = PostflopSubgame(structure, site.path(), boards[-1], suits, prices)
    return site.cut(make, same_actions=not sizes)


def _locate(game: Any, player: int, infoset: Any) -> tuple[Site, Int[np.ndarray, " 4"]]:
    """The site, and the change of suits from the board that the game keeps to the one named."""
    if not isinstance(infoset, str):
        return Site.holding(game, player, infoset), np.arange(4)
    lines = game.lines
    node, cards = (
        lines.read(infoset) if is_line(infoset) else lines.read_pattern(player, infoset)[1]
    )
    if any(len(own) > 1 for own in cards):
        raise GameError(f"a subgame has one board, so {infoset!r} must name one card at each deal")
    (deal,) = lines.deals(cards)
    return Site(game.structure, node, deal.board), deal.suits


def _resized(
    game: Any, site: Site, sizes: Mapping[str, Any]
) -> tuple[PostflopSizing, BettingTree, tuple]:
    """The game's sizing with some changes, and from a site on its betting, stakes and rakes."""
    if game.batch_shape or not is_visible((game.terms, game.stakes)):
        raise GameError("other sizes need one game, which is not traced and not a batch")
    # The shortest decimal undoes the rounding to float32, so that labels are those of ``postflop``.
    stakes, terms = (np.asarray(x).astype(str).astype(float) for x in (game.stakes, game.terms))
    if terms.shape != (len(Terms._fields),) or not terms[0] >= stakes.max():
        raise GameError("this game does not record its stack; build it again with poker.postflop")
    tree, node = game.structure.betting, site.node
    here, mover = Terms(*terms.tolist()).at(tree, stakes.tolist(), node), int(tree.player[node])
    # The mover has the stake of this node in the pot, and the other what a call would make it.
    called = dict(zip(tree.actions(node), tree.children[node], strict=True)).get("call", node)
    street = sum(game.structure.pattern) + site.street - 3
    first = here.spot(street, mover, tuple(stakes[[node, called]].tolist())[:: -1 if mover else 1])
    sizing = (game.structure.sizing or PostflopSizing()).changed(sizes, street, street)
    if game.structure.sizing is None and not {"bets", "raises"} <= sizes.keys():
        raise GameError(
            "this stored game does not record its sizes, so a subgame cannot keep them; give both "
            "bets and raises, or build it again with poker.postflop"
        )
    betting, *prices = here.unfold(sizing.offers, first)
    return sizing, betting, tuple(own.astype(game.dtype) for own in prices)
