"""The best mixture to commit to, by a linear program for each reply (Conitzer and Sandholm 2006).

Axis letters: M strategies of the leader, N strategies of the follower.
"""

from fractions import Fraction
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Shaped

import jaxgames as jg
from jaxgames.extend import ExactTable, over_one_denominator
from solvers.exact.equilibrium import (
    Equilibrium,
    check_two_players,
    each_of,
    excess_size,
    given_gains,
)
from solvers.exact.polyhedra.arithmetic import Budget, OverBudget
from solvers.exact.polyhedra.program import Program
from solvers.exact.polyhedra.stages import PATIENCE, near_one, solve_in_stages
from solvers.exact.polyhedra.tableau import solve_exactly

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
        GameError: The game does not have two players, or has over 100,000 cells.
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
        (weights, reply), exact = _best_pair(ours, theirs, Budget(PATIENCE)), True
    except OverBudget:
        (weights, reply), exact = _best_pair(ours, theirs, None), False
    mixtures = {leader: weights, 1 - leader: np.eye(1, ours.shape[1], reply, object)[0]}
    values = payoffs[:, :, reply] @ weights * Fraction(1, sum(weights) * table.denominator)
    return Commitment(tuple(table.policy(p, mixtures[p]) for p in range(2)), values, exact)


def _best_pair(
    ours: Shaped[np.ndarray, "M N"], theirs: Shaped[np.ndarray, "M N"], budget: Budget | None
) -> tuple[Shaped[np.ndarray, " M"], int]:
    """Whole weights for the leader, and the reply. Without a budget, HiGHS finds them."""
    best, most = None, ours.min() - 1
    for reply in np.argsort(-ours.max(0), kind="stable").tolist():
        gains = ours[:, reply]
        if gains.max() <= most:
            break
        weights = _best_inducing(gains, theirs - theirs[:, [reply]], budget)
        if weights is not None and (value := Fraction(weights @ gains, sum(weights))) > most:
            best, most = (weights, reply), value
    if best is None:
        raise jg.GameError("HiGHS found no best response; the payoffs differ too much in size")
    return best


def _best_inducing(
    gains: Shaped[np.ndarray, " M"], temptations: Shaped[np.ndarray, "M N"], budget: Budget | None
) -> Shaped[np.ndarray, " M"] | None:
    """Whole weights for the best mixture against which no temptation is positive, if any."""
    if (temptations.min(0) > 0).any():
        return None
    rows = np.vstack([np.ones_like(gains), temptations.T[temptations.max(0) > 0]])
    first, gains = np.arange(len(rows)) == 0, gains - gains.max()
    if budget is None:
        rows, gains = np.array([near_one(row) for row in rows]), near_one(gains)
    limits = np.eye(len(rows), 1, dtype=rows.dtype)
    program = Program(rows, limits, gains[:, None], first, np.zeros(len(gains), bool))
    optimum = solve_in_stages(program) if budget is None else solve_exactly(program, budget)
    if optimum is None:
        return None
    shares = [Fraction(max(share, 0)) for share in optimum.primal[:, 0]]
    return over_one_denominator(np.array(shares))[0]
