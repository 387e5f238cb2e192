"""A regular layout in which some infosets are locked, with no table beyond a flag per slot.

What followed a fixed action follows the last free action before it, and an infoset with no free
action hangs from the empty sequence. Here every sequence keeps its slot, and the sweeps pass
through the fixed ones.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int

from jaxgames.layouts.board_sweeps import Board, Part
from jaxgames.layouts.gathers import smallest, total, with_lanes
from jaxgames.layouts.layout import Columns, Fold, Legal, PerInfoset, Report, Vector, masked
from jaxgames.layouts.regular import Conversions, RegularLayout, fill
from jaxgames.layouts.streets import Street


class LockedLayout(Conversions):
    """The ``Layout`` of ``base``. ``is_fixed`` gives a flag for each slot, once a sweep asks."""

    def __init__(self, base: RegularLayout, is_fixed: Callable[[], Bool[np.ndarray, " S"]]) -> None:
        super().__init__(base.order)
        self.base, self.is_fixed = base, is_fixed

    def uniform(self, dtype: np.dtype) -> Vector:
        return self.base.uniform(dtype)

    def per_infoset(self, function: Callable[..., Array], *vectors: Vector) -> Vector:
        return self.base.per_infoset(function, *vectors)

    def down(self, policy: Vector) -> Vector:
        flags = self._flags_like(policy)
        return jnp.where(flags > 0, policy, self.base.down(jnp.where(flags > 0, 1, policy)))

    def up(self, fold: Fold, report: Report, values: Vector, *others: Vector) -> Vector:
        def alone(legal: Legal, q: Columns, *others: Columns) -> Columns:
            return report(q, fold(legal, q, *others))

        def once(legal: Legal, q: Columns, flags: Columns, *others: Columns) -> Columns:
            is_first = lax.broadcasted_iota(int, q.shape, 0) == 0
            return jnp.where(is_first & _is_whole(legal, flags), fold(legal, q, *others), 0)

        flags = self._flags_like(values)
        hung = jnp.where(flags > 0, self.per_infoset(once, values, flags, *others), 0).sum(0)
        free = jnp.where(flags > 0, 0, values).at[self.root].add(hung)
        swept = self.base.up(_passing(fold), lambda q, _: q, free, flags, *others)
        return self.per_infoset(alone, jnp.where(flags > 0, values, swept), *others)

    def to_base(self, plan: Vector) -> Vector:
        """Gives each fixed action the entry of the last free action before it."""

        def on_board(before: Array, board: Board, plan: Part, flags: Part) -> tuple[Part, Array]:
            entered, (nodes, depth) = board.entered(before), _deciding(board.street)

            def inherit(_: Any, plan: Part) -> Part:
                return jnp.where(flags > 0, board.reach_at(nodes, plan, entered), plan)

            plan = lax.fori_loop(0, depth, inherit, plan)
            return plan, board.reach_at(board.street.deals, plan, entered)

        flags = self._flags_like(plan)
        result, reach = self.base.blank(plan[0]), self.base.entering(plan[0])
        for street in self.streets:
            result, reach = fill(result, street, functools.partial(on_board, reach), plan, flags)
        return result

    def from_base(self, values: Vector) -> Vector:
        """The transpose of ``to_base``."""
        flags, nothing = self._flags_like(values), _passing(lambda _, q: jnp.zeros_like(q[0]))
        return jnp.where(flags > 0, 0, self.base.up(nothing, lambda q, _: q, values, flags))

    def _flags_like(self, vector: Vector) -> Vector:
        flags = with_lanes(jnp.asarray(self.is_fixed()), vector.ndim)
        return jnp.broadcast_to(flags, vector.shape).astype(vector.dtype)


def _passing(fold: Fold) -> Fold:
    """An infoset also passes up its fixed actions, whose values hold their probabilities."""

    def passing(legal: Legal, q: Columns, flags: Array, *others: Columns) -> PerInfoset:
        chosen = jnp.where(_is_whole(legal, flags), 0, fold(legal, q, *others))
        return chosen + total(masked(legal, q * flags, 0))

    return passing


def _is_whole(legal: Legal, flags: Columns) -> Bool[Array, "infosets *L"]:
    return smallest(masked(legal, flags, 1)) > 0


def _deciding(street: Street) -> tuple[Int[np.ndarray, " R"], int]:
    """The node at which each row is chosen, and a bound on the rows along one path."""
    decision, action = np.nonzero(street.action_rows >= 0)
    nodes, tables = np.zeros(street.rows.size, np.int32), street.rows.tables
    nodes[street.action_rows[decision, action]] = street.decisions[decision]
    return nodes, len(tables.levels) - 1 + sum(len(run.slots) for run in tables.runs)
