"""A quasi-perfect equilibrium of a constant-sum game (Miltersen and Sørensen 2010).

Every sequence of d actions must be played with a probability of at least ε^d. The equilibrium of
that game is a polynomial in ε, and its policy tends to a quasi-perfect one as ε vanishes.

Axis letters: S sequences, D powers of ε.
"""

import contextlib
from typing import Any

import numpy as np
from jaxtyping import Float, Int, Shaped

import jaxgames as jg
from jaxgames.normal_forms.exact_table import exact_terminals
from jaxgames.normal_forms.plan_space import PlanSpace
from solvers.equilibria.two_players import too_wide
from solvers.numerics.exact_simplex import LAST_RESORT, PATIENCE, Optimum, Program, solve_exactly
from solvers.numerics.highs import near_one, solve_in_stages
from solvers.numerics.polyhedra import Budget, OverBudget

# Exact arithmetic is not tried on more sequences than this, of both players together.
EXACT_SEQUENCES = 1_000


def quasi_perfect(game: jg.Game) -> tuple[tuple[Float[np.ndarray, " _"], ...], int]:
    """Each player's policy in one game, over the sequences, and the simplex steps taken."""
    from scipy import sparse

    spaces = PlanSpace.of(game, 0), PlanSpace.of(game, 1)
    (rows, columns), (payoffs, _), _ = exact_terminals(game, centred=True)
    shape, powers = (spaces[0].size, spaces[1].size), 1 + max(len(own.levels) for own in spaces)
    floors = [_floors(space, powers) for space in spaces]

    def exactly(steps: int) -> Optimum | None:
        if sum(shape) <= EXACT_SEQUENCES:
            dense = np.zeros(shape, object)
            dense[rows, columns] = payoffs
            with contextlib.suppress(OverBudget):
                return solve_exactly(_program(dense, spaces, floors), Budget(steps))
        return None

    rounded = sparse.csr_array((near_one(payoffs), (rows, columns)), shape=shape)
    optimum = exactly(PATIENCE) or solve_in_stages(_program(rounded, spaces, floors))
    if (optimum := optimum or exactly(LAST_RESORT)) is None:
        raise too_wide()
    plans = floors[0] + optimum.primal[: shape[0]], floors[1] + optimum.dual[-shape[1] :]
    return tuple(map(_limit, spaces, plans)), optimum.iterations


def _floors(space: PlanSpace, powers: int) -> Int[np.ndarray, "S D"]:
    """The least probability of each sequence. The empty one needs none."""
    floors = np.zeros((space.size, powers), int)
    for depth, level in enumerate(space.levels, 1):
        floors[level.sequences, depth] = 1
    return floors


def _program(A: Any, spaces: tuple[PlanSpace, PlanSpace], floors: list[np.ndarray]) -> Program:
    """The program of ``linear_program``, in what the plans have beyond their floors."""
    from scipy import sparse

    E, F = (space.constraints() for space in spaces)
    if A.dtype == object:
        E, F = (flows.toarray().astype(int).astype(object) for flows in (E, F))
        matrix = np.block([[E, np.zeros((len(E), len(F)), object)], [-A.T, F.T]])
    else:
        matrix = sparse.block_array([[E, None], [-A.T, F.T]])
    e, f = -(E @ floors[0]), -(F @ floors[1])
    e[0, 0] = f[0, 0] = 1
    return Program(
        matrix,
        limits=np.vstack([e, A.T @ floors[0]]),
        gains=np.vstack([A @ floors[1], f]),
        equal=np.arange(matrix.shape[0]) < len(e),
        free=np.arange(matrix.shape[1]) >= spaces[0].size,
    )


def _limit(space: PlanSpace, plan: Shaped[np.ndarray, "S D"]) -> Float[np.ndarray, " S"]:
    """The policy of a plan as ε vanishes. At each infoset only the lowest power counts."""
    starts = np.hstack([0, space.first])
    lowest = np.minimum.reduceat((plan > 0).argmax(1), starts)[1 + space.owner]
    terms = np.maximum(plan[np.arange(space.size), lowest], 0)
    return (terms / np.add.reduceat(terms, starts)[1 + space.owner]).astype(float)
