"""The logit equilibrium: the end of a path, differentiated by the implicit function theorem.

A point of the path is a vector of log-probabilities, and last the precision: the payoff range over
the temperature. It starts at precision 0, and may turn back (Turocy 2005).
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

import jaxgames as jg
from jaxgames import sweeps
from jaxgames.core.batching import over_batch
from jaxgames.core.game import check_is_game
from jaxgames.core.programs import run_compiled
from jaxgames.errors import unknown_name
from jaxgames.tracing import is_visible, nan_unless, varying
from solvers.engine.derivatives import without_slope_unless
from solvers.numerics.linear_systems import largest_size, solve_differentiably
from solvers.numerics.path_following import Correction, Pace, Point, Walk, newton, step
from solvers.protocol.hyperparameters import check_count
from solvers.protocol.tabular import payoff_range
from solvers.regularized.logit_response import Logits, policies_of, respond, zero_logits

FORMS = ("sequence", "agent")
# How many roundings of the largest payoff a value may be off by.
ROUNDINGS = 16
# Whatever the rounding, a policy that is further than this from its response has not converged.
LOOSEST_TOLERANCE = 0.01
# Lengths are the largest change of any coordinate of _chart.
PACE = Pace(first=0.25, longest=1.0, shortest=1e-5, drift=0.03, max_drift=0.12, bifurcation=1e-3)
# The residual that is enough on the way.
PATH_RESIDUAL = 1e-3


class QREResult(NamedTuple):
    """A logit quantal response equilibrium. For a batch, every array has its leading axes.

    Attributes:
        policy: Per player ``[infosets, actions]``.
        residual: The largest gap between a log-probability of the policy and that of the logit
            response to it; that is, the largest relative error of any probability.
        converged: Whether the residual is within the tolerance. If it is not, the policy is not
            the equilibrium, and its derivatives are NaN.
    """

    policy: jg.Policy
    residual: Float[Array, "*batch"]
    converged: Bool[Array, "*batch"]


def qre(
    game: jg.Game,
    temperature: ArrayLike,
    *,
    form: str = "sequence",
    tolerance: float | None = None,
    max_steps: int = 1000,
) -> QREResult:
    """The logit quantal response equilibrium (McKelvey and Palfrey 1995 and 1998).

    Each player picks a strategy in proportion to exp(value / temperature). Newton's method follows
    the equilibrium down from an infinite temperature, so of several it finds the one on the
    principal branch. It works under ``jit`` and ``vmap``. Derivatives in the payoffs, the chance
    probabilities and the temperature are implicit: they cost one linear solve, and store no steps.

    Args:
        game: A game with any number of players, or a batch.
        temperature: A positive number in the units of the payoffs, or an array for a batch.
        form: "sequence": a player picks a pure strategy of the reduced normal form. "agent": each
            infoset picks an action by its value given that the infoset is reached.
        tolerance: The residual at which to stop. By default the method goes on until rounding
            stops it, and has converged if the residual is no more than rounding explains.
        max_steps: How many steps along the branch to try.
    """
    check_is_game(game)
    if form not in FORMS:
        raise unknown_name("form of qre:", form, FORMS)
    _check_positive("temperature", temperature)
    if tolerance is not None:
        _check_positive("tolerance", tolerance)
    max_steps = check_count("max_steps", max_steps, 1)
    temperature = jnp.asarray(temperature, game.dtype)
    return run_compiled(_equilibria, game, temperature, tolerance, max_steps, form=form)


def _check_positive(name: str, value: Any) -> None:
    if is_visible(value):
        number = np.asarray(value)
        if number.dtype.kind not in "iuf" or not np.all(np.isfinite(number) & (number > 0)):
            raise ValueError(f"qre: {name} must be finite and above 0, not {value!r}")


def _equilibria(
    game: jg.Game, temperature: Array, tolerance: Any, max_steps: ArrayLike, form: str
) -> QREResult:
    """Maps over the batch axes of the game and the temperature."""
    one = functools.partial(_equilibrium, tolerance=tolerance, max_steps=max_steps, form=form)
    return over_batch(one, (game, temperature), (game.batch_shape, temperature.shape))


def _equilibrium(
    game: jg.Game, temperature: Float[Array, ""], tolerance: Any, max_steps: ArrayLike, form: str
) -> QREResult:
    game, temperature, tolerance = varying((game, temperature, tolerance))
    game, eps = sweeps.prepare(game), jnp.finfo(game.dtype).eps
    scale = lax.stop_gradient(payoff_range(game))
    offsets = jnp.array(
        [sweeps.payoff_scale(game, p).offset for p in range(game.num_players)], game.dtype
    )
    largest = lax.stop_gradient(abs(game.payoff_bounds() - offsets[:, None]).max())
    rounding = ROUNDINGS * eps * (largest / scale)
    is_valid = (temperature > 0) & (temperature < jnp.inf)
    if tolerance is not None:
        is_valid &= (tolerance > 0) & (tolerance < jnp.inf)
    precision = scale / temperature

    goal = 0 if tolerance is None else tolerance
    logits, residual = _root(form, game, precision, scale, (goal, rounding, max_steps))
    limit = tolerance
    if limit is None:
        limit = jnp.clip(rounding * precision, eps ** (2 / 3), LOOSEST_TOLERANCE)
    policy = game.complete(sweeps.dense_policy(game, policies_of(game, logits)))
    policy, residual = nan_unless(is_valid, (policy, residual))
    converged = residual <= limit
    return QREResult(without_slope_unless(converged, policy), residual, converged)


def _errors(form: str, game: jg.Game, logits: Logits, precision: Array, scale: Array) -> Logits:
    return logits - respond(game, logits, precision, scale, form)


# ``lax.custom_root`` would trace the derivative's linear solve even where nobody differentiates.
@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _root(
    form: str, game: jg.Game, precision: Array, scale: Array, limits: tuple
) -> tuple[Logits, Float[Array, ""]]:
    """The equilibrium's log-probabilities, and their residual."""

    def equations(point: Array) -> Logits:
        return _errors(form, game, point[:-1], point[-1], scale)

    return _follow(equations, varying(zero_logits(game), game), precision, *limits)


