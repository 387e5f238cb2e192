"""The across sweep of a payoff tensor."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxgames.core.structure import Structure
from jaxgames.layouts.gathers import prepend, stored, take, total, weighted_total


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class DenseOperator:
    """Per player, the payoff tensor with the player's own axis after those of the others."""

    structure: Structure = dataclasses.field(metadata={"static": True})
    payoffs: tuple[Float[Array, "..."], ...]

    def values(self, player: int, plans: Sequence[Float[Array, "_ *L"]]) -> Float[Array, "S *L"]:
        tensor = self.payoffs[player]
        for other, treeplex in enumerate(self.structure.treeplexes):
            if other != player:
                tensor = stored(
                    weighted_total(take(plans[other], treeplex.layout.slot[1:]), tensor)
                )
        return self._in_slots(player, tensor)

    def mass(self, player: int, plans: Sequence[Float[Array, "_ *L"]]) -> Float[Array, "S *L"]:
        tensor = self.payoffs[player]
        mass = jnp.ones(tensor.shape[len(self.payoffs) - 1 :], tensor.dtype)
        for other, treeplex in enumerate(self.structure.treeplexes):
            if other != player:
                mass *= total(take(plans[other], treeplex.layout.slot[1:]))
        return self._in_slots(player, mass)

    def _in_slots(self, player: int, values: Float[Array, "A *L"]) -> Float[Array, "S *L"]:
        sequence = self.structure.treeplexes[player].layout.sequence
        return take(prepend(0, values), np.maximum(sequence, 0))
