"""Sweeps through infosets at which some actions have fixed probabilities, and others are free.

A vector ``fixed`` has the probability of each fixed action, and ``FREE`` for the others. The free
actions of an infoset share what the fixed ones leave.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxgames.layouts.board_sweeps import AtEntries, Board, Part
from jaxgames.layouts.gathers import largest, total, with_lanes
from jaxgames.layouts.layout import Columns, Fold, Layout, Legal, PerInfoset, Report, Vector, masked

FREE = -1.0


class FreeLayout:
    """``base``, whose rules see a fixed action as illegal, unless its infoset has no other.

    Args:
        base: Any layout.
        is_fixed: Gives a flag for each slot. It is called only if a sweep is made.
    """

    def __init__(self, base: Any, is_fixed: Callable[[], Bool[Any, "S ..."]]) -> None:
        self.base, self.is_fixed = base, is_fixed

    def __getattr__(self, name: str) -> Any:
        # A copy that is being made has no base yet.
        return getattr(super().__getattribute__("base"), name)

    def uniform(self, dtype: np.dtype) -> Vector:
        return self.rescaled(self.base.uniform(dtype))

    def per_infoset(self, function: Callable[..., Array], *vectors: Vector) -> Vector:
        return self.base.per_infoset(_narrowed(function), *vectors, self._flags(vectors[0]))

    def up(self, fold: Fold, report: Report, values: Vector, *others: Vector) -> Vector:
        return self.base.up(_narrowed(fold), report, values, *others, self._flags(values))

    def to_dense(self, vector: Vector) -> Float[Array, "I A *L"]:
        return self.base.to_dense(self.per_infoset(lambda legal, x: masked(legal, x, 0), vector))

    def rescaled(self, policy: Vector) -> Vector:
        """How a policy over all actions chooses among the free ones."""

        def on_block(legal: Legal, policy: Columns, flags: Columns) -> Columns:
            choices = _choices(legal, flags > 0)
            is_partial = largest(with_lanes(legal, policy.ndim) & ~choices)
            return jnp.where(is_partial, shares(choices, policy), policy)

        return self.base.per_infoset(on_block, policy, self._flags(policy))

    def _flags(self, like: Vector) -> Vector:
        flags = with_lanes(jnp.asarray(self.is_fixed()), like.ndim)
        return jnp.broadcast_to(flags, like.shape).astype(like.dtype)


def shares(choices: Bool[Array, "actions ..."], weights: Columns) -> Columns:
    """In proportion to the weights of the ``choices``, and equal where those have none."""
    weights = jnp.where(choices, weights, 0)
    weights = jnp.where(total(weights) == 0, choices, weights)
    return weights / total(weights)


def played(layout: Layout, fixed: Vector, choice: Vector) -> Vector:
    """The policy over all actions, given a ``choice`` among the free ones."""

    def on_block(legal: Legal, fixed: Columns, choice: Columns) -> Columns:
        return masked(legal, jnp.where(fixed < 0, _rest(legal, fixed) * choice, fixed), 0)

    return layout.per_infoset(on_block, fixed, choice)


def overruled_up(
    layout: Layout,
    sweep: Callable[..., tuple[Vector, Any]],
    fixed: Vector,
    fold: Fold,
    report: Report,
    values: Vector,
    *others: Vector,
) -> tuple[Vector, Any]:
    """An up sweep in which the fold chooses among the free actions, and decides only their share.

    A free action is reported against what the fold chose, and a fixed one against itself.
    ``sweep`` is the plain one, and what it returns beside its reports is passed on.
    """

    def chosen(legal: Legal, q: Columns, fixed: Columns, *others: Columns) -> PerInfoset:
        return fold(_choices(legal, fixed >= 0), q, *others)

    def mixed(legal: Legal, q: Columns, fixed: Columns, *others: Columns) -> PerInfoset:
        given = total(masked(legal, jnp.where(fixed < 0, 0, fixed * q), 0))
        return given + _rest(legal, fixed) * chosen(legal, q, fixed, *others)

    def reported(legal: Legal, q: Columns, fixed: Columns, *others: Columns) -> Columns:
        alone = jnp.concatenate([report(own[None], own) for own in q])
        return jnp.where(fixed < 0, report(q, chosen(legal, q, fixed, *others)), alone)

    q, more = sweep(mixed, lambda q, _: q, values, fixed, *others)
    return layout.per_infoset(reported, q, fixed, *others), more


@dataclasses.dataclass(frozen=True, eq=False)
class OverruledBoard(Board):
    """A board with some ``fixed`` actions. A policy on it is a choice among the free ones."""

    fixed: Part

    @property
    def choices(self) -> Any:
        return FreeLayout(self.street.rows, lambda: self.fixed >= 0)

    def chosen(self, part: Part) -> Part:
        return jnp.where(self.fixed < 0, super().chosen(part), 0)

    def down(self, policy: Part, entered: AtEntries) -> Part:
        return super().down(played(self.street.rows, self.fixed, policy), entered)

    def up(self, fold: Fold, report: Report, values: Part, *others: Part) -> tuple[Part, AtEntries]:
        return overruled_up(self.street.rows, super().up, self.fixed, fold, report, values, *others)


def _narrowed(rule: Callable[..., Array]) -> Callable[..., Array]:
    return lambda legal, *columns: rule(_choices(legal, columns[-1] > 0), *columns[:-1])


def _choices(legal: Legal, is_fixed: Bool[Array, "actions ..."]) -> Bool[Array, "actions ..."]:
    """The free actions; or, so that no rule meets an empty infoset, all if there are none."""
    legal = with_lanes(legal, is_fixed.ndim)
    free = ~is_fixed & legal
    return free | (~largest(free) & legal)


def _rest(legal: Legal, fixed: Columns) -> PerInfoset:
    """The probability that the free actions share."""
    fixed = masked(legal, fixed, 0)
    return jnp.where(
        largest(fixed < 0), jnp.maximum(1 - total(jnp.where(fixed < 0, 0, fixed)), 0), 0
    )
