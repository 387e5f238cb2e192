"""What folds and showdowns pay, in time linear in the number of hands.

Axis letters: N betting nodes, H hands, B boards, T terminals, L lanes.
"""

import dataclasses
import functools
import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxgames.cards.betting import SHOWDOWN
from jaxgames.forms.public import showdown
from jaxgames.forms.public.dealt import card_removal
from jaxgames.forms.public.dealt.structure import FactoredStructure
from jaxgames.forms.public.operator import PublicOperator
from jaxgames.layouts.board_sweeps import Nodes
from jaxgames.layouts.gathers import stored, take


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class FactoredOperator(PublicOperator):
    """The payoff operator of a ``FactoredGame``.

    Attributes:
        weights: Per street and player. The product of two compatible hands' weights is the
            probability that they are dealt, with that board.
        stakes: What the loser pays at each node.
        strength: Each hand's, on each board.
        rankings: Each board's order of the hands, unless there are few.
    """

    structure: FactoredStructure = dataclasses.field(metadata={"static": True})
    weights: tuple[Float[Array, "_ 2 H *L"], ...]
    stakes: Float[Array, "N *L"]
    strength: Float[Array, "B H *L"]
    rankings: showdown.Ranking | None

    @classmethod
    def build(
        cls,
        structure: FactoredStructure,
        ranges: Float[Array, "2 H"],
        strength: Float[Array, "H B"],
        stakes: Float[Array, " N"],
    ) -> Self:
        hands, boards = structure.hands, strength.shape[1]
        held = (ranges / ranges.sum(axis=1, keepdims=True))[None]
        weights = [held * (strength.T[:, None] > 0)]
        if structure.betting.street.any():
            # Any card that neither player holds may come. Each player bears a root of its chance.
            weights = [held, weights[0] / math.sqrt(boards - 2 * hands.shape[1])]
        first, second = weights[0][0]
        compatible = (first * card_removal.compatible_sum(hands, second)).sum()
        scaled = tuple(street / jnp.sqrt(compatible) for street in weights)
        rankings, rank = None, jax.vmap(functools.partial(showdown.rank_hands, hands, hands))
        if hands.shape[1] > 1 or len(hands) > showdown.MAX_HANDS_FOR_PAIRS:
            rankings = rank(strength.T, strength.T)
        return cls(structure, scaled, stakes, strength.T, rankings)

    def pay(
        self,
        player: int,
        nodes: Nodes,
        board: Int[Array, ""],
        reach: Float[Array, "T H"],
        paying: bool,
    ) -> Float[Array, "T H"]:
        hands, betting, stakes = (
            self.structure.hands,
            self.structure.betting,
            take(self.stakes, nodes),
        )
        weights = self.weights[betting.street[nodes[0]]][board]
        reach = stored(weights[1 - player] * reach)
        if not paying:
            paid = card_removal.compatible_mass(hands, reach.T).T
        elif betting.player[nodes[0]] == SHOWDOWN and self.rankings is None:
            # One card blocks only itself, with which it would tie.
            strength, compatible = self.strength[board], np.ones((1, 1), reach.dtype)
            paid = stakes[:, None] * showdown.margin_by_pairs(compatible, strength, strength, reach)
        elif betting.player[nodes[0]] == SHOWDOWN:
            ranking = jax.tree.map(lambda table: table[board], self.rankings)
            paid = stakes[:, None] * showdown.margin(hands, hands, ranking, reach)
        else:
            folds = betting.player[betting.parent[nodes]] == player
            by_hand = hands.shape[1] > 1
            flip = showdown.transposed if by_hand else jnp.transpose
            paid = jnp.where(folds, -stakes, stakes)[:, None] * flip(
                card_removal.compatible_sum(hands, flip(reach))
            )
        return stored(weights[player] * paid)
