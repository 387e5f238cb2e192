"""Follows the equilibria of a game with a logarithmic barrier, as the barrier fades.

Each player maximizes the payoff plus μ Σ c log x over the plans x with Fx = f. With q the payoffs
of the sequences, and v a value for each infoset, that holds where

    q(x) + μ c / x = Fᵀv,    Fx = f.

No player can then gain more than μ Σ c. For a large μ there is one solution. For almost all c, and
so for random ones, it lies on a smooth path without forks that leads to μ = 0, however many ties
the game has (the argument of Herings and Peeters 2001). The path may turn back in μ, so steps are
measured along its arc. In the coordinates (log x, log μ) its last part is straight.

Axis letters: S all players' sequences but the empty ones.

Axis letters: S all players' sequences but the empty ones, I all their infosets, R restarts.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import lu_factor, lu_solve
from jaxtyping import Array, ArrayLike, Bool, Float, Int

import jaxgames as jg
from jaxgames.normal_forms.plan_space import PlanSpace
from jaxgames.tracing import varying

Point = Float[Array, " coordinates"]
# From the plans to the payoffs of the sequences, in units of their range, and to their Jacobian.
Payoffs = Callable[[Float[Array, " S"]], tuple[Float[Array, " S"], Float[Array, "S S"]]]

FIRST_LOG_BARRIER = 1.0
# Lengths are the largest change of any coordinate.
FIRST_STEP, LONGEST_STEP, SHORTEST_STEP = 1.0, 6.0, 1e-4
# How far Newton's method should move a prediction, and how far it may.
DRIFT, MAX_DRIFT = 0.12, 0.4
# Each restart shrinks both by this factor.
CAUTION = 0.7
# A walk pauses for a few more corrections if its gap is this many times that of the path.
LAG, MAX_PAUSES = 4.0, 3


RESTARTS = 8


# The standard deviation of the logits of the first starting policy, and of the later ones.
FIRST_SPREAD, LATER_SPREAD = 0.1, 1.0


class Polytope(NamedTuple):
    """The plans x with ``(actions - parents) @ x`` equal to 1 at first infosets, and else to 0.

    Attributes:
        actions: 1 where a sequence ends with an action of the infoset.
        parents: 1 where a sequence leads to the infoset.
        starts: The logarithms of some random plans.
        weights: For each start, the c for which it maximizes Σ c log x.
    """

    actions: Float[np.ndarray, "I S"]
    parents: Float[np.ndarray, "I S"]
    starts: Float[np.ndarray, "R S"]
    weights: Float[np.ndarray, "R S"]

    @classmethod
    def of(cls, game: jg.Game) -> Self:
        from scipy.linalg import block_diag

        random = np.random.default_rng(0)
        parts = [_of_player(PlanSpace.of(game, p), random) for p in range(game.num_players)]
        actions, parents, starts, weights = zip(*parts, strict=True)
        tables = block_diag(*actions), block_diag(*parents), np.hstack(starts), np.hstack(weights)
        return cls(*(table.astype(game.dtype) for table in tables))


def _of_player(space: PlanSpace, random: np.random.Generator) -> Polytope:
    flows = space.constraints().toarray()[1:, 1:]
    spread = np.hstack([FIRST_SPREAD, np.full(RESTARTS - 1, LATER_SPREAD)])
    logits = spread * random.standard_normal((space.size, RESTARTS))
    plans = space.down(space.normalize(np.exp(logits)))[1:].T
    # An infoset's multiplier is the most decisions that a pure plan makes from there on. It thus
    # exceeds those that follow any one action, which makes the weights positive.
    decisions = space.up_max(np.ones(space.size))[1:]
    multipliers = np.where(flows > 0, decisions, 0).max(1, initial=0)
    return Polytope(flows.clip(0), (-flows).clip(0), np.log(plans), plans * (multipliers @ flows))


class Newton(NamedTuple):
    """What one factorization tells about a point near the path."""

    correction: Point
    tangent: Point
    orientation: Float[Array, ""]
    gap_bound: Float[Array, ""]


class Walk(NamedTuple):
    """The last point on the path, and how to go on. ``pauses`` counts the steps spent there."""

    point: Point
    tangent: Point
    orientation: Float[Array, ""]
    length: Float[Array, ""]
    pauses: Int[Array, ""]
    steps: Int[Array, ""]


class Search(NamedTuple):
    """The walk on the current path, and the best point of any path."""

    walk: Walk
    restarts: Int[Array, ""]
    steps: Int[Array, ""]
    best: Point
    gap_bound: Float[Array, ""]
    finished: Bool[Array, ""]


def follow(
    payoffs: Payoffs, polytope: Polytope, target: ArrayLike, max_steps: ArrayLike, needed: ArrayLike
) -> tuple[Float[Array, " S"], Int[Array, ""]]:
    """The logarithm of the best plans found, and the number of steps.

    A walk goes on for as long as rounding allows. If it is lost before NashConv is within
    ``target``, another starts on a new path. Unless ``needed``, no step is taken.
    """
    starts, weights = jnp.asarray(polytope.starts), jnp.asarray(polytope.weights)
    one, eps = jnp.ones((), starts.dtype), jnp.finfo(starts.dtype).eps
    # A path that has taken this many steps is likely a closed loop onto which the walk has jumped.
    patience = 200 + 10 * starts.shape[1]
    goal = jnp.minimum(target, eps**0.85)

    def start(restarts: Int[Array, ""]) -> Walk:
        point = jnp.append(starts[restarts], FIRST_LOG_BARRIER)
        downward = jnp.zeros_like(point).at[-1].set(-1)
        return Walk(point, downward, 0 * one, FIRST_STEP * one, jnp.int32(1), jnp.int32(0))

    def advance(search: Search) -> Search:
        walk, restarts = search.walk, search.restarts
        guess = walk.point + jnp.where(walk.pauses > 0, 0, walk.length) * walk.tangent
        found = _newton(payoffs, polytope, weights[restarts], guess, walk.tangent)
        path_gap = jnp.exp(guess[-1]) * weights[restarts].sum()
        lags = found.gap_bound > LAG * path_gap
        walk = _stepped(walk, guess, found, CAUTION ** restarts.astype(one.dtype), lags)

        better = found.gap_bound < search.gap_bound
        best, bound = _where(better, (guess, found.gap_bound), (search.best, search.gap_bound))
        lost = (walk.length < SHORTEST_STEP) | (walk.steps >= patience << restarts)
        lost |= (walk.point[-1] > FIRST_LOG_BARRIER + 1) | (walk.point[-1] < 2 * jnp.log(eps))
        ended = lost | ((path_gap < goal) & (walk.pauses == 0))
        finished = (ended & (bound <= target)) | (bound <= goal)
        finished |= (lost & (restarts + 1 == RESTARTS)) | (search.steps + 1 >= max_steps)
        walk = _where(lost, start(restarts + 1), walk)
        return Search(walk, restarts + lost, search.steps + 1, best, bound, finished)

    zero = jnp.int32(0)
    first = Search(start(zero), zero, zero, start(zero).point, jnp.inf * one, ~jnp.asarray(needed))
    last = lax.while_loop(lambda search: ~search.finished, advance, varying(first, target))
    return last.best[:-1], last.steps


def _newton(
    payoffs: Payoffs, polytope: Polytope, weights: Float[Array, " S"], point: Point, normal: Point
) -> Newton:
    """Linearizes the equations, within the plane through ``point`` that is normal to ``normal``."""
    actions, parents = polytope.actions, polytope.parents
    (infosets, size), flows = actions.shape, actions - parents
    x, slack = jnp.exp(point[:-1]), weights * jnp.exp(point[-1] - point[:-1])
    q, slopes = payoffs(x)
    # Flow is conserved in logarithms, so that an infoset counts however seldom it is reached.
    outflow = (actions * x).sum(1)
    leak = jnp.log(outflow) - (parents * point[:-1]).sum(1)

    # The unknowns are the changes of log x and of log μ, and then v itself.
    matrix = jnp.block(
        [
            [slopes * x - jnp.diag(slack), slack[:, None], -flows.T],
            [
                actions * x / outflow[:, None] - parents,
                jnp.zeros((infosets, 1 + infosets), x.dtype),
            ],
            [normal[None], jnp.zeros((1, infosets), x.dtype)],
        ]
    )
    errors = jnp.concatenate([q + slack, leak, jnp.zeros(1, x.dtype)])
    lu, pivots = lu_factor(matrix)
    solved = lu_solve((lu, pivots), jnp.stack([-errors, jnp.zeros_like(errors).at[-1].set(1)], 1))
    (correction, tangent), v = solved[: size + 1].T, solved[size + 1 :, 0]

    signs = jnp.where(pivots == jnp.arange(len(pivots)), 1, -1) * jnp.sign(jnp.diag(lu))
    # By duality, any v bounds what the best responses earn.
    shortfall = (flows * v[:, None]).sum(0) - q
    bound = (x * abs(shortfall) - jnp.minimum(shortfall, 0)).sum() + abs(outflow * leak).sum()
    return Newton(correction, tangent / abs(tangent).max(), signs.prod(), bound)


def _stepped(
    walk: Walk, guess: Point, found: Newton, caution: Float[Array, ""], lags: Bool[Array, ""]
) -> Walk:
    """Moves to the corrected guess, or stays and shortens the step."""
    drift = abs(found.correction).max() / caution
    # The determinant keeps its sign along the path, through turning points too.
    accepted = (walk.steps == 0) | ((drift <= MAX_DRIFT) & (found.orientation == walk.orientation))
    # The drift grows as the square of the length.
    growth = jnp.where(walk.pauses > 0, 1, jnp.minimum(jnp.sqrt(DRIFT / drift), 2))
    length = jnp.minimum(walk.length * jnp.where(accepted, growth, 0.4), LONGEST_STEP)
    pauses = jnp.where(accepted & lags & (walk.pauses < MAX_PAUSES), walk.pauses + 1, 0)
    moved = guess + found.correction, found.tangent, found.orientation
    point, tangent, orientation = _where(accepted, moved, walk[:3])
    return Walk(point, tangent, orientation, length, pauses, walk.steps + 1)


def _where(condition: Bool[Array, ""], new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), new, old)
