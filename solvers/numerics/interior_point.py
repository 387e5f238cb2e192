"""Solves a ``Program`` by Mehrotra's (1992) predictor-corrector method.

It starts outside the feasible set, so it also works where that has no interior, as is usual for
sets of equilibria.

Axis letters: N outcomes, M constraints.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float, Int

from jaxgames.tracing import varying
from solvers.numerics.program import Optimum, Program, dot

MAX_STEPS = 80
# Once the error has not fallen for this many steps, rounding has taken over.
PATIENCE = 6
# How much of the way to the boundary a step may go.
REACH = 0.995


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
        iterate, steps = (
            _step(bordered, scores, program.entropy, progress.iterate),
            progress.steps + 1,
        )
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
