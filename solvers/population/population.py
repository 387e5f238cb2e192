"""Stacks of realization plans of fixed capacity, and the empirical game between them.

Axis letters: P players, K slots, S a player's sequences.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.sweeps import Vector, Vectors
from solvers.numerics.linear_systems import dot


class Population(NamedTuple):
    """Every player's distinct policies, in the order in which they were found.

    Attributes:
        plans: Per player ``[S, K]``, the members' realization plans. Empty slots are zero.
        counts: How often each member was found. Empty slots are zero.
        payoffs: ``[P, K, ..., K]``, the empirical game; None if the meta-solver does not read it.
        residue: What ``payoffs`` lose to an offset or to underflow, in the relative unit.
    """

    plans: Vectors
    counts: Int[Array, "P K"]
    payoffs: Float[Array, "P ..."] | None
    residue: Float[Array, "P ..."] | None

    @classmethod
    def of(cls, game: jg.Game, plans: Vectors, capacity: int, *, with_payoffs: bool) -> Self:
        """The population with one member each."""
        players, empty = game.num_players, (0, capacity - 1)
        stacks = Vectors(jnp.pad(plan[:, None], ((0, 0), empty)) for plan in plans)
        counts = jnp.zeros((players, capacity), jnp.int32).at[:, 0].set(1)
        if not with_payoffs:
            return cls(stacks, counts, None, None)
        values = _values(game, plans).reshape(players, *(1,) * players)
        tables = (jnp.pad(x, ((0, 0), *(empty,) * players)) for x in _split(game, values))
        return cls(stacks, counts, *tables)

    @property
    def capacity(self) -> int:
        """How many members each player has room for."""
        return self.counts.shape[-1]

    @property
    def size(self) -> Int[Array, "*batch P"]:
        """How many members each player has."""
        return (self.counts > 0).sum(-1, dtype=jnp.int32)

    def mixed(self, weights: Float[Array, "P K"]) -> Vectors:
        """The plans of drawing one member for each player."""
        return Vectors(map(dot, self.plans, weights))

    def filled_payoffs(self) -> Float[Array, "P ..."]:
        """The empirical game, in which the empty slots repeat the members in turn."""
        assert self.payoffs is not None
        table = self.payoffs
        for player, own in enumerate(jnp.arange(self.capacity) % self.size[:, None]):
            table = jnp.take(table, own, axis=1 + player, mode="clip")
        return table

    def owners(self, dtype: jnp.dtype) -> Float[Array, "P K K"]:
        """Per player, the matrix that takes weights on ``filled_payoffs`` back to the members."""
        slots = jnp.arange(self.capacity)
        return (slots % self.size[:, None, None] == slots[:, None]).astype(dtype)

    def slots_for(self, plans: Sequence[Vector]) -> Int[Array, " P"]:
        """Where each player's plan is, or else the first empty slot: ``capacity`` if none is."""
        pairs = zip(self.plans, plans, strict=True)
        same = jnp.stack([(stack == plan[:, None]).all(0) for stack, plan in pairs])
        return jnp.where(same.any(1), same.argmax(1), self.size)

    def added(
        self, game: jg.Game, plans: Sequence[Vector], slots: Int[Array, " P"], when: Bool[Array, ""]
    ) -> Self:
        """Puts each player's plan in its slot; or, unless ``when``, changes nothing."""
        slots = jnp.where(when, slots, self.capacity)
        stacks = Vectors(
            stack.at[:, slot].set(plan, mode="drop")
            for stack, slot, plan in zip(self.plans, slots, plans, strict=True)
        )
        payoffs, residue = self.payoffs, self.residue
        if payoffs is not None and residue is not None:
            for player, plan in enumerate(plans):
                cells = (*(slice(None),) * (1 + player), slots[player])
                shown, lost = _split(game, _against(game, player, plan, stacks))
                payoffs = payoffs.at[cells].set(shown, mode="drop")
                residue = residue.at[cells].set(lost, mode="drop")
        counts = self.counts + (jnp.arange(self.capacity) == slots[:, None])
        return type(self)(stacks, counts, payoffs, residue)

    def relative_payoffs(self, game: jg.Game) -> Float[Array, "P ..."]:
        """The empirical game with all its digits, as ``sweeps.across_relative`` has them."""
        assert self.payoffs is not None
        assert self.residue is not None
        rows = [sweeps.payoff_scale(game, p).relative(own) for p, own in enumerate(self.payoffs)]
        return jnp.stack(rows) + self.residue


def _split(game: jg.Game, relative: Float[Array, "P ..."]) -> tuple[Array, Array]:
    """The payoffs in the game's own terms, and the residue."""
    shown, lost = [], []
    for player, own in enumerate(relative):
        scale = sweeps.payoff_scale(game, player)
        shown.append(scale.absolute(own))
        lost.append(own - scale.relative(shown[-1]))
    return jnp.stack(shown), jnp.stack(lost)


def _values(game: jg.Game, plans: Sequence[Vector]) -> Float[Array, " P"]:
    return jnp.stack(
        [(x * sweeps.across_relative(game, p, plans)).sum() for p, x in enumerate(plans)]
    )


def _against(game: jg.Game, player: int, plan: Vector, stacks: Vectors) -> Float[Array, "P ..."]:
    """Everyone's payoff when ``player`` follows ``plan``, with an axis for each other player."""
    others = [other for other in range(game.num_players) if other != player]
    if not others:
        return _values(game, [plan])
    *earlier, last = others

    def against_last(*chosen: Vector) -> Float[Array, "P K"]:
        fixed = dict(zip((player, *earlier), (plan, *chosen), strict=True))
        plans = Vectors(fixed.get(p, stack[:, 0]) for p, stack in enumerate(stacks))

        def value(paid: int, own: Vector) -> Float[Array, ""]:
            profile = plans.updated(last, own)
            return (profile[paid] * sweeps.across_relative(game, paid, profile)).sum()

        # Payoffs are linear in a plan, so one gradient prices every member of the last player.
        slopes = [jax.grad(functools.partial(value, p))(plans[last]) for p in range(len(plans))]
        return dot(jnp.stack(slopes), stacks[last])

    tabulate = against_last
    for other in reversed(earlier):
        axes = tuple(1 if each == other else None for each in earlier)
        tabulate = jax.vmap(tabulate, in_axes=axes, out_axes=1)
    return tabulate(*(stacks[other] for other in earlier))
