"""The best mixture to commit to, by a linear program for each reply (Conitzer and Sandholm 2006).

Axis letters: M strategies of the leader, N strategies of the follower.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Shaped

import jaxgames as jg
from jaxgames.normal_forms.exact_table import ExactTable
from jaxgames.normal_forms.rationals import over_one_denominator
from solvers.equilibria.two_players import (
    Equilibrium,
    check_two_players,
    each_of,
    excess_size,
    given_gains,
    too_wide,
)
from solvers.numerics.exact_simplex import LAST_RESORT, PATIENCE, Program, best_mixture
from solvers.numerics.highs import near_one, solve_in_stages
from solvers.numerics.polyhedra import Budget, OverBudget

MAX_CELLS = 100_000


class Commitment(NamedTuple):
    """The policy and the values of one game, in fractions."""

    policy: tuple[np.ndarray, ...]
    values: Shaped[np.ndarray, " 2"]
    exact: bool


def stackelberg(game: jg.Game, leader: int = 0) -> Equilibrium:
    """The strong Stackelberg equilibrium of a two-player game, or of each game of a batch.

    The leader commits to a mixed strategy. The follower sees it and plays a best response; of
    equally good ones, that which is best for the leader. A tree is solved through its reduced
    normal form. It runs on the host, and cannot be traced.

    Returns:
        An answer whose ``gap`` is what the follower would gain by deviating. It is found in
        exact arithmetic if that takes about a second or less, and otherwise in float64.

    Raises:
        GameError: The game does not have two players, has over 100,000 cells, or defeats
            both float64 and ten times as much exact arithmetic.
    """
    check_two_players(game, "stackelberg", traced="; pass it a batch directly")
    game.treeplex(leader)
    if size := excess_size(game, MAX_CELLS):
        raise jg.GameError(f"this game is too large for stackelberg: {size}")
    batch, leader = game.batch_shape, int(leader)
    tables = tuple(np.zeros(batch + legal.shape, game.dtype) for legal in game.legal)
    values, found = np.zeros((*batch, 2), game.dtype), None
    for index, one in each_of(game):
        found = _commitment(one, leader)
        tables[0][index], tables[1][index], values[index] = *found.policy, found.values
    policy, gains = jax.device_put(tables), given_gains(game, tables)
    exact = (found.policy, found.values) if found and found.exact and not batch else ()
    figures = jax.device_put((values, gains[..., 1 - leader], gains.sum(-1)))
    return Equilibrium(policy, *figures, *exact)


def _commitment(game: jg.Game, leader: int) -> Commitment:
    table = ExactTable.of(game)
    payoffs = np.moveaxis(table.numerators, 1 + leader, 1)
    ours, theirs = payoffs[leader], payoffs[1 - leader]
    try:
        (weights, reply), exact = _best_pair(ours, theirs, Budget(PATIENCE), guess=False), True
    except OverBudget:
        try:
            (weights, reply), exact = _best_pair(ours, theirs, Budget(LAST_RESORT), True), False
        except OverBudget:
            raise too_wide() from None
    mixtures = {leader: weights, 1 - leader: np.eye(1, ours.shape[1], reply, object)[0]}
    values = payoffs[:, :, reply] @ weights * Fraction(1, sum(weights) * table.denominator)
    return Commitment(tuple(table.policy(p, mixtures[p]) for p in range(2)), values, exact)


def _best_pair(
    ours: Shaped[np.ndarray, "M N"], theirs: Shaped[np.ndarray, "M N"], budget: Budget, guess: bool
) -> tuple[Shaped[np.ndarray, " M"], int]:
    """Whole weights for the leader, and the reply. With ``guess``, HiGHS is asked first."""
    pure = np.where(theirs == theirs.max(1, keepdims=True), ours, ours.min() - 1)
    row, column = divmod(int(pure.argmax()), pure.shape[1])
    best, most = (np.eye(1, len(ours), row, object)[0], column), Fraction(pure.max())
    for reply in np.argsort(-ours.max(0), kind="stable").tolist():
        gains, temptations = ours[:, reply], theirs - theirs[:, [reply]]
        if gains.max() <= most:
            break
        weights = _best_inducing(gains - math.floor(most), temptations, budget, guess)
        if weights.any() and (value := Fraction(weights @ gains, sum(weights))) > most:
            best, most = (weights, reply), value
    return best


def _best_inducing(
    gains: Shaped[np.ndarray, " M"],
    temptations: Shaped[np.ndarray, "M N"],
    budget: Budget,
    guess: bool,
) -> Shaped[np.ndarray, " M"]:
    """Whole weights for the best mixture against which no temptation is positive.

    They are all zero if none gains anything. So the program always has an optimum to prove.
    """
    if (temptations.min(0) > 0).any():
        return 0 * gains
    rows = temptations.T[temptations.max(0) > 0]
    if guess:
        matrix = np.array([np.ones(len(gains)), *map(near_one, rows)])
        # A loss need only be large, and must not overflow.
        shares = (np.maximum(gains, -(10**30) * gains.max()) / gains.max()).astype(float)
        program = Program.plain(matrix, np.eye(1, len(matrix))[0], shares)
        if (found := solve_in_stages(program)) is not None:
            return over_one_denominator(np.array([*map(Fraction, found.primal[:, 0])]))[0]
    return best_mixture(gains, rows, budget)
