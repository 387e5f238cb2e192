"""The best correlated equilibrium of one payoff table, on the device."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

import jaxgames as jg
from jaxgames.tracing import nan_unless
from solvers.general_sum import copies
from solvers.general_sum.profiles import incentives
from solvers.general_sum.programs import maximize
from solvers.general_sum.verdict import default_tolerance, range_in_play, status_of


class CorrelatedResult(NamedTuple):
    """A correlated equilibrium. For a batch, every array has its leading axes.

    Attributes:
        distribution: ``[a1, ..., an]``, the probability of each profile.
        values: Each player's expected payoff.
        gap: The distribution's ``jaxgames.correlated_gap``.
        status: ``Status.TARGET_REACHED`` if the gap and the objective are both right to 1e-6 of
            their ranges (1e-4 in float32), and otherwise ``Status.TARGET_MISSED``.
    """

    distribution: Float[Array, "..."]
    values: Float[Array, "*batch P"]
    gap: Float[Array, "*batch"]
    status: Int[Array, "*batch"]


def search(
    game: jg.Game, weights: Float[Array, "..."] | None, coarse: bool, entropy: bool
) -> CorrelatedResult:
    """Maximizes the entropy, or else the mean of ``weights``, which by default are the welfare."""
    table = game.payoffs
    if weights is None:
        weights = copies.log_prior(table[0], copies.owners_in(game)) if entropy else welfare(table)
    joint, error = maximize(incentives(table, coarse), weights.ravel(), entropy)
    return measured(game, joint.reshape(weights.shape), error, coarse)


def welfare(table: Float[Array | np.ndarray, "P *profiles"]) -> Any:
    """The sum of the payoffs, less a constant that would use up digits."""
    return (table - table.max(tuple(range(1, table.ndim)), keepdims=True)).sum(0)


def measured(
    game: jg.Game, joint: Float[Array, "..."], error: Float[Array, ""], coarse: bool
) -> CorrelatedResult:
    """The result for a distribution, whose objective may be off by ``error``."""
    joint = copies.merged(joint, copies.owners_in(game))
    gap = jg.correlated_gap(game, joint, coarse)

    def values(game: jg.Game) -> Float[Array, " P"]:
        return (game.payoffs * joint).reshape(game.num_players, -1).sum(1)

    error = jnp.maximum(gap / range_in_play(game, values), error)
    status = status_of(error, default_tolerance(game.dtype))
    return nan_unless(jnp.isfinite(error), CorrelatedResult(joint, values(game), gap, status))
