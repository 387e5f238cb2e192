"""The best distribution x with Ax ≤ 0, on the device."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxgames.tracing import varying
from solvers.numerics import dual_simplex, interior_point
from solvers.numerics.program import Optimum, Program, dot

# An entry this many times those in play is an outlier.
SPREAD = 64


class Narrowing(NamedTuple):
    """The best answer, its error beside the entries in play, and the outcomes for the next try."""

    best: Optimum
    error: Float[Array, ""]
    kept: Bool[Array, " N"]
    goes_on: Bool[Array, ""]


def best_distribution(
    rows: Float[Array, "M N"], scores: Float[Array, " N"], entropy: bool
) -> Optimum:
    """Maximizes ⟨scores, x⟩, plus the entropy of x if asked: ``scores`` is then a log-prior.

    The simplex method is the faster for a linear objective, but ties and rounding can defeat it.
    Its answer is measured, and the interior-point method takes over unless it is exact.
    """
    if entropy:
        return _most_even(rows, scores)
    program = Program.of(rows, scores, entropy=False)
    return interior_point.improve(program, dual_simplex.solve(program))


def _most_even(rows: Float[Array, "M N"], prior: Float[Array, " N"]) -> Optimum:
    """A row's largest entry is its unit, so an outlier hides the others, even if it is avoided.

    The entropy gives weight to whatever may have some. So an outcome that gets none, and has such
    an entry, can be left out of another try, in finer units.
    """
    eps, sizes = jnp.finfo(rows.dtype).eps, abs(rows)

    def attempt(last: Narrowing) -> Narrowing:
        found = _most_even_among(last.kept, rows, prior)
        x = found.distribution
        heavy = x > eps**0.5 * x.max()
        units = jnp.where(heavy, sizes, 0).max(1, keepdims=True)
        # A row with no entry in play takes the finest unit of the others.
        units = jnp.where(
            units > 0, units, jnp.where(units > 0, units, jnp.inf).min(initial=jnp.inf)
        )
        error, error_of_heavy = (dot(rows / units, y).max(initial=0) for y in (x, x * heavy))
        outliers = last.kept & (sizes > SPREAD * units).any(0)
        better = found.error <= jnp.maximum(last.error, eps**0.6)
        goes_on = better & outliers.any() & (jnp.maximum(error, error_of_heavy) > eps**0.6)
        best = jax.tree.map(lambda new, old: jnp.where(better, new, old), found, last.best)
        return Narrowing(best, jnp.maximum(error, found.error), last.kept & ~outliers, goes_on)

    unknown = Optimum(jnp.zeros_like(prior), jnp.array(jnp.inf, rows.dtype))
    first = Narrowing(unknown, unknown.error, jnp.ones(len(prior), bool), jnp.array(True))
    return lax.while_loop(lambda last: last.goes_on, attempt, varying(first, rows, prior)).best


def _most_even_among(
    kept: Bool[Array, " N"], rows: Float[Array, "M N"], prior: Float[Array, " N"]
) -> Optimum:
    """To keep the shapes, the other outcomes become copies of the first, and share its prior."""
    first = kept.argmax()
    is_first = jnp.arange(len(kept)) == first
    copies = is_first | ~kept
    prior = jnp.where(copies, prior[first] - jnp.log(copies.sum(dtype=prior.dtype)), prior)
    program = Program.of(jnp.where(copies, rows[:, first, None], rows), prior, entropy=True)
    even = program.assess(jnp.exp(program.scores), jnp.zeros_like(rows[:, 0]))
    x, error = interior_point.improve(program, even)
    return Optimum(jnp.where(is_first, (x * copies).sum(), x * kept), error)
