"""What it takes to unfold a postflop game's betting again, from any node on. Host side."""

from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float

from jaxgames.cards.betting import BettingTree, Sizing, Spot, betting_tree
from jaxgames.forms.public.postflop.sizing import STREETS

MAX_BETTING_NODES = 100_000


class Terms(NamedTuple):
    """The terms of a spot, and the state of the street at its first node.

    Attributes:
        most: The most that a player can have in the pot; 0 if a stored game does not say.
        rake: The share of the matched pot that the house takes.
        rake_cap: The most chips that it takes.
        stake: What each player put in before this street.
        bets: How many bets and raises this street has seen.
        donk: 1 if player 0 ended the street before with a call, and else 0.
    """

    most: Any
    rake: Any
    rake_cap: Any
    stake: Any
    bets: Any = 0
    donk: Any = 0

    @classmethod
    def opening(cls, pot: float, stack: float, rake: float, rake_cap: float) -> Self:
        # A game's numbers are finite, so the cap is at most all the chips.
        return cls(pot / 2 + stack, rake, min(rake_cap, pot + 2 * stack), pot / 2)

    def at(self, betting: BettingTree, stakes: Any, node: int) -> Self:
        """The terms of the subgame at a decision. The numbers may be traced."""
        line, entry = betting.line(node), node
        while betting.labels[entry]:
            entry = betting.parent[entry]
        moves = line[len(betting.line(entry)) :]
        bets = len(moves) - moves.count("check")
        if not entry:
            return self._replace(bets=self.bets + bets)
        deal = betting.parent[entry]
        donk = betting.labels[deal] == "call" and betting.player[betting.parent[deal]] == 0
        return self._replace(stake=stakes[entry], bets=bets, donk=int(donk))

    def spot(self, street: int, player: int = 0, totals: tuple[float, ...] | None = None) -> Spot:
        """The first node, where each player has ``totals`` in the pot. The flop is street 0."""
        return Spot(
            player=player,
            waiting=(1,) if player == self.bets == 0 else (),
            street=street,
            stake=self.stake,
            paid=tuple(own - self.stake for own in totals) if totals else (0.0, 0.0),
            lost=(None, None),
            bets=int(self.bets),
            stack=self.most - self.stake,
            caller=0 if self.donk else None,
        )

    def unfold(
        self, sizing: Sizing, first: Spot
    ) -> tuple[BettingTree, Float[np.ndarray, " N"], Float[np.ndarray, " N"]]:
        """The betting from a spot on, with the stakes and the rakes at its nodes."""
        betting, stakes = betting_tree(
            self.stake, sizing, streets=len(STREETS), max_nodes=MAX_BETTING_NODES, first=first
        )
        return betting, stakes, np.minimum(self.rake * 2 * stakes, self.rake_cap)


UNKNOWN = Terms(0, 0, 0, 0)
