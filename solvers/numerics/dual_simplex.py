"""Solves a linear ``Program`` by the dual simplex method (Lemke 1954).

It starts with all the weight on the best outcome, and repairs one violated constraint at a time.
The best equilibria have small supports, so that takes few pivots.

The tableau's rows are first the slacks s = -Ax, the sum t = Σx and the objective. Once t is
nonbasic, its column holds the values. Variables are numbered x, s, t, and the objective last.

Axis letters: N outcomes, M constraints.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxgames.tracing import varying
from solvers.numerics.program import Optimum, Program
from solvers.numerics.simplex import Tableau

PIVOTS_PER_ROW = 4

Carry = tuple[Bool[Array, ""], Int[Array, ""], Tableau]


def solve(program: Program) -> Optimum:
    (m, n), eps = program.rows.shape, jnp.finfo(program.rows.dtype).eps
    # Unequal shifts, too small to count as an error, break the ties between outcomes.
    shifts = (eps**0.75 / 2 * np.random.default_rng(0).random(n)).astype(eps.dtype)
    scores = program.scores - shifts
    entries, sum_column = (
        jnp.vstack([-program.rows, jnp.ones_like(scores), scores]),
        scores.argmax(),
    )
    tableau = Tableau(entries, n + jnp.arange(m + 2), jnp.arange(n))
    tableau = tableau.pivot(jnp.int32(m), sum_column, jnp.array(True))

    def repair(carry: Carry) -> Carry:
        _, pivots, tableau = carry
        body, costs = tableau.entries[:-1], jnp.maximum(-tableau.entries[-1], 0)
        values = body[:, sum_column]
        # The steepest edge: the violation that is largest for the length of its row.
        row = jnp.where(values < -4 * eps, values**2 / (1 + (body**2).sum(1)), 0).argmax()
        helps = (body[row] > eps**0.5) & (jnp.arange(n) != sum_column)
        column = jnp.where(helps, costs / body[row], jnp.inf).argmin()
        goes_on = (values[row] < -4 * eps) & helps[column] & (pivots < PIVOTS_PER_ROW * (m + 1))
        return goes_on, pivots + 1, tableau.pivot(row, column, goes_on)

    first = varying((jnp.array(True), jnp.int32(0), tableau))
    entries, basic, nonbasic = lax.while_loop(lambda carry: carry[0], repair, first)[2]
    weights = _by_variable(basic, entries[:, sum_column], jnp.arange(n))
    return program.assess(weights, _by_variable(nonbasic, -entries[-1], n + jnp.arange(m)))


def _by_variable(
    variables: Int[Array, " V"], numbers: Float[Array, " V"], wanted: Int[Array, " W"]
) -> Float[Array, " W"]:
    return jnp.where(wanted[:, None] == variables, jnp.maximum(numbers, 0), 0).sum(1)
