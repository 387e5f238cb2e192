"""The gadget around a public game, and what its terminals pay.

Axis letters: H the opponent's hands, T terminals, L lanes.
"""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxgames.core.game import FORMS, Game, register_form
from jaxgames.forms.public.gadget.structure import FIRST_NODE, GadgetStructure, gadget_structure
from jaxgames.forms.public.operator import PublicOperator
from jaxgames.layouts.board_sweeps import Nodes


@register_form
class GadgetGame(Game):
    """A zero-sum public game that the opponent may leave before it begins.

    Attributes:
        base: That game.
        offers: What each hand wins by leaving, times the probability that it is dealt.
    """

    structure: GadgetStructure
    base: Game
    offers: Float[Array, "*batch H"]

    form: ClassVar[str] = "gadget"

    @classmethod
    def example(cls) -> Game:
        dice: Any = FORMS["bidding"]
        base = dice.of(("1",), ("low", "high"), [[0.1, 0.2], [0.4, 0.3]], [[[-1, 1], [2, 1]]], "")
        return PublicGadget(gadget_structure(base.structure, 1))(base, jnp.array([-0.2, 0.1]))

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.base.batch_shape

    @property
    def is_divisible(self) -> bool:
        return self.base.is_divisible

    def build_operator(self) -> "GadgetOperator":
        base: Any = self.base.build_operator()
        return GadgetOperator(self.structure, base, self.offers)

    def payoff_bounds(self) -> Float[Array, "2 2"]:
        return self.base.payoff_bounds()

    def is_constant_sum(self) -> Bool[Array, "*batch"]:
        return self.base.is_constant_sum()


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class GadgetOperator(PublicOperator):
    """The payoff operator of a ``GadgetGame``, whose fields it shares."""

    structure: GadgetStructure = dataclasses.field(metadata={"static": True})
    base: PublicOperator
    offers: Float[Array, "H *L"]

    def work(self) -> int:
        return self.base.work()

    def pay(
        self,
        player: int,
        nodes: Nodes,
        board: Int[Array, ""],
        reach: Float[Array, "T other"],
        paying: bool,
    ) -> Float[Array, "T own"]:
        if nodes[0] >= FIRST_NODE or not paying:
            return self.base.pay(player, np.maximum(nodes - FIRST_NODE, 0), board, reach, paying)
        # The player has not moved yet, so it does not matter which of its hands pay the offer.
        if player == self.structure.opponent:
            return reach.mean(axis=1, keepdims=True) * self.offers
        hands = len(self.structure.treeplexes[player].hands)
        return jnp.full((1, hands), -(reach * self.offers).sum() / hands)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PublicGadget:
    """The ``GadgetMaker`` of every public game."""

    structure: GadgetStructure = dataclasses.field(metadata={"static": True})

    def __call__(self, subgame: Any, offers: Float[Array, " H"]) -> GadgetGame:
        return GadgetGame(structure=self.structure, base=subgame, offers=offers)
