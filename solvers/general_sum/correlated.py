"""``correlated_equilibrium``: checks its arguments, and chooses the host or the device."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxgames as jg
from jaxgames.core.batching import common_shape
from jaxgames.core.game import check_has_games
from jaxgames.core.programs import device_of
from jaxgames.errors import unknown_name
from jaxgames.tracing import is_visible, runs_now
from solvers.engine.threads import map_games
from solvers.general_sum import copies
from solvers.general_sum.arguments import check_numbers
from solvers.general_sum.correlated_program import best_vertex
from solvers.general_sum.correlated_search import CorrelatedResult, measured, search, welfare
from solvers.protocol.result import Status

OBJECTIVES = ("welfare", "entropy")
# The host's matrix is sparse. The device's is dense, and each step multiplies it by its transpose.
MAX_HOST_ENTRIES, MAX_DEVICE_ENTRIES, MAX_DEVICE_ROWS = 10_000_000, 2**25, 5000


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
    if weights is not None and copies.is_padded(game):
        weights = map_games(copies.repeated, (game, weights), shapes)
        shapes = game.batch_shape, common_shape(shapes)
    if not exact:
        return map_games(search, (game, weights), shapes, coarse=coarse, entropy=entropy)

    table = game.given_numbers()["payoffs"].astype(float)
    joint, error = (
        _most_even(game, table, coarse) if entropy else _best(table, weights, shapes, coarse)
    )
    arguments = game, joint.astype(game.dtype), error.astype(game.dtype)
    return map_games(measured, arguments, (shapes[0], error.shape, error.shape), coarse=coarse)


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


def _best(
    tables: np.ndarray, weights: Any, shapes: tuple, coarse: bool
) -> tuple[np.ndarray, np.ndarray]:
    batch, (players, *shape) = common_shape(shapes), tables.shape[len(shapes[0]) :]
    tables, joint = np.broadcast_to(tables, (*batch, players, *shape)), np.empty((*batch, *shape))
    given = None if weights is None else np.broadcast_to(np.asarray(weights, float), joint.shape)
    for index in np.ndindex(batch):
        scores = welfare(tables[index]) if given is None else given[index]
        joint[index] = best_vertex(tables[index], scores, coarse)
    return joint, np.zeros(batch)


def _most_even(game: jg.Game, tables: np.ndarray, coarse: bool) -> tuple[np.ndarray, np.ndarray]:
    """The entropy is no linear objective, so the device's method runs, in float64."""
    with jax.enable_x64(True), jax.default_device(device_of(game)):
        found = correlated_equilibrium(game.with_payoffs(tables), coarse, "entropy", exact=False)
    return np.asarray(found.distribution), 1.0 * (np.asarray(found.status) != Status.TARGET_REACHED)
