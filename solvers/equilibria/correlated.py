"""The best correlated equilibrium: by HiGHS on the host, or on the device."""

import contextlib
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

import jaxgames as jg
from jaxgames.core.batching import common_shape
from jaxgames.core.game import check_has_games
from jaxgames.core.given import given_numbers
from jaxgames.core.programs import device_of
from jaxgames.errors import unknown_name
from jaxgames.normal_forms.exact_table import without_offset
from jaxgames.normal_forms.plan_space import PlanSpace
from jaxgames.normal_forms.rationals import as_fractions, over_one_denominator
from jaxgames.tracing import is_visible, nan_unless, runs_now
from solvers.engine.threads import map_games
from solvers.equilibria.checks import check_numbers, default_tolerance, range_in_play, status_of
from solvers.equilibria.profiles import incentives, log_prior, merged, owners_in, repeated, welfare
from solvers.numerics.exact_simplex import LAST_RESORT, best_mixture
from solvers.numerics.highs import maximize, sizes_of, units
from solvers.numerics.interior_point import best_distribution
from solvers.numerics.polyhedra import Budget, OverBudget
from solvers.protocol.result import Status

OBJECTIVES = ("welfare", "entropy")
# The host's matrix is sparse. The device's is dense, and each step multiplies it by its transpose.
MAX_HOST_ENTRIES, MAX_DEVICE_ENTRIES, MAX_DEVICE_ROWS = 10_000_000, 2**25, 5000
# The host's violation, as a share of the payoffs at stake, at which no other attempt is made.
EXACT = 1e-11
# If none gets there, a matrix with up to this many entries goes to exact arithmetic.
MAX_EXACT_ENTRIES = 1_000_000


class CorrelatedResult(NamedTuple):
    """A correlated equilibrium. For a batch, every array has its leading axes.

    Attributes:
        distribution: ``[a1, ..., an]``, the probability of each profile.
        values: Each player's expected payoff.
        gap: The distribution's ``jaxgames.correlated_gap``.
        status: ``Status.TARGET_REACHED`` if the gap and the objective are both right to 1e-6 of
            their ranges (1e-4 in float32), and otherwise ``Status.TARGET_MISSED``.
    """

    distribution: Float[Array, "..."]
    values: Float[Array, "*batch P"]
    gap: Float[Array, "*batch"]
    status: Int[Array, "*batch"]


def correlated_equilibrium(
    game: jg.Game, coarse: bool = False, objective: Any = "welfare", *, exact: bool | None = None
) -> CorrelatedResult:
    """The best correlated equilibrium (Aumann 1974) of a game, or of each game of a batch.

    A mediator draws a profile and tells each player their own action, and none gains by taking
    another. It has no derivative.

    Args:
        game: Any number of players. A tree stands for its ``reduced_normal_form``.
        coarse: Whether players must decide to follow the advice before they hear it.
        objective: What to maximize: ``"welfare"``, the sum of the payoffs; ``"entropy"``; or the
            mean of an array of weights ``[a1, ..., an]``, which may have batch axes.
        exact: True solves in float64: on the host by the simplex method, or for the entropy on the
            game's device. False stays on the device and in the game's float type, also under
            ``jit`` and ``vmap``. The default is True for one game that is not traced. Of equally
            good equilibria, the two may give different ones.

    Returns:
        The ``distribution``, its ``values``, its ``gap`` and a ``status``.

    Raises:
        GameError: The game is too large.
    """
    check_has_games(game)
    game = jg.reduced_normal_form(game)
    shape, coarse = game.payoffs.shape[-game.num_players :], bool(coarse)
    weights = _weights(objective, shape, game.dtype)
    shapes = game.batch_shape, np.shape(weights)[: -len(shape)]
    entropy = weights is None and objective == "entropy"
    on_host = runs_now((game, weights)) and is_visible((game, weights))
    if exact and not on_host:
        raise jg.GameError("exact=True runs on the host, so not under jit, vmap or grad")
    exact = on_host and not common_shape(shapes) if exact is None else exact
    check_size(shape, coarse, sparse=exact and not entropy)
    if weights is not None and game.action_masks is not None:
        weights = map_games(repeated, (game, weights), shapes)
        shapes = game.batch_shape, common_shape(shapes)
    if not exact:
        return map_games(_search, (game, weights), shapes, coarse=coarse, entropy=entropy)

    table = given_numbers(game)["payoffs"].astype(float)
    joint, error = (
        _most_even(game, table, coarse) if entropy else _best(table, weights, shapes, coarse)
    )
    arguments = game, joint.astype(game.dtype), error.astype(game.dtype)
    return map_games(_measured, arguments, (shapes[0], error.shape, error.shape), coarse=coarse)


