"""The linear program of a correlated equilibrium, solved on the host by HiGHS."""

import contextlib
import math
from typing import Any

import numpy as np
from jaxtyping import Float

import jaxgames as jg
from jaxgames.normal_forms.plan_space import PlanSpace
from jaxgames.normal_forms.rationals import as_fractions, over_one_denominator
from solvers.exact.highs import centred, maximize, sizes_of, units
from solvers.exact.polyhedra.arithmetic import Budget, OverBudget
from solvers.exact.polyhedra.stages import LAST_RESORT
from solvers.exact.polyhedra.tableau import best_mixture

# The violation, as a share of the payoffs at stake, at which no other attempt is made.
EXACT = 1e-11
# If none gets there, a matrix with up to this many entries goes to exact arithmetic.
MAX_EXACT_ENTRIES = 1_000_000


def best_vertex(
    table: Float[np.ndarray, "P *profiles"], weights: Float[np.ndarray, "*profiles"], coarse: bool
) -> Float[np.ndarray, "*profiles"]:
    """HiGHS's tolerances are absolute, so its answer is measured, and if need be sought again."""
    rows, scores = _incentives(table, coarse), (weights - weights.max()).ravel()
    # A distribution over the profiles is the plan of a mediator with one decision.
    mediator = PlanSpace(np.zeros(1, int), np.array([weights.size]))
    sizes = abs(np.array([centred(own.ravel()) for own in table]))
    bounds, found = np.tile([0, np.inf], (mediator.size, 1)), []
    for (unit, method), (score_unit, _) in zip(units(rows.data), units(scores), strict=True):
        answer = maximize(
            np.hstack([0, scores / score_unit]), rows / unit, mediator, bounds, method
        )
        if answer.success:
            plan = mediator.normalize(answer.x)
            found.append(((rows @ plan).max(initial=0), plan[1:]))
            if found[-1][0] <= EXACT * max((sizes @ plan[1:]).max(), sizes_of(sizes.ravel()).min()):
                return plan[1:].reshape(weights.shape)
    if math.prod(rows.shape) <= MAX_EXACT_ENTRIES:
        gains, limits = (over_one_denominator(as_fractions(x))[0] for x in (scores, rows.toarray()))
        with contextlib.suppress(OverBudget):
            shares = best_mixture(gains - gains.min() + 1, limits[:, 1:], Budget(LAST_RESORT))
            if shares.any():
                return (shares / shares.sum()).astype(float).reshape(weights.shape)
    if not found:
        raise jg.GameError(f"HiGHS found no correlated equilibrium: {answer.message}")
    return min(found, key=lambda pair: pair[0])[1].reshape(weights.shape)


def _incentives(table: Float[np.ndarray, "P *profiles"], coarse: bool) -> Any:
    """``profiles.incentives`` as a sparse matrix, after a column for the empty sequence."""
    from scipy import sparse

    blocks, columns = [], 1 + np.arange(table[0].size).reshape(table.shape[1:])
    for player, own in enumerate(table):
        size = own.shape[player]
        payoffs, cells = (np.moveaxis(x, player, 0).reshape(size, -1) for x in (own, columns))
        taken, told = np.indices((size, size))[..., None]
        gains = payoffs[:, None] - payoffs
        places = np.broadcast_arrays(taken if coarse else taken * size + told, cells, gains)[:2]
        shape = size if coarse else size**2, 1 + own.size
        blocks.append(sparse.csr_array((gains.ravel(), [x.ravel() for x in places]), shape=shape))
    return sparse.vstack(blocks, format="csr")
