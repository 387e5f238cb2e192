"""Follows the equilibria of a game with a logarithmic barrier, as the barrier fades.

Each player maximizes the payoff plus μ Σ c log x over the plans x with Fx = f. With q the payoffs
of the sequences, and v a value for each infoset, that holds where

    q(x) + μ c / x = Fᵀv,    Fx = f.

No player can then gain more than μ Σ c. For a large μ there is one solution. For almost all c, and
so for random ones, it lies on a smooth path without forks that leads to μ = 0, however many ties
the game has (the argument of Herings and Peeters 2001). In the coordinates (log x, log μ) its last
part is straight.

Axis letters: S all players' sequences but the empty ones, I all their infosets, R restarts.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

import jaxgames as jg
from jaxgames.normal_forms.plan_space import PlanSpace
from jaxgames.tracing import varying
from solvers.numerics.linear_systems import solve_with_sign
from solvers.numerics.path_following import Correction, Pace, Point, Walk, step

# From the plans to the payoffs of the sequences, in units of their range, and to their Jacobian.
Payoffs = Callable[[Float[Array, " S"]], tuple[Float[Array, " S"], Float[Array, "S S"]]]

FIRST_LOG_BARRIER = 1.0
# Lengths are the largest change of any coordinate.
PACE = Pace(first=1.0, longest=6.0, shortest=1e-4, drift=0.12, max_drift=0.4)
# Each restart shrinks the drifts by this factor.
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
        return Walk.start(jnp.append(starts[restarts], FIRST_LOG_BARRIER), -1, PACE)

    def advance(search: Search) -> Search:
        last, restarts = search.walk, search.restarts

        def correct(guess: Point) -> tuple[Correction, tuple]:
            change, tangent, sign, bound = _newton(
                payoffs, polytope, weights[restarts], guess, last.tangent
            )
            drift = abs(change).max() / CAUTION ** restarts.astype(one.dtype)
            path_gap = jnp.exp(guess[-1]) * weights[restarts].sum()
            pause = (bound > LAG * path_gap) & (last.pauses < MAX_PAUSES)
            return Correction(guess + change, tangent, sign, drift, pause), (guess, bound, path_gap)

        walk, _, (guess, bound, path_gap) = step(last, correct, PACE)
        better = bound < search.gap_bound
        best, bound = _where(better, (guess, bound), (search.best, search.gap_bound))
        lost = walk.is_stuck(PACE) | (walk.steps >= patience << restarts)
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
) -> tuple[Point, Point, Float[Array, ""], Float[Array, ""]]:
    """One Newton step within the plane through ``point`` that is normal to ``normal``.

    The same factorization gives the tangent, the orientation, and a bound on NashConv at the point.
    """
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
    rights = jnp.stack([-errors, jnp.zeros_like(errors).at[-1].set(1)], 1)
    solved, sign = solve_with_sign(matrix, rights)
    (correction, tangent), v = solved[: size + 1].T, solved[size + 1 :, 0]

    # By duality, any v bounds what the best responses earn.
    shortfall = (flows * v[:, None]).sum(0) - q
    bound = (x * abs(shortfall) - jnp.minimum(shortfall, 0)).sum() + abs(outflow * leak).sum()
    return correction, tangent / abs(tangent).max(), sign, bound


def _where(condition: Bool[Array, ""], new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), new, old)
