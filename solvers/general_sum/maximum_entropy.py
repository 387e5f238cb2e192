"""The equilibrium of greatest entropy of a zero-sum matrix game, and the ratings that it gives.

Axis letters: N agents, T their opponents: the same agents, or tasks.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

import jaxgames as jg
from jaxgames.tracing import nan_unless
from solvers.general_sum.programs import Optimum, maximize
from solvers.general_sum.verdict import default_tolerance, range_in_play, rounding_of, status_of

# How far, as a share of the range, a pair of agents' scores may be from the sum of any other pair.
CONSTANT_SUM = 1e-5


class NashAverage(NamedTuple):
    """Ratings against an equilibrium. For a batch, every array has its leading axes.

    Attributes:
        policy: The weight of each agent in the equilibrium.
        ratings: Each agent's expected score against ``opponents``.
        opponents: The weight of each column: ``policy`` again, or the weights of the tasks.
        gap: The NashConv of the two in the zero-sum game.
        status: ``Status.TARGET_REACHED`` if the gap and the entropy are both right to 1e-6 of
            their ranges (1e-4 if traced in float32), and otherwise ``Status.TARGET_MISSED``.
    """

    policy: Float[Array, "*batch N"]
    ratings: Float[Array, "*batch N"]
    opponents: Float[Array, "*batch T"]
    gap: Float[Array, "*batch"]
    status: Int[Array, "*batch"]


def cross_table(scores: Float[Array | np.ndarray, "*batch N N"], eps: float) -> tuple[Any, Any]:
    """The scores with a diagonal of zeros filled in, and the pairs whose sum is not the first's."""
    xp, size, axes = scores.__array_namespace__(), scores.shape[-1], (-2, -1)
    own, second = np.eye(size, dtype=bool), min(1, size - 1)
    total = (scores[..., 0, second] + scores[..., second, 0])[..., None, None]
    scores = xp.where(own & ((scores == 0) | ~own).all(axes, keepdims=True), total / 2, scores)
    low, high = scores.min(axes, keepdims=True), scores.max(axes, keepdims=True)
    slack = CONSTANT_SUM * (high - low) + 4 * eps * xp.maximum(high, -low)
    return scores, abs(scores + scores.swapaxes(*axes) - total) > slack


def rate(matrix: Float[Array, "N T"], tasks: bool) -> NashAverage:
    valid = jnp.isfinite(matrix).all()
    if tasks:
        policy, opponents, error = most_even_pair(matrix)
    else:
        # Even a float64 may have been widened from float32.
        matrix, off = cross_table(matrix, float(np.finfo(np.float32).eps))
        valid &= ~off.any()
        is_lead = abs(matrix - matrix.T) > jnp.maximum(rounding_of(matrix), rounding_of(matrix.T))
        opponents, error = _most_even(jnp.where(is_lead, matrix - matrix.T, 0) / 2)
        policy = opponents
    game, pair = jg.zero_sum(matrix), (policy[None], opponents[None])
    gap = nan_unless(valid, jg.nash_conv(game, pair))
    in_play = range_in_play(game, lambda sized: jg.expected_values(sized, pair))
    status = status_of(jnp.maximum(gap / in_play, error), default_tolerance(game.dtype))
    ratings = (matrix * opponents).sum(1)
    return nan_unless(valid, NashAverage(policy, ratings, opponents, gap, status))


def most_even_pair(
    matrix: Float[Array, "N T"],
) -> tuple[Float[Array, " N"], Float[Array, " T"], Float[Array, ""]]:
    """Both players' mixtures, and the error, through Gale, Kuhn and Tucker's symmetric game.

    For a matrix of value v > 0, the equilibria of that game are (x, y, v) / (2 + v).
    """
    # The value lies between what pure strategies secure, which no avoided outlier moves.
    (n, t), secured, conceded = matrix.shape, matrix.min(1).max(), matrix.max(0).min()
    leads = jnp.where(abs(matrix - secured) > rounding_of(matrix), matrix - secured, 0)
    finest = jnp.where(leads != 0, abs(leads), jnp.inf).min()
    positive = 1 + leads / jnp.maximum(conceded - secured, finest)
    upper = jnp.zeros((n + t + 1,) * 2, matrix.dtype).at[:n, n:-1].set(positive)
    upper = upper.at[:n, -1].set(-1).at[n:-1, -1].set(1)
    weights, error = _most_even(upper - upper.T)
    x, y = weights[:n], weights[n:-1]
    return x / x.sum(), y / y.sum(), error


def _most_even(advantages: Float[Array, "N N"]) -> Optimum:
    """Of an antisymmetric matrix. Copies share one agent's prior, so they change nothing."""
    copies = lax.map(lambda row: (advantages == row).all(1).sum(), advantages)
    return maximize(advantages, -jnp.log(copies.astype(advantages.dtype)), entropy=True)
