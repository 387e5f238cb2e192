"""The simplex method on the device.

The column player's program is: minimize v, where s = v - Ay ≥ 0, y ≥ 0 and t = Σy is 1. A tableau
writes its basic variables in terms of the others. Its column of t then holds their values, and its
row of v the reduced costs, of which that of s_i is the row player's probability x_i.

The parametric self-dual method (Dantzig 1963) can start from any basis, here the supports of an
earlier solution. It perturbs values and costs until that basis is optimal, and shrinks the
perturbation to nothing, which also breaks the ties of a degenerate game. It is the tableau's
last row and column. Variables are numbered s_0 to s_(M-1), t, then y_0 to y_(N-1), v.

Axis letters: M rows, N columns.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxgames.tracing import varying

Index = Int[Array, ""]


class Tableau(NamedTuple):
    """Writes the basic variables as ``entries`` times the others. Each variable has a number."""

    entries: Float[Array, "rows columns"]
    basic: Int[Array, " rows"]
    nonbasic: Int[Array, " columns"]

    def pivot(self, row: Index, column: Index, when: Bool[Array, ""]) -> "Tableau":
        """Exchanges a basic variable for a nonbasic one; or, unless ``when``, changes nothing."""
        in_row = when & (jnp.arange(len(self.basic)) == row)
        in_column = when & (jnp.arange(len(self.nonbasic)) == column)
        down = jnp.where(in_row, 1, self.entries[:, column])
        along = jnp.where(in_column, -1, self.entries[row]) / self.entries[row, column]
        rest = jnp.where(in_row[:, None] | in_column, 0, self.entries)
        return Tableau(
            rest - down[:, None] * jnp.where(when, along, 0),
            jnp.where(in_row, self.nonbasic[column], self.basic),
            jnp.where(in_column, self.basic[row], self.nonbasic),
        )


Index = Int[Array, ""]
Mixtures = tuple[Float[Array, " M"], Float[Array, " N"]]
Masks = tuple[Bool[Array, " M"], Bool[Array, " N"]]

# Pivots pile up rounding, so an answer that is not exact is rebuilt from the matrix and improved.
_ATTEMPTS = 12
_PIVOTS_PER_STRATEGY = 8


class Candidate(NamedTuple):
    """Two mixtures, their NashConv, and the size of the payoffs that they put at stake."""

    mixtures: Mixtures
    gap: Float[Array, ""]
    stake: Float[Array, ""]


def solve_matrix(matrix: Float[Array, "M N"], used: Masks, start: Mixtures) -> Mixtures:
    """An equilibrium among the ``used`` rows and columns. It is never worse than ``start``."""
    rounding = 16 * jnp.finfo(matrix.dtype).eps

    def inexact(carry: tuple[Index, Candidate, Candidate]) -> Bool[Array, ""]:
        attempt, _, best = carry
        return (attempt < _ATTEMPTS) & (best.gap > rounding * best.stake)

    def improve(carry: tuple[Index, Candidate, Candidate]) -> tuple[Index, Candidate, Candidate]:
        attempt, latest, best = carry
        unit = jnp.where(latest.stake > 0, latest.stake, best.gap)
        latest = _assess(matrix, used, _search(matrix, unit, used, latest.mixtures, attempt))
        best = jax.tree.map(functools.partial(jnp.where, latest.gap < best.gap), latest, best)
        return attempt + 1, latest, best

    first = _assess(matrix, used, start)
    return lax.while_loop(inexact, improve, varying((jnp.int32(0), first, first)))[2].mixtures


def _assess(matrix: Float[Array, "M N"], used: Masks, mixtures: Mixtures) -> Candidate:
    x, y = mixtures
    centred = matrix - matrix[x.argmax(), y.argmax()]
    rows, columns = (centred * y).sum(1), (centred * x[:, None]).sum(0)
    gap = rows.max(where=used[0], initial=-jnp.inf) - columns.min(where=used[1], initial=jnp.inf)
    return Candidate(mixtures, gap, (abs(centred) * x[:, None] * y).sum())


def _search(
    matrix: Float[Array, "M N"], unit: Float[Array, ""], used: Masks, start: Mixtures, seed: Index
) -> Mixtures:
    (m, n), (x, y) = matrix.shape, start
    # v takes the place of the likeliest row and t that of the likeliest column, for good.
    objective, rhs = x.argmax(), y.argmax()
    entries = jnp.pad((matrix[objective, rhs] - matrix) / unit, (0, 2))
    rows, columns = jnp.arange(m + 2), jnp.arange(n + 2)
    entries += (rows[:, None] == m) ^ (columns == n)
    tableau = Tableau(entries, rows, m + 1 + columns)

    def free(own_rows: Array, own_columns: Array, border: bool) -> tuple[Array, Array]:
        more = jnp.array([border, False])
        own_rows, own_columns = jnp.append(own_rows, more), jnp.append(own_columns, more)
        return own_rows & (rows != objective), own_columns & (columns != rhs)

    forced = jnp.array([[m, rhs], [objective, n]])
    tableau = _enter_supports(tableau, forced, *free(x > 0, y > 0, border=False))
    tableau = _self_dual(tableau, objective, rhs, *free(*used, border=True), seed)
    return (
        _mixture(tableau.nonbasic, tableau.entries[objective], x),
        _mixture(tableau.basic - (m + 1), tableau.entries[:, rhs], y),
    )


def _mixture(variables: Int[Array, " V"], numbers: Float[Array, " V"], default: Array) -> Array:
    """The numbers of variables 0, 1, ... as a distribution, or ``default`` if they make none."""
    is_variable = jnp.arange(len(default))[:, None] == variables[:-1]
    weights = jnp.maximum(jnp.where(is_variable, numbers[:-1], 0).sum(1), 0)
    total = weights.sum()
    return jnp.where((total > 0) & (total < jnp.inf), weights / total, default)


def _enter_supports(
    tableau: Tableau,
    forced: Int[Array, "F 2"],
    rows: Bool[Array, " rows"],
    columns: Bool[Array, " columns"],
) -> Tableau:
    """The forced pivots, then the largest entry in these rows and columns while one is left."""
    negligible = 256 * jnp.finfo(tableau.entries.dtype).eps

    def enter(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        _, pivots, tableau, rows, columns = carry
        row = (jnp.where(columns, abs(tableau.entries), 0).max(1) * rows).argmax()
        sizes = jnp.where(rows[row] & columns, abs(tableau.entries[row]), 0)
        is_forced = pivots < len(forced)
        row, column = jnp.where(is_forced, forced[pivots], jnp.stack([row, sizes.argmax()]))
        goes_on = is_forced | (sizes[column] > negligible)
        left = rows & (jnp.arange(len(rows)) != row), columns & (jnp.arange(len(columns)) != column)
        return goes_on, pivots + 1, tableau.pivot(row, column, goes_on), *left

    first = varying((True, 0, tableau, rows, columns))
    return lax.while_loop(lambda carry: carry[0], enter, first)[2]


def _self_dual(
    tableau: Tableau,
    objective: Index,
    rhs: Index,
    rows: Bool[Array, " rows"],
    columns: Bool[Array, " columns"],
    seed: Index,
) -> Tableau:
    """Pivots until no value and no reduced cost is negative.

    Values and costs play mirrored parts, so they are handled as one vector, the values first.
    """
    free, height = jnp.append(rows, columns), len(rows)
    is_value, limit = jnp.arange(len(free)) < height, _PIVOTS_PER_STRATEGY * free.sum()
    slack = jnp.finfo(tableau.entries.dtype).eps

    def advance(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        _, pivots, tableau = carry
        entries = tableau.entries
        numbers = jnp.append(entries[:, rhs], entries[objective])
        shifts = jnp.append(entries[:, -1], entries[-1])
        needs = jnp.where(free & (numbers < -slack) & (shifts > 0), -numbers / shifts, 0)
        worst = needs.argmax()

        remedies = jnp.append(-entries[:, worst - height], entries[worst])
        helps = free & (is_value != (worst < height)) & (remedies > 0)
        # The slack settles near-ties in favour of the largest pivot.
        room = jnp.maximum(numbers + needs[worst] * shifts, 0) + slack
        partner = jnp.where(helps, room / remedies, jnp.inf).argmin()
        goes_on = (needs[worst] > 0) & helps[partner] & (pivots < limit)
        row, column = jnp.minimum(worst, partner), jnp.maximum(worst, partner) - height
        return goes_on, pivots + 1, tableau.pivot(row, column, goes_on)

    # Unequal shifts break ties. They depend on the seed, so that a new attempt takes a new path.
    uneven = 1 + jnp.asarray(np.random.default_rng(0).random(len(free) + _ATTEMPTS), slack.dtype)
    uneven = lax.dynamic_slice_in_dim(uneven, seed, len(free))
    entries = tableau.entries.at[:, -1].set(uneven[:height]).at[-1].set(uneven[height:])
    first = True, 0, tableau._replace(entries=entries)
    return lax.while_loop(lambda carry: carry[0], advance, varying(first))[2]
