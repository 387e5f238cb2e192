"""A poker game with an iteratively dominated bet (Gibson 2013)."""

import numpy as np
from jaxtyping import Bool

from jaxgames.core.game import Game
from jaxgames.forms.tree.game import compile_description
from jaxgames.games.limit_poker import Deals, LimitPoker
from jaxgames.rules.array_rules import describe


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
