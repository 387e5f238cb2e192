"""The best distribution x with Ax ≤ 0, on the device, by Mehrotra's (1992) interior-point method.

The simplex method cannot maximize an entropy, and in float32 it fails on degenerate programs, such
as that of the correlated equilibria of most zero-sum games of 10 × 10 actions. This method starts
outside the feasible set, so it also works where that has no interior, as is usual for equilibria.

Axis letters: N outcomes, M constraints.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float, Int

from jaxgames.tracing import varying
from solvers.numerics.linear_systems import dot
from solvers.numerics.simplex import best_vertex

MAX_STEPS = 80
# Once the error has not fallen for this many steps, rounding has taken over.
PATIENCE = 6
# How much of the way to the boundary a step may go.
REACH = 0.995
# An entry this many times those in play is an outlier.
SPREAD = 64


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


def _in_unit(rows: Float[Array, "*rows N"]) -> Float[Array, "*rows N"]:
    largest = abs(rows).max(-1, keepdims=True)
    return rows / jnp.where(largest > 0, largest, 1)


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
    return improve(program, program.assess(*best_vertex(program.rows, program.scores)))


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
    x, error = improve(program, even)
    return Optimum(jnp.where(is_first, (x * copies).sum(), x * kept), error)


class Iterate(NamedTuple):
    """The primal is x and then the slacks of Ax ≤ 0. The dual has the multiplier of each."""

    primal: Float[Array, " N+M"]
    dual: Float[Array, " N+M"]
    level: Float[Array, ""]


class Progress(NamedTuple):
    iterate: Iterate
    best: Optimum
    steps: Int[Array, ""]
    best_step: Int[Array, ""]


def improve(program: Program, known: Optimum) -> Optimum:
    """The optimum, or ``known`` if that is no worse. If it is exact, no step is taken."""
    (m, n), rows, scores = program.rows.shape, program.rows, program.scores
    eps = jnp.finfo(rows.dtype).eps
    # With the row for Σx = 1, one product gives all the constraints.
    bordered = jnp.pad(rows, ((0, 1), (0, 0)), constant_values=1)

    def advance(progress: Progress) -> Progress:
        iterate = _step(bordered, scores, program.entropy, progress.iterate)
        steps = progress.steps + 1
        latest = program.assess(iterate.primal[:n], iterate.dual[n:])
        better = latest.error < progress.best.error
        best = jax.tree.map(lambda new, old: jnp.where(better, new, old), latest, progress.best)
        return Progress(iterate, best, steps, jnp.where(better, steps, progress.best_step))

    def unfinished(progress: Progress) -> Bool[Array, ""]:
        improving = (progress.steps < progress.best_step + PATIENCE) | (progress.best.error > 1e-3)
        # An early iterate can be good by luck, as when outliers make most entries look like zero.
        improving |= dot(*progress.iterate[:2]) > eps**0.75
        return (progress.best.error > eps**0.75) & improving & (progress.steps < MAX_STEPS)

    x, zero = jnp.full(n, 1 / n, rows.dtype), jnp.int32(0)
    primal = jnp.append(x, jnp.full(m, 0.1, rows.dtype))
    iterate = Iterate(primal, 1 / (n * primal), jnp.zeros((), rows.dtype))
    first = Progress(iterate, known, zero, zero)
    last = lax.while_loop(unfinished, advance, varying(first, rows, scores))
    return last.best


def _step(
    bordered: Float[Array, "rows N"], scores: Float[Array, " N"], entropy: bool, at: Iterate
) -> Iterate:
    n, eps = len(scores), jnp.finfo(scores.dtype).eps
    (x, slack), (z, y) = jnp.split(at.primal, [n]), jnp.split(at.dual, [n])
    slope = scores - jnp.log(x) if entropy else scores
    unbalanced = slope - dot(jnp.append(y, at.level), bordered)
    infeasible = dot(bordered, x) + jnp.append(slack, -1)

    spread = x / (z + 1 if entropy else z)
    normal = dot(bordered * spread, bordered.T)
    # The relative shift keeps the matrix positive definite where constraints repeat each other.
    normal += jnp.diag(jnp.append(slack / y, 0) + 16 * eps * jnp.diag(normal))
    factor = lax.linalg.cholesky(normal, symmetrize_input=False), True

    def direction(products: Float[Array, " both"]) -> Iterate:
        """Newton's step toward ``primal * dual == products``."""
        pull = unbalanced + products[:n] / x
        right = dot(bordered, spread * pull) + infeasible + jnp.append(products[n:] / y - slack, 0)
        multipliers = cho_solve(factor, right)
        dx, dy = spread * (pull - dot(multipliers, bordered)), multipliers[:-1]
        dz, ds = (products[:n] - z * dx) / x - z, (products[n:] - slack * dy) / y - slack
        return Iterate(jnp.append(dx, ds), jnp.append(dz, dy), multipliers[-1])

    def moved(change: Iterate, reach: float) -> Iterate:
        primal = reach / jnp.maximum((-change.primal / at.primal).max(), reach)
        dual = reach / jnp.maximum((-change.dual / at.dual).max(), reach)
        if entropy:
            primal = dual = jnp.minimum(primal, dual)
        return jax.tree.map(lambda a, b, c: a + b * c, at, Iterate(primal, dual, dual), change)

    predicted = direction(jnp.zeros_like(at.primal))
    now, ahead = ((own.primal * own.dual).mean() for own in (at, moved(predicted, 1)))
    return moved(direction(now * (ahead / now) ** 3 - predicted.primal * predicted.dual), REACH)
