"""The numbers of a locked game's subgame, and of its gadget."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxgames.core.cuts import GadgetMaker, Rows, SubgameMaker
from jaxgames.core.policy_checks import Policy
from jaxgames.core.structure import Structure
from jaxgames.forms.locked.structure import LockedStructure
from jaxgames.policies.subgames import place_rows, take_rows


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class UnlockedSubgame:
    """A ``SubgameMaker`` for a subgame without locks. Those before it shape the beliefs."""

    base: SubgameMaker

    @property
    def structure(self) -> Structure:
        return self.base.structure

    def __call__(self, game: Any, policy: Policy) -> tuple[Any, Float[Array, ""]]:
        return self.base(game.base, game.complete(policy))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class LockedSubgame:
    """A ``SubgameMaker`` that carries locks over from these ``rows`` of the game."""

    structure: LockedStructure = dataclasses.field(metadata={"static": True})
    base: SubgameMaker
    rows: Rows

    def __call__(self, game: Any, policy: Policy) -> tuple[Any, Float[Array, ""]]:
        base, reach = UnlockedSubgame(self.base)(game, policy)
        tables = list(map(take_rows, game.probabilities, self.rows, base.treeplexes))
        free = [
            jnp.where(own[:, None], x, 0)
            for own, x in zip(self.structure.locked, tables, strict=True)
        ]
        return game.on_base(self.structure, base, free), reach


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class LockedGadget:
    """A ``GadgetMaker`` that carries the subgame's locks to these ``rows``."""

    structure: LockedStructure = dataclasses.field(metadata={"static": True})
    base: GadgetMaker
    rows: Rows

    def __call__(self, subgame: Any, offers: Float[Array, " choices"]) -> Any:
        base = self.base(subgame.base, offers)
        blanks = (jnp.zeros(own.shape, base.dtype) for own in base.treeplexes)
        tables = list(map(place_rows, blanks, self.rows, subgame.probabilities))
        return subgame.on_base(self.structure, base, tables)
