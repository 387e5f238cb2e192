"""The simplex method in exact arithmetic, on the host.

A program's limits and gains are polynomials in a vanishing ε > 0.

Axis letters: R rows, N variables, L powers of ε in the limits, K powers of ε in the gains.
"""

from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Int, Shaped

from jaxgames.normal_forms.rationals import over_one_denominator
from solvers.numerics.polyhedra import Budget, combine, cost_per_entry, extreme_rays

# The steps of exact arithmetic, about a second, after which a method turns to HiGHS instead.
PATIENCE = 5_000_000
# Where HiGHS fails, exact arithmetic gets this many.
LAST_RESORT = 10 * PATIENCE
# What a pivot takes for each row, apart from the elimination.
STEPS_PER_RATIO = 100
_quotients = np.frompyfunc(Fraction, 2, 1)


class Program(NamedTuple):
    """Maximize ``gains · x`` subject to ``matrix @ x <= limits`` and ``x >= 0``.

    The maximum must not be infinite.

    Attributes:
        matrix: ``[R, N]``. For the tableau it is dense and, like the other numbers, holds Python
            integers. For HiGHS it may be sparse, and all are floats.
        limits: The coefficient of each power of ε, from the constant up.
        gains: The same for the objective.
        equal: The rows that must meet their limit.
        free: The variables that may be negative.
    """

    matrix: Any
    limits: Shaped[np.ndarray, "R L"]
    gains: Shaped[np.ndarray, "N K"]
    equal: Bool[np.ndarray, " R"]
    free: Bool[np.ndarray, " N"]

    @classmethod
    def plain(
        cls,
        matrix: Shaped[np.ndarray, "R N"],
        limits: Shaped[np.ndarray, " R"],
        gains: Shaped[np.ndarray, " N"],
    ) -> Self:
        """One without ε, equalities or free variables."""
        masks = (np.zeros(size, bool) for size in matrix.shape)
        return cls(matrix, limits[:, None], gains[:, None], *masks)


class Optimum(NamedTuple):
    """A solution for every small enough ε, and the multipliers of the rows, as polynomials."""

    primal: Shaped[np.ndarray, "N L"]
    dual: Shaped[np.ndarray, "R K"]
    iterations: int


def leading(polynomials: Shaped[np.ndarray, "N K"]) -> Shaped[np.ndarray, " N"]:
    """Each first coefficient other than zero, which decides the sign."""
    return polynomials[np.arange(len(polynomials)), (polynomials != 0).argmax(1)]


def solve_exactly(program: Program, budget: Budget) -> Optimum | None:
    """The optimum in fractions, or None if there is no solution."""
    tableau = Tableau(program, budget)
    return tableau.optimum() if tableau.solve() else None


