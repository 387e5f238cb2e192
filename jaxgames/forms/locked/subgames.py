"""A subgame of a locked game is that of its base, with the locks that lie in it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxgames.core.abilities import HasSubgames, need
from jaxgames.core.cuts import Cut, Gadget, GadgetMaker, Rows, SubgameMaker
from jaxgames.core.policy_checks import Policy
from jaxgames.core.structure import Structure
from jaxgames.errors import GameError
from jaxgames.forms.locked.structure import LockedStructure, locked_structure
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


def cut_locked(game: Any, player: int, infoset: Any, sizes: Mapping[str, Any]) -> Cut:
    """``Game.cut`` for a locked game."""
    base = need(game.base, HasSubgames)
    cut = base.cut(player, infoset, {})
    assert cut.rows is not None  # With the sizes of its game, a subgame has the same actions.
    masks = [own[rows] & (rows >= 0) for own, rows in zip(game.locked, cut.rows, strict=True)]
    if not any(mask.any() for mask in masks):
        free = base.cut(player, infoset, sizes) if sizes else cut
        return free._replace(make=UnlockedSubgame(free.make))
    if sizes:
        raise GameError(
            f"the subgame at {infoset!r} holds locks, so it takes no argument {min(sizes)!r}; "
            "cut it from game.unlocked, and lock the result"
        )

    def gadget(opponent: int) -> Gadget:
        plain = cut.gadget(opponent)
        locked = [np.zeros(own.shape[0], bool) for own in plain.make.structure.treeplexes]
        for own, rows, mask in zip(locked, plain.rows, masks, strict=True):
            own[rows] = mask
        structure = locked_structure(plain.make.structure, locked)
        return plain._replace(make=LockedGadget(structure, plain.make, plain.rows))

    structure = locked_structure(cut.make.structure, masks)
    return Cut(LockedSubgame(structure, cut.make, cut.rows), cut.rows, gadget)
