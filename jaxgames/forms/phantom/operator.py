"""The across sweep of a phantom game. Axis letters are those of ``cut``, and L for a batch."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxgames.forms.phantom.cut import Cut
from jaxgames.forms.phantom.endings import Endings
from jaxgames.forms.phantom.structure import PhantomStructure
from jaxgames.layouts.gathers import prepend, stored, sum_segments, take, total, weighted_total
from jaxgames.layouts.layout import Vector

Payoffs = Float[Array, "3 *L"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PhantomOperator:
    """The payoff operator of a ``PhantomGame``, whose fields it shares."""

    structure: PhantomStructure = dataclasses.field(metadata={"static": True})
    outcomes: Float[Array, "2 3 *L"]

    def values(self, player: int, plans: Sequence[Vector]) -> Vector:
        return self._apply(player, plans[1 - player], self.outcomes[player])

    def mass(self, player: int, plans: Sequence[Vector]) -> Vector:
        return self._apply(player, plans[1 - player], jnp.ones_like(self.outcomes[player]))

    def _apply(self, player: int, plan: Vector, payoffs: Payoffs) -> Vector:
        endings, cut = self.structure.tables
        values = _at_endings(endings, player, plan, payoffs)
        if cut is None:
            return values
        rows = (_for_second if player else _for_first)(cut, plan, payoffs)
        flat = [part.reshape(-1, *plan.shape[1:]) for part in rows]
        return values + sum_segments(cut.spread[player], prepend(0, *flat))


def _at_endings(endings: Endings, player: int, plan: Vector, payoffs: Payoffs) -> Vector:
    reach = jnp.concatenate([stored(total(take(plan, x))) for x in endings.slots[1 - player]])
    return sum_segments(endings.spread[player], prepend(0, take(payoffs, endings.outcome) * reach))


def _for_first(cut: Cut, plan: Vector, payoffs: Payoffs) -> list[Array]:
    """Player 0's rows: player 1's futures are summed, and then the pasts."""
    reach = stored(take(plan, cut.slots[1][0]))
    mixed = stored(sum_segments(cut.futures[0], prepend(0, *(own * reach for own in payoffs))))
    rows, start = [], 0
    for slots, fits in zip(cut.slots[0], cut.pasts, strict=True):
        part = mixed[start : start + len(slots) * len(fits)]
        part = part.reshape(len(slots), len(fits), *reach.shape[1:])
        rows.append(
            jnp.einsum("rkb...,kba->ra...", part, fits.astype(plan.dtype), precision="highest")
        )
        start += len(slots) * len(fits)
    return rows


def _for_second(cut: Cut, plan: Vector, payoffs: Payoffs) -> list[Array]:
    """Player 1's rows, by the transpose of each step of ``_for_first`` in reverse."""
    mixed = []
    for slots, fits in zip(cut.slots[0], cut.pasts, strict=True):
        reach = stored(take(plan, slots))
        part = jnp.einsum("ra...,kba->rkb...", reach, fits.astype(plan.dtype), precision="highest")
        mixed.append(part.reshape(len(slots) * len(fits), *part.shape[2:]))
    reach = stored(sum_segments(cut.futures[1], prepend(0, *mixed)))
    return [weighted_total(payoffs, reach.reshape(len(payoffs), -1, *reach.shape[1:]))]
