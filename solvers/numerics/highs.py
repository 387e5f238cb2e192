"""Linear programs in float64 on the host, by SciPy's HiGHS.

Its tolerances are absolute, and it drops small entries. So every answer has to be measured, and if
need be sought again in other units.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float, Shaped

from solvers.numerics.exact_simplex import Optimum, Program, leading

TOLERANCE = 1e-9
# HiGHS refuses entries from 1e15 up.
LARGEST = 10**14
# HiGHS may be off by its tolerance, so only what is clearly more counts as other than zero.
ZERO = 10 * TOLERANCE
# An answer may be off by this share of the terms in each of its conditions.
SHARE = 1e-6
# How often the rows and the columns are scaled in turn.
SWEEPS = 8


def sizes_of(numbers: Float[np.ndarray, " entries"]) -> Float[np.ndarray, " nonzero"]:
    """The magnitudes other than zero, or a 1 if there are none."""
    return abs(numbers[numbers != 0]) if numbers.any() else np.ones(1)


def units(numbers: Float[np.ndarray, " entries"]) -> Iterator[tuple[float, str]]:
    """Units to try in turn, each with a method."""
    sizes = sizes_of(numbers)
    least = sizes.max() * (1 / LARGEST)
    typical = max(float(np.median(sizes)), least)
    yield typical, "highs-ds"
    yield max(typical * 1e-3, least), "highs-ipm"
    yield max(sizes.min(), least), "highs-ds"
    yield sizes.max(), "highs-ds"


def near_one(integers: Shaped[np.ndarray, " N"]) -> Float[np.ndarray, " N"]:
    """Floats in the same proportion, of a typical size of 1."""
    sizes = np.sort(abs(integers[integers != 0])) if integers.any() else np.ones(1, object)
    return (integers / max(sizes[(len(sizes) - 1) // 4], sizes[-1] // LARGEST)).astype(float)


def maximize(
    objective: Float[np.ndarray, " variables"],
    bounds: Float[np.ndarray, "variables 2"],
    equalities: Any,
    totals: Float[np.ndarray, " equalities"] | None = None,
    *,
    rows: Any = None,
    method: str = "highs-ds",
) -> Any:
    """SciPy's result for ``equalities @ x == totals`` and ``rows @ x <= 0``, which are sparse.

    The equalities may leave out the last variables. By default they conserve a flow of size 1:
    their totals are (1, 0, ..., 0).
    """
    from scipy import optimize

    equalities = equalities.copy()
    equalities.resize(equalities.shape[0], len(objective))
    # On badly scaled input either method can circle for ever. HiGHS counts in int32.
    pivots = min(1000 * sum((equalities if rows is None else rows).shape), 2**31 - 1)
    return optimize.linprog(
        -objective,
        A_ub=rows,
        b_ub=None if rows is None else np.zeros(rows.shape[0]),
        A_eq=equalities,
        b_eq=np.eye(1, equalities.shape[0])[0] if totals is None else totals,
        bounds=bounds,
        method=method,
        options={
            "primal_feasibility_tolerance": TOLERANCE,
            "dual_feasibility_tolerance": TOLERANCE,
            "maxiter": 200 if method == "highs-ipm" else pivots,
        },
    )


def solve_in_stages(program: Program) -> Optimum | None:
    """The optimum in floats of a program that has one, or None if HiGHS cannot find it.

    No small number stands in for ε. The terms of the objective are maximized in turn, each over the
    solutions that are best for those before. The terms of the solution are found in turn too: once
    a variable has a positive term, its later ones may have any sign.
    """
    from scipy import sparse

    matrix = sparse.csr_array(program.matrix)
    for rows, columns, limit, gain in _units(matrix, program):
        scaled = program._replace(
            matrix=matrix * rows * columns.T,
            limits=program.limits * rows / limit,
            gains=program.gains * columns / gain,
        )
        if (found := _stages(scaled)) is not None and _is_optimal(scaled, found):
            primal, dual = found.primal * columns * limit, found.dual * rows * gain
            return Optimum(primal, dual, found.iterations)
    return None


def _units(matrix: Any, program: Program) -> Iterator[tuple[Any, ...]]:
    """Factors for the rows and the columns, and the units of each power's limits and gains.

    First they are 1. Then they bring the geometric mean of each row and column near to 1.
    """
    yield *(np.ones((size, 1)) for size in matrix.shape), 1, 1
    entries = matrix.tocoo()
    present = entries.data != 0
    places, logs = [x[present] for x in entries.coords], np.log2(abs(entries.data[present]))
    shifts = [np.zeros(size) for size in matrix.shape]
    for own, other in [(1, 0), (0, 1)] * SWEEPS:
        sums = np.bincount(places[own], logs + shifts[other][places[other]], len(shifts[own]))
        shifts[own] = -sums / np.maximum(np.bincount(places[own], minlength=len(sums)), 1)
    rows, columns = (np.exp2(own.round())[:, None] for own in shifts)
    terms = program.limits * rows, program.gains * columns
    yield rows, columns, *([np.median(sizes_of(power)) for power in own.T] for own in terms)


def _is_optimal(program: Program, found: Optimum) -> bool:
    """Whether it and its multipliers are feasible and complementary, up to a share of each term."""
    matrix, limits, gains, equal, free = program
    sides = (
        (found.dual, equal, limits - matrix @ found.primal, abs(matrix) @ abs(found.primal)),
        (found.primal, free, matrix.T @ found.dual - gains, abs(matrix.T) @ abs(found.dual)),
    )
    for partner, unsigned, slack, terms in sides:
        terms = np.maximum.accumulate(terms, axis=1)  # Each power inherits the errors before it.
        is_tight, is_off = unsigned | partner.any(1), abs(slack) > SHARE * terms
        # Even a slight term above zero outweighs those after it.
        is_negative = leading(np.where(is_off | (slack > SHARE**2 * terms), slack, 0)) < 0
        if np.where(is_tight, is_off.any(1), is_negative).any():
            return False
        if (leading(partner)[~unsigned] < 0).any():
            return False
    return True


def _stages(program: Program) -> Optimum | None:
    from scipy import sparse

    rows, size = program.matrix.shape
    slacks = sparse.eye_array(rows, format="csc")[:, ~program.equal]
    matrix = sparse.hstack([sparse.csc_array(program.matrix), slacks], format="csc")
    gains = np.pad(program.gains, ((0, slacks.shape[1]), (0, 0)))
    free = np.pad(program.free, (0, slacks.shape[1]))
    primal = np.zeros((len(free), program.limits.shape[1]))
    dual, iterations = np.zeros((rows, gains.shape[1])), 0
    for power, limits in enumerate(program.limits.T):
        usable, bounds = (
            np.arange(len(free)),
            np.where(free[:, None], [-np.inf, np.inf], [0, np.inf]),
        )
        for term, objective in enumerate(gains.T):
            found = maximize(objective[usable], bounds[usable], matrix[:, usable], limits)
            if not found.success:
                return None
            dual[:, term], iterations = -found.eqlin.marginals, iterations + found.nit
            best = found.lower.marginals <= ZERO
            usable, solution = usable[best], found.x[best]
        primal[usable, power] = solution
        free |= primal[:, power] > ZERO
    primal, dual = (np.where(abs(terms) > ZERO, terms, 0) for terms in (primal[:size], dual))
    return Optimum(primal, dual, iterations)
