"""A concave program over distributions, and how far a candidate is from solving it.

Axis letters: N outcomes, M constraints.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


class Optimum(NamedTuple):
    """A distribution, and its error: the worst violation, or the duality gap if that is larger."""

    distribution: Float[Array, " N"]
    error: Float[Array, ""]


class Program(NamedTuple):
    """Maximize ⟨scores, x⟩, plus the entropy of x if asked, subject to ``rows @ x <= 0``."""

    rows: Float[Array, "M N"]
    scores: Float[Array, " N"]
    entropy: bool

    @classmethod
    def of(cls, rows: Float[Array, "M N"], scores: Float[Array, " N"], entropy: bool) -> Self:
        """In units in which each row, and a linear objective, has the size 1."""
        scores = scores - scores.max()
        return cls(_in_unit(rows), scores if entropy else _in_unit(scores), entropy)

    def assess(self, weights: Float[Array, " N"], prices: Float[Array, " M"]) -> Optimum:
        """The distribution in proportion to ``weights``. Any prices of the rows give a bound."""
        x, priced = weights / weights.sum(), self.scores - dot(prices, self.rows)
        earned = (x * self.scores).sum()
        if self.entropy:
            gap = jax.nn.logsumexp(priced) - earned - jax.scipy.special.entr(x).sum()
        else:
            gap = priced.max() - earned
        error = jnp.maximum(dot(self.rows, x).max(initial=0), abs(gap))
        return Optimum(x, jnp.where(jnp.isnan(error), jnp.inf, error))


def dot(left: Array, right: Array) -> Array:
    # Accelerators multiply matrices with fewer bits than float32 unless told otherwise.
    return jnp.matmul(left, right, precision="highest")


def _in_unit(rows: Float[Array, "*rows N"]) -> Float[Array, "*rows N"]:
    largest = abs(rows).max(-1, keepdims=True)
    return rows / jnp.where(largest > 0, largest, 1)
