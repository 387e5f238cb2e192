"""The across sweep of a locked game, which wraps that of any other form."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxgames.core.game import PayoffOperator
from jaxgames.forms.locked.structure import LockedStructure
from jaxgames.layouts.gathers import prepend, sum_segments, take, total
from jaxgames.layouts.layout import Fold, Layout, Vector
from jaxgames.sweeps.traversal import Traversal, Update
from jaxgames.sweeps.vectors import Vectors


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class LockedOperator:
    """The base's operator between a linear map and its transpose.

    A sequence of the base is played with the probability of its last free action, times its
    weight: the product of the locked probabilities on its path. A player without locks has none.
    """

    structure: LockedStructure = dataclasses.field(metadata={"static": True})
    base: PayoffOperator
    weights: tuple[Vector | None, ...]

    def values(self, player: int, plans: Sequence[Vector]) -> Vector:
        return self._through_base(self.base.values, player, plans)

    def mass(self, player: int, plans: Sequence[Vector]) -> Vector:
        return self._through_base(self.base.mass, player, plans)

    def _through_base(
        self, apply: Callable[[int, Sequence[Vector]], Vector], player: int, plans: Sequence[Vector]
    ) -> Vector:
        base_plans = [
            plan if weight is None else weight * self._to_base(own, plan)
            for plan, weight, own in zip(
                plans, self.weights, self.structure.treeplexes, strict=True
            )
        ]
        values, weight = apply(player, base_plans), self.weights[player]
        if weight is None:
            return values
        return self._from_base(self.structure.treeplexes[player], weight * values)

    def _to_base(self, treeplex: Any, plan: Vector) -> Vector:
        return take(plan, treeplex.slot_map.source)

    def _from_base(self, treeplex: Any, values: Vector) -> Vector:
        return sum_segments(treeplex.slot_map.gather, prepend(0, values))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class InPlaceOperator(LockedOperator):
    """The same for a game that keeps its base's slots, and so also its sweeps board by board.

    Attributes:
        fixed: The probability of each locked sequence, and -1 for a free one.
    """

    base: Any
    fixed: Vectors

    def _to_base(self, treeplex: Any, plan: Vector) -> Vector:
        return treeplex.layout.to_base(plan)

    def _from_base(self, treeplex: Any, values: Vector) -> Vector:
        return treeplex.layout.from_base(values)

    def traverse(
        self, player: int, traversal: Traversal, state: Sequence[Vectors]
    ) -> tuple[list[Vectors], list[Array]]:
        """The base's pass, in which the locks overrule the policy and every fold."""

        def policy(layout: Layout, fixed: Array, *own: Array) -> Array:
            return jnp.where(fixed < 0, traversal.policy(layout, *own), fixed)

        def overruled(fold: Fold) -> Fold:
            return lambda legal, q, policy, fixed: jnp.where(
                fixed[0] < 0, fold(legal, q, policy), total(q * policy)
            )

        def where_free(update: Update, count: int) -> Update:
            def updated(*parts: Array) -> list[Array | None]:
                fixed, *own = parts[count:]
                found = [jnp.where(fixed < 0, part, 0) for part in parts[:count]]
                return [None, *(update(*found, *own) or [None] * len(own))]

            return updated

        locked = Traversal(
            traversal.dtype,
            policy,
            tuple((overruled(fold), report) for fold, report in traversal.folds),
            where_free(traversal.learn, len(traversal.folds)),
            where_free(traversal.observe, 1),
            lambda policy, fixed, *_: (policy, fixed),
        )
        (_, *new), values = self.base.traverse(player, locked, [self.fixed, *state])
        return new, values
