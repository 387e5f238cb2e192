"""Follows a path of solutions by prediction and correction (Allgower and Georg 1990).

A point holds the unknowns, and last the parameter of the equations. The path may turn back in the
parameter, so steps are measured along its arc. The caller loops over ``step``, brings a corrector
that suits its equations, and decides where to stop.
"""

from collections.abc import Callable
from typing import NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxgames.tracing import varying
from solvers.numerics.linear_systems import dot, largest_size, solve_roughly

Point = Float[Array, " coordinates"]
Scalar = Float[Array, ""]
Notes = TypeVar("Notes")

MAX_NEWTON_STEPS = 8


class Pace(NamedTuple):
    """How boldly to walk. Lengths are in the measure in which the corrector's tangents are 1.

    Attributes:
        first: The length of the first step.
        longest: That of the longest.
        shortest: A walk that needs shorter steps is stuck.
        drift: How far the corrector should move a prediction.
        max_drift: How far it may. Further away, it may have found another path.
        bifurcation: A step this short that still flips the orientation crosses a true fork.
    """

    first: float
    longest: float
    shortest: float
    drift: float
    max_drift: float
    bifurcation: float = 0.0


class Correction(NamedTuple):
    """What a corrector makes of a prediction.

    Attributes:
        point: The nearby point on the path.
        tangent: The direction of the path there.
        orientation: The sign of the determinant of the Jacobian, bordered by the old tangent.
        drift: How far the prediction was moved; infinite if the correction failed.
        pause: Whether to correct this point once more before going on.
    """

    point: Point
    tangent: Point
    orientation: Scalar
    drift: Scalar
    pause: Bool[Array, ""]


class Walk(NamedTuple):
    """The last point on the path, and how to go on. ``pauses`` counts the steps spent there."""

    point: Point
    tangent: Point
    orientation: Scalar
    length: Scalar
    pauses: Int[Array, ""]
    steps: Int[Array, ""]

    @classmethod
    def start(cls, guess: Point, direction: int, pace: Pace) -> Self:
        """The first step corrects the guess. Then the parameter moves in ``direction``, ±1."""
        tangent, one = jnp.zeros_like(guess).at[-1].set(direction), jnp.ones((), guess.dtype)
        return cls(guess, tangent, 0 * one, pace.first * one, jnp.int32(1), jnp.int32(0))

    def is_stuck(self, pace: Pace) -> Bool[Array, ""]:
        return ~(self.length >= pace.shortest)


def step(
    walk: Walk, correct: Callable[[Point], tuple[Correction, Notes]], pace: Pace
) -> tuple[Walk, Bool[Array, ""], Notes]:
    """Moves to the corrected prediction, or stays and shortens the step.

    Returns the walk, whether it moved, and whatever else the corrector has to say.
    """
    paused = walk.pauses > 0
    found, notes = correct(walk.point + jnp.where(paused, 0, walk.length) * walk.tangent)
    # The determinant keeps its sign along the path, through turning points too.
    same_path = (found.orientation == walk.orientation) | (walk.length <= pace.bifurcation)
    accepted = (walk.steps == 0) | ((found.drift <= pace.max_drift) & same_path)
    # The drift grows as the square of the length.
    growth = jnp.where(paused, 1, jnp.minimum(jnp.sqrt(pace.drift / found.drift), 2))
    length = jnp.minimum(walk.length * jnp.where(accepted, growth, 0.4), pace.longest)
    pauses = jnp.where(accepted & found.pause, walk.pauses + 1, 0)
    point, tangent, orientation = (
        jnp.where(accepted, new, old) for new, old in zip(found[:3], walk[:3], strict=True)
    )
    return Walk(point, tangent, orientation, length, pauses, walk.steps + 1), accepted, notes


class Iterate(NamedTuple):
    """Newton's method on its way to the path. Once it stops, ``direction`` is the tangent."""

    point: Point
    residual: Scalar
    direction: Point
    orientation: Scalar
    moved: Scalar
    steps: Int[Array, ""]
    stopped: Bool[Array, ""]


def newton(
    equations: Callable[[Point], Float[Array, " n"]],
    guess: Point,
    normal: Point,
    goal: ArrayLike,
    distance: Callable[[Point, Point], Scalar],
    pace: Pace,
) -> Iterate:
    """Newton's method within the plane through ``guess``, until ``goal`` or no more progress.

    The equations are evaluated in one place only, since each further one would be compiled again.
    """
    normal /= largest_size(normal)

    def improve(last: Iterate) -> Iterate:
        point = last.point + last.direction
        errors, jacobian = jax.linearize(equations, point)
        residual, moved = largest_size(errors), distance(last.point, point)
        contracting = (last.steps < 2) | (moved < last.moved)
        going = (residual > goal) & contracting & (moved <= pace.max_drift)
        going &= last.steps < MAX_NEWTON_STEPS
        # The same matrix gives the next Newton step or the tangent.
        right = jnp.append(jnp.where(going, -errors, 0), ~going)
        direction, sign = solve_roughly(lambda d: jnp.append(jacobian(d), dot(normal, d)), right)
        return varying(Iterate(point, residual, direction, sign, moved, last.steps + 1, ~going))

    zero = jnp.zeros((), guess.dtype)
    first = Iterate(guess, zero, jnp.zeros_like(guess), zero, zero, jnp.int32(0), zero < 0)
    return lax.while_loop(lambda last: ~last.stopped, improve, varying(first))
