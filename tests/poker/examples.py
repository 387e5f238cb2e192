"""A small public game for each kind of deal and terminal that ``PublicGame.example`` lacks."""

import numpy as np

import jaxgames as jg
from jaxgames.forms.public.game import PublicGame
from jaxgames.games.betting import betting_tree, limit_sizing
from jaxgames.poker.dealing import Postflop
from jaxgames.poker.sizes import UNKNOWN


def deck():
    game = jg.load("leduc_poker(ranks=4, suits=1, form='factored')")
    return game.with_ranges([[1, 2, 1, 3], [2, 1, 1, 1]])


def postflop():
    """Clubs and diamonds are alike, so some hands and boards stand in for others."""
    betting, stakes = betting_tree(1, limit_sizing((1, 2), 1), streets=2)
    board = jg.poker.parse_cards("AhKh7h2s")
    ranges = np.stack([*map(jg.poker.parse_range, ("JJ", "QJs,7s7c,7s7d"))])
    deal = Postflop.of(board, ranges, merge_suits=True)
    tables = {"ranges": ranges, "stakes": stakes, "rakes": 0 * stakes, "terms": UNKNOWN}
    return PublicGame.of(deal.structure(betting), **tables, **deal.on_board(board))


def gadget_of(game, opponent=1):
    """The gadget around a whole game, with offers of both signs."""
    gadget = game.cut(0, 0, {}).gadget(opponent)
    offers = np.linspace(-0.2, 0.5, len(gadget.choices)) * (gadget.choices >= 0)
    made = gadget.make(game, offers.astype(game.dtype))
    return PublicGame.of(made.structure, **made.tables)


PUBLIC_GAMES = {
    "deck": deck,
    "postflop": postflop,
    "gadget": lambda: gadget_of(PublicGame.example()),
}