def best_mixture(
    gains: Shaped[np.ndarray, " N"], rows: Shaped[np.ndarray, "R N"], budget: Budget
) -> Shaped[np.ndarray, " N"]:
    """Whole weights x with ``rows @ x <= 0`` and the highest mean gain, if that is positive.

    Otherwise they are zero. Few rows and variables matter, so they join a small program only once
    they refute its answer.
    """
    rows, held, used = np.vstack([np.ones_like(gains), rows]), [0], [int(gains.argmax())]
    while True:
        limits = np.eye(1, len(held), dtype=object)[0]
        tableau = Tableau(Program.plain(rows[np.ix_(held, used)], limits, gains[used]), budget)
        tableau.solve()
        budget.spend(tableau.pivots * len(held) * STEPS_PER_RATIO)
        primal, dual, _ = tableau.optimum()
        (weights, _), (prices, unit) = map(over_one_denominator, (primal[:, 0], dual[:, 0]))
        budget.spend((len(rows) * len(used) + len(held) * len(gains)) * cost_per_entry(prices) / 4)
        excess, profit = rows[:, used] @ weights, gains * unit - prices @ rows[held]
        excess[0] = 0
        if excess.max() <= 0 and profit.max() <= 0:
            mixture = 0 * gains
            mixture[used] = weights
            return mixture
        for members, lead in ((held, excess), (used, profit)):
            members += [k for k in np.argsort(-lead)[: 1 + len(members) // 2] if lead[k] > 0]


class Tableau:
    """A program at one basis, in integers.

    Variables are numbered: the program's, one that only serves to find a feasible start, and the
    slack of each row. A row ``[a, b, s]`` of ``entries`` says ``a · nonbasic + s * basic = b``,
    with ``s > 0`` and a polynomial ``b``. After the constraints comes one row for each power of ε
    in the objective.
    """

    def __init__(self, program: Program, budget: Budget) -> None:
        (rows, self.size), powers = program.matrix.shape, program.limits.shape[1]
        self.entries = np.zeros((rows + program.gains.shape[1], self.size + powers + 2), object)
        self.entries[:, : self.size] = np.vstack([program.matrix, -program.gains.T])
        self.entries[:rows, self.size + 1 : -1], self.entries[:, -1] = program.limits, 1
        self.nonbasic, self.basic = np.split(np.arange(self.size + 1 + rows), [self.size + 1])
        self.free = np.concatenate([program.free, np.zeros(1 + rows, bool)])
        self.zero = np.concatenate([np.zeros(self.size, bool), [True], program.equal])
        self.budget, self.pivots = budget, 0

    @property
    def coefficients(self) -> Shaped[np.ndarray, "rows columns"]:
        return self.entries[: len(self.basic), : self.size + 1]

    @property
    def limits(self) -> Shaped[np.ndarray, "rows powers"]:
        return self.entries[: len(self.basic), self.size + 1 : -1]

    @property
    def losses(self) -> Shaped[np.ndarray, "columns powers"]:
        """What raising each nonbasic variable costs, up to a positive factor for each power."""
        return self.entries[len(self.basic) :, : self.size + 1].T

    def solve(self) -> bool:
        """Pivots to an optimal basis, and says whether there is one.

        The equalities must be independent, and the constraints must fix the free variables.
        """
        for row in np.flatnonzero(self.zero[self.basic]).tolist():
            self._pivot_out(row)
        for column in np.flatnonzero(self.free[self.nonbasic]).tolist():
            usable = (self.coefficients[:, column] != 0) & ~self.free[self.basic]
            self._pivot(int(usable.argmax()), column)
        if not self._make_feasible():
            return False
        self._climb()
        return True

    def optimum(self) -> Optimum:
        """The solution at this basis, in fractions."""
        rows, scales = len(self.basic), self.entries[:, -1]
        primal = np.zeros((len(self.free), self.limits.shape[1]), object)
        dual = np.zeros((len(self.free), self.losses.shape[1]), object)
        primal[self.basic] = _quotients(self.limits, scales[:rows, None])
        dual[self.nonbasic] = _quotients(self.losses, scales[rows:])
        return Optimum(primal[: self.size], dual[self.size + 1 :], self.pivots)

    def optimal_vertices(self) -> Shaped[np.ndarray, "V N"]:
        """Every vertex of a solved plain program's optimal face, each up to a positive factor."""
        idle = np.flatnonzero((self.losses[:, 0] == 0) & ~self.zero[self.nonbasic])
        basics = np.hstack([self.limits, -self.coefficients[:, idle]])
        rays = extreme_rays(basics[~self.free[self.basic]], self.budget).points
        own, scales = self.basic < self.size, self.entries[: len(self.basic), -1]
        self.budget.spend(rays.size * own.sum() * cost_per_entry(scales) / 4)
        common = np.lcm.reduce(scales[own])
        vertices = np.zeros((len(rays), len(self.free)), object)
        vertices[:, self.basic[own]] = rays @ basics[own].T * (common // scales[own])
        vertices[:, self.nonbasic[idle]] = rays[:, 1:] * common
        return vertices[:, : self.size]

    def _make_feasible(self) -> bool:
        """Lifts the negative variables by one artificial variable, and then minimizes that."""
        short = np.flatnonzero((leading(self.limits) < 0) & ~self.free[self.basic])
        if not short.size:
            return True
        self.entries[short, self.size] = -self.entries[short, -1]
        row = self._least(short, self.entries[short, -1])
        self._pivot(row, self.size)
        self._climb(lowering=row)
        if self.basic[row] == self.size:
            if self.limits[row].any():
                return False
            self._pivot_out(row)
        return True

    def _climb(self, lowering: int | None = None) -> None:
        """Improves the objective; or lowers the artificial variable, for as long as it is basic."""
        stalled = 0
        while lowering is None or self.basic[lowering] == self.size:
            losses = self.losses if lowering is None else -self.coefficients[lowering, :, None]
            columns = np.flatnonzero((leading(losses) < 0) & ~self.zero[self.nonbasic])
            if not columns.size:
                return
            # The steepest column may lead in a circle, which the first by number never does.
            if stalled > len(self.basic):
                column = columns[self.nonbasic[columns].argmin()]
            else:
                column = min(columns, key=lambda j: losses[j].tolist())
            rows = np.flatnonzero((self.coefficients[:, column] > 0) & ~self.free[self.basic])
            row = self._least(rows, self.coefficients[rows, column])
            stalled = 0 if self.limits[row].any() else stalled + 1
            self._pivot(row, column)

    def _least(self, rows: Int[np.ndarray, " n"], divisors: Shaped[np.ndarray, " n"]) -> int:
        """The row of the least limit over its divisor; of equal ones, the first by variable."""
        for limits in self.limits.T:
            ratios = _quotients(limits[rows], divisors)
            least = ratios == ratios.min()
            rows, divisors = rows[least], divisors[least]
        return int(rows[self.basic[rows].argmin()])

    def _pivot_out(self, row: int) -> None:
        """Exchanges a variable that must be zero for any that need not be."""
        usable = (self.coefficients[row] != 0) & ~self.zero[self.nonbasic]
        self._pivot(row, int(usable.argmax()))

    def _pivot(self, row: int, column: int) -> None:
        entries, own = self.entries, self.entries[row].copy()
        own[[column, -1]] = own[[-1, column]]
        own *= 1 if own[-1] > 0 else -1
        touched = np.flatnonzero(entries[:, column])
        touched = touched[touched != row]
        expected = min(len(self.basic), self.size) // 2 - self.pivots
        self.budget.spend(len(touched) * len(own) * cost_per_entry(own), expected)

        entries[row], scale, own[-1] = own, own[-1:].copy(), 0
        factors, entries[touched, column] = entries[touched, column], 0
        entries[touched] = combine(scale, entries[touched], factors[:, None], own[None])
        self.basic[row], self.nonbasic[column] = self.nonbasic[column], self.basic[row]
        self.pivots += 1
