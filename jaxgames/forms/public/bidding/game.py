"""A bidding game in factored form."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxgames.core.game import Game, register_form
from jaxgames.core.numbers import finite_array
from jaxgames.errors import GameError
from jaxgames.forms.public.bidding.cutting import cut_bidding
from jaxgames.forms.public.bidding.operator import BiddingOperator
from jaxgames.forms.public.bidding.structure import BiddingStructure, bidding_structure
from jaxgames.forms.public.game import PublicGame
from jaxgames.rules.tree import Labels


@register_form
class BiddingGame(PublicGame):
    """Two players outbid each other until one challenges. The loser pays the winner.

    Attributes:
        deals: The probability of each pair of hands, player 0's first.
        winnings: What the bidder wins with that pair when a bid is challenged.
    """

    structure: BiddingStructure
    deals: Float[Array, "*batch H H"]
    winnings: Float[Array, "*batch bids H H"]

    form: ClassVar[str] = "factored"
    variant: ClassVar[str] = "bidding"
    cut = cut_bidding

    @classmethod
    def example(cls) -> Game:
        winnings = [[[-1, 1], [2, 1]], [[-1, -2], [1, 1]], [[-1, -1], [-1, 3]]]
        return cls.of(("1", "2", "3"), ("low", "high"), [[0.1, 0.2], [0.4, 0.3]], winnings, "")

    @classmethod
    def of(
        cls,
        bids: Labels,
        hands: Labels,
        deals: Any,
        winnings: Any,
        name: str,
        facing: int | None = None,
    ) -> Self:
        """A game in the default float type."""
        return cls(
            structure=bidding_structure(bids, hands, name, facing),
            deals=finite_array(np.asarray(deals, float), "the probabilities of the deals"),
            winnings=finite_array(np.asarray(winnings, float), "winnings"),
        )

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.deals.shape[:-2]

    def build_operator(self) -> BiddingOperator:
        return BiddingOperator(self.structure, self.deals, self.winnings)

    def payoff_bounds(self) -> Float[Array, "2 2"]:
        return abs(self.winnings).max() * jnp.array([[-1, 1], [-1, 1]], self.dtype)

    def is_constant_sum(self) -> Bool[Array, "*batch"]:
        return jnp.ones(self.batch_shape, bool)

    def select_infosets(self, player: int, pattern: str) -> Sequence[int]:
        """Reads the row from the name, so that no names are listed."""
        self.treeplex(player)
        tree, hands, (hand, *line) = (
            self.structure.betting,
            self.structure.hands,
            self._local(pattern).split(" "),
        )
        if hand not in hands or (node := tree.after(tuple(line))) is None:
            raise GameError(
                f"unknown information set of player {player} {pattern!r}: a name is a hand "
                f"({' '.join(hands)}) and then rising bids ({' '.join(tree.bids)})"
            )
        if (mover := tree.player[node]) != player:
            raise GameError(
                f"information set {pattern!r} is player {mover}'s, not player {player}'s; "
                "players count from 0"
            )
        return [int((tree.player[:node] == player).sum()) * len(hands) + hands.index(hand)]

    def numbers(self) -> dict[str, Any]:
        return {"deals": self.deals, "winnings": self.winnings}

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        tree = self.structure.betting
        return {
            "bids": tree.bids,
            "hands": self.structure.hands,
            "facing": tree.facing,
            "line": self.structure.line,
        }, self.numbers()

    @classmethod
    def from_stored(cls, structure: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        bids, hands = tuple(structure["bids"]), tuple(structure["hands"])
        game = cls.of(
            bids,
            hands,
            arrays["deals"],
            arrays["winnings"],
            structure["name"],
            structure.get("facing"),
        )
        rooted = dataclasses.replace(game.structure, line=tuple(structure.get("line", ())))
        return dataclasses.replace(game, structure=rooted)
