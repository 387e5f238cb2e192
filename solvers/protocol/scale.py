"""The size of a game's payoffs, in which default steps and temperatures are measured."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

import jaxgames as jg
from jaxgames import sweeps


def payoff_unit(game: jg.Game, player: int) -> ArrayLike:
    """What 1 is worth in the results of ``sweeps.across_relative``."""
    return sweeps.payoff_scale(game, player).unit


def payoff_range(game: jg.Game) -> Float[Array, ""]:
    """The widest gap between two payoffs of one player; 1 if there is none."""
    widest = jnp.ptp(game.payoff_bounds(), axis=1).max()
    return jnp.where(widest > 0, widest, 1)


def counterfactual_range(game: jg.Game) -> Float[Array, ""]:
    """The payoff range times the largest reach of an infoset against uniform play.

    Counterfactual values are of this size: in poker, a thousandth of the pot.
    """
    policies = sweeps.policy_vectors(game, None)
    plans = sweeps.plans_of(game, policies)
    reaches = [sweeps.others_reach(game, p, plans, own) for p, own in enumerate(policies)]
    largest = jnp.stack([own.max(initial=0) for own in sweeps.dense_policy(game, reaches)]).max()
    size = payoff_range(game) * jnp.where(largest > 0, largest, 1)
    return jnp.maximum(size, jnp.finfo(game.dtype).tiny)
