"""Follows a branch of logit equilibria from precision 0, by Newton steps along its arc.

A point is a vector of log-probabilities, and last the precision: payoff range / temperature. The
branch may turn back in the precision, so steps are measured along the arc (Turocy 2005).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxgames.tracing import varying
from solvers.numerics.linear_systems import largest_size, solve_roughly

Point = Float[Array, " coordinates"]
Equations = Callable[[Point], Float[Array, " n"]]

# Lengths are the largest change of any coordinate of _chart.
FIRST_STEP, LONGEST_STEP, SHORTEST_STEP = 0.25, 1.0, 1e-5
# How far Newton's method should move a prediction. Four times that may be another branch.
DRIFT = 0.03
# A step this short that still flips the determinant crosses a true bifurcation.
BIFURCATION_STEP = 1e-3
PATH_RESIDUAL = 1e-3
MAX_CORRECTIONS = 8


class Walk(NamedTuple):
    """The last point that is known to lie on the branch, and how to go on from it.

    Step -1 finds the first point. ``residual`` is that of the latest correction.
    """

    point: Point
    tangent: Point
    orientation: Float[Array, ""]
    length: Float[Array, ""]
    steps: Int[Array, ""]
    residual: Float[Array, ""]
    finished: Bool[Array, ""]


class Correction(NamedTuple):
    """Newton's method on its way to the branch. Once it stops, ``direction`` is the tangent."""

    point: Point
    errors: Float[Array, " n"]
    residual: Float[Array, ""]
    direction: Point
    orientation: Float[Array, ""]
    moved: Float[Array, ""]
    steps: Int[Array, ""]
    stopped: Bool[Array, ""]


def follow(
    equations: Equations,
    zeros: Float[Array, " n"],
    precision: Float[Array, ""],
    tolerance: ArrayLike,
    rounding: Float[Array, ""],
    max_steps: ArrayLike,
) -> tuple[Float[Array, " n"], Float[Array, ""]]:
    """The first point of the branch at ``precision``, or failing that the last one found.

    It comes with its residual at ``precision``. The equations are evaluated in one place only,
    since each further one would be compiled again.

    Args:
        equations: They vanish on the branch. At precision 0 they are the point less a constant.
        zeros: A zero for each equation.
        precision: Where to stop.
        tolerance: The residual at which to stop refining the last point.
        rounding: The residual that rounding may leave, per unit of precision.
        max_steps: How many steps to try.
    """
    upward = jnp.append(zeros, 1)

    def advance(walk: Walk) -> Walk:
        # The first step, and one after a failure, only evaluate the equations.
        starting = walk.steps < 0
        failed = (walk.steps >= max_steps) | ~(walk.length >= SHORTEST_STEP)
        walking = ~(starting | failed)
        here, slope = walk.point[-1], walk.tangent[-1]
        landing = walking & (here + walk.length * slope >= precision)
        length = jnp.where(landing, (precision - here) / slope, walk.length)
        guess = jnp.where(walking, walk.point + length * walk.tangent, walk.point)
        guess = jnp.where((landing | failed) & (upward > 0), precision, guess)
        normal = jnp.where(landing, upward, _chart_slope(walk.point) ** 2 * walk.tangent)
        enough = jnp.maximum(PATH_RESIDUAL, rounding * guess[-1])
        goal = jnp.where(landing, jnp.minimum(tolerance, enough), enough)
        found = _correct(equations, guess, normal, jnp.where(walking, goal, jnp.inf))

        drift = _distance(guess, found.point)
        same_branch = (found.orientation == walk.orientation) | (length <= BIFURCATION_STEP)
        accepted = walking & (found.residual <= enough) & (drift <= 4 * DRIFT) & same_branch
        accepted &= landing | (found.point[-1] < precision)
        # The drift grows as the square of the length.
        growth = jnp.where(accepted, jnp.minimum(jnp.sqrt(DRIFT / drift), 2), 0.4)
        tangent = found.direction / largest_size(_chart_slope(found.point) * found.direction)
        point = jnp.where(starting, jnp.append(-found.errors, 0), walk.point)
        return Walk(
            point=jnp.where(accepted, found.point, point),
            tangent=jnp.where(accepted, tangent, walk.tangent),
            orientation=jnp.where(accepted, found.orientation, walk.orientation),
            length=jnp.where(starting, FIRST_STEP, jnp.minimum(length * growth, LONGEST_STEP)),
            steps=walk.steps + 1,
            residual=found.residual,
            finished=failed | (accepted & landing),
        )

    one = jnp.ones((), zeros.dtype)
    first = Walk(0 * upward, upward, one, one, jnp.int32(-1), one, one < 0)
    last = lax.while_loop(lambda walk: ~walk.finished, advance, varying(first))
    return last.point[:-1], last.residual


def _correct(equations: Equations, guess: Point, normal: Point, goal: ArrayLike) -> Correction:
    """Newton's method within the plane through ``guess``, until ``goal`` or no more progress."""
    normal /= largest_size(normal)

    def newton(last: Correction) -> Correction:
        point = last.point + last.direction
        errors, jacobian = jax.linearize(equations, point)
        residual, moved = largest_size(errors), _distance(last.point, point)
        contracting = (last.steps < 2) | (moved < last.moved)
        going = (residual > goal) & contracting & (moved <= 4 * DRIFT)
        going &= last.steps < MAX_CORRECTIONS
        # The same matrix gives the next Newton step or the tangent, so it is compiled only once.
        right = jnp.append(jnp.where(going, -errors, 0), ~going)
        direction, orientation = solve_roughly(
            lambda d: jnp.append(jacobian(d), jnp.dot(normal, d, precision="highest")), right
        )
        steps = last.steps + 1
        return varying(
            Correction(point, errors, residual, direction, orientation, moved, steps, ~going)
        )

    zero, zeros = jnp.zeros((), guess.dtype), jnp.zeros_like(guess)
    first = Correction(guess, zeros[1:], zero, zeros, zero, zero, jnp.int32(0), zero < 0)
    return lax.while_loop(lambda last: ~last.stopped, newton, varying(first))


def _chart(point: Point) -> Point:
    """Coordinates in which the branch is short: 2√probability, and log(1 + precision)."""
    return jnp.append(2 * jnp.exp(point[:-1] / 2), jnp.log1p(point[-1]))


def _chart_slope(point: Point) -> Point:
    return jax.jvp(_chart, (point,), (jnp.ones_like(point),))[1]


def _distance(first: Point, second: Point) -> Float[Array, ""]:
    return largest_size(_chart(first) - _chart(second))
