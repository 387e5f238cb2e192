"""Values, deviation gains and best actions, from the vectors of a policy."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxgames.core.abilities import deep_reach
from jaxgames.core.game import Game
from jaxgames.layouts.layout import Vector
from jaxgames.sweeps import underflow, vectors
from jaxgames.sweeps.down_across_up import (
    across_mass,
    across_relative,
    payoff_scale,
    plans_of,
    prepare,
    up,
    up_max,
)
from jaxgames.sweeps.traversal import values_in_pieces
from jaxgames.sweeps.vectors import Vectors


def values_and_gains(
    game: Game, policies: Sequence[Vector]
) -> tuple[Float[Array, "P *L"], Float[Array, "P *L"]]:
    """Each player's expected payoff and deviation gain, from the vectors of a policy."""
    game = prepare(game) if game.operator is None else game
    if own_way := getattr(game.operator, "values_and_gains", None):
        return own_way(policies)
    if all(found := [values_in_pieces(game, p, policies) for p in range(game.num_players)]):
        earned, most = jnp.array(found).swapaxes(0, 1)
        return earned, jnp.maximum(most - earned, 0)
    plans, values, gains = plans_of(game, policies), [], []
    for player, plan in enumerate(plans):
        payoffs, scale = across_relative(game, player, plans), payoff_scale(game, player)
        values.append(scale.absolute((plan * payoffs).sum(0)))
        gain = (plan * shortfalls(game, player, payoffs)).sum(0)
        # A gain that is too small for the float type must not pass for none.
        least = jnp.where(gain > 0, jnp.finfo(gain.dtype).tiny, 0)
        gains.append(jnp.where(gain * scale.unit < least, least, gain * scale.unit))
    return jnp.stack(values), jnp.maximum(jnp.stack(gains), 0)


def shortfalls(game: Game, player: int, payoffs: Vector) -> Vector:
    """What each action gives away against its infoset's best, under best play from then on.

    Weighted by a plan they add up to its deviation gain, with no large totals to cancel.
    """
    values = up_max(game, player, payoffs)
    return vectors.infoset_max(game, player, values) - values


def best_actions(game: Game, player: int, policies: Vectors, payoffs: Vector) -> Vector:
    """The pure best response to ``policies``, against which ``payoffs`` are the relative ones."""
    if (chance := deep_reach(game)) is None:
        return vectors.greedy(game, player, up_max(game, player, payoffs))
    values = underflow.rescaled_values(game, player, policies, chance, best=True)[0]
    return vectors.greedy(game, player, values)


def others_reach(game: Game, player: int, plans: Sequence[Vector], policy: Vector) -> Vector:
    """The reach of chance and the others at each infoset. Any own ``policy`` gives the same."""
    return up(game, player, across_mass(game, player, plans), policy)


@jax.custom_jvp
def conditional(values: Vector, reach: Vector) -> Vector:
    """``values / reach``, and 0 where the reach is 0."""
    return jnp.where(reach == 0, 0, values / jnp.where(reach == 0, 1, reach))


@conditional.defjvp
def _conditional_jvp(
    primals: tuple[Vector, Vector], tangents: tuple[Vector, Vector]
) -> tuple[Vector, Vector]:
    # JAX's rule for a quotient squares the reach, which underflows long before the reach does.
    ratio, reach = conditional(*primals), primals[1]
    return ratio, (tangents[0] - ratio * tangents[1]) * conditional(jnp.ones_like(reach), reach)
