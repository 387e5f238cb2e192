"""Kuhn poker (Kuhn 1950), and a variant with an iteratively dominated bet (Gibson 2013)."""

import numpy as np
from jaxtyping import Bool

from jaxgames.core.game import Game
from jaxgames.forms.tree.game import compile_description
from jaxgames.games.arguments import parameters, whole_number
from jaxgames.games.limit_poker import Deals, LimitPoker
from jaxgames.rules.array_rules import describe
from jaxgames.rules.builder import MAX_NODES
from jaxgames.specification import canonical


def kuhn_poker(
    players: int = 2, *, ante: float = 1, bet: float = 1, max_nodes: int = MAX_NODES
) -> Game:
    """Kuhn poker: one card each, an ante, and at most one bet.

    The deck has one card more than there are players. An infoset's name is the mover's card and
    the betting: ``"Q check bet"``. ``ante`` and ``bet`` are parameters of the game.
    """
    players = whole_number("kuhn_poker", "players", players, 2)
    stake, size = parameters("kuhn_poker", ante=ante, bet=bet)
    rules = LimitPoker(players, ranks=players + 1, suits=1, bets=(size,), max_bets=1, ante=stake)
    name = canonical("kuhn_poker", players=(players, 2), ante=(float(ante), 1), bet=(float(bet), 1))
    return compile_description(describe(rules, name, max_nodes))


def dominated_bet() -> Game:
    """Kuhn poker in which player 0 always holds the queen.

    Calling with the jack and folding the king are dominated. Once they are gone, so is player 0's
    bet. Infosets are named as in Kuhn poker.
    """
    rules = _QueenFirst(num_players=2, ranks=3, suits=1, bets=(1,), max_bets=1)
    return compile_description(describe(rules, "dominated_bet"))


class _QueenFirst(LimitPoker):
    def possible(self, states: Deals) -> Bool[np.ndarray, "n O"]:
        first_card = states.cards[:, :1] < 0
        return first_card == (np.array(self.outcomes) == "Q")