@_root.defjvp
def _root_jvp(form: str, primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    (game, precision, scale, _), (logits, residual) = primals, _root(form, *primals)
    _, linear = jax.linearize(lambda x: _errors(form, game, x, precision, scale), logits)
    _, moved = jax.jvp(
        lambda game, precision: _errors(form, game, logits, precision, scale),
        (game, precision),
        tangents[:2],
    )
    return (logits, residual), (-solve_differentiably(linear, moved), jnp.zeros_like(residual))


def _follow(
    equations: Callable[[Point], Logits],
    zeros: Logits,
    precision: Float[Array, ""],
    tolerance: ArrayLike,
    rounding: Float[Array, ""],
    max_steps: ArrayLike,
) -> tuple[Logits, Float[Array, ""]]:
    """The first point of the path at ``precision``, or else the last one found; and its residual.

    Args:
        equations: They vanish on the path. At precision 0 they are linear.
        zeros: A zero for each equation.
        precision: Where to stop, and where the residual is measured.
        tolerance: The residual at which to stop refining the last point.
        rounding: The residual that rounding may leave, per unit of precision.
        max_steps: How many steps to try.
    """
    start = Walk.start(jnp.append(zeros, 0), 1, PACE)

    def advance(carry: tuple[Walk, Array, Array]) -> tuple[Walk, Array, Array]:
        walk = carry[0]
        here, slope = walk.point[-1], walk.tangent[-1]
        failed = (walk.steps > max_steps) | walk.is_stuck(PACE)
        landing = (walk.pauses == 0) & (here + walk.length * slope >= precision)
        normal = jnp.where(landing, start.tangent, _chart_slope(walk.point) ** 2 * walk.tangent)

        def correct(guess: Point) -> tuple[Correction, Float[Array, ""]]:
            # After a failure, one more step only measures the last point at ``precision``.
            guess = jnp.where(failed, walk.point, guess)
            guess = jnp.where((landing | failed) & (start.tangent > 0), precision, guess)
            enough = jnp.maximum(PATH_RESIDUAL, rounding * guess[-1])
            goal = jnp.where(landing, jnp.minimum(tolerance, enough), enough)
            goal = jnp.where(failed, jnp.inf, goal)
            point, residual, along, sign, *_ = newton(
                equations, guess, normal, goal, _distance, PACE
            )
            holds = ~failed & (residual <= enough) & (landing | (point[-1] < precision))
            drift = jnp.where(holds, _distance(guess, point), jnp.inf)
            tangent = along / largest_size(_chart_slope(point) * along)
            return Correction(point, tangent, sign, drift, jnp.array(False)), residual

        length = jnp.where(landing, (precision - here) / slope, walk.length)
        moved, accepted, residual = step(walk._replace(length=length), correct, PACE)
        return moved, residual, failed | (accepted & landing)

    first = varying((start, jnp.ones((), zeros.dtype), jnp.array(False)))
    walk, residual, _ = lax.while_loop(lambda carry: ~carry[2], advance, first)
    return walk.point[:-1], residual


def _chart(point: Point) -> Point:
    """Coordinates in which the path is short: 2√probability, and log(1 + precision)."""
    return jnp.append(2 * jnp.exp(point[:-1] / 2), jnp.log1p(point[-1]))


def _chart_slope(point: Point) -> Point:
    return jax.jvp(_chart, (point,), (jnp.ones_like(point),))[1]


def _distance(first: Point, second: Point) -> Float[Array, ""]:
    return largest_size(_chart(first) - _chart(second))
