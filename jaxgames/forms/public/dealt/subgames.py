"""The numbers of a factored game's subgame."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxgames.core.parameters import Inheritance
from jaxgames.forms.public.subgames import PublicSubgame


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class FactoredSubgame(PublicSubgame):
    """After the deal, a subgame has the one board that was dealt."""

    inheritance: Inheritance | None = dataclasses.field(metadata={"static": True})

    def build(self, game: Any, reaches: Sequence[Float[Array, " _"]]) -> Any:
        ranges, strength, node = game.ranges * jnp.stack(reaches), game.strength, self.path.node
        cards = game.cards
        if game.structure.betting.street[node]:
            cards = jnp.full(1, self.path.board, game.dtype)
            strength = strength[:, self.path.board, None]
            ranges *= strength.T > 0
        return type(game)(
            structure=self.structure,
            parametrization=self.inheritance and self.inheritance.taken_from(game.parametrization),
            ranges=ranges,
            strength=strength,
            cards=cards,
            stakes=game.stakes[node : node + len(self.structure.betting.parent)],
        )