def check_size(
    shape: tuple[int, ...], coarse: bool, sparse: bool = False, remedy: str = ""
) -> None:
    """Refuses a game with these numbers of actions, if its program is too large."""
    cells, rows = math.prod(shape), sum(size if coarse else size * (size - 1) for size in shape)
    fits_host = cells * sum(shape) <= MAX_HOST_ENTRIES
    if fits_host if sparse else (rows * cells <= MAX_DEVICE_ENTRIES and rows <= MAX_DEVICE_ROWS):
        return
    limit = f"{MAX_DEVICE_ROWS:,} constraints and {MAX_DEVICE_ENTRIES:,} entries"
    limit = f"{MAX_HOST_ENTRIES:,} entries that are not zero" if sparse else limit
    if not remedy and fits_host:
        remedy = "exact=True can maximize the welfare"
    remedy = remedy or "solvers.solve(game, solvers.JointPlay()) approaches a coarse one"
    raise jg.GameError(
        f"a correlated equilibrium of {' x '.join(map(str, shape))} actions needs {rows:,} "
        f"constraints on {cells:,} profiles, past the limit of {limit}; {remedy}"
    )


def _weights(objective: Any, shape: tuple[int, ...], dtype: np.dtype) -> Any:
    if isinstance(objective, str):
        if objective not in OBJECTIVES:
            raise unknown_name("objective", objective, OBJECTIVES)
        return None
    check_numbers("the objective's weights", objective)
    weights = jnp.asarray(objective, dtype)
    if weights.shape[-len(shape) :] != shape:
        raise jg.GameError(
            f"the objective needs a weight for each profile, in the shape {list(shape)}, not "
            f"{list(weights.shape)}; to weigh the players, use "
            "jnp.tensordot(weights, game.payoffs, 1)"
        )
    return weights


def _search(
    game: jg.Game, weights: Float[Array, "..."] | None, coarse: bool, entropy: bool
) -> CorrelatedResult:
    """Maximizes the entropy, or else the mean of ``weights``, which by default are the welfare."""
    table = game.payoffs
    if weights is None:
        weights = log_prior(table[0], owners_in(game)) if entropy else welfare(table)
    joint, error = best_distribution(incentives(table, coarse), weights.ravel(), entropy)
    return _measured(game, joint.reshape(weights.shape), error, coarse)


def _measured(
    game: jg.Game, joint: Float[Array, "..."], error: Float[Array, ""], coarse: bool
) -> CorrelatedResult:
    """The result for a distribution, whose objective may be off by ``error``."""
    joint = merged(joint, owners_in(game))
    gap = jg.correlated_gap(game, joint, coarse)

    def values(game: jg.Game) -> Float[Array, " P"]:
        return (game.payoffs * joint).reshape(game.num_players, -1).sum(1)

    error = jnp.maximum(gap / range_in_play(game, values), error)
    status = status_of(error, default_tolerance(game.dtype))
    return nan_unless(jnp.isfinite(error), CorrelatedResult(joint, values(game), gap, status))


def _best(
    tables: np.ndarray, weights: Any, shapes: tuple, coarse: bool
) -> tuple[np.ndarray, np.ndarray]:
    batch, (players, *shape) = common_shape(shapes), tables.shape[len(shapes[0]) :]
    tables, joint = np.broadcast_to(tables, (*batch, players, *shape)), np.empty((*batch, *shape))
    given = None if weights is None else np.broadcast_to(np.asarray(weights, float), joint.shape)
    for index in np.ndindex(batch):
        scores = welfare(tables[index]) if given is None else given[index]
        joint[index] = _best_vertex(tables[index], scores, coarse)
    return joint, np.zeros(batch)


def _most_even(game: jg.Game, tables: np.ndarray, coarse: bool) -> tuple[np.ndarray, np.ndarray]:
    """The entropy is no linear objective, so the device's method runs, in float64."""
    with jax.enable_x64(True), jax.default_device(device_of(game)):
        found = correlated_equilibrium(game.with_payoffs(tables), coarse, "entropy", exact=False)
    return np.asarray(found.distribution), 1.0 * (np.asarray(found.status) != Status.TARGET_REACHED)


def _best_vertex(
    table: Float[np.ndarray, "P *profiles"], weights: Float[np.ndarray, "*profiles"], coarse: bool
) -> Float[np.ndarray, "*profiles"]:
    """On the host: by HiGHS in one unit after another, and failing that in exact arithmetic."""
    rows, scores = _incentives(table, coarse), (weights - weights.max()).ravel()
    # A distribution over the profiles is the plan of a mediator with one decision.
    mediator = PlanSpace(np.zeros(1, int), np.array([weights.size]))
    sizes = abs(np.array([without_offset(own.ravel()) for own in table]))
    bounds, found = np.tile([0, np.inf], (mediator.size, 1)), []
    for (unit, method), (score_unit, _) in zip(units(rows.data), units(scores), strict=True):
        objective = np.hstack([0, scores / score_unit])
        answer = maximize(
            objective, bounds, mediator.constraints(), rows=rows / unit, method=method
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
