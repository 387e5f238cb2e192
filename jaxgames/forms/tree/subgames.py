"""The numbers of a tree's subgame, and of its gadget. R counts the subgame's roots."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxgames.core.parameters import Inheritance
from jaxgames.core.policy_checks import Policy
from jaxgames.forms.tree.structure import TreeStructure
from jaxgames.layouts.gathers import multiply_long_paths, prepend
from jaxgames.layouts.ragged import PathProduct
from jaxgames.sweeps.gains import conditional


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TreeSubgame:
    """A ``SubgameMaker``. Its tables hold numbers of the whole tree.

    Attributes:
        inheritance: The subgame's parameters, if it has any.
        paths: The paths to all nodes, over a 1, the chance table and the policy's tables.
        roots: The subgame's first nodes.
        terminals: Its terminals.
        draws: Its chance nodes, without the one over the roots.
    """

    structure: TreeStructure = dataclasses.field(metadata={"static": True})
    inheritance: Inheritance | None = dataclasses.field(metadata={"static": True})
    paths: PathProduct
    roots: Int[Array, " R"]
    terminals: Int[np.ndarray | Array, " Z"]
    draws: Int[np.ndarray | Array, " C"]

    def __call__(self, game: Any, policy: Policy) -> tuple[Any, Float[Array, ""]]:
        factors = prepend(1, *map(jnp.ravel, (game.chance, *policy)))
        fractions, powers = (own[self.roots] for own in multiply_long_paths(self.paths, factors))
        # Beliefs keep their digits even where the probabilities themselves would underflow.
        top = jnp.where(fractions > 0, powers, powers.min()).max()
        weights = fractions * jnp.ldexp(jnp.ones_like(fractions), jnp.minimum(powers - top, 0))
        total = weights.sum()

        width = int(self.structure.num_outcomes.max())
        later = (
            game.chance[self.draws, :width] if len(self.draws) else jnp.zeros((0, 0), game.dtype)
        )
        rows = (weights / total)[None], later
        subgame = type(game)(
            structure=self.structure,
            parametrization=self.inheritance and self.inheritance.taken_from(game.parametrization),
            payoff_table=game.payoffs[:, self.terminals],
            chance_table=jnp.vstack([jnp.pad(x, ((0, 0), (0, width - x.shape[1]))) for x in rows]),
        )
        reach = jnp.maximum(jnp.ldexp(total, top), jnp.finfo(total.dtype).tiny)
        return subgame, jnp.where(total > 0, reach, 0)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TreeGadget:
    """A ``GadgetMaker``.

    Attributes:
        opponent: Who may leave.
        choice: The choice before each root.
        terminals: The order of the subgame's terminals, followed by one for each root.
    """

    structure: TreeStructure = dataclasses.field(metadata={"static": True})
    opponent: int = dataclasses.field(metadata={"static": True})
    choice: Int[np.ndarray | Array, " R"]
    terminals: Int[np.ndarray | Array, " Z"]

    def __call__(self, subgame: Any, offers: Float[Array, " choices"]) -> Any:
        beliefs = subgame.chance[0, : len(self.choice)]
        masses = jax.ops.segment_sum(beliefs, self.choice, len(offers))
        # A choice that is never met must not widen the range of the payoffs.
        won = jnp.clip(conditional(offers, masses), *subgame.payoff_bounds()[self.opponent])
        both = jnp.stack([won, subgame.payoffs[:, 0].sum() - won])[:: -1 if self.opponent else 1]
        return type(subgame)(
            structure=self.structure,
            payoff_table=jnp.hstack([subgame.payoffs, both[:, self.choice]])[:, self.terminals],
            chance_table=subgame.chance,
        )
