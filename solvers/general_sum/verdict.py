"""When an answer counts as an equilibrium."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, DTypeLike, Float, Int

import jaxgames as jg
from jaxgames.core.payoff_scale import PayoffScale
from solvers.protocol.result import Status
from solvers.protocol.tabular import payoff_range

# A range counts for at most this many times the payoffs that play meets.
SPREAD = 64


def default_tolerance(dtype: DTypeLike) -> float:
    """The largest gap that passes, as a share of ``range_in_play``."""
    return 1e-6 if jnp.finfo(dtype).bits == 64 else 1e-4


def rounding_of(payoffs: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """What rounding may add to a short sum in which a payoff takes part. Whole ones are exact."""
    return jnp.where(payoffs % 1 == 0, 0, abs(payoffs) * jnp.finfo(payoffs.dtype).eps ** 0.85)


def range_in_play(
    game: jg.Game, values: Callable[[jg.Game], Float[Array, " P"]]
) -> Float[Array, ""]:
    """The range of the payoffs, less what outliers that play avoids add to it.

    Otherwise one large penalty would let any play of the rest of the game pass. ``values`` gives
    what the play earns in a game of the same shape.
    """
    if not game.lists_payoffs:
        return payoff_range(game)
    rows = game.payoffs.reshape(game.num_players, -1)
    sizes = abs(rows - PayoffScale.of(rows).offset)
    finest = jnp.where(sizes > 0, sizes, sizes.max(1, keepdims=True)).min(1)
    met = jnp.maximum(values(game.with_payoffs(sizes.reshape(game.payoffs.shape))), finest).max()
    return jnp.minimum(payoff_range(game), jnp.where(met > 0, SPREAD * met, jnp.inf))


def status_of(gap: Float[Array, ""], target: ArrayLike) -> Int[Array, ""]:
    missed = jnp.where(jnp.isfinite(gap), Status.TARGET_MISSED.value, Status.DIVERGED.value)
    return jnp.where(gap <= target, Status.TARGET_REACHED.value, missed).astype(jnp.int32)
