"""The simplex method on the device, for zero-sum matrices and for programs over distributions.

A tableau writes its basic variables in terms of the others. One of those, t, is the sum of a
distribution and so is 1. Its column thus holds the values of the basic variables, and the row of
the objective holds the reduced costs. One loop pivots, and a rule says where.

Axis letters: M rows or constraints, N columns or outcomes.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxgames.tracing import varying

Index = Int[Array, ""]
# A row, a column, and whether to pivot there or else to stop.
Pivot = tuple[Index, Index, Bool[Array, ""]]
# The next pivot of a tableau, after so many pivots.
Rule = Callable[["Tableau", Index], Pivot]
Mixtures = tuple[Float[Array, " M"], Float[Array, " N"]]
Masks = tuple[Bool[Array, " M"], Bool[Array, " N"]]

PIVOTS_PER_CONSTRAINT, PIVOTS_PER_STRATEGY = 4, 8
# Pivots pile up rounding, so an answer that is not exact is rebuilt from the matrix and improved.
ATTEMPTS = 12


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

    def pivoted_by(self, rule: Rule) -> "Tableau":
        """Pivots until the rule stops."""

        def advance(carry: tuple[Array, Index, Tableau]) -> tuple[Array, Index, Tableau]:
            _, pivots, tableau = carry
            row, column, goes_on = rule(tableau, pivots)
            return goes_on, pivots + 1, tableau.pivot(row, column, goes_on)

        first = varying((jnp.array(True), jnp.int32(0), self))
        return lax.while_loop(lambda carry: carry[0], advance, first)[2]


def best_vertex(
    rows: Float[Array, "M N"], scores: Float[Array, " N"]
) -> tuple[Float[Array, " N"], Float[Array, " M"]]:
    """The distribution x of the highest mean score with ``rows @ x <= 0``, and the rows' prices.

    It starts with all the weight on the best outcome, and repairs one violated constraint at a time
    (Lemke 1954). Ties and rounding can defeat it, so the caller must measure the answer. The
    variables are numbered x, the slacks, t and the objective. All numbers should be at most 1.
    """
    (m, n), eps = rows.shape, jnp.finfo(rows.dtype).eps
    # Unequal shifts, too small to count as an error, break the ties between outcomes.
    scores -= (eps**0.75 / 2 * np.random.default_rng(0).random(n)).astype(eps.dtype)
    entries, rhs = jnp.vstack([-rows, jnp.ones_like(scores), scores]), scores.argmax()
    tableau = Tableau(entries, n + jnp.arange(m + 2), jnp.arange(n))
    tableau = tableau.pivot(jnp.int32(m), rhs, jnp.array(True))
    entries, basic, nonbasic = tableau.pivoted_by(functools.partial(_steepest_edge, rhs))
    return _read(basic, entries[:, rhs], n), _read(nonbasic - n, -entries[-1], m)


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
        return (attempt < ATTEMPTS) & (best.gap > rounding * best.stake)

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
    """Minimizes v, where s = v - Ay ≥ 0 and y ≥ 0. The reduced costs of s are the rows' mixture.

    The variables are numbered s, t, y and v. The last row and column are for ``_self_dual``.
    """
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

    forced, supports = jnp.array([[m, rhs], [objective, n]]), free(x > 0, y > 0, border=False)
    tableau = tableau.pivoted_by(functools.partial(_largest_entry, tableau, forced, *supports))

    # Unequal shifts break ties. They depend on the seed, so that a new attempt takes a new path.
    uneven = 1 + jnp.asarray(np.random.default_rng(0).random(m + n + 4 + ATTEMPTS), matrix.dtype)
    uneven = lax.dynamic_slice_in_dim(uneven, seed, m + n + 4)
    entries = tableau.entries.at[:, -1].set(uneven[: m + 2]).at[-1].set(uneven[m + 2 :])
    rule = functools.partial(_self_dual, objective, rhs, jnp.append(*free(*used, border=True)))
    entries, basic, nonbasic = tableau._replace(entries=entries).pivoted_by(rule)
    return (
        _mixture(_read(nonbasic[:-1], entries[objective, :-1], m), x),
        _mixture(_read(basic[:-1] - (m + 1), entries[:-1, rhs], n), y),
    )


def _steepest_edge(rhs: Index, tableau: Tableau, pivots: Index) -> Pivot:
    """The dual rule: it repairs the value that is most negative for the length of its row.

    The last row is an objective to maximize, for which the basis must be optimal. ``_self_dual``
    needs no such start, but takes twice as long for a correlated equilibrium of a zero-sum game.
    """
    body, costs = tableau.entries[:-1], jnp.maximum(-tableau.entries[-1], 0)
    values, eps = body[:, rhs], jnp.finfo(body.dtype).eps
    row = jnp.where(values < -4 * eps, values**2 / (1 + (body**2).sum(1)), 0).argmax()
    helps = (body[row] > eps**0.5) & (jnp.arange(len(costs)) != rhs)
    column = jnp.where(helps, costs / body[row], jnp.inf).argmin()
    has_time = pivots < PIVOTS_PER_CONSTRAINT * len(body)
    return row, column, (values[row] < -4 * eps) & helps[column] & has_time


def _largest_entry(
    first: Tableau,
    forced: Int[Array, "F 2"],
    rows: Bool[Array, " rows"],
    columns: Bool[Array, " columns"],
    tableau: Tableau,
    pivots: Index,
) -> Pivot:
    """The forced pivots, and then one in each of these rows and columns while an entry is left."""
    rows &= tableau.basic == first.basic
    columns &= tableau.nonbasic == first.nonbasic
    row = (jnp.where(columns, abs(tableau.entries), 0).max(1) * rows).argmax()
    sizes = jnp.where(rows[row] & columns, abs(tableau.entries[row]), 0)
    is_forced = pivots < len(forced)
    row, column = jnp.where(is_forced, forced[pivots], jnp.stack([row, sizes.argmax()]))
    return row, column, is_forced | (sizes[column] > 256 * jnp.finfo(sizes.dtype).eps)


def _self_dual(
    objective: Index, rhs: Index, free: Bool[Array, " both"], tableau: Tableau, pivots: Index
) -> Pivot:
    """The parametric self-dual rule (Dantzig 1963), which can start from any basis.

    The last column and row perturb the values and the costs until that basis is optimal. Shrinking
    them to nothing also breaks the ties of a degenerate game. Values and costs play mirrored parts,
    so they are handled as one vector, the values first.
    """
    entries, height = tableau.entries, len(tableau.basic)
    is_value, slack = jnp.arange(len(free)) < height, jnp.finfo(entries.dtype).eps
    numbers = jnp.append(entries[:, rhs], entries[objective])
    shifts = jnp.append(entries[:, -1], entries[-1])
    needs = jnp.where(free & (numbers < -slack) & (shifts > 0), -numbers / shifts, 0)
    worst = needs.argmax()

    remedies = jnp.append(-entries[:, worst - height], entries[worst])
    helps = free & (is_value != (worst < height)) & (remedies > 0)
    # The slack settles near-ties in favour of the largest pivot.
    room = jnp.maximum(numbers + needs[worst] * shifts, 0) + slack
    partner = jnp.where(helps, room / remedies, jnp.inf).argmin()
    goes_on = (needs[worst] > 0) & helps[partner] & (pivots < PIVOTS_PER_STRATEGY * free.sum())
    return jnp.minimum(worst, partner), jnp.maximum(worst, partner) - height, goes_on


def _read(variables: Int[Array, " V"], numbers: Float[Array, " V"], count: int) -> Array:
    """The numbers of the variables from 0 to ``count``: zero if they are absent or negative."""
    return jnp.where(jnp.arange(count)[:, None] == variables, jnp.maximum(numbers, 0), 0).sum(1)


def _mixture(weights: Float[Array, " N"], default: Float[Array, " N"]) -> Float[Array, " N"]:
    total = weights.sum()
    return jnp.where((total > 0) & (total < jnp.inf), weights / total, default)
